import numpy as np
import pandas as pd
import pytest

from clearjax.data.sources import DataOptions, load_sources


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": range(100),
            "time": pd.date_range("2024-01-01", periods=100, freq="h"),
            "wind": random.random(100),
            "site": ["north", "South"] * 25 + ["east", "SOUTH"] * 25,
            "remark": [f"note {index}" for index in range(100)],
            "rare": np.where(np.arange(100) < 15, random.random(100), np.nan),
            "zone": 3,
            "power": random.random(100),
        }
    )


def stream_of(frame, folder, **options):
    frame.to_csv(folder / "plant.csv", index=False)
    notes, phases = [], {"warmup": 0.4, "update": 0.5, "evaluation": 0.1}
    chosen = DataOptions(dataset="table", data=[folder], target="Power", **phases, **options)
    return load_sources(chosen, notes.append)[0].stream(0), "\n".join(
        f"{type(note).__name__}: {note}" for note in notes
    )


def test_default_features_and_the_reasons_for_the_rest(frame, tmp_path):
    stream, notes = stream_of(frame, tmp_path)
    assert (stream.features, stream.phases) == (
        ("wind", "site", "site", "zone", "site"),
        (40, 50, 10),
    )
    # "east" first shows after warm-up, so it is none of the categories.
    assert stream.x[[0, 1, 50, 51], 1:3].tolist() == [[1, 0], [0, 1], [0, 0], [0, 1]]
    first = frame["power"][:40]
    assert not stream.x[:51, 4].any()
    assert stream.x[52, 4] == pytest.approx(
        (frame["power"][50] - first.mean()) / first.std(ddof=0) / 3
    )
    for reason in (
        "id (a row counter",
        "time (dates",
        "remark (text",
        "rare (62% missing)",
    ):
        assert reason in notes
    assert "Warning" not in notes


def test_rows_are_ordered_and_gaps_repeats_and_skips_are_counted(frame, tmp_path):
    frame.loc[20, "power"], frame.loc[30, "wind"] = np.nan, np.inf
    messy = pd.concat([frame.drop(index=[5, 6, 70]), frame.loc[[99]]]).sample(
        frac=1, random_state=0
    )
    stream, notes = stream_of(messy, tmp_path, time="time")
    expected = [*frame["power"].drop(index=[5, 6, 20, 30, 70]), frame["power"][99]]
    assert stream.y[:, 0].tolist() == expected
    for note in (
        "put in time order, 1 repeated times, 2 gaps",
        "1 row(s) without a target",
        "1 row(s) with a missing",
    ):
        assert note in notes


def test_a_likely_marker_is_named_with_its_line_and_the_flag(frame, tmp_path):
    frame.loc[41, "power"] = -9999
    warning = "'power' (first on line 43) looks like a missing value; if so, pass --missing=-9999"
    assert warning in stream_of(frame, tmp_path)[1]
    stream, notes = stream_of(frame, tmp_path, missing="-9999")
    assert stream.y.min() >= 0 and "Warning" not in notes


def test_features_that_add_up_to_the_target_are_named(frame, tmp_path):
    notes = stream_of(frame.assign(rest=frame["power"] - frame["wind"]), tmp_path)[1]
    assert "the target follows exactly from wind, rest;" in notes


def test_a_column_that_dies_just_before_warm_up_ends_is_left_out(frame, tmp_path):
    frame["rare"] = frame["wind"].where(frame["id"] < 35) ** 2
    stream, notes = stream_of(frame, tmp_path)
    assert stream.phases.total == 100 and "rare (42% missing)" in notes
