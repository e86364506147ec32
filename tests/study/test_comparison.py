import pytest

from clearjax.study.comparison import comparisons
from clearjax.study.results import Results
from clearjax.study.tables import by_condition, main_table
from clearjax.study.verdict import verdict

BLANK = {"streams": {}, "tune_on": [], "settings": {}}


def compared(streams, seeds, methods="bc"):
    """Setting 1 is better on the evaluation rows, setting 2 prequentially; b trails c by half."""
    rows = [
        {"stream": f"s{stream}", "seed": seed, "method": method, "head": "predictor", "k": k}
        | {"prediction_error": k * factor * (1 + stream + seed / 100), "prequential_error": 1 / k}
        for stream in range(streams)
        for seed in range(seeds)
        for method, factor in zip(methods, (2, 1, 3, 4, 5), strict=False)
        for k in (1, 2)
    ]
    learners = {
        method: {"learner": method, "revision": 1, "settings": {"k": 1}, "label": method}
        for method in methods
    }
    return comparisons(
        Results({"grid": {"k": [1, 2]}, "learners": learners} | BLANK, rows, [], {})
    )[0]


def test_the_setting_is_chosen_without_the_evaluation_rows():
    assert compared(1, 2).setting("c") == "k=2"


def test_seeds_are_not_new_weather():
    comparison = compared(streams=3, seeds=20)
    assert comparison.estimate("c", "prediction_error").units == 3
    assert "50.0% below b (paired difference -4.19 [" in verdict(comparison)
    assert verdict(comparison).endswith("needs 6 streams, and it has 3.")
    assert "the 7 streams support that lead (" in verdict(compared(7, 1))
    assert "the 7 seeds support that lead on this one stream" in verdict(compared(1, 7))


def test_the_verdict_counts_the_units_that_holms_correction_needs():
    """Five methods make ten pairs: 10 × 2 / 2⁸ is 0.078, and 10 × 2 / 2⁹ is 0.039."""
    assert verdict(compared(1, 8, "bcdef")).endswith("needs 9 seeds, and it has 8.")
    assert "the 9 seeds support" in verdict(compared(1, 9, "bcdef"))


@pytest.mark.parametrize(
    ("name", "calm", "hard"),
    [("drift", "none", "step"), ("shuffle", True, False), ("label_delay", 0, 24)],
)
def test_conditions_are_never_tuned(name, calm, hard):
    errors = {("a", calm): 1, ("c", calm): 2, ("a", hard): 9, ("c", hard): 3}
    rows = [
        {"stream": "s", "seed": 0, "method": method, "head": "predictor", name: value}
        | {"prediction_error": error, "prequential_error": error}
        for (method, value), error in errors.items()
    ]
    learners = {m: {"learner": m, "revision": 1, "settings": {}, "label": m} for m in "ac"}
    record = {"grid": {name: [calm, hard]}, "learners": learners} | BLANK
    both = comparisons(Results(record, rows, [], {}))
    assert [each.ranking() for each in both] == [["a", "c"], ["c", "a"]]
    assert verdict(both[1]).startswith(f"With {name}={hard}, c")
    assert [line[0] for line in by_condition(both, main_table)] == [
        name,
        *[str(calm)] * 2,
        *[str(hard)] * 2,
    ]


def test_an_interval_stays_within_the_measures_range():
    comparison = compared(streams=2, seeds=1)  # errors of 2 and 4: the t interval is 3 ± 12.7
    assert comparison.estimate("c", "prediction_error")[:3] == pytest.approx(
        (3, 0, 15.706), abs=1e-3
    )
    assert "[-" not in str(main_table(comparison))
