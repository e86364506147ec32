"""The small jobs of `scripts/compare_release.py` give what they gave under release 2.

The tolerances allow for another CPU. The script compares bits, on one machine.
"""

import numpy as np
import pandas as pd
import pytest

from scripts import compare_release
from tests.support import STORED

ERRORS = ["prediction_error", "fitting_error", "prequential_error", "mae", "interval_score"]


@pytest.mark.parametrize("job", compare_release.JOBS)
def test_a_job_gives_its_pinned_results(job, in_scratch, forecasts_of_release_2):
    compare_release.JOBS[job](small=True)
    pins = sorted((STORED / "pins/small" / job).glob("*.csv"))
    assert pins
    for pin in pins:
        then, now = pd.read_csv(pin), pd.read_csv(f"out/{pin.name}")
        now = now[list(then)]
        if job == "backtest":  # which now scores more rules
            now = now[now["method"].isin(then["method"])].reset_index(drop=True)
        if job == "wind":
            # The network in `recommended` carries last bits into the third digit of an error.
            loose = then["method"] == "recommended"
            pd.testing.assert_frame_equal(
                now.loc[loose, ERRORS], then.loc[loose, ERRORS], rtol=0.02
            )
            now, then = now[~loose], then[~loose]
        pd.testing.assert_frame_equal(now, then, rtol=1e-3, atol=1e-4)


@pytest.fixture
def sides(tmp_path):
    """The outputs of two checkouts that agree."""
    folders = tmp_path / "old", tmp_path / "new"
    for folder in folders:
        folder.mkdir()
        (folder / "results.csv").write_text("method,error\nc,0.1\n")
        (folder / "forecasts.csv").write_text("time,prediction\nnoon,0.5\nnight,\n")
        np.savez(folder / "trace.npz", prediction=np.float32([1, np.nan]))
    assert compare_release.study_differences(*folders) == []
    assert compare_release.forecast_differences(*folders, tolerance=0) == []
    return folders


def test_the_script_sees_a_studys_last_bit(sides):
    old, new = sides
    (new / "results.csv").write_text("method,error\nc,0.10000000000000002\n")
    np.savez(new / "trace.npz", prediction=np.float32([1 + 2**-23, np.nan]))
    found = compare_release.study_differences(old, new)
    assert found == ["results.csv: error", "trace.npz: prediction"]
    (new / "trace.npz").unlink()
    assert compare_release.study_differences(old, new)[-1] == "trace.npz is missing"


@pytest.mark.parametrize(
    ("rows", "finding"),
    [
        ("noon,0.502\nnight,\n", "prediction by 0.002"),
        ("noon,0.5\nnight,0.0\n", "prediction by inf"),
        ("noon,0.5\n", "other rows or columns"),
    ],
)
def test_the_script_sees_a_forecast_that_moved(sides, rows, finding):
    old, new = sides
    (new / "forecasts.csv").write_text(f"time,prediction\n{rows}")
    (found,) = compare_release.forecast_differences(old, new, tolerance=1e-3)
    assert found.endswith(finding)
