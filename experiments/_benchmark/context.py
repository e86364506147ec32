"""What every part of the benchmark is given."""

import importlib
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import jax

from clearjax.core.text import number
from clearjax.data.stream import Source
from clearjax.protocols.phases.feed import Feed
from clearjax.protocols.phases.protocol import ThreePhases
from clearjax.study.plan import Study
from experiments._benchmark.measured_run import Measured, measure
from experiments._cli.terminal import say, show_table


@dataclass(frozen=True)
class Context:
    """The study that the parts measure, the benchmark's options, and a part's findings."""

    study: Study
    flags: list[str]  # those of the study, for fresh processes
    seed_counts: tuple[int, ...]
    methods: tuple[str, ...]
    widths: tuple[int, ...]
    scratch: Path
    series: Path | None = None
    rivals: tuple[str, ...] = ()
    levels: tuple[str, ...] = ()
    plasticity: tuple[int, int] = (100, 1_000_000)  # seeds and rows
    tasks: tuple[str, ...] = ()  # none stands for all
    figures: dict[str, Any] = field(default_factory=dict)  # what this part found, for --json

    @property
    def protocol(self) -> ThreePhases:
        return cast(ThreePhases, self.study.protocol)

    @property
    def sources(self) -> list[Source]:
        return list(self.protocol.sources.values())

    def wants(self, task: str) -> bool:
        return not self.tasks or task in self.tasks

    def first_feed(self) -> Feed:
        return self.protocol.feed(next(self.study.units()))

    def run(self, *flags: str, cache: str = "cache", **options: Any) -> Measured:
        return measure([*self.flags, "--noreport", *flags], self.scratch, cache, **options)

    def show(self, lines: Sequence[Sequence[str]]) -> None:
        """A table, whose cells are numbers in the JSON wherever they read as one."""
        show_table(lines)
        header = [name or "name" for name in lines[0]]
        rows = (dict(zip(header, map(_value, line), strict=True)) for line in lines[1:])
        self.figures.setdefault("rows", []).extend(rows)

    def state(self, name: str, value: float, unit: str = "") -> None:
        say(f"{name}: {number(value)}{unit}")
        self.figures[name] = value


def _value(cell: str) -> float | str:
    match = re.fullmatch(r"(-?[\d,]*\.?\d+)(%| s| ms| B| GB)?", cell)
    if not match:
        return cell
    value = float(match[1].replace(",", ""))
    return value / 100 if match[2] == "%" else value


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
