"""The plasticity study: its errors, its speed beside PyTorch, and its memory."""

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
    torch_online, torch_seconds = peer("torch_online"), None
    if torch_online:
        a_row = torch_online.seconds_a_row()
        context.state("PyTorch's plain SGD, a row", a_row * 1e6, " µs")
        torch_seconds = a_row * seeds * rows / devices.cores()  # as if it used each core fully
    header = ["method", "MSE, first tenth", "last tenth", "rise", "time", "× PyTorch", "memory"]
    lines = [header]
    for method in METHODS:
        run = _run(context, method, seeds, rows)
        first, last = _first_and_last_tenth(run.folder, rows)
        errors = [number(first), number(last), f"{last / first - 1:.0%}"]
        ratio = number(torch_seconds / run.seconds) if torch_seconds else "n/a"
        memory = f"{run.peak_bytes / 1e9:.2f} GB"
        lines.append([method, *errors, f"{run.seconds:.1f} s", ratio, memory])
    context.show(lines)
    for length in (rows, 10 * rows):
        peak = _run(context, "online", MEMORY_SEEDS, length).peak_bytes
        context.state(f"memory for {MEMORY_SEEDS} seeds of {length:,} rows", peak / 1e9, " GB")


def _run(context: Context, method: str, seeds: int, rows: int) -> Measured:
    flags = [f"--flagfile={FLAGS}", f"--methods={method}", f"--seeds={seeds}", f"--length={rows}"]
    return measure([*flags, "--noreport"], context.scratch, cache=f"{method}-{seeds}-{rows}")


def _first_and_last_tenth(folder: Path, rows: int) -> tuple[float, float]:
    """Mean errors over all seeds. One seed that diverged makes them NaN."""
    curves = clearjax.load_study(folder).curves
    first = curves["mse"][curves["row"] <= rows / 10]
    last = curves["mse"][curves["row"] > rows - rows / 10]
    return first.mean(skipna=False), last.mean(skipna=False)
