import numpy as np
import pandas as pd

from experiments._benchmark.tasks import POLLUTANTS, TASKS


def test_a_task_reads_its_file_as_published_and_scores_the_last_windows(tmp_path):
    hours = pd.date_range("2004-03-10 18:00", periods=24 * 320, freq="h")
    lines = [";".join(["Date", "Time", *POLLUTANTS, "T", "RH", "AH"])]
    for hour in hours:
        first = "-200" if hour.hour else f"{hour.day},5"
        lines.append(f"{hour:%d/%m/%Y;%H.%M.%S};{first};1;2;3;{hour.hour};5;6")
    (tmp_path / "AirQualityUCI.csv").write_text("\n".join([*lines, ";;;;;;;;"]))

    task = TASKS["uci_air_quality_1D"]
    frame, days = task.read(tmp_path), pd.date_range("2004-03-11", periods=319)
    own = frame[frame["site"] == "CO(GT)"]
    assert len(frame) == 4 * 319 and own["time"].tolist() == days.tolist()
    np.testing.assert_allclose(own["y"], days.day + 0.5)
    assert set(frame["T"]) == {11.5} and task.options(frame)["start"] == days[-28 * 11]
