"""The expert: ridge regressions for groups of rows, with quantiles from their own errors.

One set of regressions learns forecasts that start at any time, in groups by lead. For steps
under a day, a second one learns the first day of those that start at midnight, by time of day.
"""

from functools import cached_property
from typing import Self

import numpy as np

from clearjax.core.quantiles import LEVELS
from clearjax.core.stored import Stored
from clearjax.experts.base import Assignment, Expert, Period
from clearjax.experts.window_ridge.errors import Errors
from clearjax.experts.window_ridge.view import WILD, RowView, reach_of, view_of
from clearjax.experts.window_ridge.window import Reader
from clearjax.features.history import keys_of
from clearjax.features.known import Known
from clearjax.learners.window_ridge.regressions import MEMBERS, Algebra, Regressions, shares

LEAD_GROUPS = 9  # at most, within the horizon; each is a fixed factor wider than the last
TIMES_OF_DAY = 12
STALE_CYCLES = 4  # one more group has the leads so far past the horizon
ROWS_OF_A_SITE, MOST_ROWS = 12, 96  # of a period, that each group by lead learns
SHARED_RIDGE, OWN_RIDGE = 30.0, 8.0
HALF_LIFE, ERROR_HALF_LIFE = 90, 60  # in periods; the first is the short memory's
OUTLYING = 1.0  # typical errors, from which a row counts less
LEAST_ERROR = 0.01  # in volatilities
FEWEST_CYCLES = 3  # before an example; with fewer, its window has no sound scale
REFIT_EVERY = 7  # periods, at most
NUMPY = Algebra(np.matmul, np.linalg.solve)


