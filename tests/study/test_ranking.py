"""Directions, ratios, diverged seeds, bounds and false leads, on rows that are made by hand."""

import math

import numpy as np
import pytest
from scipy import stats

from clearjax import statistics
from clearjax.core.text import Best
from clearjax.protocols.phases.protocol import ThreePhases
from clearjax.report.markup import latex_table
from clearjax.study.comparison import LEVEL, comparisons
from clearjax.study.results import Results
from clearjax.study.tables import main_table, pairs_table, streams_table
from clearjax.study.verdict import verdict


def row(method, seed, error, stream="s", **more):
    keys = {"stream": stream, "method": method, "seed": seed, "head": "predictor"}
    return keys | {"prediction_error": error} | more


def compare(rows, **record):
    settings = {"k": 1, "coverage": 0.9}
    learners = {
        r["method"]: {"learner": "b", "revision": 1, "settings": settings, "label": r["method"]}
        for r in rows
    }
    streams = {r["stream"]: {"dataset": r["stream"]} for r in rows}
    blank = {"grid": {}, "tune_on": [], "settings": {}, "learners": learners, "streams": streams}
    return comparisons(Results(blank | record, rows, [], {}))[0]


def bold(table, column=1):
    return [line[0] for line in table[1:] if isinstance(line[column], Best)]


@pytest.mark.parametrize(
    ("metric", "record", "best", "words"),
    [
        ("mae", {}, "low", "lowest mae, 0.500, 43.2% below middle"),
        ("r2", {}, "high", "highest r2, 1.00, 0.120 above middle"),
        ("interval_coverage", {}, "middle", "nearest to nominal, 0.880, 0.0800 nearer than high"),
        ("own", {"measures": {"own": ""}, "goals": {"own": "higher"}}, "high", "highest own"),
        ("own", {"measures": {"own": ""}, "goals": {"own": 0.6}}, "low", "nearest to nominal"),
        ("nll", {"measures": {"nll": ""}, "goals": {"nll": "higher"}}, "high", "highest nll"),
    ],
)
def test_any_measure_leads_in_its_own_direction(metric, record, best, words):
    values = {"low": 0.5, "middle": 0.88, "high": 1.0}
    rows = [row(m, seed, 1, **{metric: v}) for m, v in values.items() for seed in range(14)]
    comparison = compare(rows, metrics=[metric], **record)
    assert bold(main_table(comparison)) == [best]
    assert verdict(comparison).startswith(f"{best} has the ")
    assert words in verdict(comparison)
    assert "the 14 seeds support that lead" in verdict(comparison)
    assert {(pair.metric, pair.improvement) for pair in comparison.main_pairs} == {(metric, 1)}


def test_the_verdict_answers_c_against_b_whichever_is_best():
    errors = {"a": 1, "b": 4, "c": 5}
    rows = [row(m, s, e, forgetting_ratio=6 - e) for m, e in errors.items() for s in range(14)]
    text = verdict(compare(rows))
    assert "In prediction error, c is 25.0% above b (" in text
    assert "In forgetting ratio, c is 50.0% below b (" in text
    assert text.count("support that difference") == 2


@pytest.mark.parametrize("lost", [{"prediction_error": math.nan}, {"diverged": 1}])
def test_diverged_seeds_are_named_and_never_win(lost):
    rows = [row(m, s, e + s / 100) for m, e in {"x": 1, "y": 2, "z": 3}.items() for s in range(12)]
    rows[:5] = [each | lost for each in rows[:5]]
    comparison = compare(rows)
    table, text = main_table(comparison), verdict(comparison)
    assert bold(table) == bold(table, 4) == ["y"]
    assert text.startswith("y has the lowest")
    assert "nan" not in text
    for shown in (table[-1][1], latex_table(table), text):
        assert "5 of 12 seeds diverged" in shown
    assert verdict(compare(rows[:12])).startswith("No method can be called the best")


def test_a_leading_measure_that_is_undefined_in_some_seeds_does_not_win():
    rows = [row("x", 0, 1, nll=math.nan), row("x", 1, 1, nll=0), row("y", 0, 1, nll=2)]
    comparison = compare(rows, metrics=["nll"])
    assert verdict(comparison).startswith("y has ")
    assert "x is not ranked (undefined in 1 of 2 seeds)" in verdict(comparison)
    assert main_table(comparison)[2][1] == "0 (undefined in 1 of 2 seeds)"


def test_a_setting_never_wins_by_losing_seeds():
    """Every setting loses a seed, and the one with the lowest errors loses two."""
    cells = {1: [math.nan, math.nan, 1], 2: [math.nan, 5, 5], 3: [math.nan, 4, 4]}
    rows = [
        row("x", seed, error, k=k, prequential_error=error)
        for k, errors in cells.items()
        for seed, error in enumerate(errors)
    ]
    assert compare(rows, grid={"k": [1, 2, 3]}).setting("x") == "k=3"


