from clearjax.study.comparison import Comparison
from clearjax.study.results import Results


def compared(streams, seeds):
    """Setting 1 is better on the evaluation rows, setting 2 prequentially; b trails c by half."""
    rows = [
        {"stream": f"s{stream}", "seed": seed, "method": method, "head": "predictor", "k": k}
        | {"prediction_error": k * factor * (1 + stream + seed / 100), "prequential_error": 1 / k}
        for stream in range(streams)
        for seed in range(seeds)
        for method, factor in (("b", 2), ("c", 1))
        for k in (1, 2)
    ]
    learners = {method: {"settings": {"k": 1}} for method in "bc"}
    return Comparison(Results({"grid": {"k": [1, 2]}, "learners": learners}, rows, [], {}))


def test_the_setting_is_chosen_without_the_evaluation_rows():
    assert compared(1, 2).setting("c") == "k=2"


def test_seeds_are_not_new_weather():
    comparison = compared(streams=3, seeds=20)
    assert comparison.estimate("c", "prediction_error").units == 3
    assert "50.0% below b. That rests on 3 streams: too few" in comparison.verdict()
    assert "The 7 streams support that lead (" in compared(7, 1).verdict()
    assert "The 7 seeds support that lead on this one stream" in compared(1, 7).verdict()
