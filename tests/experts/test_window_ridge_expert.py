import numpy as np
import pytest

from clearjax.core.quantiles import LEVELS, MEDIAN, probits
from clearjax.experts.base import Assignment, Period
from clearjax.experts.window_ridge import expert as module
from clearjax.experts.window_ridge.errors import Errors
from clearjax.experts.window_ridge.expert import NUMPY, RidgeExpert
from clearjax.features.clock import MONTH, Clock
from clearjax.features.history import History, keys_of
from clearjax.features.known import Known, Query
from clearjax.features.layout import Input, Layout
from clearjax.features.scaling import Scale
from clearjax.learners.window_ridge.regressions import LONG_MEMORY, Regressions
from clearjax.tables.zones import DAY, HOUR


class Table:
    """Values of (sites, slots, the target and its inputs), given to an expert as a model would."""

    def __init__(self, values, step, horizon, gap=0, observed=0):
        self.values, self.clock = values, Clock(step, 0)
        sites, slots, columns = values.shape
        inputs = tuple(Input(f"{n}", f"{n}", observed=n < observed) for n in range(columns - 1))
        self.layout = Layout(inputs, self.clock, sites)
        self.assignment = Assignment(self.layout, horizon, gap)
        keys = keys_of(np.arange(sites)[:, None], np.arange(slots)).ravel()
        self.history = History(keys, values.reshape(len(keys), columns))

    def known(self, sites, slots, cutoffs):
        sites, slots, cutoffs = map(np.ravel, np.broadcast_arrays(sites, slots, cutoffs))
        inputs = self.values[sites, slots][:, self.layout.ahead_columns]
        query = Query(sites, slots, cutoffs, cutoffs, slots + 1)
        return Known(self.layout, self.history, query, inputs, Scale.identity(len(slots)))

    def learned(self, periods, expert=None):
        expert, day = expert or RidgeExpert(self.assignment), self.clock.day
        for start in day * np.array(periods):
            sites, slots = np.nonzero(~np.isnan(self.values[:, start : start + day, 0]))
            if len(sites):
                examples = self.known(sites, start + slots, start - self.assignment.gap)
                whole = self.known(np.unique(sites), start, start + day)
                targets = self.values[sites, start + slots, 0]
                expert = expert.learned(Period(examples, targets, len(sites), whole))
        return expert

    def errors(self, expert, slots, cutoffs):
        known = self.known(np.arange(len(self.values))[:, None], slots, cutoffs)
        return self.values[known.sites, known.slots, :1] - expert.quantiles(known)


@pytest.fixture(scope="module")
def table():
    """Two sites of unlike size: a daily wave, a slow walk and an input, every three hours."""
    random, shape = np.random.default_rng(0), (2, 8 * 100)
    observed, ahead = random.normal(size=(2, *shape))
    y = 5 * np.sin(np.arange(800) * np.pi / 4) + 0.5 * random.normal(size=shape).cumsum(axis=1)
    y = (y + 2 * ahead) * [[1], [100]]
    return Table(np.stack([y, observed, ahead], axis=2), 3 * HOUR, horizon=8, observed=1)


@pytest.fixture(scope="module")
def expert(table):
    return table.learned(range(14, 64))


def test_the_regressions_are_those_of_a_batch_ridge():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(5, 3, 20, 4)), random.normal(size=(5, 3, 20, 1))
    regressions = Regressions.untrained(3, 4, 4, 1)
    for batch in np.concatenate([x, y], axis=3):
        regressions = regressions.adding(batch[..., :4].swapaxes(1, 2) @ batch, 2)
    weights = regressions.solved(NUMPY, 3, 7).weights.reshape(2, 2, 3, 4, 1)

    def ridge(x, y, strength):
        rows = np.vstack([x.reshape(-1, 4), strength**0.5 * np.eye(4)])
        return np.linalg.lstsq(rows, np.vstack([y.reshape(-1, 1), np.zeros((4, 1))]))[0]

    for (shared, own), half_life in zip(weights, (2 * LONG_MEMORY, 2), strict=True):
        root = (0.5 ** (np.arange(5)[::-1] / half_life / 2))[:, None, None, None]
        pooled = ridge(root * x, root * y, 3)
        for problem in range(3):
            left = ridge((root * x)[:, problem], (root * (y - x @ pooled))[:, problem], 7)
            np.testing.assert_allclose(shared[problem], pooled, atol=1e-4)
            np.testing.assert_allclose(own[problem], pooled + left, atol=1e-4)


