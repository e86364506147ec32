"""How `tests/stored/models-3` was written: run in an empty folder.

Each model has a row that waits, and a record beside it of the forecasts in `issued.csv`.
"""

import shutil
from contextlib import chdir
from pathlib import Path

from tests.model.daily_job import FIRST, KINDS, LOAD, Job, day

for kind in KINDS:
    Path(kind).mkdir()
    with chdir(kind):
        job = Job.begin(kind, LOAD[24 * 14 :], "--update_rate=0.001", name="model.npz")
        job.predict(day(FIRST))
        job.learn(
            day(FIRST).assign(load=lambda rows: rows["load"].mask(rows.index % 24 == 5, 9999))
        )
        job.predict(day(FIRST + 1))
        Path("out.csv").rename("issued.csv")
        shutil.rmtree(".model.npz.undo")
        for path in [Path("rows.csv"), *Path().glob(".*.lock")]:
            path.unlink()
