"""The three phases behind the protocols' contract."""

import contextlib
import copy
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

import jax

from clearjax import probes
from clearjax.core.notices import Notify, ResultsWarning, UnusedOptionWarning, ignore
from clearjax.core.rows import padded, take
from clearjax.core.unused import unused_option
from clearjax.data.options import CompleteRowsOnly
from clearjax.data.sources import DataOptions, load_sources
from clearjax.data.stream import Source, Stream
from clearjax.learners.base import OWN_BOUNDS
from clearjax.metrics.regression import COLUMNS
from clearjax.protocols.base import Measures, Protocol, Unit, UnitBatch, UnitResult, Workspace
from clearjax.protocols.distributions import DistributionOptions
from clearjax.protocols.options import PrequentialOptions, TaskOptions, TaskOrder, WindowOptions
from clearjax.protocols.phases import batching
from clearjax.protocols.phases.checkpoints import PREDICTIONS, TRACE, UPDATE, WARMUP, Checkpoints
from clearjax.protocols.phases.curves import Prober, curves_of
from clearjax.protocols.phases.feed import Feed
from clearjax.protocols.phases.loop import PhaseLoop
from clearjax.protocols.phases.scenario import Scenario
from clearjax.protocols.phases.scores import score_distributions, score_heads
from clearjax.protocols.phases.work import losses_of_updates, work_done
from clearjax.runtime import compiling
from clearjax.runtime.group import Group
from clearjax.runtime.lanes import Lanes
from clearjax.runtime.loop import BLOCK
from clearjax.settings import DATASET_DEFAULTS

PAPER_METHODS = ("baseline", "a", "b", "c")
WARMUP_SHARE = 0.3  # of a unit's progress
OURS_AS_BEFORE = (
    "An earlier release began this folder, so it goes on with our intervals in place of a "
    "learner's own, as --calibrate does. Choose another --out to score those."
)


