"""What a study consists of: a protocol with its data, and methods × settings × seeds."""

import contextlib
import hashlib
import itertools
import json
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import jax

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify, UnusedOptionWarning
from clearjax.core.options import Options
from clearjax.core.unused import unused_option, unused_settings
from clearjax.core.user_code import fingerprint
from clearjax.methods import ALIASES, BUILT_IN, Spec, Unsuited
from clearjax.metrics.directions import GOALS, Goal, users_goals
from clearjax.metrics.regression import users_measures
from clearjax.probes import hashes as probe_hashes
from clearjax.protocols.base import Cell, Protocol, Unit
from clearjax.protocols.registry import DEFAULT_PROTOCOL, protocol_named
from clearjax.runtime import devices
from clearjax.runtime.lanes import Lanes
from clearjax.settings import DATASET_DEFAULTS, Settings
from clearjax.study.grid import Grid, column_of, columns_of, own_axes, parse_grid, with_settings
from clearjax.study.options import Execution, Scope, Showing, Sweep
from clearjax.study.search import Range, Search, draw, varies
from clearjax.study.unit_files import unit_path

MOST_CELLS, MOST_UNITS = 100_000, 2_000_000


@dataclass(frozen=True)
class Study:
    """All that is to be computed, wherever its results go."""

    protocol_name: str
    protocol: Protocol
    conditions: Options  # the protocol's, before the grid changes them
    execution: Execution
    scope: Scope
    specs: dict[str, Spec]  # by method, before the grid changes them
    grid: Grid
    settings: dict[str, Any]  # those that were given, whichever method reads them
    measures: dict[str, str]  # the user's, and the hash of each
    probes: dict[str, str] = field(default_factory=probe_hashes)  # likewise
    # Among several data sets: by stream, the defaults of its own that no option has replaced.
    stream_settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    left_out: frozenset[tuple[str, str]] = frozenset()  # streams, and methods that cannot take them
    showing: Showing = field(default_factory=Showing)
    goals: dict[str, Goal] = field(default_factory=users_goals)  # of the user's measures
    search: Search = field(default_factory=Search)
    seed_hashes: dict[str, dict[str, str]] = field(default_factory=dict)  # by stream and seed

    @classmethod
    def load(cls, options: Mapping[str, Any], notify: Notify) -> Self:
        """Reads the data and checks everything that can be checked before training."""
        name = options.get("protocol", DEFAULT_PROTOCOL)
        protocol_type = protocol_named(name)
        # Options are checked before the data is read, which may take long.
        scope, execution = Scope.pick(options), Execution.pick(options)
        conditions = protocol_type.Conditions.pick(options)
        Settings.pick(options)
        sweep, showing = Sweep.pick(options), Showing.pick(options)
        _refuse_unknown_metrics(showing.metrics, protocol_type)
        protocol = protocol_type(options, notify)

        given = {**protocol.default_settings(), **options}
        settings = {n: value for n, value in vars(Settings.pick(given)).items() if n in given}
        methods = (*protocol.methods(scope.methods), scope.reference)
        specs = {m: protocol.specify(protocol.meant_by(m), settings) for m in methods if m}
        grid = parse_grid(sweep.grid, scope.set, specs, protocol_type.Conditions, notify)
        measures = {n: fingerprint(measure) for n, measure in users_measures().items()}
        study = cls(name, protocol, conditions, execution, scope, specs, grid, settings, measures)
        study = replace(study, showing=showing)._searched(sweep, notify)
        study._refuse_absurd_size()
        study = replace(study, stream_settings=_stream_settings(protocol, options))
        study = replace(study, left_out=study._unsuited(notify))
        hashes = {stream: hashes_of(protocol, stream, study.seeds) for stream in protocol.streams}
        study = replace(study, seed_hashes=hashes)
        for warning in study._unused(options.keys(), study._all_kinds()):
            notify(warning)
        return study

    def _searched(self, sweep: Sweep, notify: Notify) -> Self:
        """With each method's cells drawn, and a grid of the values that they have."""
        protocol, conditions = type(self.protocol), self.conditions.names()
        for axis, values in self.grid.items():
            if any(isinstance(value, Range) for value in values):
                if axis in conditions:
                    raise InputError(f"{axis} is a condition and is never tuned; list its values")
                if not sweep.search:
                    raise InputError(f"the range of {axis} needs --search=N, the number of draws")
        if not sweep.search:
            if sweep.search_seed:
                notify(unused_option("search_seed", "without --search"))
            return self
        open_axes = [a for a, values in self.grid.items() if a not in conditions and varies(values)]
        if not open_axes:
            raise InputError("--search needs a --grid to draw from: learning_rate=log:1e-4:1e-1")
        columns = tuple(dict.fromkeys(column_of(axis, protocol) for axis in open_axes))
        cells = {}
        for method in self.specs:
            axes = {c: values for c, values in self.axes(method).items() if c in columns}
            cells[method] = draw(axes, sweep.search, sweep.search_seed)
            if len(cells[method]) < sweep.search:
                notify(f"The grid has only {len(cells[method])} setting(s) for {method} to try.")
        grid = dict(self.grid)
        for axis in open_axes:
            column = column_of(axis, protocol)
            takers = [m for m in self.specs if self.axes(m).get(column) is self.grid[axis]]
            grid[axis] = list(dict.fromkeys(dict(c)[column] for m in takers for c in cells[m]))
        origin = json.dumps([self.grid, sweep.search_seed], default=str)
        return replace(self, grid=grid, search=Search(columns, cells, origin))

    def _refuse_absurd_size(self) -> None:
        columns = columns_of(self.grid, type(self.protocol))
        cells = math.prod(len(v) for c, v in columns.items() if c not in self.search.columns)
        cells *= max(map(len, self.search.cells.values()), default=1)
        units = cells * len(self.specs) * len(self.protocol.streams) * len(self.seeds)
        if cells > MOST_CELLS or units > MOST_UNITS:
            limits = f"the limits are {MOST_CELLS:,} cells and {MOST_UNITS:,} units"
            raise InputError(f"this study has {cells:,} grid cell(s) and too many units; {limits}")

    def _unsuited(self, notify: Notify) -> frozenset[tuple[str, str]]:
        """The streams and methods that do not go together. Each must go with some other."""
        streams, errors = self.protocol.streams, {}
        for stream, method in itertools.product(streams, self.specs):
            try:
                self.kind(stream, method, self.cells(method)[0])
            except Unsuited as error:
                errors[stream, method] = error
        for (stream, method), cause in errors.items():
            if all((other, method) in errors for other in streams):
                raise cause
            if method == self.scope.reference or all((stream, m) in errors for m in self.specs):
                raise InputError(f"{stream}: {cause}")
            notify(f"Left out on {stream}: {cause}.")
        return frozenset(errors)

    def _unused(self, options: Collection[str], kinds: list[Unit]) -> list[UnusedOptionWarning]:
        given = {*options, *self.grid}
        warnings = unused_settings([name for name in Settings.names() if name in given], self.specs)
        if self.scope.ablate and not self.ablates:
            warnings.append(unused_option("ablate", "without a target and features to hide"))
        return warnings + self.protocol.unused(given, kinds)

    @property
    def seeds(self) -> range:
        return range(self.scope.first_seed, self.scope.first_seed + self.scope.seeds)

    @property
    def ablates(self) -> bool:
        return self.scope.ablate and any(map(self.protocol.features, self.protocol.streams))

    @property
    def lanes(self) -> Lanes:
        execution = self.execution
        return Lanes(execution.lanes, execution.training == "lockstep", execution.deterministic)

    def compiled_code(self) -> dict[str, str]:
        """The hash of each of the user's methods and probes."""
        methods = {spec.learner: spec.code for spec in self.specs.values()}
        return methods | {f"probe, {name}": code for name, code in self.probes.items()}

    def options(self) -> dict[str, Any]:
        """The options that every method's numbers depend on, as JSON would give them back."""
        options = self.protocol.options() | asdict(self.conditions) | asdict(self.execution)
        return json.loads(json.dumps(options))

    def default_folder(self) -> Path:
        """More methods or seeds come to the same one; other settings, data or revisions do not."""
        defaults = vars(Settings.pick(self.protocol.default_settings()))
        read = {name for spec in self.specs.values() for name in spec.settings}
        changed = {n: v for n, v in self.settings.items() if n in read and v != defaults[n]}
        data = sorted((name, about["sha256"]) for name, about in self.protocol.streams.items())
        revised = {
            name: method.revision for name, method in BUILT_IN.items() if method.revision > 1
        }
        causes = self.options() | changed | {"data": data, "grid": sorted(self.grid)}
        if self.search.columns:
            causes["search"] = self.search.origin
        else:
            causes |= {axis: v for axis, v in self.grid.items() if ":" in axis and len(v) == 1}
        for name, about in self.protocol.streams.items():
            if "revision" in about:
                causes[f"revision of {name}"] = about["revision"]
        causes |= {f"settings of {name}": own for name, own in self.stream_settings.items()}
        if not causes.get("calibrate"):  # so that folders keep the names they had without it
            causes.pop("calibrate", None)
        if self.protocol_name != DEFAULT_PROTOCOL:
            causes["protocol"] = self.protocol_name
        identity = json.dumps([causes, revised, ALIASES, jax.default_backend()], sort_keys=True)
        prefix = str(causes.get("dataset", self.protocol_name)).replace(",", "+")
        return Path("runs", f"{prefix}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}")

    def settled(self, stored: Mapping[str, Any], suited: Callable[[Self], Execution]) -> Self:
        """With the execution that was left to us: as the stored run has it, or as `suited` says."""
        given = self.execution
        lanes = given.lanes or stored.get("lanes", 0)
        training = stored.get("training", "auto") if given.training == "auto" else given.training
        study = replace(self, execution=replace(given, lanes=lanes, training=training))
        if lanes and training != "auto":
            return study
        return replace(study, execution=suited(study))

    def suited_here(self) -> Execution:
        """The execution, with what is still open chosen to suit this process's devices."""
        cells = max(len(self.cells(method)) for method in self.specs)
        units = len(self.protocol.streams) * len(self.seeds) * cells
        on_cpu = devices.available()[0].platform == "cpu"
        wide = self.protocol.cpu_lanes(self._all_kinds(), len(self.seeds) * cells) if on_cpu else 0
        training = self.execution.training
        if training == "auto":
            training = "in_turn" if on_cpu and not wide else "lockstep"

        def lane_bytes() -> int:
            return self.protocol.lane_bytes(self._all_kinds(), training == "lockstep")

        lanes = self.execution.lanes or wide or devices.default_lanes(units, lane_bytes)
        return replace(self.execution, lanes=lanes, training=training)

    def axes(self, method: str) -> Grid:
        """Those that can change its results, by column. Its own replace the plain ones."""
        read = {*self.specs[method].settings, *self.conditions.names()}
        axes = [*(axis for axis in self.grid if axis in read), *own_axes(self.grid, method)]
        columns = {column_of(axis, type(self.protocol)): self.grid[axis] for axis in axes}
        return dict(sorted(columns.items()))

    def cells(self, method: str) -> list[Cell]:
        """Each of its drawn cells, if there is a search, with all values of the other axes."""
        axes = {c: v for c, v in self.axes(method).items() if c not in self.search.columns}
        return [
            tuple(sorted((*drawn, *zip(axes, values, strict=True))))
            for drawn in self.search.cells.get(method, [()])
            for values in itertools.product(*axes.values())
        ]

    def kind(self, stream: str, method: str, cell: Cell) -> Unit:
        """A unit but for its seed and its place."""
        names = self.conditions.names()
        spec = self.specs[method]
        own = [
            (n, v) for n, v in self.stream_settings.get(stream, {}).items() if n in spec.settings
        ]
        spec = with_settings(spec, [*own, *((c, v) for c, v in cell if c not in names)])
        conditions = self.conditions.pick(vars(self.conditions) | dict(cell))
        return self.protocol.prepare(Unit(stream, method, cell, conditions, spec))

    def kinds(self, stream: str) -> list[Unit]:
        methods = [method for method in self.specs if (stream, method) not in self.left_out]
        return [self.kind(stream, m, cell) for m in methods for cell in self.cells(m)]

    def _all_kinds(self) -> list[Unit]:
        return [kind for stream in self.protocol.streams for kind in self.kinds(stream)]

    def units(self) -> Iterator[Unit]:
        """By stream and seed first, so that units that can share a warm-up are adjacent."""
        for stream in self.protocol.streams:
            hidden = ["", *self.protocol.features(stream)] if self.scope.ablate else [""]
            for seed, kind, without in itertools.product(self.seeds, self.kinds(stream), hidden):
                yield placed(kind, seed, without)


