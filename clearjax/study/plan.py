"""What a study consists of."""

import hashlib
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import jax

from clearjax.core.errors import InputError, Notify
from clearjax.core.options import Options, option
from clearjax.data.sources import DataOptions, load_sources
from clearjax.data.stream import Source
from clearjax.evaluation.protocol import Feed
from clearjax.evaluation.scenario import Scenario
from clearjax.learners.base import Learner
from clearjax.methods import METHODS, make_learner
from clearjax.runtime import group as parallel
from clearjax.settings import DATASET_DEFAULTS, Settings

PAPER_METHODS = ("baseline", "a", "b", "c")

Grid = Mapping[str, Sequence[Any]]
Cell = tuple[tuple[str, Any], ...]  # one value for each of a grid's options


@dataclass(frozen=True, kw_only=True)
class Scope(Options):
    """What to run (more of it extends a folder)"""

    methods: tuple[str, ...] = option(
        (),
        f"Any of {', '.join(METHODS)}. By default the first five, or four without a target.",
    )
    seeds: int = option(5, "How many seeds.", at_least=1)
    first_seed: int = option(0, "The first seed.", at_least=0)
    reference: str = option(
        "", "The method that generalised R² compares with; by default the mean of the seen rows."
    )
    ablate: bool = option(False, "Also train without each feature, for its generalised R².")


@dataclass(frozen=True, kw_only=True)
class Execution(Options):
    """Execution (changes the last bits of the results)"""

    lanes: int = option(0, "Seeds vmapped together; 0 suits the device.", at_least=0)
    training: str = option(
        "auto",
        "Whether lanes train in lockstep or in turn; auto is in turn on a CPU.",
        choices=("auto", "lockstep", "in_turn"),
    )
    deterministic: bool = option(False, "Use only GPU kernels that repeat bit for bit.")


class Unit(NamedTuple):
    """One method on one stream with one seed and one setting."""

    source: Source
    method: str
    seed: int
    cell: Cell
    scenario: Scenario
    learner: Learner
    without: str = ""  # the feature that an ablation hides

    @property
    def path(self) -> Path:
        return unit_path(self.source.name, self.method, self.seed, self.cell, self.without)

    def feed(self) -> Feed:
        stream = self.scenario.apply(self.source.stream(self.seed), self.seed)
        stream = stream.without(self.without) if self.without else stream
        return Feed.of(stream, self.scenario.label_delay)


def unit_path(stream: str, method: str, seed: int, cell: Cell = (), without: str = "") -> Path:
    levels = [stream, method]
    if cell:
        levels.append(",".join(f"{name}={value}" for name, value in cell))
    if without:
        levels.append(f"without-{without}")
    return Path(*map(folder_name, levels), f"seed-{seed}")


def folder_name(name: str) -> str:
    """The name itself, unless it could leave the run's folder or collide with one of its files."""
    safe = "".join(c if c.isprintable() and c not in '/\\:*?"<>|' else "_" for c in name)
    safe = safe.strip(". ").encode()[:160].decode(errors="ignore")
    reserved = ("run.json", "results.csv", "ablation.csv", "report.html", "report")
    if safe and safe == name and name.casefold() not in reserved:
        return name
    return f"{safe}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"


