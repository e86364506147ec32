import numpy as np
import pytest

import clearjax
from clearjax.core.errors import InputError
from clearjax.data.sources import DataOptions, load_sources
from clearjax.data.stream import Phases, TooShort
from tests.support import in_new_process, write_farm

SMALL = {"warmup": 100, "update": 300, "evaluation": 50}


def load(notes=None, **options):
    return load_sources(DataOptions(**options), ([] if notes is None else notes).append)


def test_the_bundled_farm_is_the_real_one():
    stream = load()[0].stream(0)
    assert (stream.x.shape, stream.phases) == ((12_000, 7), (1000, 10_000, 1000))
    # The error of predicting the mean, as measured on the source data by other code.
    assert np.mean((stream.y[11_000:] - stream.y[:11_000].mean()) ** 2) == pytest.approx(
        0.0275, abs=5e-5
    )


def test_the_main_job_starts_without_the_slow_libraries():
    program = "from experiments import run; run.studies.plan({}); import sys; print(*sys.modules)"
    loaded = set(in_new_process("-c", program).stdout.split())
    assert "jax" in loaded
    assert not loaded & {"scipy.linalg", "sklearn", "matplotlib"}


def test_the_artificial_stream_follows_its_seed_and_its_formula():
    source = load(dataset="artificial", update=2 * 8760)[0]
    first, again, other = (source.stream(seed).x[: 2 * 8760] for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).all()
    # |sin| averages 2/π. A year apart, both parts repeat and only the noise differs.
    assert first.mean() == pytest.approx(2 / np.pi, abs=2e-3)
    assert np.var(first[:8760] - first[8760:]) / 2 == pytest.approx(0.005 * 2 / np.pi, rel=0.03)


@pytest.mark.parametrize("suffix", ["", "100m"])
def test_a_europe_wind_farm_file_is_used_as_it_is(tmp_path, suffix):
    values = write_farm(tmp_path / "wf1.csv", suffix=suffix)
    (source,) = load(data=[tmp_path / "wf1.csv"], **SMALL)
    stream = source.stream(0)
    assert source.name == "wf1" and stream.arrives_scaled
    np.testing.assert_allclose(np.hstack([stream.x, stream.y]), values, rtol=1e-12)


def test_a_short_stream_is_refused_alone_and_skipped_in_a_folder(tmp_path):
    write_farm(tmp_path / "long.csv")
    write_farm(tmp_path / "short.csv", rows=400)
    advice = "short.csv has 400 usable rows.*--warmup=100 --update=250 --evaluation=50"
    with pytest.raises(TooShort, match=advice):
        load(data=[tmp_path / "short.csv"], **SMALL)
    notes = []
    assert [source.name for source in load(notes, data=[tmp_path], **SMALL)] == ["long"]
    assert any(note.startswith("Skipped: short.csv has 400") for note in notes)


def test_two_streams_of_one_name_are_refused(tmp_path):
    (tmp_path / "other").mkdir()
    for path in (tmp_path / "wf.csv", tmp_path / "other" / "WF.csv"):
        write_farm(path)
    with pytest.raises(InputError, match="two streams are named WF"):
        load(data=[tmp_path, tmp_path / "other"], **SMALL)


def test_phases_as_fractions_cover_the_stream():
    for rows in range(10, 400):
        assert Phases.fit((0.1, 0.7, 0.2), rows, "").total == rows
    assert Phases.fit((100, 0.5, 0.1), 1000, "") == (100, 500, 100)
    with pytest.raises(InputError, match=r"add up to 1\.2"):
        Phases.fit((0.5, 0.5, 0.2), 1000, "")


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        ((450, 4, 7), (450,), r"x has 3 axes, \(450, 4, 7\), and a stream has two"),
        ((3, 450, 7), (3, 450), "x has 3 axes"),
        ((450, 7), (450, 2, 2), "y has 3 axes"),
        ((450,), (450,), "needs two axes"),
        ((450, 7), (449,), "x needs a row for each y"),
    ],
)
def test_arrays_that_are_no_stream_get_the_cause(x, y, cause, tmp_path):
    pair = np.zeros(x), np.zeros(y)
    clearjax.register_dataset("pair", pair)
    clearjax.register_dataset("made", lambda seed: pair)
    for options in ({"dataset": "pair"}, {"dataset": "made"}, {"data": pair}):
        with pytest.raises(clearjax.InputError, match=cause):
            clearjax.run_study(out=tmp_path, **options)
