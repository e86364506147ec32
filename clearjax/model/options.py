"""What a user says about a model and its jobs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, NamedTuple, Self

import numpy as np

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify
from clearjax.core.options import Options, option
from clearjax.core.unused import unused_option
from clearjax.features.clock import UNITS, Span, holidays_of
from clearjax.features.wind import NO_DIRECTIONS
from clearjax.settings import Settings
from clearjax.tables.options import PERIODS, Columns, Spelling
from clearjax.tables.reshaping.keys import as_list
from clearjax.tables.zones import DAY

LONGEST = 10 * UNITS["y"]
SPANS, AGGREGATES = ("horizon", "gap", "step"), ("mean", "sum", "state")


@dataclass(frozen=True, kw_only=True)
class ModelOptions(Options):
    """A new model"""

    method: str = option(
        "recommended", "Any method that is not offline; with --horizon, by default forecaster."
    )
    seed: int = option(0, "The seed of its random numbers.", at_least=0)
    warmup: int = option(
        1000,
        "Rows to collect before columns and encodings are fixed. With --horizon it counts steps, "
        "and the default suits the step.",
        at_least=2,
        at_most=10**7,
    )


@dataclass(frozen=True, kw_only=True)
class ForecastOptions(Options):
    """Forecasts and sites"""

    horizon: str = option("", "How far ahead to forecast: 15min, 24h, 7d or 1mo, or 7 for 7 steps.")
    gap: str = option("", "The time from the last known target to a forecast's first row.")
    group: str = option("", "The column or columns that name each row's site.")
    wide: bool = option(
        False,
        "The header holds clock times or dates. --target then names the values, and --time the "
        "column of dates or else the header.",
    )
    period: str = option(
        "auto", "What the numbers in --time count, if that is open.", choices=("auto", *PERIODS)
    )
    step: str = option("", "Makes rows of this step, such as 1h, of a log or irregular readings.")
    aggregate: str = option(
        "",
        "What a step's lines come to: their mean; their sum, which is 0 without a line; or state, "
        "the mean over time of values that hold until the next line.",
    )
    observed: tuple[str, ...] = option((), "Inputs that are known only for the past.")
    issued: str = option(
        "",
        "The column that says when each row's inputs became known, as for weather runs. A forecast "
        "takes the latest run that was out at its cut-off.",
    )
    context: bool = option(
        False, "Without a horizon, add the calendar and each input's neighbouring hours."
    )
    holidays: str = option("", "The country of public holidays, such as DE or AU-VIC.")
    directions: tuple[str, ...] = option(
        (), "The inputs that are directions in degrees, or none; by default as their names say."
    )
    experts: tuple[str, ...] = option(
        (),
        "The experts beside the method's own: built-in ones, any methods, default or none. "
        "By default forecaster has all built-in ones; default,NAME adds a plug-in's method.",
    )
    pretrained: str = option(
        "",
        "A Chronos-2 model to blend in: a hub's name, such as amazon/chronos-2, or a folder. "
        "It can be changed later, and none drops it.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in SPANS:
            if text := getattr(self, name):
                span = Span.parse(text, name)
                if span.seconds > LONGEST or not (name == "gap" or any(span)):
                    raise InputError(f"--{name} must be above 0 and at most 10 years, not {text}")
                object.__setattr__(self, name, str(span) if any(span) else "")
        step = self.step_span
        if step.steps or (step.seconds % DAY and DAY % step.seconds and not step.months):
            raise InputError(
                f"--step is a part of a day, such as 15min, or whole days, not {self.step}"
            )
        if self.aggregate not in ("", *AGGREGATES):
            raise InputError(f"--aggregate is mean, sum or state, not {self.aggregate!r}")
        if self.holidays:
            holidays_of(self.holidays, 2020)

    @property
    def horizon_span(self) -> Span:
        return Span.parse(self.horizon, "horizon")

    @property
    def gap_span(self) -> Span:
        return Span.parse(self.gap or "0", "gap")

    @property
    def step_span(self) -> Span:
        return Span.parse(self.step or "0", "step")

    @property
    def reads_time(self) -> bool:
        return bool(self.horizon or self.context)

    def acting(self, notify: Notify) -> Self:
        """Without those that cannot act beside the others, each of which gets a warning."""
        unused = {name: why for name, why in self._idle() if name in self.changed()}
        for name, why in unused.items():
            notify(unused_option(name, why))
        return replace(self, **{name: getattr(type(self), name) for name in unused})

    def _idle(self) -> Iterator[tuple[str, str]]:
        if self.horizon:
            yield "context", "beside --horizon, which includes it"
            return
        for name in ("gap", "observed", "experts", "pretrained"):
            yield name, "without --horizon"
        if not self.context:
            for name in ("holidays", "directions", "period"):
                yield name, "without --horizon or --context"


@dataclass(frozen=True, kw_only=True)
class BoundsOptions(Options):
    """Physical limits"""

    bounds: str = option("", "LOW,HIGH holds every output within these; 0, has only a low one.")


@dataclass(frozen=True, kw_only=True)
class QuantileOptions(Options):
    """Quantiles"""

    quantiles: tuple[str, ...] = option(
        (), "Levels such as 0.05,0.5,0.95, or a count: 99 gives 0.01 to 0.99."
    )


@dataclass(frozen=True, kw_only=True)
class BacktestOptions(Options):
    """Backtest"""

    start: str = option("", "The first issue; by default the first midnight after the middle.")
    every: str = option("", "The time between issues; by default the horizon.")
    methods: tuple[str, ...] = option(
        (),
        "Rivals: lightgbm, a plug-in's, or any method that is not offline. naive always runs. "
        "The other simple rules are always scored; name one to get its forecasts too.",
    )


@dataclass(frozen=True, kw_only=True)
class ScreenOptions(Options):
    """Doubtful rows"""

    accept: bool = option(
        False, "Learn the table's suspect rows or, if it has none, all that wait."
    )
    duplicates: str = option(
        "refuse", "What a time that repeats in a file means.", choices=("refuse", "last", "mean")
    )


class Bounds(NamedTuple):
    """The least and the greatest that an output may be."""

    low: float = -np.inf
    high: float = np.inf

    @classmethod
    def parse(cls, given: str | Sequence[float | None]) -> Self:
        """From a pair, or from text such as "0,1". An end that is empty or None is open."""
        ends = (given or ",").split(",") if isinstance(given, str) else given
        try:
            low, high = (
                None if end is None or not str(end).strip() else float(end) for end in ends
            )
            bounds = cls(-np.inf if low is None else low, np.inf if high is None else high)
        except (TypeError, ValueError):
            bounds = cls(np.nan, np.nan)
        if not bounds.low < bounds.high:
            raise InputError(f"--bounds looks like 0,1 or 0, with the lower first, not {given!r}")
        return bounds

    def clip(self, values: np.ndarray) -> np.ndarray:
        return np.clip(values, self.low, self.high)


@dataclass(frozen=True)
class JobOptions:
    """All that one job was told, typed and checked. A model remembers what was not `given`."""

    columns: Columns
    spelling: Spelling
    model: ModelOptions
    forecast: ForecastOptions
    screen: ScreenOptions
    bounds: Bounds
    settings: dict[str, Any]  # those that were given
    overrides: tuple[str, ...]  # the entries of --set
    given: frozenset[str]

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """From flags or keywords. One that is None was not given, and others' are passed over."""
        given = {name: value for name, value in options.items() if value is not None}
        if "directions" in given and not given["directions"]:
            given["directions"] = NO_DIRECTIONS
        for name in given.keys() & {"target", "group"}:
            if isinstance(given[name], list | tuple):
                given[name] = as_list(given[name])
        for name in given.keys() & SPANS:
            if isinstance(given[name], timedelta):
                given[name] = str(Span(round(given[name].total_seconds())))
        settings = vars(Settings.pick(given)) if given.keys() & Settings.names() else {}
        return cls(
            Columns.pick(given),
            Spelling.pick(given),
            ModelOptions.pick(given),
            ForecastOptions.pick(given),
            ScreenOptions.pick(given),
            Bounds.parse(given.get("bounds", "")),
            {name: value for name, value in settings.items() if name in given},
            tuple(given.get("set", ())),
            frozenset(given),
        )

    def among(self, group: Options) -> dict[str, Any]:
        """Those of one of its groups that were given."""
        return {name: value for name, value in vars(group).items() if name in self.given}
