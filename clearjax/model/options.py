"""What a user says about a model and its forecasts."""

from dataclasses import dataclass

import numpy as np

from clearjax.core.errors import InputError
from clearjax.core.options import Options, option
from clearjax.features.clock import UNITS, Span, holidays_of

LONGEST = 10 * UNITS["y"]


@dataclass(frozen=True, kw_only=True)
class Recipe(Options):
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
class Limits(Options):
    """Physical limits"""

    bounds: str = option("", "LOW,HIGH holds every output within these; 0, has only a low one.")

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.limits

    @property
    def limits(self) -> tuple[float, float]:
        try:
            low, high = (part.strip() for part in (self.bounds or ",").split(","))
            limits = float(low or -np.inf), float(high or np.inf)
        except ValueError:
            limits = np.nan, np.nan
        if not limits[0] < limits[1]:
            raise InputError(
                f"--bounds looks like 0,1 or 0, with the lower first, not {self.bounds!r}"
            )
        return limits


@dataclass(frozen=True, kw_only=True)
class Outlook(Options):
    """Forecasts and sites"""

    horizon: str = option("", "How far ahead to forecast, such as 15min, 24h, 7d or 1mo.")
    gap: str = option("", "The time from the last known target to a forecast's first row.")
    group: str = option("", "The column that names each row's site.")
    observed: tuple[str, ...] = option((), "Inputs that are known only for the past.")
    holidays: str = option("", "The country of public holidays, such as DE or AU-VIC.")
    pretrained: str = option(
        "", "A Chronos-2 model to blend in: a hub's name, such as amazon/chronos-2, or a folder."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("horizon", "gap"):
            if text := getattr(self, name):
                span = Span.parse(text, name)
                if span.seconds > LONGEST or (name == "horizon" and not span.seconds):
                    raise InputError(f"--{name} must be above 0 and at most 10 years, not {text}")
                object.__setattr__(self, name, str(span) if span.seconds else "")
        for name in ("gap", "observed", "holidays", "pretrained"):
            if getattr(self, name) and not self.horizon:
                raise InputError(f"--{name} needs --horizon")
        if self.holidays:
            holidays_of(self.holidays, 2020)

    @property
    def spans(self) -> tuple[Span, Span]:
        return Span.parse(self.horizon, "horizon"), Span.parse(self.gap or "0", "gap")


@dataclass(frozen=True, kw_only=True)
class Quantiles(Options):
    """Quantiles"""

    quantiles: tuple[str, ...] = option(
        (), "Levels such as 0.05,0.5,0.95, or a count: 99 gives 0.01 to 0.99."
    )


@dataclass(frozen=True, kw_only=True)
class Replay(Options):
    """Backtest"""

    start: str = option("", "The first issue time; by default the first midnight after the middle.")
    every: str = option("", "The time between issues; by default the horizon.")
    methods: tuple[str, ...] = option(
        (), "Rivals: lightgbm, a plug-in's, or any method that is not offline. naive always runs."
    )


@dataclass(frozen=True, kw_only=True)
class Intent(Options):
    """Doubtful rows"""

    accept: bool = option(False, "Learn rows that would be held back as suspect.")
    duplicates: str = option(
        "refuse", "What a time that repeats in a file means.", choices=("refuse", "last", "mean")
    )
