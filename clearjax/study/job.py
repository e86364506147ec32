"""From options to a folder of results: what `run` and `sweep` do."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify, ResultsWarning, ignore
from clearjax.methods import specify
from clearjax.runtime import compiling
from clearjax.study import cluster, record, results, unit_files
from clearjax.study.options import Output, Sweep
from clearjax.study.plan import Study, Unit
from clearjax.study.runner import Runner
from clearjax.study.schedule import shard
from clearjax.study.unit_files import ARRAYS, PREDICTIONS, TRACE, UPDATE, WARMUP, Outcome


@dataclass(frozen=True)
class Job:
    study: Study
    sweep: Sweep
    folder: Path
    size: int  # the units of this shard
    unfinished: list[Unit]
    edits: list[str]  # to the code behind the folder's units
    notify: Notify

    @classmethod
    def plan(cls, options: Mapping[str, Any], notify: Notify) -> Self:
        """Finds what is left to compute. Writes nothing."""
        sweep, out = Sweep.pick(options), Output.pick(options).out
        study = Study.load(options, notify)
        folder = Path(out).expanduser() if out else study.default_folder()
        before = record.read_record(folder) if (folder / "run.json").exists() else {}
        remote = sweep.scheduler and not sweep.dry_run
        suited = partial(cluster.suited_to_workers, sweep.scheduler, notify)
        study, stored = record.agree(study, folder, suited if remote else Study.suited_here)
        for change in (changes := record.code_changes(before, stored)):
            notify(f"{change}; its units are computed again.")
        compiling.forget_edited({spec.learner: spec.code for spec in study.specs.values()})
        finished = results.finished_units(folder, stored, ignore if changes else notify)
        units, left = shard(list(study.units()), *sweep.share), []
        for unit in units:
            found = finished.get(results.identity(unit.keys(), stored))
            wanted = (ARRAYS if unit.learner.storable else (TRACE, PREDICTIONS)) * sweep.keep_arrays
            scored = found and study.measures.items() <= found.metrics.measures.items()
            if not (found and scored and unit_files.holds(folder / found.path, wanted, notify)):
                left.append(unit._replace(path=found.path) if found else unit)
        _refuse_mixing(left, folder, stored)
        if len(left) < len(units):
            notify(f"{len(units) - len(left):,} of {len(units):,} units are already finished.")
            for difference in record.environment_differences(stored) if left else []:
                notify(ResultsWarning(f"the environment has changed. {difference}"))
        return cls(study, sweep, folder, len(units), left, changes, notify)

    def run(
        self,
        command: str,
        advance: Callable[[float], None] = lambda units: None,
        prepare_worker: Callable[[], None] = lambda: None,
    ) -> tuple[results.Results, list[Outcome]]:
        """The folder's results, and the units that failed."""
        record.join(self.study, self.folder, command)
        if self.edits:  # after a kill, no old number may stand there as new
            results.rebuild(self.folder, ignore)
        runner = Runner(
            self.folder, self.study.lanes, self.sweep.keep_arrays, advance, self.study.measures
        )
        if self.unfinished and (self.sweep.scheduler or self.sweep.workers):
            with cluster.connect(self.sweep.scheduler, self.sweep.workers) as client:
                cluster.await_worker(client, self.notify)
                record.note_workers(self.folder, cluster.environments(client, prepare_worker))
                with cluster.briefed(client, self.study, prepare_worker) as name:
                    plan = name, runner, self.unfinished, self.sweep.workers
                    outcomes = list(cluster.run_on_cluster(client, *plan))
        else:
            outcomes = list(runner.run(self.unfinished))
        if narrower := [o.lanes for o in outcomes if 0 < o.lanes < runner.lanes.width]:
            self.notify(
                f"Memory ran out at {runner.lanes.width} lanes, so {len(narrower):,} units ran "
                f"narrower, with other last bits. Go on with --lanes={min(narrower)}."
            )
        return results.rebuild(self.folder, self.notify), [o for o in outcomes if o.failure]


def _refuse_mixing(units: list[Unit], folder: Path, stored: record.Record) -> None:
    """What an earlier release trained can still be scored, but not added to."""
    for source in {unit.source.name: unit.source for unit in units}.values():
        if record.features_of(source) != stored["streams"][source.name]["features"]:
            raise InputError(f"{folder} used other columns of {source.name}; choose another --out")
    current = {name: specify(name, {}).revision for name in {unit.spec.learner for unit in units}}
    for unit in units:
        then, now, trained = unit.spec.revision, current[unit.spec.learner], (WARMUP, UPDATE, TRACE)
        if then != now and not unit_files.holds(folder / unit.path, trained, ignore):
            raise InputError(
                f"{folder} holds revision {then} of {unit.method}, and this is revision {now}. "
                "Their results are never mixed; choose another --out"
            )
