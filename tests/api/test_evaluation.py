import numpy as np
import pytest

import clearjax
from clearjax.metrics.regression import MEASURES
from experiments._benchmark.learners import rows_to_recover

PHASES = {"warmup": 2, "update": 4, "evaluation": 2}
X, Y = np.zeros((8, 1)), np.arange(8.0)


class LastLabel:
    def partial_fit(self, x, y):
        self.last = y[-1]

    def predict(self, x):
        return np.full(len(x), self.last)


@pytest.mark.parametrize("standardize", [False, True])
def test_the_measures_of_a_model_that_repeats_its_last_label(standardize):
    x, y = np.insert(X, 3, 0, axis=0), np.insert(Y, 3, np.nan)
    scores = clearjax.evaluate(LastLabel(), x, y, **PHASES, standardize=standardize)
    expected = {
        "prediction_error": (1 + 4) / 2,
        "fitting_error": (25 + 16 + 9 + 4 + 1) / 6,
        "warmup_before": 0.5,
        "forgetting_ratio": (20.5 - 0.5) / 0.5,
        "backward_transfer": -20,
        "prequential_error": 1,
        "generalized_r2": 1 - 2.5 / ((3.5**2 + 4.5**2) / 2),
        "skipped_rows": 1,
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_late_labels_and_batches():
    late = clearjax.evaluate(LastLabel(), X, Y, **PHASES, label_delay=2)
    batched = clearjax.evaluate(LastLabel(), X, Y, **PHASES, batch_size=2)
    assert (late["prequential_error"], batched["prequential_error"]) == (9, 2.5)


def test_rows_to_recover():
    usual = np.ones(2000)
    assert rows_to_recover(np.repeat([3.0, 1.0], 1000), usual) == 950
    assert rows_to_recover(2 * usual, usual) is None


def test_a_users_measure_sees_the_data_in_its_own_units(monkeypatch):
    class OneTooHigh(LastLabel):
        def predict(self, x):
            return super().predict(x) + 1

    def mape(target, prediction, mask=None):
        return (abs(target - prediction) / abs(target)).mean()

    assert "mape" not in clearjax.evaluate(OneTooHigh(), X, 0 * Y + 100, **PHASES)
    monkeypatch.setitem(MEASURES, "mape", mape)
    assert clearjax.evaluate(OneTooHigh(), X, 0 * Y + 100, **PHASES)["mape"] == pytest.approx(0.01)
