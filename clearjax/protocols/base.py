"""The contract of a protocol: all that a study knows of how methods are evaluated.

A protocol reads its data, and turns a unit into arrays and scores. Seeds, grids, tuning, resuming,
clusters, paired tests, `reproduce` and the report belong to the study, and so come with it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from clearjax.core.notices import Notify, UnusedOptionWarning
from clearjax.core.options import Options
from clearjax.learners.base import Learner
from clearjax.methods import Spec, specify
from clearjax.runtime.lanes import Lanes

Cell = tuple[tuple[str, Any], ...]  # of a grid: each axis that a method reads, and its value
Row = dict[str, Any]  # of results

# An entry that a row may have beside its measures. By measure, it holds one value for each period
# in time order, and None where there is none. Paired tests then run over these periods.
SERIES = "series"


class Measures(NamedTuple):
    """What a protocol's results hold. The first main one and the tuning one are errors."""

    columns: tuple[str, ...]  # of `results.csv`, in order; any others follow by name
    main: tuple[str, ...]  # those of the main table; the first ranks the methods
    tested: tuple[str, ...]  # those that get paired tests
    tuning: str  # picks a method's setting, so it comes from rows that are not reported
    headings: Mapping[str, str] = {}  # where the name with spaces for underscores will not do
    bounds: tuple[str, ...] = ()  # methods that frame the others, and are never called the best
    question: tuple[str, ...] = ()  # two methods that a verdict compares whichever is the best

    @property
    def ranking(self) -> str:
        return self.main[0]

    def heading(self, name: str) -> str:
        return self.headings.get(name, name.replace("_", " "))


class Unit(NamedTuple):
    """One method on one stream with one seed and one setting."""

    stream: str
    method: str
    cell: Cell
    conditions: Any  # the protocol's `Conditions`, with the cell's values
    spec: Spec  # with the cell's values
    learner: Learner = Learner()  # if the protocol's `prepare` builds one
    seed: int = 0
    without: str = ""  # the feature that an ablation hides
    path: Path = Path()  # of its files, within the study's folder

    def keys(self) -> Row:
        """What its rows of results start with."""
        keys = {"stream": self.stream, "method": self.method, **dict(self.cell), "seed": self.seed}
        if self.without:
            keys["without"] = self.without
        return keys


class UnitBatch(NamedTuple):
    """Units that run side by side, in the lanes of one device."""

    units: list[Unit]
    shared: Any = None  # what the protocol's `batches` leaves for its `run`


class UnitResult(NamedTuple):
    """What a unit's `metrics.json` gets from the protocol."""

    rows: list[Row]  # each with a "head" and then its measures; the scored head comes first
    seconds: float | None = None  # without compiling
    losses: Sequence[Row] = ()  # one for each update
    curves: Sequence[Row] = ()  # for each reading its "row", the "mse" since the last, and probes
    calibration: Sequence[Row] = ()  # as `distributions.score_distribution` gives it


class Workspace(NamedTuple):
    """What the runner lends a protocol for one batch."""

    folder: Path  # the study's
    lanes: Lanes
    advance: Callable[[float], None]  # takes each share of the batch that is done
    keep: Callable[..., None]  # calls a function that stores arrays, later, if arrays are kept
    notify: Notify


class Protocol(ABC):
    """A way to evaluate methods, with the data of one study. It must be picklable.

    A subclass names its `measures`, fills `streams`, and has `options` and `run`. The rest has
    defaults. `registry.PROTOCOLS` gives it its name.
    """

    measures: ClassVar[Measures]
    # Options that a grid may vary. A user cannot choose them, so they are never tuned.
    Conditions: ClassVar[type[Options]] = Options
    # The files that `run` keeps in a unit's folder, and those that spare it the training.
    arrays: ClassVar[tuple[str, ...]] = ()
    checkpoints: ClassVar[tuple[str, ...]] = ()
    # The tables that its report writes beside `results.csv`.
    tables: ClassVar[tuple[str, ...]] = ()
    # If true, a folder holds the last command alone. Otherwise commands add to it, or are refused.
    starts_afresh: ClassVar[bool] = False
    # What a lost task of a cluster costs at most.
    batches_a_task: ClassVar[int] = 1

    # By name, what `run.json` says of each: its "sha256" and "file" at least, and a "revision"
    # if the same file once gave another stream. Among several data sets, it has its "dataset".
    streams: dict[str, dict[str, Any]]

    @abstractmethod
    def __init__(self, options: Mapping[str, Any], notify: Notify) -> None:
        """Reads the data. `options` are all that the user gave, or that `run.json` holds."""

    @abstractmethod
    def options(self) -> dict[str, Any]:
        """Its options that every unit's numbers depend on, with the paths as "data"."""

    @abstractmethod
    def run(self, batch: UnitBatch, workspace: Workspace) -> list[UnitResult]:
        """A result for each unit. Several threads may call it at once."""

    def methods(self, named: tuple[str, ...]) -> tuple[str, ...]:
        """Those to run, given those that the user named."""
        return named or ("recommended",)

    def meant_by(self, method: str) -> str:
        """The method that a name stands for on its data."""
        return method

    @classmethod
    def specify(cls, method: str, settings: Mapping[str, Any], plugin: str = "") -> Spec:
        """As `methods.specify`, for a protocol that has methods of its own."""
        return specify(method, settings, plugin)

    def default_settings(self) -> Mapping[str, Any]:
        """The methods' settings that have other defaults on its data."""
        return {}

    def prepare(self, unit: Unit) -> Unit:
        """Refuses a unit that cannot run, and may build its learner, which all seeds share."""
        return unit

    def unused(self, given: Collection[str], kinds: Sequence[Unit]) -> list[UnusedOptionWarning]:
        """A warning for each of its `given` options that acts on none of these units."""
        return []

    def seed_hash(self, stream: str, seed: int) -> str:
        """A hash of this seed's data, where the stream's "sha256" does not vouch for it."""
        return ""

    def features(self, stream: str) -> list[str]:
        """Those that an ablation hides in turn."""
        return []

    def arrays_of(self, unit: Unit) -> tuple[str, ...]:
        """Those of `arrays` that this unit keeps."""
        return self.arrays

    def shared_files(self) -> dict[str, bytes]:
        """By name, what the folder needs once for all units."""
        return {}

    def batches(self, units: list[Unit], width: int) -> Iterator[UnitBatch]:
        """Packs neighbouring units, at most `width` together."""
        return (UnitBatch([unit]) for unit in units)

    def cpu_lanes(self, kinds: Sequence[Unit], units: int) -> int:
        """How many of so many units pay in lockstep on a CPU; 0 if they had better take turns."""
        return 0

    def lane_bytes(self, kinds: Sequence[Unit], lockstep: bool) -> int:
        """The most memory that a lane of these units needs on an accelerator."""
        return 0

    def as_recorded(self, record: Mapping[str, Any]) -> Self:
        """With its data as a stored study read it, where an earlier release did so otherwise."""
        return self
