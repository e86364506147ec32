"""Sites that stop reporting, and models whose sites come and go."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from clearjax.api.daily import learn_table, predict_table
from clearjax.core.notices import ignore
from clearjax.features.sites import Sites
from clearjax.model import journal, silence
from clearjax.model.file import decode_model, encode_model
from clearjax.model.options import JobOptions

OPTIONS = {"target": "y", "time": "time", "group": "site", "horizon": 2, "method": "persistence"}


def table(steps, unit="D"):
    """From the steps at which each site has a target."""
    random, start = np.random.default_rng(0), pd.Timestamp("2020-01-06")
    rows = pd.DataFrame([(s, t) for s, own in steps.items() for t in own], columns=["site", "step"])
    rows["time"] = start + rows["step"] * pd.Timedelta(1, unit)
    rows["y"] = random.normal(50, 5, len(rows)).round(2)
    return rows.sort_values("time", kind="stable").drop(columns="step")


def learned(*tables, model=None):
    for rows in tables:
        model = learn_table(model, rows, JobOptions.of({} if model else OPTIONS), ignore).model
        model = decode_model(encode_model(model), Path(), ignore)
    return model


def predicted(model, notify=ignore):
    predictions = predict_table(model, None, (), JobOptions.of({}), notify, record=False)
    return predictions.outputs.set_axis(predictions.rows.features["site"])


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(silence, "GONE", (40, 8))


def test_only_a_site_that_is_silent_beyond_its_habit_is_left_out():
    steps = {"on": range(80), "off": range(60), "late": range(70), "now and then": range(0, 61, 20)}
    model, notices = learned(table(steps)), []
    assert set(predicted(model, notices.append).index) == {"on", "late", "now and then"}
    assert "1 site(s) have gone silent, and are left out: 'off'" in "".join(map(str, notices))
    assert "off" in predicted(learned(table({"off": [79]}), model=model)).index


def test_a_pause_of_all_sites_is_no_silence(brief):
    days = [*range(40), *range(140, 175)]
    model = learned(table({"a": days, "b": days[:-2]}))
    assert model.fit.sites.counts.tolist() == [75, 73]
    assert set(predicted(model).index) == {"a", "b"}


def test_a_site_of_one_season_keeps_its_past():
    model = learned(table({"all year": range(70), "summer": [*range(12), *range(52, 64)]}, "W"))
    assert model.fit.sites.counts.tolist() == [70, 24]


def test_a_site_that_is_gone_leaves_the_others_as_they_were(monkeypatch):
    rows = table({"a": range(35), "b": range(140)})
    kept = learned(rows)
    monkeypatch.setattr(silence, "GONE", (40, 8))
    model = learned(rows)
    assert (model.fit.history.sites == 1).all() and not (kept.fit.history.sites == 1).all()
    assert list(model.journal.ranges.sites.names) == ["b"]
    pd.testing.assert_frame_equal(predicted(model), predicted(kept), check_exact=True)
    assert not learn_table(model, rows, JobOptions.of({}), ignore).changed
    back = learned(table({"a": [140], "b": [140]}), model=model)
    assert back.fit.sites.counts.tolist() == [0, 141, 1]


def test_sites_that_come_and_go_take_each_others_places(brief, monkeypatch):
    monkeypatch.setattr(journal, "FORMER_SITES", 3)
    rows = table({f"site {n}": range(4 * n, min(4 * n + 12, 280)) for n in range(70)})
    parts = np.split(np.arange(len(rows)), [250, 400, 401, 650])
    whole, cut = learned(rows), learned(*(rows.iloc[part] for part in parts))
    pd.testing.assert_frame_equal(predicted(cut), predicted(whole), check_exact=True)
    assert len(whole.fit.sites.names) < 40 and len(whole.journal.sites.names) < 25
    assert learn_table(whole, rows, JobOptions.of({}), ignore).rows == 0


def test_a_marked_sites_number_passes_to_no_other():
    sites = Sites.of(map(str, range(20))).vacating(np.array([3, 17]))
    assert sites.numbered(np.array(["x", "5", "y", "3"]))[1].tolist() == [17, 5, 20, 21]
