"""Years of daily use with faults, beside a twin that gets clean data."""

import time
from collections.abc import Iterator

import numpy as np
import pandas as pd

from clearjax.core.notices import ignore
from clearjax.core.text import number
from clearjax.model.file import encode_model
from clearjax.model.options import JobOptions
from clearjax.model.reading import first_table
from clearjax.model.screen import screen
from clearjax.tables.labelled import Observations
from experiments._benchmark.context import Context
from experiments._benchmark.series import DAY_AHEAD, FARM, PRICES, MissingFile

DAYS, FAULTY = 5 * 365, 0.03


def years(context: Context) -> None:
    """Five simulated years of daily learning, with a fault on 3% of the days"""
    random, hours = np.random.default_rng(0), np.arange(24 * DAYS)
    a, b = random.random((2, len(hours)))
    y = 3 + np.sin(6 * a) + b * (1 + hours / 1e5) + 0.05 * random.normal(size=len(hours))
    clean = pd.DataFrame({"time": pd.to_datetime(hours, unit="h"), "a": a, "b": b, "y": y})
    lines = [
        [
            "model",
            "data",
            "MAE, last year",
            "rows that wait",
            "MB, years 2 and 5",
            "ms to learn a day",
        ]
    ]
    for kind, options in {"plain": {}, "forecast": {"horizon": "24h"}}.items():
        for data, frame in {"clean": clean, "faulty": _with_faults(clean, random)}.items():
            job = JobOptions.of({"target": "y", "time": "time"} | options)
            model, _, rows = first_table(frame, job, ignore)
            truths = _days(first_table(clean, job, ignore).rows)
            errors, seconds, sizes = [], [], []
            for day, (today, truth) in enumerate(zip(_days(rows), truths, strict=True)):
                if day >= DAYS - 365:
                    prediction = model.predict(truth, ignore)[0].outputs[:, 0]
                    errors.append(np.abs(prediction - truth.target).mean())
                start = time.perf_counter()
                model = model.learn(today, ignore).model
                seconds.append(time.perf_counter() - start)
                if day % 1095 == 729:
                    sizes.append(f"{len(encode_model(model)) / 1e6:.2f}")
            paces = (f"{1e3 * np.mean(seconds[365 * year :][:365]):.0f}" for year in (1, 4))
            figures = number(np.mean(errors)), f"{model.rows_waiting:,}"
            lines.append([kind, data, *figures, ", ".join(sizes), ", ".join(paces)])
    context.show(lines)


def doubts(context: Context) -> None:
    """Real series, screened a day at a time: targets ever doubted, and inputs taken for missing"""
    lines = [["series", "rows", "targets doubted", "still waiting", "inputs doubted"]]
    for name, series in (DAY_AHEAD | {"prices": PRICES, "farm": FARM}).items():
        try:
            frame = series.read(context.series)
        except MissingFile:
            continue
        model, _, rows = first_table(frame, JobOptions.of({"target": "y", "time": "time"}), ignore)
        journal, quarantine, targets, inputs = model.journal, model.quarantine, 0, 0
        for first in range(0, len(rows), 24):
            day = rows.only(slice(first, first + 24))
            screened = screen(day, day, quarantine, journal, model.setup, False, ignore)
            journal = journal.with_rows(screened.rows).without_first(len(screened.rows))
            quarantine = screened.quarantine.trimmed(journal, ignore)[0]
            targets += screened.held
            inputs += sum(len(each.lines) for each in screened.findings if each.column)
        counts = len(rows), targets, quarantine.waiting.sum(), inputs
        lines.append([name, *(f"{count:,}" for count in counts)])
    context.show(lines)


def _days(rows: Observations) -> Iterator[Observations]:
    return (rows.only(slice(24 * day, 24 * (day + 1))) for day in range(DAYS))


def _with_faults(frame: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    faults = [
        lambda values: 1000 * values,
        lambda values: np.where(np.arange(24) == 10, 9999, values),
        lambda values: values[0],
    ]
    frame = frame.copy()
    for day in np.flatnonzero(random.random(DAYS) < FAULTY):
        rows, column = slice(24 * day, 24 * day + 23), random.choice(["a", "b", "y"])
        fault = random.integers(len(faults) + (column != "y"))
        values = frame.loc[rows, column].to_numpy()
        frame.loc[rows, column] = faults[fault](values) if fault < len(faults) else np.nan
    return frame
