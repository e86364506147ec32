"""From options to a folder of results."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from clearjax.core.errors import InputError
from clearjax.core.files import write_atomically
from clearjax.core.notices import Notify, ResultsWarning, ignore
from clearjax.plugins import Plugin, PluginOptions
from clearjax.protocols.base import Unit
from clearjax.runtime import compiling
from clearjax.study import afresh, cluster, plugin_copies, record, results, unit_files
from clearjax.study.options import Output, Sweep
from clearjax.study.plan import Study
from clearjax.study.record import Record
from clearjax.study.runner import Runner
from clearjax.study.schedule import shard
from clearjax.study.unit_files import Outcome


@dataclass(frozen=True)
class Job:
    """A study, its folder, and what is left to compute there."""

    study: Study
    sweep: Sweep
    output: Output
    folder: Path
    size: int  # the units of this shard
    unfinished: list[Unit]
    edited: bool  # whether the code behind some of the folder's units has changed
    notify: Notify
    plugins: list[Plugin]  # of which the folder keeps a copy

    @classmethod
    def plan(cls, options: Mapping[str, Any], notify: Notify) -> Self:
        """Finds what is left to compute. Writes nothing."""
        sweep, output = Sweep.pick(options), Output.pick(options)
        study = Study.load(options, notify)
        folder = Path(output.out).expanduser() if output.out else study.default_folder()
        before = record.stored_record(folder, study)
        suited: Callable[[Study], Any] = Study.suited_here
        if sweep.scheduler and not sweep.dry_run:
            suited = partial(cluster.suited_to_workers, sweep.scheduler, notify)
        study, agreed = record.agree(study, folder, suited)
        edits = record.code_changes(before, agreed)
        for edit in edits:
            notify(ResultsWarning(f"{edit}; its units are computed again."))
        compiling.forget_edited(study.compiled_code())

        among = afresh.still_valid(study, before) if study.protocol.starts_afresh else None
        finished = results.finished_units(folder, agreed, ignore if edits else notify, among)
        units, left = shard(list(study.units()), *sweep.share), []
        for unit in units:
            found = finished.get(results.identity(unit.keys(), agreed))
            if found is None:
                left.append(unit)
                continue
            arrays = study.protocol.arrays_of(unit) if sweep.keep_arrays else ()
            scored = study.measures.items() <= found.metrics.measures.items()
            probed = study.probes.items() <= found.metrics.probes.items()
            if not (scored and probed and unit_files.holds(folder / found.path, arrays, notify)):
                left.append(unit._replace(path=found.path))
        _refuse_mixing(study, left, folder, agreed)
        if len(left) < len(units):
            notify(f"{len(units) - len(left):,} of {len(units):,} units are already finished.")
        if 0 < len(left) < len(units):
            for difference in record.environment_differences(agreed):
                notify(ResultsWarning(f"the environment has changed. {difference}"))
        plugins = plugin_copies.behind(study, PluginOptions.pick(options).plugin)
        return cls(study, sweep, output, folder, len(units), left, bool(edits), notify, plugins)

    def run(
        self,
        command: str,
        advance: Callable[[float], None] = lambda units: None,
        prepare_worker: Callable[[], None] = lambda: None,
    ) -> tuple[results.Results, list[Outcome]]:
        """The folder's results, and the units that failed."""
        self._open_folder(command)
        study, sweep = self.study, self.sweep
        runner = Runner(
            study.protocol,
            self.folder,
            study.lanes,
            sweep.keep_arrays,
            advance,
            study.measures,
            probes=study.probes,
        )
        if self.unfinished and (sweep.scheduler or sweep.workers):
            outcomes = self._run_on_cluster(runner, prepare_worker)
        else:
            outcomes = list(runner.run(self.unfinished))
        self._tell_of(outcomes)
        failures = [outcome for outcome in outcomes if outcome.failure]
        return results.rebuild(self.folder, self.notify), failures

    def _open_folder(self, command: str) -> None:
        study, folder = self.study, self.folder
        if study.protocol.starts_afresh:
            stored = record.stored_record(folder, study)
            afresh.remove_outputs(study, folder)
            afresh.remove_other_units(study, folder, stored, afresh.still_valid(study, stored))
        record.join(study, folder, command, self.plugins)
        for name, content in study.protocol.shared_files().items():
            write_atomically(folder / name, content, durable=False)
        if self.edited:  # after a kill, no old number may stand there as new
            results.rebuild(folder, ignore)

    def _run_on_cluster(self, runner: Runner, prepare_worker: Callable[[], None]) -> list[Outcome]:
        workers = self.sweep.workers
        with cluster.connect(self.sweep.scheduler, workers) as client:
            cluster.await_worker(client, self.notify)
            record.note_workers(self.folder, cluster.environments(client, prepare_worker))
            with cluster.briefed(client, self.study, prepare_worker) as name:
                return list(cluster.run_on_cluster(client, name, runner, self.unfinished, workers))

    def _tell_of(self, outcomes: list[Outcome]) -> None:
        once_each = {str(notice): notice for outcome in outcomes for notice in outcome.notices}
        for notice in once_each.values():
            self.notify(notice)
        width = self.study.lanes.width
        narrower = [outcome.lanes for outcome in outcomes if 0 < outcome.lanes < width]
        if narrower:
            self.notify(
                ResultsWarning(
                    f"Memory ran out at {width} lanes, so {len(narrower):,} units ran narrower, "
                    f"with other last bits. Go on with --lanes={min(narrower)}."
                )
            )


def _refuse_mixing(study: Study, units: list[Unit], folder: Path, stored: Record) -> None:
    """What an earlier release trained can still be scored, but not added to."""
    protocol = study.protocol
    for stream in {unit.stream for unit in units}:
        if protocol.streams[stream].get("features") != stored["streams"][stream].get("features"):
            raise InputError(f"{folder} used other columns of {stream}; choose another --out")
    learners = {unit.spec.learner for unit in units}
    current = {name: protocol.specify(name, {}).revision for name in learners}
    for unit in units:
        then, now = unit.spec.revision, current[unit.spec.learner]
        if then == now:
            continue
        trained = () if study.probes else protocol.checkpoints  # probes need the learning itself
        if not (trained and unit_files.holds(folder / unit.path, trained, ignore)):
            raise InputError(
                f"{folder} holds revision {then} of {unit.method}, and this is revision {now}. "
                "Their results are never mixed; choose another --out"
            )
