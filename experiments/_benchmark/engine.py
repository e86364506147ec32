"""How full the lanes are, how long the device waits for the host, and how soon a model answers."""

import json
import sys
import time
from functools import partial

import numpy as np

from experiments._benchmark.context import Context, best_seconds
from experiments._benchmark.measured_run import timed_module

HOST_UNITS = 256


def lockstep(context: Context) -> None:
    """Instance C in lockstep: one full group of each width, then the host's time in a sweep"""
    lines = [
        ["lanes", "pool", "useful steps", "executed", "useful share", "in sequence", "idle a lane"]
    ]
    for width in context.widths:
        run = partial(context.run, "--methods=c", "--training=lockstep", f"--lanes={width}")
        counted = run(f"--seeds={width}", "--nokeep_arrays", count=True)
        executed = sum(pool * steps for pool, steps in counted.turns)
        # One group at a time, as on a device of its own, and short trainings: the host's work is
        # the same, and less of it could hide behind them.
        sweep = partial(run, "--max_epochs=1", "--nokeep_arrays", cores=1)
        sweep(f"--seeds={width}")
        idle = sweep(f"--seeds={max(width, HOST_UNITS)}").idle_seconds / max(width, HOST_UNITS)
        counts = width, counted.turns[0][0], counted.steps, executed
        sequence = sum(steps for _, steps in counted.turns)
        share = f"{counted.steps / executed:.0%}"
        lines.append([*(f"{n:,}" for n in counts), share, f"{sequence:,}", f"{idle * 1e3:.1f} ms"])
    context.show(lines)


def rate(context: Context) -> None:
    """Seeds a minute on this device, warm, in one full group of each width"""
    lines = [["method", "lanes", "seconds", "seeds a minute"]]
    for method in context.methods:
        for width in context.widths:
            flags = f"--methods={method}", f"--lanes={width}", f"--seeds={width}", "--nokeep_arrays"
            context.run(*flags, "--max_epochs=1")  # to compile
            seconds = context.run(*flags).seconds
            lines.append([method, f"{width:,}", f"{seconds:.1f}", f"{60 * width / seconds:,.1f}"])
    context.show(lines)


def estimator(context: Context) -> None:
    """The estimator in a new process with an empty cache: first fits, and a day's forecast"""
    _, seconds = timed_module(__name__, JAX_ENABLE_COMPILATION_CACHE="false")
    context.state("first fit, 10 features", seconds["10"], " s")
    context.state("then 9 features", seconds["9"], " s")
    context.state("predict on 24 rows", seconds["predict"] * 1e3, " ms")


def _time_estimator() -> None:
    from clearjax import ContinualRegressor

    x, seconds = np.random.default_rng(0).normal(size=(2000, 10)), {}
    for features in (10, 9):
        start = time.perf_counter()
        model = ContinualRegressor().fit(x[:, :features], np.sin(x[:, 0]))
        seconds[str(features)] = time.perf_counter() - start
    seconds["predict"] = best_seconds(partial(model.predict, x[:24, :9]), repeats=50)
    json.dump(seconds, sys.stdout)


if __name__ == "__main__":
    _time_estimator()
