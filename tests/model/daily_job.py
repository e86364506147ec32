"""A daily job on an hourly load, by the commands, for plain and forecast models alike."""

import contextlib
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from experiments import describe, learn, predict
from tests.support import TINY_SETTINGS

KINDS = {"plain": "--warmup=100", "forecast": "--horizon=24h"}
FIRST = 30  # days that a model has learned when a test begins


def load(days, seed=0):
    random = np.random.default_rng(seed)
    times = pd.date_range("2024-01-01", periods=24 * days, freq="h")
    temperature = np.repeat(random.normal(5, 3, days), 24) + random.normal(size=len(times))
    values = 100 + 30 * np.sin(times.hour / 3.82) - 25 * (times.day_of_week >= 5) - 3 * temperature
    values += random.normal(0, 2, len(times))
    return pd.DataFrame({"time": times, "temperature": temperature, "load": values}).round(
        {"temperature": 3, "load": 3}
    )


LOAD = load(130)
BEGUN = {}  # by kind, the model that has learned its first days


def day(number, rows=LOAD):
    return rows[rows["time"].dt.day_of_year == number + 1]


class Job:
    """One model's file, and what its last command said."""

    def __init__(self, name="model"):
        self.path, self.status, self.said = Path(name), None, ""

    @classmethod
    def begin(cls, kind, rows=LOAD, *flags, name="model"):
        job, usual = cls(name), rows is LOAD and not flags
        if usual and kind in BEGUN:
            job.path.write_bytes(BEGUN[kind])
            return job
        first = rows[rows["time"].dt.day_of_year <= FIRST]
        job.learn(first, "--target=load", "--time=time", KINDS[kind], *TINY_SETTINGS, *flags)
        if usual:
            BEGUN[kind] = job.path.read_bytes()
        return job

    def twin(self, name="twin"):
        shutil.copy(self.path, name)
        return Job(name)

    def learn(self, rows, *flags):
        data = [] if rows is None else [self._data(rows)]
        printed = self.run(learn, *data, "--json", *flags)
        return json.loads(printed) if printed else None

    def predict(self, rows, *flags):
        self.run(predict, self._data(rows.drop(columns="load")), "--out=out.csv", *flags)
        return pd.read_csv("out.csv")

    def describe(self):
        return json.loads(self.run(describe, "--json"))

    def run(self, command, *flags):
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            self.status = command.main([f"--model={self.path}", *flags])
        self.said = err.getvalue()
        return out.getvalue()

    def _data(self, rows):
        rows.to_csv("rows.csv", index=False)
        return "--data=rows.csv"


def assert_alike(job, twin, rows):
    own, theirs = (each.predict(rows, "--norecord") for each in (job, twin))
    pd.testing.assert_frame_equal(own, theirs, rtol=1e-4)
