"""The plasticity study: its errors, its speed beside PyTorch, and its memory."""

import math
import os
from pathlib import Path

import clearjax
from clearjax.core.text import number
from clearjax.runtime import devices
from experiments._benchmark.context import Context, peer
from experiments._benchmark.measured_run import Measured, measure

FLAGS = Path(__file__).parent.parent / "plasticity_study.flags"
METHODS = ("online", "shrink_perturb", "continual_backprop", "l2_init")
MEMORY_SEEDS = 2


def plasticity(context: Context) -> None:
    """plasticity_study.flags, each method in a fresh process, with compiling and files."""
    seeds, rows = context.plasticity
    torch_online, torch_seconds = peer("torch_online"), math.nan
    if torch_online:
        a_row = torch_online.seconds_a_row()
        context.state("PyTorch's plain SGD, CPU time a row", a_row * 1e6, " µs")
        torch_seconds = a_row * seeds * rows
    of_errors = ["MSE, first tenth", "last tenth", "rise"]
    of_speed = ["CPU time", "× PyTorch in it", "wall time", "× PyTorch on all cores"]
    lines = [["method", *of_errors, *of_speed, "memory"]]
    for method in METHODS:
        start = _childrens_cpu_seconds()
        run = _run(context, method, seeds, rows)
        cpu = _childrens_cpu_seconds() - start
        first, last = _first_and_last_tenth(run.folder, rows)
        line = [method, number(first), number(last), f"{last / first - 1:.0%}"]
        line += [f"{cpu:.1f} s", number(torch_seconds / cpu)]
        # As if PyTorch's seeds kept every core busy.
        line += [f"{run.seconds:.1f} s", number(torch_seconds / devices.cores() / run.seconds)]
        lines.append([*line, f"{run.peak_bytes / 1e9:.2f} GB"])
    context.show(lines)
    for length in (rows, 10 * rows):
        peak = _run(context, "online", MEMORY_SEEDS, length).peak_bytes
        context.state(f"memory for {MEMORY_SEEDS} seeds of {length:,} rows", peak / 1e9, " GB")


def _run(context: Context, method: str, seeds: int, rows: int) -> Measured:
    flags = [f"--flagfile={FLAGS}", f"--methods={method}", f"--seeds={seeds}", f"--length={rows}"]
    return measure([*flags, "--noreport"], context.scratch, cache=f"{method}-{seeds}-{rows}")


def _childrens_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _first_and_last_tenth(folder: Path, rows: int) -> tuple[float, float]:
    """Mean errors over all seeds. One seed that diverged makes them NaN."""
    curves = clearjax.load_study(folder).curves
    first = curves["mse"][curves["row"] <= rows / 10]
    last = curves["mse"][curves["row"] > rows - rows / 10]
    return first.mean(skipna=False), last.mean(skipna=False)
