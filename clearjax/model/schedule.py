"""When a model with a horizon issues its forecasts, and the examples that follow from that."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clearjax.core.errors import InputError
from clearjax.core.notices import DataWarning, Notify
from clearjax.experts.learners import MOST_ROWS
from clearjax.features.clock import UNITS, Clock, Span
from clearjax.features.history import NEVER
from clearjax.features.known import Query
from clearjax.features.sites import Sites
from clearjax.model.setup import Setup
from clearjax.tables.labelled import Observations
from clearjax.tables.zones import DAY

MOST_STEPS = 20_000  # in the horizon and the gap together
LONGEST = 100 * UNITS["y"]
FEWEST_EXAMPLES = 8
STALE_SHARE, STALEST_CYCLES = 0.25, 14
MOST_OFF_GRID = 0.02  # of a file's rows
CLOCK_ROWS = 200_000  # the first ones tell the step


class Schedule(NamedTuple):
    """Forecasts are issued at midnight and then every `horizon` slots, `gap` after the cut-off."""

    clock: Clock
    span: Span  # the horizon as it was given
    horizon: int
    gap: int

    @classmethod
    def of(cls, setup: Setup, clock: Clock) -> "Schedule":
        span, step = setup.options.horizon_span, Span(clock.step)
        if clock.length(span) < 0.9 * clock.step:
            raise InputError(f"--horizon={span} is shorter than the rows' step of {step}")
        horizon, gap = clock.count(span), clock.count(setup.options.gap_span)
        if horizon + gap > MOST_STEPS:
            raise InputError(f"--horizon and --gap span more than {MOST_STEPS:,} steps of {step}")
        if (horizon + gap) * clock.step > LONGEST:
            raise InputError(f"--horizon and --gap span more than 100 years in steps of {step}")
        return cls(clock, span, horizon, gap)

    def end_of(self, first: int) -> int:
        """The slot after the last one of a forecast that starts at this one."""
        end = self.clock.after(self.clock.instants(np.array([first]))[0], self.span)
        return max(first + 1, self.clock.first_from(end))

    def ends_of(self, firsts: np.ndarray) -> np.ndarray:
        distinct, index = np.unique(firsts, return_inverse=True)
        return np.array([self.end_of(first) for first in distinct.tolist()], np.int64)[index]

    def examples(
        self,
        period: int,
        sites: np.ndarray,
        slots: np.ndarray,
        seed: int,
        real_leads: np.ndarray | None = None,
    ) -> tuple[Query, np.ndarray]:
        """A period's rows as they would have been forecast, and which rows the first of them are.

        Those follow the schedule, or any `real_leads` that are not negative. A third more are
        issued at any time, some from a stale history, as a real job's may be.
        """
        random, day = np.random.default_rng([seed, period + 2**40]), self.clock.day
        rows = np.sort(random.permutation(len(slots))[:MOST_ROWS])
        leads = slots[rows] - self.clock.period_start(period)
        if self.horizon < day:
            leads %= self.horizon
        else:
            days_ahead = np.ceil((self.horizon - leads) / day).astype(int)
            leads += day * random.integers(np.maximum(1, days_ahead))
        if real_leads is not None:
            leads = np.where(real_leads[rows] >= 0, real_leads[rows], leads)

        more = random.choice(rows, max(math.ceil(len(rows) / 3), FEWEST_EXAMPLES - len(rows)))
        ages = ((STALEST_CYCLES * self.clock.cycle) ** random.random(len(more))).astype(int)
        stale = np.where(random.random(len(more)) < STALE_SHARE, ages, 0)
        more_leads = random.integers(self.horizon, size=len(more))

        chosen = np.append(rows, more)
        firsts = slots[chosen] - np.append(leads, more_leads)
        cutoffs = firsts - self.gap - np.append(np.zeros_like(rows), stale)
        period_end = self.clock.period_start(period + 1)
        ends = np.clip(firsts + self.horizon, slots[chosen] + 1, period_end)
        return Query(sites[chosen], slots[chosen], cutoffs, firsts, ends), rows

    def query(self, sites: np.ndarray, slots: np.ndarray, origins: np.ndarray, now: int) -> Query:
        """A forecast that is issued when the targets before `now`, and `origins`, are known."""
        # Rows of the past are taken as if issued a horizon at a time.
        cutoffs = np.where(slots < origins, slots - slots % self.horizon - self.gap, origins)
        end = self.end_of(max(now + self.gap, int(slots.min())))
        return Query(sites, slots, cutoffs, cutoffs, np.where(slots < end, end, NEVER))


def clock_of(setup: Setup, rows: Observations) -> Clock:
    first = rows.only(slice(CLOCK_ROWS))
    sites = Sites.of().of_rows(first.features, setup.group, len(first))[1]
    instants = first.times[:, 0]
    clock = Clock.fit(instants, sites, setup.timezone, setup.options.holidays)
    if setup.flexible and DAY < clock.step < 7 * DAY:
        # Rows on some weekdays, such as Monday, Wednesday and Friday, are days with a timetable.
        daily = clock._replace(step=DAY).aligned(instants)
        used = np.unique(daily.slots(instants)[0] % 7)
        if len(used) < 7 and np.mean(~clock.slots(instants)[1]) > MOST_OFF_GRID:
            return daily
    return clock


def on_grid(clock: Clock, rows: Observations, notify: Notify) -> Observations:
    """Without the few rows that are off the clock's step. A logger's stamp becomes its slot's."""
    slots, on = clock.slots(rows.times[:, 0])
    if not on.all():
        off, line = np.sum(~on), rows.lines[on.argmin()]
        where = f"off the step of {Span(clock.step)}, as on line {line:,}"
        if off > max(1, MOST_OFF_GRID * len(on)):
            raise InputError(
                f"{off:,} rows are {where}. --horizon needs a regular step; a new model makes one "
                "with, say, --step=1h and --aggregate=mean, sum or state"
            )
        notify(DataWarning(f"{off:,} row(s) are {where}, and are not learned"))
    times = clock.instants(slots)[:, None].astype(float)
    return replace(rows, times=times).only(on)
