"""Files as the first release wrote them. They must open for ever, so never rewrite them."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from clearjax import ContinualRegressor
from clearjax.data.wind import BUNDLED_FARM
from clearjax.parallel import Group
from experiments import learn, report, run
from tests.support import ROOT, read_results

STORED = ROOT / "tests" / "stored"


def test_a_run_of_format_1_opens_and_its_checkpoints_give_its_results(tmp_path, monkeypatch):
    folder = shutil.copytree(STORED / "run-1", tmp_path / "run")
    record = json.loads((folder / "run.json").read_text())
    flags = [
        f"--{name}={','.join(map(str, value)) if isinstance(value, list) else value}"
        for name, value in (record["settings"] | {"methods": record["methods"], "seeds": 1}).items()
    ]
    assert report.main([str(folder)]) == 0

    for path in folder.rglob("metrics.json"):
        path.unlink()
    monkeypatch.setattr(Group, "warm_up", None)
    monkeypatch.setattr(Group, "learn", None)
    assert run.main([*flags, "--noreport", f"--out={folder}"]) == 0
    for then, now in zip(read_results(STORED / "run-1"), read_results(folder), strict=True):
        for name in ("prediction_error", "fitting_error", "warmup_before", "updates"):
            assert float(now[name]) == pytest.approx(float(then[name]), rel=1e-3)


@pytest.mark.parametrize(("name", "rows"), [("model-1-collecting", 60), ("model-1", 170)])
def test_a_model_of_format_1_predicts_and_goes_on(tmp_path, name, rows):
    path, farm = shutil.copy(STORED / f"{name}.npz", tmp_path), pd.read_csv(BUNDLED_FARM, nrows=200)
    model = ContinualRegressor.load(path)
    assert model.n_rows_learned_ == rows
    if name == "model-1":
        expected = pd.read_csv(STORED / "model-1-predictions.csv")
        np.testing.assert_allclose(model.predict(farm[-5:]), expected["prediction"], rtol=1e-4)
    farm.to_csv(tmp_path / "farm.csv", index=False)
    assert learn.main([f"--model={path}", f"--data={tmp_path}/farm.csv"]) == 0
    assert ContinualRegressor.load(path).n_rows_learned_ == 200
