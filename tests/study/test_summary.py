import math

from clearjax.protocols.phases.protocol import ThreePhases
from clearjax.report.phases_report import SUMMARY
from clearjax.study.summary import summary_table


def test_undefined_values_are_counted_and_inapplicable_ones_are_not_zero():
    rows = [
        {
            "head": "predictor",
            "method": "b",
            "seed": seed,
            "prediction_error": error,
            "r2": math.nan,
        }
        | {"fitting_error": fitting}
        for seed, (error, fitting) in enumerate([(1, 1), (2, 3), (3, math.nan)])
    ]
    cells = dict(zip(*summary_table(rows, SUMMARY, ThreePhases.measures.main), strict=True))
    assert cells["prediction error"] == "2.00 ± 1.0"
    assert cells["fitting error"] == "2.00 ± 1.4 (1 undefined)"
    assert (cells["forgetting ratio"], cells["R²"]) == ("n/a", "undefined")