class RidgeExpert(Expert):
    """A linear forecast from the latest window, earlier cycles and the inputs, for all sites."""

    name = "window_ridge"
    reads_inputs = True

    def __init__(self, assignment: Assignment) -> None:
        super().__init__(assignment)
        starts = np.geomspace(1, assignment.horizon + 1, LEAD_GROUPS + 1).round().astype(int) - 1
        stalest = assignment.horizon + STALE_CYCLES * self.clock.cycle
        self._edges = np.append(np.unique(starts), stalest)  # of the groups by lead, after the gap
        # The number of groups in each set. They are numbered through.
        self._sizes = {"any_time": len(self._edges) - 1}
        if self.clock.day > 1:
            self._sizes["midnight"] = min(TIMES_OF_DAY, self.clock.day)

        self._periods = 0
        self._regressions: dict[str, Regressions] = {}
        self._errors = Errors.none(2 * MEMBERS, sum(self._sizes.values()))

    @property
    def reach(self) -> int:
        return reach_of(self.clock) + self.assignment.gap + int(self._edges[-1])

    def quantiles(self, known: Known) -> np.ndarray:
        if not (self._regressions and len(known)):
            return np.full((len(known), len(LEVELS)), np.nan)
        return np.vstack([self._quantiles(Reader.of(part)) for part in known.in_parts()])

    def learned(self, period: Period) -> Self:
        rows, targets, from_midnight = self._examples(period)
        view = view_of(rows)
        changes = view.units.apply(targets[:, None, None])[:, 0, 0] - view.base
        by_lead, by_time = self._groups(rows, view)
        groups = np.where(from_midnight, by_time, by_lead)
        # A row that was to start at midnight but has an earlier origin is no example of that.
        usable = np.isfinite(changes) & ~(from_midnight & (by_time == by_lead))
        usable &= view.cycles >= FEWEST_CYCLES
        if not usable.any():
            return self
        columns, volatility = view.columns[usable], view.volatility[usable]
        changes, by_lead, groups = changes[usable], by_lead[usable], groups[usable]

        if not self._regressions:
            width = columns.shape[1]
            untrained = {
                name: Regressions.untrained(size, width, width, 1)
                for name, size in self._sizes.items()
            }
            self = self._with(0, untrained, self._errors)
        members, blended = self._forecasts(columns, by_lead, groups)
        missed = (changes - blended) / volatility
        # The first errors are those of regressions that knew little, so they fade faster.
        half_life = min(ERROR_HALF_LIFE, 2 + self._periods / 4)
        errors = self._errors.after(groups, (changes - members) / volatility, missed, half_life)

        # Huber's weights, so that a spike counts by its size and not by its square.
        least = OUTLYING * (errors.typical(groups) + LEAST_ERROR)
        weights = 1 / (volatility * np.maximum(np.abs(missed), least))
        weighted = np.column_stack([columns, changes]) * np.sqrt(weights)[:, None]
        return self._with(self._periods + 1, self._refitted(weighted, groups), errors)

    def stored(self) -> Stored:
        return {
            "periods": self._periods,
            "regressions": {name: _packed(each) for name, each in self._regressions.items()},
            "errors": self._errors._asdict(),
        }

    def restored(self, stored: Stored) -> Self:
        packed = stored["regressions"]
        regressions = {name: _unpacked(**packed[name]) for name in self._sizes if name in packed}
        return self._with(stored["periods"], regressions, Errors(**stored["errors"]))

    def _with(self, periods: int, regressions: dict[str, Regressions], errors: Errors) -> Self:
        other = type(self)(self.assignment)
        other._periods, other._regressions, other._errors = periods, regressions, errors
        return other

    @cached_property
    def _weights(self) -> np.ndarray:
        """(`MEMBERS`, groups, columns)."""
        return np.concatenate([each.weights[..., 0] for each in self._regressions.values()], axis=1)

    @cached_property
    def _error_quantiles(self) -> np.ndarray:
        return self._errors.quantiles()

    def _quantiles(self, rows: Reader) -> np.ndarray:
        view = view_of(rows)
        by_lead, groups = self._groups(rows, view)
        median = view.base + self._forecasts(view.columns, by_lead, groups)[1]
        median[rows.slots - view.origins - self.assignment.gap >= self._edges[-1]] = np.nan
        values = median[:, None] + view.volatility[:, None] * self._error_quantiles[groups]
        return view.units.undo(values.clip(-WILD, WILD)[..., None])[..., 0]

    def _groups(self, rows: Reader, view: RowView) -> tuple[np.ndarray, np.ndarray]:
        """Each row's group by lead; and its group by time of day, or else the same again."""
        firsts = view.origins + self.assignment.gap
        leads = rows.slots - firsts
        by_lead = np.searchsorted(self._edges[1:-1], leads, side="right")
        if "midnight" not in self._sizes:
            return by_lead, by_lead
        before, first, own = self.clock.periods(np.stack([firsts - 1, firsts, rows.slots]))
        times = self._sizes["midnight"]
        by_time = self._sizes["any_time"] + np.minimum(leads * times // self.clock.day, times - 1)
        return by_lead, np.where((before < first) & (first == own), by_time, by_lead)

    def _forecasts(
        self, columns: np.ndarray, by_lead: np.ndarray, groups: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of the change from the base: each member's, (members, rows), and their blend's."""
        weights = np.concatenate([self._weights[:, by_lead], self._weights[:, groups]])
        members = np.einsum("mrc,rc->mr", weights.astype(float), columns)
        weighed = members * shares(self._errors.of_members**2)[:, groups]
        # Added in turn, so that no bit depends on the number of rows.
        return members, weighed.cumsum(axis=0)[-1]

    def _examples(self, period: Period) -> tuple[Reader, np.ndarray, np.ndarray]:
        """A sample of the period's rows for each group, their targets, and which start at midnight.

        A row is learned as soon as it has passed, whether or not the rest of its horizon has.
        """
        examples, sites, start = period.examples, period.sites, int(period.sites.slots[0])
        distinct = np.unique(keys_of(examples.sites, examples.slots), return_index=True)[1]
        random = np.random.default_rng(int(self.clock.periods(sites.slots[:1])[0]) + 2**40)
        count = min(len(distinct), ROWS_OF_A_SITE * len(sites), MOST_ROWS)
        for_groups = np.tile(distinct, (self._sizes["any_time"], 1))
        rows = random.permuted(for_groups, axis=1)[:, :count]
        leads = random.integers(self._edges[:-1, None], self._edges[1:, None], rows.shape)
        firsts = (examples.slots[rows] - leads).ravel()

        more = random.permutation(distinct)[: 4 * MOST_ROWS if "midnight" in self._sizes else 0]
        from_midnight = np.arange(rows.size + len(more)) >= rows.size
        rows, firsts = np.append(rows, more), np.append(firsts, np.full(len(more), start))
        order = np.argsort(sites.sites)
        known = sites.only(order[np.searchsorted(sites.sites[order], examples.sites[rows])])
        (_, horizon, gap), slots, inputs = (
            self.assignment,
            examples.slots[rows],
            examples.inputs[rows],
        )
        if examples.outlook:  # beyond the horizon the targets are stale, but not the runs
            moments = np.maximum(firsts, slots + 1 - horizon) - gap
            known = known.with_outlook(
                examples.outlook._replace(since=firsts - gap, moments=moments)
            )
            inputs = known.ahead(slots[:, None])[:, 0]
        return Reader(known, slots, firsts - gap, inputs), period.targets[rows], from_midnight

    def _refitted(self, weighted: np.ndarray, groups: np.ndarray) -> dict[str, Regressions]:
        """With these rows of columns and a target, each scaled by the root of its weight."""
        weighted = weighted.astype(np.float32)
        parts = (weighted[groups == group] for group in range(sum(self._sizes.values())))
        # NumPy makes such a product exactly symmetric, so half of it is stored.
        sums = np.stack([part.T @ part for part in parts])[:, :-1]
        by_set = np.split(sums, [self._sizes["any_time"]])
        after = {
            name: each.adding(own, HALF_LIFE)
            for (name, each), own in zip(self._regressions.items(), by_set, strict=False)
        }
        if self._periods % min(REFIT_EVERY, 1 + self._periods // 32):
            return after
        return {name: each.solved(NUMPY, SHARED_RIDGE, OWN_RIDGE) for name, each in after.items()}


def _packed(regressions: Regressions) -> Stored:
    """Without the sums below the diagonal."""
    upper = np.triu(np.ones(regressions.sums.shape[2:], bool))
    return regressions._asdict() | {"sums": regressions.sums[..., upper]}


def _unpacked(sums: np.ndarray, shared: np.ndarray, own: np.ndarray) -> Regressions:
    columns = own.shape[2]
    upper = np.triu(np.ones((columns, columns + 1), bool))
    full = np.zeros((*own.shape[:3], columns + 1), np.float32)
    full[..., upper] = sums
    gram = full[..., :columns]
    gram += np.triu(gram, 1).swapaxes(2, 3)
    return Regressions(full, shared, own)
