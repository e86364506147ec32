"""Whether two runs whose last bits differ found the same: as samples, and in their conclusions."""

from typing import NamedTuple

import numpy as np

from clearjax import statistics
from clearjax.core.text import number
from clearjax.study.comparison import LEVEL, Comparison, comparisons
from clearjax.study.record import protocol_of
from clearjax.study.results import Results, key_columns
from clearjax.study.summary import defined_mean, group_by

FEWEST_SEEDS = 3
# Means this near agree without a test, which a method that ignores its seed could not pass.
NEGLIGIBLE = 0.01


class Agreement(NamedTuple):
    """The outcome of one test, and the lines that say why."""

    holds: bool
    findings: list[str]


def as_samples(then: Results, now: Results) -> Agreement:
    """A t test of each mean over seeds, with Holm's correction.

    The spread is the new run's alone, so that a wild stored value cannot excuse itself.
    """
    from scipy import stats

    keys = [name for name in key_columns(then.record) if name != "seed"]
    old, new = (group_by(side.rows, *keys) for side in (then, now))
    measures = protocol_of(then.record).measures
    tests, shifts = {}, []
    for key, rows in old.items():
        if len(new.get(key, ())) != len(rows):
            return Agreement(False, ["Some units could not be computed again."])
        if len(rows) < FEWEST_SEEDS:
            return Agreement(False, [f"A test as samples needs {FEWEST_SEEDS} seeds."])
        for metric in (metric for metric in measures.main if metric in rows[0]):
            before, after = (np.array([r[metric] for r in side]) for side in (rows, new[key]))
            before, after = np.nan_to_num(before), np.nan_to_num(after)
            gap = abs(before.mean() - after.mean())
            error = after.std(ddof=1) * (2 / len(rows)) ** 0.5
            p = 2 * stats.t.sf(gap / error, len(rows) - 1) if error else 0
            place = f"{', '.join(map(str, key))}, {metric}"
            means = f"{number(before.mean())} then, {number(after.mean())} now"
            tests[f"{place}: {means}"] = 1 if gap <= NEGLIGIBLE * abs(after.mean()) else p
            if metric == measures.ranking and after.any():
                shifts.append(gap / abs(after.mean()))
    corrected = zip(tests, statistics.holm(list(tests.values())), strict=True)
    apart = [f"  {test} (p = {p:.2g})" for test, p in corrected if p < LEVEL]
    if apart:
        return Agreement(False, ["The seeds do not agree as a sample:", *apart[:10]])
    heading = measures.heading(measures.ranking)
    shift = f"mean {heading}s differ by at most {max(shifts, default=0):.1%}"
    return Agreement(True, [f"The seeds agree as a sample in all {len(tests)} means; {shift}."])


def in_conclusions(then: Results, now: Results) -> Agreement:
    """Each lead that the stored run established must still be a lead."""
    sides = list(zip(comparisons(then), comparisons(now), strict=False))
    leads = [(old, new, p) for old, new in sides for p in old.main_pairs if p.p_value < LEVEL]
    lost = [
        f"  {old.label(pair.first)} against {old.label(pair.second)} in {pair.metric}"
        for old, new, pair in leads
        if np.sign(pair.difference.value) != _sign(new, pair.metric, pair.first, pair.second)
    ]
    if lost:
        return Agreement(False, ["These conclusions do not hold:", *lost])
    same = all(old.ranking()[:1] == new.ranking()[:1] for old, new in sides)
    best = "the best method is the same" if same else "another method is first, within the noise"
    return Agreement(True, [f"The conclusions hold: {len(leads)} established leads, and {best}."])


def _sign(comparison: Comparison, metric: str, first: str, second: str) -> float:
    if not {first, second} <= comparison.rows.keys():
        return np.nan
    return np.sign(defined_mean(np.subtract(*comparison.paired(first, second, metric)).tolist()))
