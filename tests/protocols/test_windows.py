"""Studies with --lookback, against plain NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from flax import linen as nn

import clearjax
from clearjax.core.errors import InputError
from clearjax.methods import METHODS, Method, specify
from clearjax.protocols.prequential import windows
from clearjax.protocols.prequential.loop import StepSpan, rows_of
from clearjax.protocols.prequential.protocol import Prequential
from experiments import reproduce, run

LOOKBACK, HORIZON, TRAIN, SEEN, ROWS = 4, 3, 80, 100, 240
OPTIONS = {
    "protocol": "prequential",
    "lookback": LOOKBACK,
    "horizon": HORIZON,
    "split": (TRAIN, SEEN - TRAIN, ROWS - SEEN),
}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def series(names=("a", "b"), step="D"):
    weekly = np.sin(2 * np.pi * np.arange(ROWS) / 7)[:, None]
    noise = np.random.default_rng(0).normal(size=(ROWS, len(names)))
    frame = pd.DataFrame(10 + 3 * weekly + 0.3 * noise, columns=list(names)).round(4)
    return frame.assign(date=pd.date_range("2024-01-01", periods=ROWS, freq=step))


def loaded(frame, notices=None, **options):
    """The feed, and what `run.json` says of its stream."""
    frame.to_csv("series.csv", index=False)
    options = OPTIONS | {"dataset": "table", "data": "series.csv", "time": "date"} | options
    protocol = Prequential(options, ([] if notices is None else notices).append)
    return protocol.sources["series"].feed(0), protocol.streams["series"]


def studied(frame, out="out", **options):
    options = OPTIONS | {"time": ["date"], "seeds": 1, "lanes": 1, "report": False} | options
    return clearjax.run_study(data=frame, out=out, **options)


def errors_of_persistence(frame, start, stop):
    """Of each forecast that starts and ends in these rows."""
    scaled = (frame - frame[:TRAIN].mean()) / frame[:TRAIN].std(ddof=0)
    values, last = scaled.to_numpy(), scaled.ffill().to_numpy()
    firsts = range(start, stop - HORIZON + 1)
    return np.array([values[first : first + HORIZON] - last[first - 1] for first in firsts])


def test_every_forecast_within_a_part_is_scored_in_scaled_units():
    frame = series()
    frame.loc[150, "b"] = -9999
    frame.sample(frac=1, random_state=0).to_csv("series.csv", index=False)
    flags = "--protocol=prequential --dataset=table --data=series.csv --time=date --lookback=4"
    flags += " --horizon=3d --split=80,20,140 --methods=persistence --seeds=1 --lanes=1 --noreport"
    assert run.main([*flags.split(), "--out=out"]) == 0
    (row,) = pd.read_csv("out/results.csv").itertuples()
    test = errors_of_persistence(frame[["a", "b"]], SEEN, ROWS)
    validation = errors_of_persistence(frame[["a", "b"]], TRAIN, SEEN)
    assert row.rows == len(test)
    expected = np.mean(test**2), np.abs(test).mean(), np.mean(validation**2)
    assert (row.mse, row.mae, row.validation_mse) == pytest.approx(expected, rel=1e-4)
    assert reproduce.main(["out"]) == 0
    assert run.main([*flags.split(), "--out=out", "--horizon=2"]) == 2


def test_a_forecast_of_a_missing_value_is_not_scored():
    frame = series()
    frame.loc[[0, 20, 150], "b"] = np.nan
    with pytest.warns(clearjax.DataWarning, match=r"3 missing cell.* 3 forecast"):
        results = studied(frame, methods="persistence").results
    errors = errors_of_persistence(frame[["a", "b"]], SEEN, ROWS)
    expected = np.nanmean(np.mean(errors**2, axis=(1, 2)))
    assert results["mse"].item() == pytest.approx(expected, rel=1e-4)


def test_no_window_leaks():
    """Values, gaps and times change from some row on, and no forecast up to that row does."""

    def forecasts(frame, out):
        study = studied(frame, out, methods="recommended,dlinear", trace=True)
        assert study.results["mse"].notna().all()
        return [study.unit(m).trace["prediction"] for m in ("recommended", "dlinear")]

    plain = forecasts(series(), "plain")
    # The ridges learn 64 windows at once, and row 133 is the last of the second such batch.
    for first in (TRAIN, 133):
        changed = series()
        changed.loc[first:, ["a", "b"]] *= 1.5
        changed.loc[first:, "date"] += pd.Timedelta(days=2)
        with pytest.warns(clearjax.DataWarning, match="follow a gap"):
            others = forecasts(changed, f"from {first}")
        count = first - TRAIN + 1
        for before, after in zip(plain, others, strict=True):
            assert np.asarray(before)[:count].tobytes() == np.asarray(after)[:count].tobytes()
            assert (np.asarray(before)[count] != np.asarray(after)[count]).all()


def test_a_step_learns_the_window_that_ends_where_its_forecast_starts():
    frame = series().assign(a=np.arange(ROWS), b=-np.arange(ROWS))
    feed, _ = loaded(frame, scaling="none", target="b")
    rows, window = rows_of(feed.source, StepSpan(10, 11, 1)), feed.window
    assert window.past(rows.x).tolist() == [[[-row, row] for row in range(10, 14)]]
    assert window.future(rows.y).tolist() == [[[-14], [-15], [-16]]]
    assert window.past(rows.ahead)[0, :, 1].tolist() == [12, 13, 14, 15]
    assert feed.source.targets(10, 1).tolist() == [[-16, -17, -18]]
    # Row 16 is Wednesday 17 January.
    np.testing.assert_allclose(window.calendar_of(rows.ahead)[0, 1:], [2 / 7, 16 / 366], 1e-6)
    assert sum(leaf.size for leaf in jax.tree.leaves(feed.source)) == ROWS * (2 + 3 + 1)


@pytest.mark.parametrize(
    ("target", "expected"),
    [("", ["a", "b", "a,b"]), ("b, a", ["b", "a"]), ("a,b", ["a,b"]), ('"a,b",b', ["a,b", "b"])],
)
def test_targets_are_a_list_unless_they_name_one_column(target, expected):
    feed, about = loaded(series(["a", "b", "a,b"]).assign(note="text"), target=target)
    assert [about["features"][place] for place in feed.window.targets] == expected
    assert feed.window.channels == 3


@pytest.mark.parametrize(("step", "cycle"), [("10min", 144), ("D", 7), ("MS", 12), ("s", 0)])
def test_the_calendar_starts_with_the_place_in_the_cycle(step, cycle):
    feed, _ = loaded(series(step=step))
    assert feed.window.cycle == cycle
    places = np.round(feed.source.calendar[:, 0] * cycle)
    assert not cycle or set(np.diff(places) % cycle) == {1}


def test_recommended_withstands_markers_among_21_channels_without_a_time():
    frame = series([f"c{place}" for place in range(21)]).drop(columns="date")
    frame.loc[30, "c3"] = -9999
    with pytest.warns(clearjax.DataWarning) as warned:
        study = studied(frame, time=None, lookback=2, methods="persistence,recommended")
    said = " ".join(str(each.message) for each in warned)
    assert "--missing=-9999" in said and "count in the scale and in the scores" in said
    persistence, recommended = study.results.sort_values("method")["mse"]
    assert recommended < persistence


class LastStep(clearjax.WindowLearner):
    def warm_up(self, key, rows):
        return ()

    def predict(self, state, x):
        last = self.window.past(x)[:, -1:, list(self.window.targets)]
        return {"predictor": jnp.repeat(last, self.window.horizon, axis=1).reshape(len(x), -1)}


def test_a_plug_in_gets_steps_and_channels_and_others_get_flat_rows(monkeypatch):
    monkeypatch.setitem(METHODS, "last", Method(LastStep()))
    results = studied(series(), methods="last,linear").results.set_index("method")["mse"]
    errors = errors_of_persistence(series()[["a", "b"]], SEEN, ROWS)
    assert results["last"] == pytest.approx(np.mean(errors**2), rel=1e-4)
    assert results["linear"] < 0.2 * results["last"]


class AlongTime(nn.Module):
    window: clearjax.Window = clearjax.Window()

    @nn.compact
    def __call__(self, x):
        steps = self.window.past_targets(x).swapaxes(1, 2)
        return nn.Dense(self.window.horizon)(steps).swapaxes(1, 2).reshape(len(x), -1)


def test_a_flax_module_is_handed_the_window(monkeypatch):
    monkeypatch.setitem(METHODS, "along", Method(clearjax.online_learner(network=AlongTime())))
    feed, _ = loaded(series())
    learner = specify("along", {}).build(feed.features, feed.outputs, window=feed.window)
    state = jax.eval_shape(
        learner.warm_up, jax.random.key(0), rows_of(feed.source, StepSpan(0, 9, 9))
    )
    assert (LOOKBACK, HORIZON) in [leaf.shape for leaf in jax.tree.leaves(state)]


def test_a_warm_up_of_wide_windows_is_cut_short_and_the_same_rows_are_scored(monkeypatch):
    whole, notices = loaded(series())[0].steps, []
    monkeypatch.setattr(windows, "WARMUP_CELLS", 280)
    assert loaded(series(), notices)[0].steps == whole._replace(warmup=10)
    assert "the first 10" in notices[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lookback": 0}, "--lookback is rows"),
        ({"lookback": 78}, "80 training .* need 81"),
        ({"horizon": "36h"}, "no whole number of steps of 1d"),
        ({"horizon": "1d", "time": ()}, "needs --time"),
        ({"target": "a,c"}, "no column 'c'"),
        ({"lookback": "", "target": "a,b"}, "several targets need"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        loaded(series(), **options)
