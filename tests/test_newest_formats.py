"""The formats that came after release 2, as they were first written."""

import shutil

import numpy as np
import pandas as pd
import pytest

import clearjax
from tests.model.daily_job import FIRST, KINDS, Job, day
from tests.support import STORED


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_opens_with_its_record_and_the_rows_that_wait(in_scratch, kind):
    shutil.copytree(STORED / "models-3" / kind, ".", dirs_exist_ok=True)
    job, issued, today = Job("model.npz"), pd.read_csv("issued.csv"), day(FIRST + 1)
    pd.testing.assert_frame_equal(job.predict(today, "--norecord"), issued, rtol=1e-4)
    assert [each["cause"] for each in job.describe()["waiting"]] == ["a marker"]
    figures = job.learn(today)
    error = np.abs(issued["prediction"] - today["load"].to_numpy()).mean()
    assert figures["scored"]["issued"] == 24 and figures["scores"]["mae"] == pytest.approx(error)
    assert job.learn(day(FIRST))["scored"] == {"issued": 1, "replayed": 0}


def test_a_study_of_tasks_opens_with_its_matrix(in_scratch):
    study = clearjax.load_study(shutil.copytree(STORED / "tasks-2", "run"))
    matrix = study.unit("linear").matrix
    assert matrix.shape == (3, 3)
    assert study.results["average_error"].item() == pytest.approx(matrix[-1].mean())


def test_a_prequential_study_opens_with_its_curves_and_final_state(in_scratch):
    study = clearjax.load_study(shutil.copytree(STORED / "prequential-2", "run"))
    test_rows = study.curves.query("row > 100")
    assert study.results["mse"].item() == pytest.approx(test_rows["mse"].mean(), rel=1e-5)
    assert study.unit("online").state("update")