def test_quantiles_are_those_of_each_groups_errors():
    missed = np.append(2 * probits(tuple((np.arange(999) + 1) / 1000)), [1, 2])
    groups = np.repeat([0, 1], [999, 2])
    quantiles = Errors.none(1, 2).after(groups, missed[None], missed, 10).quantiles()
    np.testing.assert_allclose(quantiles[0], 2 * probits(LEVELS), rtol=0.03, atol=0.01)
    assert np.isnan(quantiles[1]).all()


def test_it_uses_the_latest_value_and_the_input_at_any_time_of_day(table, expert):
    slots = np.arange(8 * 64, 8 * 100)
    errors = table.errors(expert, slots, slots).reshape(2, len(slots), -1) / [[[1]], [[100]]]
    # The walk's step alone gives 0.4, and the last day's value 2.5.
    assert (np.abs(errors[..., MEDIAN]).mean(axis=1) < 1.2).all()
    assert 0.82 < np.mean((errors[..., 1] >= 0) & (errors[..., -2] <= 0)) < 0.99
    assert (np.diff(errors) < 0).all()


def test_no_bit_depends_on_how_rows_are_cut_into_calls(table, expert):
    slots = 8 * 70 + np.arange(16)
    known = table.known([[0], [1]], slots, np.where(slots % 2, 8 * 70, slots - 3))
    one_by_one = [expert.quantiles(known.only([row])) for row in range(len(known))]
    np.testing.assert_array_equal(np.vstack(one_by_one), expert.quantiles(known))


def test_a_restored_expert_goes_on_with_the_same_bits(table, expert):
    restored = RidgeExpert(table.assignment).restored(expert.stored())
    first, second = (table.learned(range(64, 68), each) for each in (expert, restored))
    np.testing.assert_equal(first.stored(), second.stored())
    known = table.known(0, 8 * 68 + np.arange(8), 8 * 68)
    np.testing.assert_array_equal(first.quantiles(known), second.quantiles(known))


def test_it_reads_nothing_after_the_cut_off_or_before_its_reach(table, expert):
    cutoff, values = 8 * 64, table.values.copy()
    values[:, cutoff:, :2] = values[:, : cutoff - 8 - expert.reach] = 1e3
    other = Table(values, 3 * HOUR, horizon=8, observed=1)
    slots = cutoff + np.arange(8)
    np.testing.assert_array_equal(
        *(
            each.learned([63], expert).quantiles(each.known(0, slots, cutoff))
            for each in (table, other)
        )
    )


def test_rows_that_it_cannot_forecast_are_nan(table, expert):
    beyond = 8 + 8 * module.STALE_CYCLES
    known = table.known(0, [600 + beyond - 1, 600 + beyond, 0], [600, 600, 0])
    assert np.isnan(expert.quantiles(known)).all(axis=1).tolist() == [False, True, True]
    for young in (RidgeExpert(table.assignment), table.learned([0])):
        assert np.isnan(young.quantiles(known)).all()


def test_working_days_with_gaps_in_targets_and_inputs():
    random = np.random.default_rng(1)
    x = random.normal(size=(8, 140))
    values = np.stack([50 + np.arange(140) % 7 * 3 + 2 * x, x], axis=2)
    values[:, (np.arange(140) + 3) % 7 >= 5] = np.nan
    values[:, :120][random.random((8, 120, 2)) < 0.1] = np.nan
    table = Table(values, DAY, horizon=1, gap=1)
    slots = 126 + np.flatnonzero(~np.isnan(values[0, 126:, 0]))
    errors = table.errors(table.learned(range(60, 126)), slots, slots - 1)
    assert np.abs(errors[:, MEDIAN]).mean() < 0.8  # without the input, 1.6


def test_many_short_series_share_a_trend_and_a_season():
    random, months = np.random.default_rng(2), np.arange(60)
    slopes, seasons = random.normal(size=(200, 1)), 10 * random.normal(size=(200, 12))
    table = Table((slopes * months + seasons[:, months % 12])[..., None], MONTH, horizon=12)
    errors = table.errors(table.learned(range(36, 48)), months[48:], 48)
    assert np.abs(errors[:, MEDIAN]).mean() < 3  # last year's values miss by 9.6


@pytest.mark.parametrize(("inputs", "horizon", "most"), [(6, 24, 0.6e6), (100, 20_000, 2e6)])
def test_the_state_is_bounded(inputs, horizon, most):
    values = np.random.default_rng(3).normal(size=(1, 120, 1 + inputs))
    stored = Table(values, HOUR, horizon).learned([4]).stored()
    parts = [stored["errors"], *stored["regressions"].values()]
    assert len(parts) == 3
    assert sum(array.nbytes for part in parts for array in part.values()) < most
