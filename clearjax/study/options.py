"""What a user says about a study, beside its data, conditions and settings."""

import re
from dataclasses import dataclass

from clearjax.core.errors import InputError
from clearjax.core.options import Options, option
from clearjax.methods import BUILT_IN


@dataclass(frozen=True, kw_only=True)
class Scope(Options):
    """What to run (more of it extends a folder)"""

    methods: tuple[str, ...] = option(
        (),
        f"Any of {', '.join(BUILT_IN)}, or a plug-in's. By default the first four and, given one "
        "target, recommended.",
    )
    set: tuple[str, ...] = option(
        (), "METHOD:NAME=VALUE, a setting of one method; repeat it for more.", repeatable=True
    )
    seeds: int = option(5, "How many seeds.", at_least=1, at_most=100_000)
    first_seed: int = option(0, "The first seed.", at_least=0)
    reference: str = option(
        "", "The method that generalised R² compares with; by default the mean of the seen rows."
    )
    ablate: bool = option(False, "Also train without each feature, for its generalised R².")
    tune_on: tuple[str, ...] = option(
        (), "Streams on which each method's setting is chosen; the others are reported."
    )


@dataclass(frozen=True, kw_only=True)
class Showing(Options):
    """What is compared (computes nothing)"""

    metrics: tuple[str, ...] = option(
        (), "Columns of results.csv for the table, tests and figures; the first ranks the methods."
    )
    ratios: bool = option(
        False, "Compare streams as ratios to the reference, as several data sets always are."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        each_once = dict.fromkeys(name.strip() for name in self.metrics)
        object.__setattr__(self, "metrics", tuple(each_once))


@dataclass(frozen=True, kw_only=True)
class Execution(Options):
    """Execution (changes the last bits of the results)"""

    lanes: int = option(0, "Seeds vmapped together; 0 suits the device.", at_least=0, at_most=2**16)
    training: str = option(
        "auto",
        "Whether lanes train in lockstep or in turn; auto is in turn on a CPU.",
        choices=("auto", "lockstep", "in_turn"),
    )
    deterministic: bool = option(False, "Use only GPU kernels that repeat bit for bit.")


@dataclass(frozen=True, kw_only=True)
class Output(Options):
    """Output"""

    out: str = option("", "The run's folder; by default one for each configuration under runs/.")
    report: bool = option(True, "Write report.html and its figures.")
    tensorboard: bool = option(False, "Export losses and measures to report/tensorboard.")


@dataclass(frozen=True, kw_only=True)
class Sweep(Options):
    """Sweep"""

    grid: tuple[str, ...] = option(
        (),
        "FLAG=V1,V2,... for a setting or a condition, or METHOD:NAME=V1,V2,... for one "
        "method; repeat it for more.",
        repeatable=True,
    )
    search: int = option(
        0,
        "Draw this many settings for each method from --grid, which may then hold ranges: "
        "log:1e-4:1e-1, lin:0:1 or int:1:10.",
        at_least=0,
        at_most=10_000,
    )
    search_seed: int = option(0, "The seed of those draws.", at_least=0)
    keep_arrays: bool = option(False, "Keep checkpoints, predictions and traces, as run does.")
    dry_run: bool = option(False, "Only print the size of the job.")
    shard: str = option("0/1", "I/N: do only share I of N, counted from 0.")
    scheduler: str = option("", "The address of a running Dask scheduler.")
    workers: int = option(
        0, "Start a local Dask cluster of this many workers.", at_least=0, at_most=1024
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scheduler and self.workers:
            raise InputError("give --scheduler or --workers, not both")
        if not re.fullmatch(r"\d+/\d+", self.shard) or self.share[0] >= self.share[1]:
            raise InputError(f"--shard looks like I/N with I from 0 to N-1, not {self.shard!r}")

    @property
    def share(self) -> list[int]:
        """The shard's index, and the number of shards."""
        return [int(part) for part in self.shard.split("/")]
