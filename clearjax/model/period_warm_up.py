"""The warm-up of a model with a horizon: how long it lasts, and the pipeline that it fixes."""

import numpy as np

from clearjax.core.notices import ignore
from clearjax.features.clock import Clock
from clearjax.features.encoding import Encoding
from clearjax.features.history import History
from clearjax.features.pipeline import Pipeline
from clearjax.features.sites import Sites
from clearjax.features.timetable import Timetable
from clearjax.model.fit import WarmUp
from clearjax.model.schedule import clock_of, on_grid
from clearjax.model.setup import Setup
from clearjax.tables.labelled import Observations
from clearjax.tables.zones import DAY

WARMUP_DAYS, WARMUP_STEPS = 14, 28  # the second for steps of a day or more
OPENING_DAYS = 21  # the longest warm-up of a series with opening hours


def extent(setup: Setup, rows: Observations) -> WarmUp:
    """Whole periods."""
    if not _tells_its_step(setup, rows):
        return WarmUp(0, None)
    clock = clock_of(setup, rows)
    on_grid(clock, rows, ignore)  # which refuses rows without a regular step
    slots = clock.slots(rows.times[:, 0])[0]
    with_target, steps = np.unique(slots[rows.has_target]), _warmup_steps(setup, clock)
    if setup.flexible and not setup.warmup and clock.step < DAY:
        steps = min(steps, _opening_steps(with_target, clock) or steps)
    if len(with_target) < steps:
        return WarmUp(0, None)
    end = clock.period_start(int(clock.periods(with_target[steps - 1 : steps])[0]) + 1)
    return WarmUp(0, int(np.sum(slots < end)) if with_target[-1] + 1 >= end else None)


def in_words(setup: Setup, rows: Observations) -> str:
    if setup.warmup:
        return f"{setup.warmup:,} steps"
    if not _tells_its_step(setup, rows):
        return "some weeks of rows"
    return f"{_warmup_steps(setup, clock_of(setup, rows)):,} steps"


def _tells_its_step(setup: Setup, rows: Observations) -> bool:
    """Whether any site has two times."""
    sites = Sites.of().of_rows(rows.features, setup.group, len(rows))[0]
    return len(rows) > len(sites.names)


def _warmup_steps(setup: Setup, clock: Clock) -> int:
    return setup.warmup or (WARMUP_DAYS * clock.day if clock.step < DAY else WARMUP_STEPS)


def _opening_steps(with_target: np.ndarray, clock: Clock) -> int | None:
    """Those in the first weeks, once they have passed, of a series with opening hours."""
    early = with_target[with_target < with_target[:1] + OPENING_DAYS * clock.day]
    timetable = Timetable.of(History(early, np.zeros((len(early), 1))), clock)
    return len(early) if len(early) < len(with_target) and len(timetable.regular) else None


def fit_pipeline(setup: Setup, clock: Clock, rows: Observations, sites: Sites) -> Pipeline:
    frame = rows.features.drop(columns=setup.group or [])
    encoding = Encoding.fit(frame, len(frame), counters=setup.drop_counters)
    return Pipeline(
        encoding.awaiting(frame) if setup.flexible else encoding,
        setup.steps,
        observed=setup.options.observed,
        sites=len(sites.names) if setup.group else 0,
    ).on_clock(clock, frame, setup.options.directions)
