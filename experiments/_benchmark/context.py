"""What every part of the benchmark is given."""

import importlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax

from clearjax.study.plan import Study
from experiments._benchmark.measured_run import Measured, measure
from experiments._cli.terminal import say


@dataclass(frozen=True)
class Context:
    study: Study
    flags: list[str]  # those of the study, for fresh processes
    seed_counts: tuple[int, ...]
    methods: tuple[str, ...]
    scratch: Path

    def run(self, *flags: str, cache: str = "cache", cores: int = 0) -> Measured:
        return measure([*self.flags, "--noreport", *flags], self.scratch, cache, cores)


def peer(module: str) -> Any:
    """A module that needs the `bench` extra, or None after saying why not."""
    try:
        return importlib.import_module(f"experiments._benchmark.{module}")
    except (ImportError, RuntimeError) as error:  # a mismatched torchvision raises the latter
        say(f"Left out: {module} ({error}). Install the bench extra.")
        return None


def best_seconds(work: Callable[[], Any], repeats: int = 3) -> float:
    """The fastest of a few repeats, after one that pays for compiling."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        jax.block_until_ready(work())
        times.append(time.perf_counter() - start)
    return min(times[1:])
