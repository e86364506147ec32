import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from clearjax import DataWarning, InputError
from clearjax.model.table_format import TableFormat
from tests.tables.shapes import first, later, stamps

START, HOUR = pd.Timestamp("2024-01-01"), pd.Timedelta("1h")


def random_log(seed, lines=400, days=60):
    random = np.random.default_rng(seed)
    minutes = np.sort(random.choice(days * 1440, lines, replace=False))
    times = START + pd.to_timedelta(minutes, unit="min")
    sites = random.choice(["a", "b"], lines)
    return pd.DataFrame({"time": times, "site": sites, "y": random.integers(1, 9, lines) / 10})


def steps_of(files, **options):
    """The latest target of each site and step, with the model stored between the files."""
    found, model = {}, None
    for file in files:
        model, _, rows = later(model, None, file) if model else first(None, file, **options)
        model = replace(model, table=TableFormat.restored(model.table.stored(), model.setup.group))
        rows = rows.only(rows.has_target)
        sites = rows.features["site"] if "site" in file else [""] * len(rows)
        found |= dict(zip(zip(sites, stamps(rows), strict=True), rows.target, strict=True))
    return found


def by_pandas(log, aggregate):
    found, end = {}, log["time"].max().floor("6h")
    for site, own in log.groupby("site"):
        y = own.set_index("time")["y"]
        if aggregate == "state":
            minutes = pd.date_range(y.index[0].ceil("6h"), end, freq="min")
            steps = y.reindex(minutes, method="ffill").resample("6h").mean()
        else:
            steps = pd.concat([y, pd.Series(np.nan, [end])]).resample("6h").agg(aggregate)
        found |= {(site, time): value for time, value in steps.dropna().items() if time < end}
    return found


@pytest.mark.parametrize("aggregate", ["mean", "sum", "state"])
@pytest.mark.parametrize("seed", range(2))
def test_steps_agree_with_pandas_however_the_log_is_cut(aggregate, seed):
    log, options = random_log(seed), {"step": "6h", "aggregate": aggregate, "group": "site"}
    whole = steps_of([log], **options)
    assert whole == pytest.approx(by_pandas(log, aggregate))
    cuts = [0, 1, *sorted(np.random.default_rng(seed).choice(range(2, 400), 8, False)), 400]
    for overlap in (0, 7, 400):
        files = [log[max(0, start - overlap) : end] for start, end in itertools.pairwise(cuts)]
        assert steps_of(files, **options) == whole
    late = log.index.isin([380, 390])
    assert steps_of([log[~late], log[late]], **options) == whole


def test_a_date_stands_for_its_day_and_its_lines_count_once():
    days = START + pd.to_timedelta([0, 0, 1, 1, 1, 3, 3], unit="D")
    log, options = pd.DataFrame({"time": days, "y": range(1, 8)}), {"aggregate": "sum"}
    for files in ([log], [log[:5], log[5:]], [log[:5], log[3:]], [log, log[:3]], [log[:3], log]):
        assert list(steps_of(files, step="1d", **options).values()) == [3, 12, 0, 13]
    with pytest.warns(DataWarning, match="replace those of an earlier file"):
        steps_of([log[:3], log[3:]], step="1d", **options)


@pytest.mark.parametrize("step", ["1d", "1w"])
def test_a_file_a_day_loses_no_zero_and_adds_no_partial_step(step):
    log = pd.DataFrame({"time": pd.date_range("2024-01-05", periods=12, freq="2D"), "y": 1.0})
    files, options = [log[n : n + 1] for n in range(12)], {"step": step, "aggregate": "sum"}
    assert steps_of(files, **options) == steps_of([log], **options)


def test_readings_at_a_fixed_rate_end_their_step_and_days_are_local():
    times = pd.date_range("2024-10-25 18:00", "2024-10-28 23:45", freq="15min", tz="Europe/Berlin")
    log = pd.DataFrame({"time": times, "y": 1.0})
    assert list(steps_of([log], step="1d", aggregate="sum").values()) == [96, 100, 96]
    assert list(steps_of([log[:-1]], step="1d", aggregate="sum").values()) == [96, 100]


def test_weeks_start_on_monday_and_months_add_up_to_quarters():
    days = pd.DataFrame({"time": pd.date_range("2024-01-03", "2024-01-23"), "y": 1.0})
    assert steps_of([days], step="1w", aggregate="sum") == {
        ("", pd.Timestamp("2024-01-08")): 7,
        ("", pd.Timestamp("2024-01-15")): 7,
    }
    months = pd.period_range("2023-02", "2023-12", freq="M")
    for times in (months.strftime("%b %Y"), months.to_timestamp()):
        table = pd.DataFrame({"time": times, "y": months.month})
        assert list(steps_of([table], step="3mo", aggregate="sum").values()) == [15, 24, 33]


def test_a_silence_is_not_taken_for_zeros_without_a_word():
    log, options = random_log(0).drop(columns="site"), {"step": "1d", "aggregate": "sum"}
    with pytest.warns(DataWarning, match="unusually long; those steps count as 0"):
        steps_of([log[:200], log[300:]], **options)
    log.loc[399, "time"] = pd.Timestamp("2042-03-01")
    with pytest.raises(InputError, match=r"2042-03-01 .* Mend the time that is wrong"):
        steps_of([log[:390], log[390:]], **options)


def test_a_line_that_is_too_old_changes_no_step():
    log, options = random_log(0), {"step": "1d", "aggregate": "sum", "group": "site"}
    with pytest.warns(DataWarning, match="too old"):
        assert steps_of([log, log[5:6]], **options) == steps_of([log], **options)
    each_site = [own for _, own in log.groupby("site")]
    assert steps_of(each_site, **options) == steps_of([log], **options)


def test_inputs_are_means_and_a_sum_with_an_unknown_part_is_unknown():
    times = START + HOUR * np.array([0.1, 0.5, 1.2, 1.3, 2.1])
    log = pd.DataFrame({"time": times, "y": [1, 2, 3, None, 5], "x": [2, 4, 6, 6, 1]})
    rows = first(None, log, step="1h", aggregate="mean").rows
    assert rows.target.tolist() == [1.5, 3] and rows.features["x"].tolist() == [3, 6]
    rows = first(None, log, step="1h", aggregate="sum").rows
    np.testing.assert_array_equal(rows.target, [3, np.nan])
    assert not list(rows.features)
