"""Instance C in eager PyTorch: fused Adam, batched scoring, per-row Fisher by `torch.func`.

Run as a module with a JSON job file; each core gets a process and a share of the seeds.
"""

import json
import multiprocessing
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

WINDOW = 1000
Pair = tuple[Tensor, Tensor]


def mlp(widths: list[int], slope: float) -> nn.Sequential:
    layers: list[nn.Module] = []
    for fan_in, fan_out in pairwise(widths):
        linear = nn.Linear(fan_in, fan_out)
        nn.init.normal_(linear.weight, std=fan_in**-0.5)
        nn.init.zeros_(linear.bias)
        layers += [linear, nn.LeakyReLU(slope, inplace=True)]
    return nn.Sequential(*layers[:-1])


class Head:
    """A network with its gate and its Online-EWC memory. Buffers hold row numbers."""

    def __init__(
        self, net: nn.Module, rows: Callable[[Any], Pair], strength: float, settings: Any
    ) -> None:
        self.net, self.rows, self.strength, self.settings = net, rows, strength, settings
        self.weights: list[Tensor] = list(net.parameters())
        self.fisher = [torch.zeros_like(weight) for weight in self.weights]
        self.anchor: list[Tensor] = []
        self.steps, self.threshold = 0, 0.0
        self.novel: list[int] = []
        self.familiar: list[int] = []

    @torch.no_grad()
    def errors(self, rows: Any) -> Tensor:
        x, y = self.rows(rows)
        return (self.net(x) - y).square().mean(dim=1)

    def train(self, training: Any, validation: Any) -> None:
        (x, y), (held_x, held_y), s = self.rows(training), self.rows(validation), self.settings
        optimiser = torch.optim.Adam(self.weights, s.learning_rate, fused=True)
        best, best_error, best_epoch = self.weights, float("inf"), 0
        for epoch in range(s.max_epochs):
            order = torch.randperm(len(x))
            for batch in zip(
                x[order].split(s.batch_size), y[order].split(s.batch_size), strict=True
            ):
                self.step(optimiser, *batch)
            with torch.no_grad():
                error = nn.functional.mse_loss(self.net(held_x), held_y).item()
            if error < best_error:
                best = [weight.detach().clone() for weight in self.weights]
                best_error, best_epoch = error, epoch
            if epoch - best_epoch >= s.patience:
                break
        with torch.no_grad():
            torch._foreach_copy_(self.weights, best)

    def step(self, optimiser: torch.optim.Optimizer, x: Tensor, y: Tensor) -> None:
        optimiser.zero_grad()
        nn.functional.mse_loss(self.net(x), y).backward()
        if self.anchor:  # the penalty's gradient is known, so it need not go through autograd
            with torch.no_grad():
                gradients: Any = [weight.grad for weight in self.weights]
                away = torch._foreach_sub(self.weights, self.anchor)
                torch._foreach_addcmul_(gradients, self.fisher, away, value=self.strength)
        optimiser.step()
        self.steps += 1

    def consolidate(self, rows: Any, weight: Tensor) -> None:
        share, (x, y) = weight / weight.sum(), self.rows(rows)
        named = {name: value.detach() for name, value in self.net.named_parameters()}
        jacobian = torch.func.jacrev(partial(torch.func.functional_call, self.net))
        torch._foreach_mul_(self.fisher, self.settings.ewc_gamma)
        for chunk, chunk_share in zip(x.split(128), share.split(128), strict=True):
            per_row = torch.func.vmap(jacobian, (None, 0))(named, chunk)
            for fisher, part in zip(self.fisher, per_row.values(), strict=True):
                fisher += 2 / y.shape[1] * torch.tensordot(chunk_share, part.square().sum(1), 1)
        self.anchor = [value.clone() for value in named.values()]
        self.threshold = self.settings.threshold_factor * float(share @ self.errors(rows))
        self.novel, self.familiar = [], []

    def update(self) -> None:
        kept = torch.randperm(len(self.familiar))[: self.settings.familiarity_buffer].tolist()
        familiar = [self.familiar[index] for index in kept]
        self.train(self.novel, familiar or self.novel)
        stands_for = len(self.familiar) / max(1, len(familiar))
        weight = torch.tensor([1.0] * len(self.novel) + [stands_for] * len(familiar))
        self.consolidate(self.novel + familiar, weight)


def learn_stream(heads: list[Head], start: int, stop: int, level: int) -> None:
    while start < stop:
        rows = torch.arange(start, min(start + WINDOW, stop))
        novel = [head.errors(rows) > head.threshold for head in heads]
        room = [len(h.novel) + n.cumsum(0) < level for h, n in zip(heads, novel, strict=True)]
        rows = rows[: min(int(fits.sum()) for fits in room) + 1]
        for head, flags in zip(heads, novel, strict=True):
            head.novel += rows[flags[: len(rows)]].tolist()
            head.familiar += rows[~flags[: len(rows)]].tolist()
            if len(head.novel) == level:
                head.update()
        start += len(rows)


def run_seed(job: dict[str, Any], seed: int) -> dict[str, float]:
    started = time.perf_counter()
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    if job["device"] != "cpu":  # a default device slows every call a little
        torch.set_default_device(job["device"])
    s, (warmup, update, _) = SimpleNamespace(**job["settings"]), job["phases"]
    with np.load(job["rows"]) as stored:
        x, y = torch.tensor(stored["x"]), torch.tensor(stored["y"])
    widths = [x.shape[1], *s.encoder_widths]
    encoder, decoder = mlp(widths, s.leaky_slope), mlp(widths[::-1], s.leaky_slope)
    predictor = mlp([widths[-1], *s.predictor_widths, y.shape[1]], s.leaky_slope)
    encode = torch.no_grad()(encoder)
    heads = [
        Head(nn.Sequential(encoder, decoder), lambda i: (x[i], x[i]), s.ewc_lambda_autoencoder, s),
        Head(predictor, lambda i: (encode(x[i]), y[i]), s.ewc_lambda_predictor, s),
    ]
    order, held_out = torch.randperm(warmup), round(warmup * s.validation_fraction)
    for head in heads:
        head.train(order[held_out:], order[:held_out])
        head.consolidate(order, torch.ones(warmup))
    learn_stream(heads, warmup, warmup + update, s.novelty_buffer)
    errors = heads[1].errors(slice(None)) * job["target_variance"]
    return {
        "prediction_error": float(errors[warmup + update :].mean()),
        "fitting_error": float(errors[: warmup + update].mean()),
        "steps": sum(head.steps for head in heads),
        "seconds": time.perf_counter() - started,
    }


if __name__ == "__main__":
    given = json.loads(Path(sys.argv[1]).read_text())
    with multiprocessing.get_context("spawn").Pool(given["processes"]) as pool:
        print(json.dumps(pool.map(partial(run_seed, given), range(given["seeds"]), chunksize=1)))
