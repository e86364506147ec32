"""The reader of tables beside `pandas.read_csv`."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from clearjax.tables.labelled import labelled_rows
from clearjax.tables.options import Columns, Spelling
from clearjax.tables.table import Table
from experiments._benchmark.context import Context

ROWS, REPEATS = 1_000_000, 3


def reader(context: Context) -> None:
    """Tidy files of a million rows, from the path to typed columns and instants: best of three"""
    lines = [["file", "pandas", "clearjax", "ratio", "pandas CPU", "clearjax CPU", "CPU ratio"]]
    path = context.scratch / "tidy.csv"
    for name, frame in tidy_frames(ROWS).items():
        frame.to_csv(path, index=False)
        jobs = partial(pd.read_csv, path), partial(read, path, "site" if "site" in frame else "")
        seconds = np.min([[_timed(job) for job in jobs] for _ in range(REPEATS)], axis=0)
        line = [name]
        for theirs, ours in seconds.T:
            line += [f"{theirs:.2f} s", f"{ours:.2f} s", f"{ours / theirs:.1f}"]
        lines.append(line)
    context.show(lines)


def read(source: Path | pd.DataFrame, group: str) -> None:
    table = Table(source, ["power"], Spelling())
    columns = Columns(target="power", time=("time",))
    labelled_rows(table, columns, lambda _: None, group, forecast=True)


def tidy_frames(rows: int) -> dict[str, pd.DataFrame]:
    values = np.random.default_rng(0).normal(50, 20, (rows, 6)).round(3)
    floats = pd.DataFrame(values, columns=["power", *"abcde"])
    times = pd.date_range("2010-01-01", periods=rows, freq="5min", name="time")
    local = times.tz_localize("UTC").tz_convert("Europe/Berlin")
    sites = floats.assign(site=[f"site {row % 100}" for row in range(rows)])
    return {
        "a time and 6 numbers": floats.set_index(times).reset_index(),
        "with offsets": floats.set_index(local).reset_index(),
        "with 100 sites": sites.set_index(times[np.arange(rows) // 100]).reset_index(),
        "a time and 1 number": floats[["power"]].set_index(times).reset_index(),
    }


def _timed(job: Callable[[], object]) -> tuple[float, float]:
    """The seconds on the wall, and those that all threads spent."""
    wall, processor = time.perf_counter(), time.process_time()
    job()
    return time.perf_counter() - wall, time.process_time() - processor