def hashes_of(protocol: Protocol, stream: str, seeds: Iterable[int]) -> dict[str, str]:
    """By seed, as JSON spells it, the hashes that the protocol has of a stream's data."""
    hashes = {}
    for seed in seeds:
        with contextlib.suppress(Exception):  # that seed's units fail later, by themselves
            hashes[str(seed)] = protocol.seed_hash(stream, seed)
    return {seed: digest for seed, digest in hashes.items() if digest}


def _stream_settings(protocol: Protocol, given: Collection[str]) -> dict[str, dict[str, Any]]:
    settings = {}
    for stream, about in protocol.streams.items():
        defaults = DATASET_DEFAULTS.get(about.get("dataset", ""), {})
        if own := {name: value for name, value in defaults.items() if name not in given}:
            settings[stream] = own
    return settings


def _refuse_unknown_metrics(metrics: Collection[str], protocol: type[Protocol]) -> None:
    usual = dict.fromkeys([*protocol.measures.columns, *users_measures()])
    for name in metrics:
        if name not in usual and name not in GOALS:
            raise InputError(f"--metrics: there is no {name!r}; choose from {', '.join(usual)}")


def placed(kind: Unit, seed: int, without: str) -> Unit:
    """The unit of this kind with this seed and hidden feature, and its path."""
    path = unit_path(kind.stream, kind.method, seed, kind.cell, without)
    return kind._replace(seed=seed, without=without, path=path)
