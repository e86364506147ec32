"""How the cost moves with the cache, the cores, the stream's length and the seeds."""

import os
from functools import partial

from clearjax.runtime import devices
from experiments._benchmark.context import Context
from experiments._benchmark.measured_run import Measured, typical
from experiments._cli.terminal import say


def start_up(context: Context) -> None:
    """The default run, with a cold and a warm compilation cache"""
    run = partial(context.run, "--seeds=5", "--report", cache="start_up")
    cold, warm = run(), run()
    _show(context, {"cold": cold, "warm": warm})
    context.state("A cold cache adds", cold.seconds - warm.seconds, " s")


def cores(context: Context) -> None:
    """Instance C on one core and on all, warm: medians of three runs in turn"""
    if not hasattr(os, "sched_setaffinity"):
        say("Left out: this system cannot hold a process to one core.")
        return
    run = partial(context.run, "--methods=c")
    for count in (1, 0):
        run("--seeds=1", cores=count)
    pairs = [(run(cores=1), run()) for _ in range(3)]
    one, every = map(typical, zip(*pairs, strict=True))
    _show(context, {"1 core": one, f"{devices.cores()} cores": every})
    same = "identical" if one.rows == every.rows else "different"
    say(f"{one.seconds / every.seconds:.2f}× as fast, with {same} results")


def length(context: Context) -> None:
    """Instance C on the artificial stream, warm: ten times the update rows"""
    run = partial(context.run, "--methods=c", "--dataset=artificial", "--data=")
    rows = context.sources[0].stream(0).phases.update
    run(f"--update={rows}", "--seeds=1")
    short, long = run(f"--update={rows}"), run(f"--update={10 * rows}")
    _show(context, {f"{rows:,} rows": short, f"{10 * rows:,} rows": long})
    context.state("Time per useful step", long.microseconds_a_step / short.microseconds_a_step, "×")


def seeds(context: Context) -> None:
    """Instance C on the artificial stream, warm: more seeds"""
    run = partial(context.run, "--methods=c", "--dataset=artificial", "--data=")
    runs = {}
    for count in context.seed_counts:
        measured = run(f"--seeds={count}")
        # On an accelerator each count has its own lane width, and so its own programs.
        runs[f"{count} seeds"] = run(f"--seeds={count}") if measured.cache_misses else measured
    _show(context, runs)
    first, *_, last = [*runs.values(), measured]
    say(f"The last takes {last.seconds / first.seconds:.1f}× the time of the first")


def _show(context: Context, runs: dict[str, Measured]) -> None:
    header = ["", "seconds", "tracing", "compiling", "programs", "cache misses", "µs a step"]
    lines = [
        [
            *(name, f"{run.seconds:.1f}", f"{run.tracing_seconds:.1f} s"),
            *(f"{run.compile_seconds:.1f} s", str(run.programs)),
            *(str(run.cache_misses), f"{run.microseconds_a_step:.1f}"),
            f"{max(row['state_bytes'] for row in run.rows):,} B",
            f"{run.peak_bytes / 1e9:.2f} GB",
        ]
        for name, run in runs.items()
    ]
    context.show([[*header, "state", "memory"], *lines])
