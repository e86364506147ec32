"""The plasticity study's plain SGD as an eager PyTorch loop, on one core."""

import time

import torch

from clearjax.data.slowly_changing import BITS, slowly_changing_stream
from clearjax.data.stream import Phases

ROWS, UNTIMED = 10_000, 500


def seconds_a_row() -> float:
    """CPU time, without start-up, and with the rows already made."""
    torch.set_num_threads(1)
    stream = slowly_changing_stream(Phases(0, 0, ROWS), 0)
    x, y = (torch.tensor(part, dtype=torch.float32) for part in (stream.x, stream.y))
    network = torch.nn.Sequential(torch.nn.Linear(BITS, 5), torch.nn.ReLU(), torch.nn.Linear(5, 1))
    optimiser = torch.optim.SGD(network.parameters(), lr=0.01)

    def learn(rows: range) -> None:
        for row in rows:
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(network(x[row]), y[row]).backward()
            optimiser.step()

    learn(range(UNTIMED))
    start = time.process_time()
    learn(range(UNTIMED, ROWS))
    return (time.process_time() - start) / (ROWS - UNTIMED)