def test_bounds_are_shown_and_never_best(monkeypatch):
    monkeypatch.setattr(ThreePhases, "measures", ThreePhases.measures._replace(bounds=("joint",)))
    comparison = compare([row(m, 0, e) for m, e in {"joint": 1, "x": 2, "y": 3}.items()])
    assert [line[0] for line in main_table(comparison)[1:]] == ["x", "y", "joint (bound)"]
    assert bold(main_table(comparison)) == ["x"]
    assert verdict(comparison).startswith("x has the lowest")
    assert "joint (bound) has 1.00" in verdict(comparison)
    assert compare([row("joint_x", 0, 1)]).is_bound("joint_x")
    plug_in = {"joint": {"learner": "joint", "revision": 1, "settings": {}}}
    assert not compare([row("joint", 0, 1)], learners=plug_in).is_bound("joint")


def in_three_units(**record):
    """In raw means y wins, by its lead on the stream with the largest numbers."""
    errors = {"ref": [1, 10, 1000], "x": [0.25, 5, 1100], "y": [2, 8, 900]}
    rows = [
        row(method, 0, e, stream, nll=math.log(e), backward_transfer=-e / 2, r2=0.5)
        for method, own in errors.items()
        for stream, e in zip("stu", own, strict=True)
    ]
    return compare(rows, **record)


def test_different_units_are_compared_as_ratios_with_mean_ranks():
    comparison, ratios = in_three_units(), [0.25, 0.5, 1.1]
    estimate = comparison.estimate("x", "prediction_error")
    interval = stats.ttest_1samp(np.log(ratios), 0).confidence_interval()
    assert estimate[:3] == pytest.approx([stats.gmean(ratios), *np.exp(interval)])
    assert comparison.mean_ranks == pytest.approx({"x": 5 / 3, "ref": 7 / 3, "y": 2})
    header, first, *_ = main_table(comparison)
    assert (header[1], header[-1]) == ("prediction error / ref", "mean rank")
    assert (first[0], first[-1]) == ("x", "1.67")
    assert "0.516 as a ratio to that of ref (mean rank 1.67), 48.4% below ref" in verdict(
        comparison
    )
    assert pairs_table(comparison)[1][1] == "x / ref"
    assert streams_table(comparison)[1] == ["x", "0.250", "5.00", "1100"]
    assert in_three_units(reference="y").ranking() == comparison.ranking() == ["x", "ref", "y"]
    assert in_three_units(streams={}).ranking()[0] == "y"
    assert in_three_units(streams={}, ratios=True).ranking()[0] == "x"


def test_each_kind_of_measure_loses_its_unit_in_its_own_way():
    comparison, ratios = in_three_units(), np.array([0.25, 0.5, 1.1])
    means = [comparison.mean(comparison.rows["x"], m) for m in ("nll", "backward_transfer", "r2")]
    assert means == pytest.approx([np.log(ratios).mean(), -ratios.mean() / 2, 0.5])


def test_a_stream_without_a_target_counts_and_a_method_that_lacks_it_is_not_best():
    rows = [row(m, 0, e) for m, e in {"x": 2, "y": 3, "z": 1}.items()]
    rows += [row(m, 0, e, "t", head="autoencoder") for m, e in {"x": 2, "y": 3}.items()]
    assert verdict(compare(rows)).startswith("x has the lowest")
    assert "z is not ranked (ran on 1 of 2 streams)" in verdict(compare(rows))


def test_no_stream_chooses_the_setting_by_its_unit():
    errors = {(1, "s"): 1, (1, "t"): 1000, (2, "s"): 4, (2, "t"): 900}
    rows = [row("x", 0, e, s, k=k, prequential_error=e) for (k, s), e in errors.items()]
    assert compare(rows, grid={"k": [1, 2]}).setting("x") == "k=1"


def test_of_many_equal_methods_at_most_one_trial_in_twenty_finds_a_lead(monkeypatch):
    """Correcting only for the best's own tests, as the second count does, finds too many."""
    wilcoxon, known = statistics.wilcoxon, {}

    def quick_wilcoxon(first, second):
        """Without ties, p depends only on the sum of the positive ranks."""
        differences = np.subtract(first, second)
        rank_sum = np.flatnonzero(differences[np.argsort(abs(differences))] > 0) + 1
        if rank_sum.sum() not in known:
            known[rank_sum.sum()] = wilcoxon(first, second)
        return known[rank_sum.sum()]

    monkeypatch.setattr(statistics, "wilcoxon", quick_wilcoxon)
    trials, leads, naive_leads = 400, 0, 0
    for errors in np.random.default_rng(0).uniform(1, 2, (trials, 8, 16)):
        rows = [row(f"m{m}", seed, error) for (m, seed), error in np.ndenumerate(errors)]
        comparison = compare(rows, metrics=["prediction_error"])
        leads += min(comparison.p_values["prediction_error"].values()) < LEVEL
        best, *others = errors[np.argsort(errors.mean(axis=1))]
        naive_leads += min(statistics.holm([quick_wilcoxon(best, o) for o in others])) < LEVEL
    assert leads / trials <= 0.05 < naive_leads / trials
    corrected = comparison.p_values["prediction_error"]
    assert len(comparison.main_pairs) == 7
    assert all(p.p_value == corrected[p.first, p.second] for p in comparison.main_pairs)
