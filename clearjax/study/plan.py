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
from clearjax.core.user_code import fingerprint
from clearjax.data.sources import DataOptions, load_sources
from clearjax.data.stream import Source
from clearjax.evaluation.phases import Feed
from clearjax.evaluation.scenario import Scenario
from clearjax.learners.base import Learner
from clearjax.methods import ALIASES, BUILT_IN, Spec, specify
from clearjax.metrics.regression import users_measures
from clearjax.runtime import devices
from clearjax.runtime.group import Lanes
from clearjax.settings import DATASET_DEFAULTS, Settings
from clearjax.study.grid import Cell, Grid, column_of, own_axes, parse_grid, with_settings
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
    learner: Learner = Learner()
    seed: int = 0
    without: str = ""  # the feature that an ablation hides
    path: Path = Path()  # of its files, within the run's folder

    def placed(self, seed: int, without: str) -> Self:
        path = unit_path(self.source.name, self.method, seed, self.cell, without)
        return self._replace(seed=seed, without=without, path=path)

    def built(self) -> Self:
        """With the learner that its spec describes."""
        stream = self.source.stream(0)
        shape = stream.x.shape[1], stream.y.shape[1]
        return self._replace(
            learner=self.spec.build(*shape, self.scenario.label_delay, self.method)
        )

    def keys(self) -> dict[str, Any]:
        """What its rows of results start with."""
        keys = {"stream": self.source.name, "method": self.method, **dict(self.cell)}
        return keys | {"seed": self.seed} | ({"without": self.without} if self.without else {})

    def feed(self) -> Feed:
        stream = self.scenario.apply(self.source.stream(self.seed), self.seed)
        stream = stream.without(self.without) if self.without else stream
        return Feed.of(stream, self.scenario.label_delay, self.scenario.interlude(stream.phases))


@dataclass(frozen=True)
class Study:
    data: DataOptions
    scenario: Scenario
    execution: Execution
    scope: Scope
    sources: list[Source]
    specs: dict[str, Spec]  # by method, before the grid changes them
    grid: Grid
    settings: dict[str, Any]  # those that were given, whichever method reads them
    measures: dict[str, str]  # the user's, and the hash of each

    @classmethod
    def load(cls, options: Mapping[str, Any], notify: Notify) -> Self:
        """Reads the data and checks everything that can be checked before training."""
        data, scope = DataOptions.pick(options), Scope.pick(options)
        given = {**DATASET_DEFAULTS.get(data.dataset, {}), **options}
        settings = {name: v for name, v in vars(Settings.pick(given)).items() if name in given}
        conditions, sources = (
            (Scenario.pick(options), Execution.pick(options)),
            load_sources(data, notify),
        )
        outputs = sources[0].stream(0).y.shape[1]
        if scope.ablate and not outputs:
            raise InputError("--ablate needs a target, and this stream has none")
        methods = scope.methods or (*PAPER_METHODS, *["recommended"] * (outputs == 1))
        specs = {name: specify(name, settings) for name in (*methods, scope.reference) if name}
        grid = parse_grid(Sweep.pick(options).grid, scope.set, specs)
        measures = {name: fingerprint(measure) for name, measure in users_measures().items()}
        study = cls(data, *conditions, scope, sources, specs, grid, settings, measures)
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
        read = {name for spec in self.specs.values() for name in spec.settings}
        changed = {n: v for n, v in self.settings.items() if n in read and v != defaults[n]}
        data = sorted((source.name, source.sha256) for source in self.sources)
        revised = {
            name: method.revision for name, method in BUILT_IN.items() if method.revision > 1
        }
        causes = self.options() | changed | {"data": data, "grid": sorted(self.grid)}
        causes |= {axis: v for axis, v in self.grid.items() if ":" in axis and len(v) == 1}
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
        """Those that can change its results, by column. Its own replace the plain ones."""
        read = {*self.specs[method].settings, *Scenario.names()}
        axes = [*(axis for axis in self.grid if axis in read), *own_axes(self.grid, method)]
        return dict(sorted({column_of(axis): self.grid[axis] for axis in axes}.items()))

    def cells(self, method: str) -> list[Cell]:
        axes = self.axes(method)
        return [
            tuple(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())
        ]

    def kind(self, source: Source, method: str, cell: Cell) -> Unit:
        """A unit but for its seed."""
        spec = with_settings(self.specs[method], cell)
        return Unit(
            source, method, cell, Scenario.pick(vars(self.scenario) | dict(cell)), spec
        ).built()

    def kinds(self, source: Source) -> list[Unit]:
        return [self.kind(source, m, cell) for m in self.specs for cell in self.cells(m)]

    def units(self) -> Iterator[Unit]:
        """By stream and seed first, so that units that can share a warm-up are adjacent."""
        for source in self.sources:
            hidden = ["", *dict.fromkeys(source.stream(0).features if self.scope.ablate else ())]
            for seed, kind, without in itertools.product(self.seeds, self.kinds(source), hidden):
                yield kind.placed(seed, without)