class ThreePhases(Protocol):
    """Each method warms up, learns the update rows as they come, and is scored on the last rows."""

    measures = Measures(
        columns=COLUMNS,
        main=("prediction_error", "fitting_error", "forgetting_ratio"),
        tested=("prediction_error", "forgetting_ratio"),
        tuning="prequential_error",
        question=("c", "b"),
    )
    Conditions = Scenario
    arrays = (WARMUP, UPDATE, TRACE, PREDICTIONS)
    checkpoints = (WARMUP, UPDATE, TRACE)
    batches_a_task = 16

    def __init__(self, options: Mapping[str, Any], notify: Notify) -> None:
        self.data = DataOptions.pick(options)
        # None in a folder from before the option, where all intervals are ours.
        self.calibrate: bool | None = DistributionOptions.pick(options).calibrate
        self._use(load_sources(self.data, notify))
        if self.data.context:
            for about in self.streams.values():
                about["calendar"] = "local"

    def _use(self, sources: list[Source]) -> None:
        self.sources = {source.name: source for source in sources}
        self.streams = {source.name: _describe(source) for source in sources}
        self._checked: set[tuple[str, Scenario]] = set()

    def options(self) -> dict[str, Any]:
        options = asdict(self.data)
        if not self.data.directions:  # so that default folders keep the names they had without it
            del options["directions"]
        if self.calibrate is not None:
            options["calibrate"] = self.calibrate
        return options

    def methods(self, named: tuple[str, ...]) -> tuple[str, ...]:
        if named:
            return named
        one_target = any(source.stream(0).y.shape[1] == 1 for source in self.sources.values())
        return (*PAPER_METHODS, "recommended") if one_target else PAPER_METHODS

    def default_settings(self) -> Mapping[str, Any]:
        return DATASET_DEFAULTS.get(self.data.dataset, {})

    def prepare(self, unit: Unit) -> Unit:
        stream, scenario = self.sources[unit.stream].stream(0), unit.conditions
        if (unit.stream, scenario) not in self._checked:
            scenario.apply(stream, 0)
            self._checked.add((unit.stream, scenario))
        features, outputs = stream.x.shape[1], stream.y.shape[1]
        learner = unit.spec.build(
            features,
            outputs,
            scenario.label_delay,
            unit.method,
            calibrate=self.calibrate is not False,
        )
        return unit._replace(learner=learner)

    def unused(self, given: Collection[str], kinds: Sequence[Unit]) -> list[UnusedOptionWarning]:
        drifts = {kind.conditions.drift for kind in kinds}
        reasons: dict[str, str] = {}
        if drifts == {"none"}:
            reasons |= dict.fromkeys(("drift_size", "drift_start"), "without --drift")
        if "offset" not in drifts:
            reasons["drift_feature"] = "without --drift=offset"
        if not any(kind.spec.code for kind in kinds):
            reasons["calibrate"] = "on our methods, whose intervals are always calibrated"
        reasons |= self.data.idle()
        of_tasks = (*TaskOptions.names(), *TaskOrder.names())
        reasons |= dict.fromkeys(of_tasks, "without --protocol=tasks")
        of_prequential = (*PrequentialOptions.names(), *WindowOptions.names())
        reasons |= dict.fromkeys(of_prequential, "without --protocol=prequential")
        return [unused_option(name, why) for name, why in reasons.items() if name in given]

    def seed_hash(self, stream: str, seed: int) -> str:
        return self.sources[stream].seed_hash(seed)

    def features(self, stream: str) -> list[str]:
        has_target = self.sources[stream].stream(0).y.shape[1] > 0
        return self.streams[stream]["features"] if has_target else []

    def arrays_of(self, unit: Unit) -> tuple[str, ...]:
        return self.arrays if unit.learner.storable else (TRACE, PREDICTIONS)

    def feed(self, unit: Unit) -> Feed:
        """The same object for all seeds of a recorded stream, so that their lanes share it."""
        stream = self.sources[unit.stream].stream(unit.seed)
        order = unit.seed if unit.conditions.shuffle else 0
        return _feed(stream, unit.conditions, order, unit.without)

    def batches(self, units: list[Unit], width: int) -> Iterator[UnitBatch]:
        return batching.batches(units, width, self.sources, self.feed)

    def run(self, batch: UnitBatch, workspace: Workspace) -> list[UnitResult]:
        """Goes on from the checkpoints, where a stopped run left some."""
        units, keep = batch.units, workspace.keep
        group = Group.of([unit.learner for unit in units], workspace.lanes)
        loop = PhaseLoop(group, [self.feed(unit) for unit in units])
        files = Checkpoints(workspace.folder, units, loop)

        warm = files.states(WARMUP)
        start = compiling.clock()
        if warm is None:
            bases = [shared.state(lane, workspace.lanes) for shared, lane in batch.shared]
            start = compiling.clock() - sum(shared.seconds for shared, _ in batch.shared)
            warm = loop.warm_up([unit.seed for unit in units], bases)
            # A learner on the host may change its state in place, so its copy is taken now.
            changes = loop.learner.on_host and loop.learner.storable
            keep(files.store_states, WARMUP, copy.deepcopy(warm) if changes else warm)
        early = loop.snapshot(warm)
        workspace.advance(WARMUP_SHARE)

        def advance(share: float) -> None:
            workspace.advance(share * (1 - WARMUP_SHARE))

        prober = Prober(group, loop.feeds[0], workspace.notify)
        traces, ours = files.traces()
        # A user's probe needs the states along the way, which no checkpoint has.
        final = files.states(UPDATE) if traces and not probes.PROBES else None
        if final is None:
            final, late, traces = loop.update(warm, early, advance, prober)
            ours = prober.ours
            keep(files.store_traces, traces, ours)
            keep(files.store_states, UPDATE, final)
        else:
            late = loop.snapshot(final)
            advance(1)

        seconds = (compiling.clock() - start - prober.seconds) / len(units)
        scores = score_heads(loop, early, late, traces)
        keep(files.store_predictions, early, late)
        distributions = score_distributions(loop, late, workspace.notify)
        if self.calibrate is None and OWN_BOUNDS[0] in late.outputs:
            workspace.notify(ResultsWarning(OURS_AS_BEFORE))
        results = []
        for lane, work in enumerate(work_done(group, final)):
            heads, trace, (measures, calibration) = scores[lane], traces[lane], distributions[lane]
            heads[loop.scored] = measures | heads[loop.scored]  # a user's measure keeps its name
            rows = [{"head": head} | own | work.of(head) for head, own in heads.items()]
            losses = losses_of_updates(trace, loop.phases.warmup)
            offline = loop.learner.offline
            curves = curves_of(loop.feeds[lane], trace, offline, ours[lane], prober.users[lane])
            results.append(UnitResult(rows, seconds, losses, curves, calibration))
        return results

    def lane_bytes(self, kinds: Sequence[Unit], lockstep: bool) -> int:
        """From each method's programs on the largest stream, compiled for two lanes."""
        largest = max(self.sources.values(), key=lambda source: source.stream(0).x.size).name
        shapes = {jax.tree.structure(k.learner): k for k in kinds if k.stream == largest}
        needs = [0]
        for kind in shapes.values():
            feed, group = self.feed(kind), Group.of([kind.learner], Lanes(2, lockstep))
            block = padded(take(feed.update_rows(), slice(BLOCK)), BLOCK)
            with contextlib.suppress(Exception):  # a faulty plug-in fails later, by itself
                stream = 4 * (feed.x.nbytes + 4 * feed.y.nbytes)  # and two snapshots of it
                needs.append(stream + group.bytes_needed(feed.first_rows(kind.learner), block) // 2)
        return max(needs)

    def as_recorded(self, record: Mapping[str, Any]) -> Self:
        recorded = copy.copy(self)
        has_users_method = any(about.get("code") for about in record["learners"].values())
        if has_users_method and "calibrate" not in record["settings"]:
            recorded.calibrate = None
        streams = record["streams"]
        recorded._use([self._as_read(name, streams.get(name, {})) for name in self.sources])
        for name, about in recorded.streams.items():
            if "calendar" in streams.get(name, self.streams[name]):
                about["calendar"] = "local"
        return recorded

    def _as_read(self, name: str, then: Mapping[str, Any]) -> Source:
        """A stream stays in its folder as the release that started the folder read it."""
        source, now, options = self.sources[name], self.streams[name], self.data
        if then.get("sha256") != source.sha256:
            return source
        if any(mark in now and mark not in then for mark in ("revision", "calendar")):
            options = CompleteRowsOnly(**asdict(options))
        # Release 1 took no part of --time as a feature by default.
        by_default = len(options.time) > 1 and not options.features
        if by_default and then["features"] not in ([], now["features"]):
            options = CompleteRowsOnly(**asdict(replace(options, features=then["features"])))
        if options is self.data:
            return source
        options = replace(options.alone(source.dataset or options.dataset), data=(source.file,))
        return load_sources(options, ignore)[0]._replace(dataset=source.dataset)


@functools.lru_cache(maxsize=16)
def _feed(stream: Stream, scenario: Scenario, seed: int, without: str) -> Feed:
    stream = scenario.apply(stream, seed)
    if without:
        stream = stream.without(without)
    return Feed.of(stream, scenario.label_delay, scenario.interlude(stream.phases))


def _describe(source: Source) -> dict[str, Any]:
    stream = source.stream(0)
    about: dict[str, Any] = {
        "sha256": source.sha256,
        "phases": stream.phases._asdict(),
        "features": list(dict.fromkeys(stream.features)),
        "target": stream.target,
        "file": str(Path(source.file).absolute()) if source.file else "",
    }
    if source.dataset:
        about["dataset"] = source.dataset
    if stream.incomplete:
        about["revision"] = 2  # the first skipped those rows
    return about
