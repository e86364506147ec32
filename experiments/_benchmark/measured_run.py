"""Runs a study in a fresh process, as a user would, and measures it."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from clearjax.core.errors import InputError


class Measured(NamedTuple):
    """What one process took, and the rows of its results."""

    folder: Path
    seconds: float
    compile_seconds: float  # while any thread was compiling, or loading from the cache
    tracing_seconds: float  # and lowering
    programs: int
    cache_misses: int
    peak_bytes: float
    idle_seconds: float  # from the plan to the last file, while no program ran or was compiled
    turns: list[tuple[int, int]]  # in lockstep, if counted: each turn's width and steps
    rows: list[dict[str, Any]]

    @property
    def steps(self) -> int:
        return sum(row["steps"] for row in self.rows)

    @property
    def microseconds_a_step(self) -> float:
        return self.seconds / self.steps * 1e6


def timed_module(module: str, *arguments: str, **environment: str) -> tuple[float, Any]:
    """Seconds from start to exit, and the JSON on the last line of its output."""
    start = time.perf_counter()
    command = [sys.executable, "-m", module, *arguments]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"{module} failed: {done.stderr.strip().splitlines()[-1:]}")
    return time.perf_counter() - start, json.loads(done.stdout.splitlines()[-1])


def measure(
    flags: Sequence[str], scratch: Path, cache: str, cores: int = 0, count: bool = False
) -> Measured:
    """Runs a sweep with these flags. `cache` names a compilation cache, cold the first time."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    seconds, figures = timed_module(
        "experiments._benchmark.measured_run",
        str(cores),
        *flags,
        f"--out={folder}",
        JAX_COMPILATION_CACHE_DIR=str(scratch / cache),
        CLEARJAX_COUNT_TURNS="1" if count else "",
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
    )
    return Measured(folder, seconds, **figures)


def typical(runs: Sequence[Measured]) -> Measured:
    """The run of median length. One that lasts seconds can fall into a machine's bad moment."""
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def _main(cores: str, *flags: str) -> int:
    if int(cores):  # before JAX counts them
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cores)])
    import jax

    from clearjax.core import loops
    from clearjax.runtime import compiling
    from clearjax.study import results
    from clearjax.study.job import Job
    from experiments import sweep
    from experiments._cli import trace_cache
    from experiments._cli.command import take_over_process

    events: Counter[str] = Counter()
    spans: dict[str, list[tuple[float, float]]] = defaultdict(list)

    def note_span(event: str, start_time: float, end_time: float, **_: Any) -> None:
        spans[event.rpartition("/")[2]].append((start_time, end_time))

    jax.monitoring.register_event_listener(lambda event, **_: events.update([event]))
    jax.monitoring.register_event_time_span_listener(note_span)
    take_over_process()
    turns: list[tuple[int, int]] = []
    if os.environ.get("CLEARJAX_COUNT_TURNS"):
        trace_cache.switch_off()  # a program with a callback cannot be stored
        loops.watcher = lambda width, steps: turns.append((int(width), int(steps)))

    def timed(function: Callable[..., Any], name: str) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            start = time.time()
            result = function(*arguments, **options)
            spans[name].append((start, time.time()))
            return result

        return call

    device_call = compiling.call
    compiling.call = timed(lambda *a, **o: jax.block_until_ready(device_call(*a, **o)), "device")
    Job.run = timed(Job.run, "job")  # type: ignore[method-assign]
    status = sweep.main(["--keep_arrays", *flags])
    if status:
        return status
    folder = Path(flags[-1].removeprefix("--out="))
    figures = {
        "compile_seconds": _covered(spans["backend_compile_duration"]),
        "tracing_seconds": _covered(
            spans["jaxpr_trace_duration"] + spans["jaxpr_to_mlir_module_duration"]
        ),
        "programs": len(compiling.PROGRAMS),
        "cache_misses": events["/jax/compilation_cache/cache_misses"],
        "peak_bytes": peak_bytes(),
        "idle_seconds": _covered(spans["job"]) - _covered(spans["device"]),
        "turns": turns,
        "rows": results.load_results(folder, print).rows,
    }
    print(json.dumps(figures))
    return 0


def peak_bytes() -> float:
    """The peak memory, on Linux only. `getrusage` would give the parent's if that is higher."""
    status = Path("/proc/self/status")
    peak = re.search(r"VmHWM:\s*(\d+) kB", status.read_text() if status.exists() else "")
    return 1024 * int(peak[1]) if peak else float("nan")


def _covered(spans: list[tuple[float, float]]) -> float:
    """The time in which at least one of these spans runs."""
    total = reached = 0.0
    for start, end in sorted(spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
