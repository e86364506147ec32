"""Avalanche's online EWC behind `partial_fit` and `predict`."""

import numpy as np
import torch
from avalanche.benchmarks import benchmark_from_datasets
from avalanche.benchmarks.utils import AvalancheDataset, DataAttribute
from avalanche.training import EWC
from avalanche.training.plugins import EvaluationPlugin

from experiments._benchmark.torch_clear import mlp


class AvalancheEWC:
    """Every `period` rows are one experience."""

    def __init__(
        self, widths: list[int], epochs: int, strength: float, seed: int = 0, period: int = 1000
    ) -> None:
        torch.set_num_threads(1)
        torch.manual_seed(seed)
        self.net, self.period = mlp(widths, 0.05), period
        self.waiting: list[np.ndarray] = []
        self.strategy = EWC(
            model=self.net,
            optimizer=torch.optim.Adam(self.net.parameters(), 1e-3, fused=True),
            criterion=torch.nn.MSELoss(),
            ewc_lambda=strength,
            mode="online",
            decay_factor=0.9,
            train_mb_size=32,
            train_epochs=epochs,
            evaluator=EvaluationPlugin(loggers=[]),
        )

    def partial_fit(self, x: np.ndarray, y: np.ndarray) -> None:
        self.waiting.extend(np.column_stack([x, y]).astype(np.float32))
        if len(self.waiting) >= self.period:
            rows, self.waiting = torch.from_numpy(np.array(self.waiting)), []
            task = DataAttribute([0] * len(rows), "targets_task_labels", use_in_getitem=True)
            tensors = torch.utils.data.TensorDataset(rows[:, :-1], rows[:, -1:])
            dataset = AvalancheDataset([tensors], data_attributes=[task])
            self.strategy.train(benchmark_from_datasets(train=[dataset]).train_stream[0])

    @torch.no_grad()
    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.net(torch.from_numpy(x.astype(np.float32))).numpy()[:, 0]