@dataclass(frozen=True)
class Study:
    data: DataOptions
    settings: Settings
    scenario: Scenario
    execution: Execution
    scope: Scope
    sources: list[Source]
    grid: Grid = field(default_factory=dict)

    @classmethod
    def load(cls, options: Mapping[str, Any], notify: Notify, grid: Grid | None = None) -> Self:
        """Reads the data and checks everything that can be checked before training."""
        data = DataOptions.pick(options)
        options = {**DATASET_DEFAULTS.get(data.dataset, {}), **options}
        chosen = Settings.pick(options), Scenario.pick(options), Execution.pick(options)
        scope, grid, sources = Scope.pick(options), _checked(grid or {}), load_sources(data, notify)
        has_target = sources[0].stream(0).y.size > 0
        if scope.ablate and not has_target:
            raise InputError("--ablate needs a target, and this stream has none")
        methods = scope.methods or (*PAPER_METHODS, *["recommended"] * has_target)
        methods = tuple(dict.fromkeys(filter(None, (*methods, scope.reference))))
        study = cls(data, *chosen, replace(scope, methods=methods), sources, grid)
        for source, (_, settings, scenario) in itertools.product(study.sources, study.cells()):
            stream = scenario.apply(source.stream(0), 0)
            for method in study.scope.methods:
                make_learner(method, stream.x.shape[1], stream.y.shape[1], settings)
        return study

    @property
    def seeds(self) -> range:
        return range(self.scope.first_seed, self.scope.first_seed + self.scope.seeds)

    def options(self) -> dict[str, Any]:
        """Every option that the numbers depend on, as JSON would give it back."""
        groups = (self.data, self.settings, self.scenario, self.execution)
        return json.loads(json.dumps({k: v for group in groups for k, v in asdict(group).items()}))

    def default_folder(self) -> Path:
        options = {name: value for name, value in self.options().items() if name != "data"}
        data = sorted((source.name, source.sha256) for source in self.sources)
        identity = json.dumps([options, data, sorted(self.grid), jax.default_backend()])
        digest = hashlib.sha256(identity.encode()).hexdigest()[:8]
        return Path("runs", f"{self.data.dataset}-{digest}")

    def settled(self, stored: Mapping[str, Any]) -> Self:
        """Fills in what was left to us: as the stored run has it, or to suit this device."""
        lanes = self.execution.lanes or stored.get("lanes")
        if not lanes:
            rows, columns = max(source.stream(0).x.shape for source in self.sources)
            units = len(self.sources) * len(self.seeds) * len(self.cells())
            lanes = parallel.default_lanes(units, rows, columns)
        training = self.execution.training
        if training == "auto":
            suited = "in_turn" if jax.default_backend() == "cpu" else "lockstep"
            training = stored.get("training", suited)
        return replace(self, execution=replace(self.execution, lanes=lanes, training=training))

    def cells(self) -> list[tuple[Cell, Settings, Scenario]]:
        cells = []
        for values in itertools.product(*self.grid.values()):
            cell = dict(zip(self.grid, values, strict=True))
            options = asdict(self.settings) | asdict(self.scenario) | _as_options(cell)
            cells.append((tuple(cell.items()), Settings.pick(options), Scenario.pick(options)))
        return cells

    def units(self) -> Iterator[Unit]:
        """In the order stream, seed, cell, method: units that can share a warm-up are adjacent."""
        lockstep, cells = self.execution.training == "lockstep", self.cells()
        for source in self.sources:
            stream, kinds = source.stream(0), []
            shape = stream.x.shape[1], stream.y.shape[1]
            for (cell, settings, scenario), method in itertools.product(cells, self.scope.methods):
                delay = scenario.label_delay
                learner = make_learner(
                    method, *shape, settings, label_delay=delay, lockstep=lockstep
                )
                kinds.append(Unit(source, method, 0, cell, scenario, learner))
            hidden = ["", *dict.fromkeys(stream.features if self.scope.ablate else ())]
            for seed, unit, without in itertools.product(self.seeds, kinds, hidden):
                yield unit._replace(seed=seed, without=without)


def _as_options(cell: Mapping[str, Any]) -> dict[str, Any]:
    """Commas part a grid's values, so a value that is itself a list is written as 32x16x4."""
    return {
        name: value.split("x") if isinstance(getattr(Settings, name, None), tuple) else value
        for name, value in cell.items()
    }


def _checked(grid: Grid) -> Grid:
    """The grid in one spelling, so that 1e-3 and 0.001 are the same cell."""
    checked = {}
    for name, values in sorted(grid.items()):
        group = next((group for group in (Settings, Scenario) if name in group.names()), None)
        if group is None:
            raise InputError(f"--grid takes a method's setting or a condition, not {name!r}")
        typed = (getattr(group.pick(_as_options({name: value})), name) for value in values)
        spelled = ("x".join(map(str, v)) if isinstance(v, tuple) else v for v in typed)
        checked[name] = list(dict.fromkeys(spelled))
    return checked
