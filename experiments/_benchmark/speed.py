"""Instance C beside PyTorch, Avalanche and the machine's own matmul peak."""

import json
from functools import partial
from itertools import pairwise
from typing import cast

import jax
import numpy as np

from clearjax.core.component import configured
from clearjax.core.rows import Examples
from clearjax.learners.clear.architecture import Architecture
from clearjax.nets.networks import Model, Network, matmul
from clearjax.nets.training import Training, train
from clearjax.runtime import devices
from clearjax.settings import Settings
from clearjax.strategies.anchor import Anchor
from clearjax.strategies.base import Task
from clearjax.strategies.online_ewc import OnlineEWC
from experiments._benchmark.context import Context, best_seconds, peer
from experiments._benchmark.measured_run import Measured, timed_module, typical
from experiments._cli.terminal import say

ERRORS = ("prediction_error", "fitting_error")


def end_to_end(context: Context) -> None:
    """Instance C end to end: whole processes, imports and files included"""
    run = partial(context.run, "--methods=c", cache="end_to_end")
    cold, first, second = run(), run(), run()
    pytorch = _pytorch(context, context.study.scope.seeds) if peer("torch_clear") else None
    warm = typical([first, second, run()])  # from both sides of the long PyTorch run
    runs = {"clearjax, cold": cold, "clearjax, warm": warm}

    lines = [["", "seconds", "steps", "µs a step", "prediction", "fitting"]]
    for name, measured in runs.items():
        scored = [row for row in measured.rows if row["head"] == "predictor"]
        lines.append(_line(name, measured.seconds, measured.steps, scored))
    if pytorch:
        seconds, rows = pytorch
        steps = sum(row["steps"] for row in rows)
        lines.append(_line("PyTorch", seconds, steps, rows))
    context.show(lines)
    if pytorch:
        for name in ("clearjax, warm", "clearjax, cold"):
            ratio = seconds / steps * 1e6 / runs[name].microseconds_a_step
            context.state(f"{name}, against PyTorch per useful step", ratio, "×")
    ours, peak = _useful_flops(context, warm) / warm.seconds / 1e9, _peak_flops() / 1e9
    say(f"Training matmuls, warm: {ours:.1f} GFLOP/s, {ours / peak:.0%} of a peak of {peak:.0f}")


def one_update(context: Context) -> None:
    """One online-EWC update of one seed: a 64-32 network, 1,000 rows, 5 epochs, and the Fisher"""
    feed, epochs = context.first_feed(), 5
    x, y = feed.x[:1000], feed.y[:1000]
    widths = (x.shape[1], 64, 32, 1)
    model, strategy = Model(Network(0.05, widths)), OnlineEWC(ewc_lambda_predictor=2.0)
    key, examples = jax.random.key(0), Examples(*jax.device_put((x, y, np.ones_like(y[:, 0]))))

    @jax.jit
    def update(memory: Anchor, examples: Examples) -> Anchor:
        settings = Training(max_epochs=epochs, patience=epochs)
        trained = train(settings, key, model, memory.weights, examples, examples, strategy, memory)
        return strategy.remember(memory, Task(model, trained.weights, examples, None, key))

    weights = model.network.init(key)
    ours = best_seconds(partial(update, Anchor(weights, weights**2), examples))
    context.state("clearjax, with validation each epoch and a per-row Fisher", ours * 1e3, " ms")
    if module := peer("avalanche_ewc"):
        learner = module.AvalancheEWC(list(widths), epochs, strength=1, period=len(x))
        theirs = best_seconds(partial(learner.partial_fit, x, y))
        context.state("Avalanche", theirs * 1e3, " ms")
        context.state("Avalanche over clearjax", theirs / ours, "×")


def _line(name: str, seconds: float, steps: int, rows: list[dict]) -> list[str]:
    errors = [[row[error] for row in rows] for error in ERRORS]
    timing = [f"{seconds:.1f}", f"{steps:,}", f"{seconds / steps * 1e6:.1f}"]
    return [name, *timing, *(f"{np.mean(e):.4f} ± {np.std(e):.4f}" for e in errors)]


def _pytorch(context: Context, seeds: int) -> tuple[float, list[dict]]:
    feed = context.first_feed()
    np.savez(context.scratch / "rows.npz", x=feed.x, y=feed.y)
    job = {
        "rows": str(context.scratch / "rows.npz"),
        "phases": list(feed.stream.phases),
        "target_variance": float(feed.scaling.y.spread[0] ** 2),
        "settings": vars(Settings.pick(context.study.settings)),
        "seeds": seeds,
        "processes": min(seeds, devices.cores()),
        "device": "cuda" if jax.default_backend() == "gpu" else "cpu",
    }
    (context.scratch / "job.json").write_text(json.dumps(job))
    return timed_module("experiments._benchmark.torch_clear", str(context.scratch / "job.json"))


def _useful_flops(context: Context, measured: Measured) -> float:
    """A step is three matmuls a layer, of two operations for each weight and row."""
    settings = vars(Settings.pick(context.study.settings))
    stream = context.sources[0].stream(0)
    architecture = configured(Architecture(features=stream.x.shape[1], outputs=1), settings)
    unused: dict = dict.fromkeys(architecture.heads)
    weights = {
        head: sum(
            a * b
            for a, b in pairwise(cast(Network, architecture.model(head, unused).network).widths)
        )
        for head in architecture.heads
    }
    return 6 * settings["batch_size"] * sum(r["steps"] * weights[r["head"]] for r in measured.rows)


def _peak_flops() -> float:
    size = 2048 if jax.default_backend() == "cpu" else 8192
    square = jax.numpy.ones((size, size))
    return 2 * size**3 / best_seconds(partial(jax.jit(matmul), square, square), repeats=10)
