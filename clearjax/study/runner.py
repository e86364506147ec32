"""Runs a protocol's units on the local devices, and stores what each leaves."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from clearjax.core.notices import Notice
from clearjax.core.user_code import place_of
from clearjax.protocols.base import Protocol, Unit, UnitBatch, UnitResult, Workspace
from clearjax.runtime import devices
from clearjax.runtime.devices import Device
from clearjax.runtime.lanes import Lanes
from clearjax.study import unit_files
from clearjax.study.schedule import waves
from clearjax.study.unit_files import Metrics, Outcome

Later = Callable[..., None]  # takes a function and its arguments, for the thread that writes


class Attempt(NamedTuple):
    """A batch that has been computed. Its outcomes stand once its writes have succeeded."""

    outcomes: list[Outcome]
    writes: list[Future[None]]


@dataclass(frozen=True)
class Runner:
    """Computes units into a folder. One that fails does not stop the others."""

    protocol: Protocol
    folder: Path
    lanes: Lanes
    keep_arrays: bool = True
    advance: Callable[[float], None] = lambda units: None
    measures: dict[str, str] = field(default_factory=dict)  # the hash of each of the user's
    threads: int = 0  # on a CPU; by default one a core
    probes: dict[str, str] = field(default_factory=dict)  # as `measures`

    def run(self, units: Iterable[Unit]) -> Iterator[Outcome]:
        width = self.lanes.width
        families = width * len(devices.workers(self.threads)) * (4 if width < 16 else 1)
        batches = (
            batch for wave in waves(units, families) for batch in self.protocol.batches(wave, width)
        )
        ended = threading.Event()

        def advance(units: float) -> None:
            if ended.is_set():  # after Ctrl-C, the other threads stop at their next block
                raise KeyboardInterrupt
            self.advance(units)

        # One thread writes, in order, while the devices go on with the next batches.
        with ThreadPoolExecutor(1) as writer:
            attempt = partial(replace(self, advance=advance)._attempt, writer)
            tasks = (partial(attempt, batch) for batch in batches)
            try:
                for computed in devices.run_tasks(tasks, self.threads):
                    yield from self._once_written(computed)
            finally:
                ended.set()

    def _once_written(self, attempt: Attempt) -> list[Outcome]:
        try:
            for write in attempt.writes:
                write.result()
        except Exception as error:
            return self._failed([outcome.path for outcome in attempt.outcomes], error)
        return attempt.outcomes

    def _attempt(self, writer: ThreadPoolExecutor, batch: UnitBatch, device: Device) -> Attempt:
        """If memory runs out, the batch runs again at half the width."""
        width = self.lanes.width
        writes: list[Future[None]] = []
        try:
            lanes = self.lanes._replace(device=device)
            outcomes = self._compute(batch, lanes, lambda *job: writes.append(writer.submit(*job)))
            return Attempt(outcomes, writes)
        except Exception as error:
            if width == 1 or not devices.is_out_of_memory(error):
                return Attempt(self._failed([unit.path for unit in batch.units], error), [])
        narrower = replace(self, lanes=self.lanes._replace(width=width // 2))
        whole = Attempt([], [])
        for half in self.protocol.batches(batch.units, width // 2):
            part = narrower._attempt(writer, half, device)
            whole.outcomes.extend(part.outcomes)
            whole.writes.extend(part.writes)
        return whole

    def _failed(self, paths: list[Path], error: Exception) -> list[Outcome]:
        if isinstance(error, OSError) and error.errno and not place_of(error):
            raise error  # a full disk would fail every other unit too
        return unit_files.record_failures(self.folder, paths, error)

    def _compute(self, batch: UnitBatch, lanes: Lanes, later: Later) -> list[Outcome]:
        def advance(share: float) -> None:
            self.advance(share * len(batch.units))

        def keep(store: Callable[..., None], *content: Any) -> None:
            if self.keep_arrays:
                later(store, *content)

        notices: list[Notice] = []
        workspace = Workspace(self.folder, lanes, advance, keep, notices.append)
        for unit, result in zip(batch.units, self.protocol.run(batch, workspace), strict=True):
            later(self._finish, unit, result)
        return [Outcome(unit.path, lanes=lanes.width, notices=notices) for unit in batch.units]

    def _finish(self, unit: Unit, result: UnitResult) -> None:
        metrics = Metrics(
            revision=unit.spec.revision,
            rows=[unit.keys() | row for row in result.rows],
            code=unit.spec.code,
            measures=self.measures,
            seconds=result.seconds,
            losses=result.losses,
            lanes=self.lanes.width,
            curves=result.curves,
            probes=self.probes,
            calibration=result.calibration,
        )
        unit_files.write_metrics(self.folder / unit.path, metrics)
