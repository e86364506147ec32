"""What a study consists of."""

import hashlib
import itertools
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import jax

from clearjax.core.errors import InputError, Notify
from clearjax.data.sources import DataOptions, load_sources
from clearjax.data.stream import Source
from clearjax.evaluation.phases import Feed
from clearjax.evaluation.scenario import Scenario
from clearjax.learners.base import Learner
from clearjax.methods import ALIASES, METHODS, Spec, specify
from clearjax.runtime import devices
from clearjax.runtime.group import Lanes
from clearjax.settings import DATASET_DEFAULTS, Settings
from clearjax.study.grid import Cell, Grid, parse_grid, with_cell
from clearjax.study.options import Execution, Scope, Sweep
from clearjax.study.unit_files import unit_path

PAPER_METHODS = ("baseline", "a", "b", "c")


class Unit(NamedTuple):
    """One method on one stream with one seed and one setting."""

    source: Source
    method: str
    cell: Cell
    scenario: Scenario
    spec: Spec
    learner: Learner
    seed: int = 0
    without: str = ""  # the feature that an ablation hides
    path: Path = Path()  # of its files, within the run's folder

    def placed(self, seed: int, without: str) -> Self:
        path = unit_path(self.source.name, self.method, seed, self.cell, without)
        return self._replace(seed=seed, without=without, path=path)

    def keys(self) -> dict[str, Any]:
        """What its rows of results start with."""
        keys = {"stream": self.source.name, "method": self.method, **dict(self.cell)}
        return keys | {"seed": self.seed} | ({"without": self.without} if self.without else {})

    def feed(self) -> Feed:
        stream = self.scenario.apply(self.source.stream(self.seed), self.seed)
        stream = stream.without(self.without) if self.without else stream
        return Feed.of(stream, self.scenario.label_delay)


@dataclass(frozen=True)
class Study:
    data: DataOptions
    scenario: Scenario
    execution: Execution
    scope: Scope
    sources: list[Source]
    specs: dict[str, Spec]  # by method, before the grid changes them
    grid: Grid
    settings: dict[str, Any]  # all that were given, whichever method reads them

    @classmethod
    def load(cls, options: Mapping[str, Any], notify: Notify) -> Self:
        """Reads the data and checks everything that can be checked before training."""
        data, scope = DataOptions.pick(options), Scope.pick(options)
        settings = vars(Settings.pick({**DATASET_DEFAULTS.get(data.dataset, {}), **options}))
        conditions = Scenario.pick(options), Execution.pick(options)
        grid, sources = parse_grid(Sweep.pick(options).grid), load_sources(data, notify)
        has_target = sources[0].stream(0).y.size > 0
        if scope.ablate and not has_target:
            raise InputError("--ablate needs a target, and this stream has none")
        methods = scope.methods or (*PAPER_METHODS, *["recommended"] * has_target)
        specs = {name: specify(name, settings) for name in (*methods, scope.reference) if name}
        study = cls(data, *conditions, scope, sources, specs, grid, settings)
        for source in sources:
            for scenario in {kind.scenario for kind in study.kinds(source)}:
                scenario.apply(source.stream(0), 0)
        return study

    @property
    def seeds(self) -> range:
        return range(self.scope.first_seed, self.scope.first_seed + self.scope.seeds)

    @property
    def lanes(self) -> Lanes:
        return Lanes(self.execution.lanes, self.execution.training == "lockstep")

    def options(self) -> dict[str, Any]:
        """The options that every method's numbers depend on, as JSON would give them back."""
        groups = (self.data, self.scenario, self.execution)
        return json.loads(json.dumps({k: v for group in groups for k, v in asdict(group).items()}))

    def default_folder(self) -> Path:
        """More methods or seeds come to the same one; other settings, data or revisions do not."""
        defaults = vars(Settings.pick(DATASET_DEFAULTS.get(self.data.dataset, {})))
        read = (item for spec in self.specs.values() for item in spec.settings.items())
        changed = {name: value for name, value in read if value != defaults.get(name, value)}
        data = sorted((source.name, source.sha256) for source in self.sources)
        revised = {
            n: specify(n, {}).revision for n, m in METHODS.items() if getattr(m, "revision", 1) > 1
        }
        causes = self.options() | changed | {"data": data, "grid": sorted(self.grid)}
        identity = json.dumps([causes, revised, ALIASES, jax.default_backend()], sort_keys=True)
        return Path(
            "runs", f"{self.data.dataset}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
        )

    def settled(self, stored: Mapping[str, Any]) -> Self:
        """Fills in what was left to us: as the stored run has it, or to suit this device."""
        lanes = self.execution.lanes or stored.get("lanes")
        if not lanes:
            rows, columns = max(source.stream(0).x.shape for source in self.sources)
            cells = max(len(self.cells(method)) for method in self.specs)
            lanes = devices.default_lanes(
                len(self.sources) * len(self.seeds) * cells, rows, columns
            )
        training = self.execution.training
        if training == "auto":
            suited = "in_turn" if jax.default_backend() == "cpu" else "lockstep"
            training = stored.get("training", suited)
        return replace(self, execution=replace(self.execution, lanes=lanes, training=training))

    def axes(self, method: str) -> Grid:
        """Those that can change this method's results."""
        read = {*self.specs[method].settings, *Scenario.names()}
        return {name: values for name, values in self.grid.items() if name in read}

    def cells(self, method: str) -> list[Cell]:
        axes = self.axes(method)
        return [
            tuple(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())
        ]

    def kind(self, source: Source, method: str, cell: Cell) -> Unit:
        """A unit but for its seed."""
        spec, stream = self.specs[method], source.stream(0)
        spec = specify(spec.learner, with_cell(spec.settings, cell))._replace(
            revision=spec.revision
        )
        scenario = Scenario.pick(with_cell(vars(self.scenario), cell))
        learner = spec.build(stream.x.shape[1], stream.y.shape[1], scenario.label_delay, method)
        return Unit(source, method, cell, scenario, spec, learner)

    def kinds(self, source: Source) -> list[Unit]:
        return [self.kind(source, m, cell) for m in self.specs for cell in self.cells(m)]

    def units(self) -> Iterator[Unit]:
        """By stream and seed first, so that units that can share a warm-up are adjacent."""
        for source in self.sources:
            hidden = ["", *dict.fromkeys(source.stream(0).features if self.scope.ablate else ())]
            for seed, kind, without in itertools.product(self.seeds, self.kinds(source), hidden):
                yield kind.placed(seed, without)
