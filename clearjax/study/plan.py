"""What a study consists of."""

import contextlib
import functools
import hashlib
import itertools
import json
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, astuple, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import jax

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify
from clearjax.core.rows import padded, take
from clearjax.core.user_code import fingerprint
from clearjax.data.sources import DataOptions, load_sources
from clearjax.data.stream import Source, Stream
from clearjax.learners.base import Learner
from clearjax.methods import ALIASES, BUILT_IN, Spec, specify
from clearjax.metrics.regression import users_measures
from clearjax.protocols.phases.feed import Feed
from clearjax.protocols.phases.scenario import Scenario
from clearjax.runtime import devices
from clearjax.runtime.group import Group
from clearjax.runtime.lanes import Lanes
from clearjax.runtime.loop import BLOCK
from clearjax.settings import DATASET_DEFAULTS, Settings
from clearjax.study.grid import (
    Cell,
    Grid,
    column_of,
    columns_of,
    own_axes,
    parse_grid,
    with_settings,
)
from clearjax.study.options import Execution, Scope, Sweep
from clearjax.study.unit_files import unit_path

PAPER_METHODS = ("baseline", "a", "b", "c")
MOST_CELLS, MOST_UNITS = 100_000, 2_000_000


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
        """The same object for all seeds of a recorded stream, so that their lanes share it."""
        order = self.seed if self.scenario.shuffle else 0
        return _feed(self.source.stream(self.seed), self.scenario, order, self.without)


@functools.lru_cache(maxsize=16)
def _feed(stream: Stream, scenario: Scenario, seed: int, without: str) -> Feed:
    stream = scenario.apply(stream, seed)
    stream = stream.without(without) if without else stream
    return Feed.of(stream, scenario.label_delay, scenario.interlude(stream.phases))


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
        cells = math.prod(map(len, columns_of(grid).values()))
        if cells > MOST_CELLS or cells * len(specs) * len(sources) * scope.seeds > MOST_UNITS:
            limits = f"the limits are {MOST_CELLS:,} cells and {MOST_UNITS:,} units"
            raise InputError(f"this study has {cells:,} grid cell(s) and too many units; {limits}")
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
        lanes, training, deterministic = astuple(self.execution)
        return Lanes(lanes, training == "lockstep", deterministic)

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

    def settled(self, stored: Mapping[str, Any], suited: Callable[[Self], Execution]) -> Self:
        """Fills in what was left to us: as the stored run has it, or as `suited` says."""
        given = self.execution
        lanes = given.lanes or stored.get("lanes", 0)
        training = stored.get("training", "auto") if given.training == "auto" else given.training
        study = replace(self, execution=replace(given, lanes=lanes, training=training))
        return study if lanes and training != "auto" else replace(study, execution=suited(study))

    def suited_here(self) -> Execution:
        """What is still open, to suit this process's devices."""
        training = self.execution.training
        if training == "auto":
            training = "in_turn" if devices.available()[0].platform == "cpu" else "lockstep"
        cells = max(len(self.cells(method)) for method in self.specs)
        units = len(self.sources) * len(self.seeds) * cells
        lane_bytes = functools.partial(self.lane_bytes, training == "lockstep")
        lanes = self.execution.lanes or devices.default_lanes(units, lane_bytes)
        return replace(self.execution, lanes=lanes, training=training)

    def lane_bytes(self, lockstep: bool) -> int:
        """The most that a lane of any method needs, from its programs compiled for two."""
        largest = max(self.sources, key=lambda source: source.stream(0).x.size)
        needs = [0]
        for kind in {jax.tree.structure(k.learner): k for k in self.kinds(largest)}.values():
            feed, group = kind.feed(), Group.of([kind.learner], Lanes(2, lockstep))
            block = padded(take(feed.update_rows(), slice(BLOCK)), BLOCK)
            with contextlib.suppress(Exception):  # a faulty plug-in fails later, by itself
                stream = 4 * (feed.x.nbytes + 4 * feed.y.nbytes)  # and two surveys of it
                needs.append(stream + group.bytes_needed(feed.first_rows(kind.learner), block) // 2)
        return max(needs)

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
