"""Several data sets in one study."""

import numpy as np
import pandas as pd
import pytest

import clearjax
from clearjax.core.errors import InputError
from clearjax.core.notices import ignore
from clearjax.data.sources import DATASETS, DataOptions, load_sources
from clearjax.study.plan import Study
from experiments import reproduce, run
from tests.support import EVALUATION, TINY, TINY_FLAGS, UPDATE, WARMUP, drifting, read_results

PHASES = {"warmup": WARMUP, "update": UPDATE, "evaluation": EVALUATION}
QUICK = PHASES | {"report": False, "seeds": 2}


@pytest.fixture(autouse=True)
def mine(monkeypatch):
    monkeypatch.setitem(DATASETS, "mine", None)
    clearjax.register_dataset("mine", lambda seed: drifting(seed=seed))


def test_each_gives_the_numbers_that_it_gives_alone(tmp_path, capsys):
    def rows(datasets):
        flags = [f"--dataset={datasets}", "--methods=c", f"--out={tmp_path / datasets}"]
        assert run.main([*TINY_FLAGS, *flags]) == 0
        return [{n: v for n, v in row.items() if v} for row in read_results(tmp_path / datasets)]

    assert rows("wind,artificial,mine") == rows("wind") + rows("artificial") + rows("mine")
    assert reproduce.main([str(tmp_path / "wind,artificial,mine")]) == 0
    assert capsys.readouterr().out.endswith("identical\n")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, [clearjax.Settings().ewc_lambda_autoencoder, 0.02]),
        ({"ewc_lambda_autoencoder": 7}, [7, 7]),
        ({"set": "c:ewc_lambda_autoencoder=7"}, [7, 7]),
    ],
)
def test_a_data_sets_own_default_holds_for_it_alone_and_yields_to_an_option(given, expected):
    study = Study.load(PHASES | given | {"dataset": "mine,artificial", "methods": "c"}, ignore)
    kinds = [study.kinds(stream)[0] for stream in ("mine", "artificial")]
    assert [kind.spec.settings["ewc_lambda_autoencoder"] for kind in kinds] == expected


@pytest.mark.filterwarnings("ignore::clearjax.UnusedOptionWarning")
def test_units_with_and_without_such_a_default_are_never_mixed(tmp_path):
    options = QUICK | TINY | {"dataset": ["mine", "artificial"], "methods": "c", "out": tmp_path}
    own = clearjax.run_study(**options).results.query("stream == 'artificial'")
    usual = clearjax.Settings().ewc_lambda_autoencoder
    with pytest.raises(InputError, match="stream artificial: its own default"):
        clearjax.run_study(**options, ewc_lambda_autoencoder=usual)
    swept = clearjax.run_study(**options, grid={"ewc_lambda_autoencoder": [0.02, usual]}).results
    errors = swept.query("stream == 'artificial'").groupby("ewc_lambda_autoencoder").fitting_error
    assert errors.get_group(0.02).tolist() == own.fitting_error.tolist()
    assert errors.get_group(usual).tolist() != own.fitting_error.tolist()


def test_a_method_that_needs_a_target_runs_where_there_is_one():
    notes = []
    study = Study.load(PHASES | {"dataset": "artificial,mine"}, notes.append)
    assert {unit.stream for unit in study.units() if unit.method == "recommended"} == {"mine"}
    assert any("Left out on artificial: method recommended needs" in str(n) for n in notes)
    for options in ({"methods": "linear"}, {"reference": "linear"}):
        with pytest.raises(InputError, match="artificial: method linear needs a target"):
            Study.load(PHASES | {"dataset": "artificial,mine"} | options, ignore)


def test_beside_a_table_wind_is_the_bundled_farm_and_more_may_join(tmp_path):
    x, y = drifting()
    frame = pd.DataFrame(np.hstack([x, y])).add_prefix("column")
    options = QUICK | {"methods": "linear", "data": frame, "target": "column7", "out": tmp_path}
    clearjax.run_study(**options)
    study = clearjax.run_study(dataset=["wind", "table", "mine"], **options)
    assert list(study.results.stream.unique()) == ["data", "la_haute_borne", "mine"]
    assert reproduce.main([str(tmp_path)]) == 0


def test_an_unknown_name_or_two_streams_of_one_name_are_refused(monkeypatch):
    with pytest.raises(InputError, match="unknown dataset 'mien'"):
        load_sources(DataOptions(dataset="wind, mien"), ignore)
    monkeypatch.setitem(DATASETS, "Mine", None)
    clearjax.register_dataset("Mine", drifting())
    with pytest.raises(InputError, match="two streams are named Mine"):
        load_sources(DataOptions(dataset="mine,Mine", **PHASES), ignore)
