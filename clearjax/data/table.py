"""A user's table as a stream."""

from dataclasses import replace

import numpy as np

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify
from clearjax.data import remarks
from clearjax.data.options import DataOptions
from clearjax.data.stream import Phases, Stream
from clearjax.features import context
from clearjax.features.clock import Clock
from clearjax.features.history import History
from clearjax.features.pipeline import Pipeline
from clearjax.features.wind import Wind
from clearjax.tables import labelled, timing
from clearjax.tables.table import Table

AT_ONCE = 2048  # rows
LINEAR_HINT = "a linear fit's errors have a {} pattern. Try --context, or backtest --horizon=24h"


def table_stream(table: Table, columns: DataOptions, notify: Notify) -> Stream:
    if columns.context and not columns.time:
        raise InputError("--context needs --time")
    rows, sizes = labelled.labelled_rows(table, columns, notify), columns.sizes
    if not len(rows.target):
        raise InputError(f"{table.name}: column {columns.target!r} has no values")
    warmup = max(1, round(sizes[0] * len(rows.target) if sizes[0] < 1 else sizes[0]))
    for _ in range(2):  # a fraction is one of the complete rows, which depend on the columns
        pipeline = Pipeline.fit(rows.features, warmup, counters=not columns.features)
        complete = pipeline.complete(rows.features)
        warmup = (phases := Phases.fit(sizes, int(complete.sum()), table.name)).warmup

    labelled.report_skipped({"with a missing feature": int((~complete).sum())}, notify)
    rows = rows.only(complete.nonzero()[0][: phases.total])
    unused = complete.sum() - phases.total
    split = " + ".join(f"{size:,}" for size in phases)
    notify(f"  phases: {split} rows" + (f"; the last {unused:,} are not used" if unused else ""))
    target = table.find(columns.target)
    remarks.on_columns(pipeline, rows.only(slice(phases.seen)), notify)
    remarks.on_markers(rows, target, notify)
    first, seen = rows.target[: phases.warmup], slice(phases.seen)
    y = np.where(np.arange(phases.total) < phases.seen, rows.target, np.nan)
    x = pipeline.learning(rows.features, (y - first.mean()) / (first.std() or 1))[1]
    means = tuple(range(x.shape[1] - len(pipeline.means), x.shape[1]))
    if not columns.context:
        design = np.column_stack([x - x[0], np.ones(len(x))])
        slopes = np.linalg.lstsq(design[seen], rows.target[seen])[0]
        remarks.on_seasons(
            rows.times[seen], (rows.target - design @ slopes)[seen], notify, LINEAR_HINT
        )
        return Stream(x, rows.target[:, None], phases, pipeline.sources, target, from_target=means)
    instants = timing.instants(table, columns.time)[np.searchsorted(table.lines, rows.lines)]
    own = x.shape[1] - len(means)
    zoned = replace(columns, timezone=table.zone)
    near, names = _in_context(x[:, :own], pipeline._replace(means={}), instants, phases, zoned)
    x, means = np.hstack([near, x[:, own:]]), tuple(range(len(names), len(names) + len(means)))
    return Stream(
        x, rows.target[:, None], phases, (*names, *pipeline.means), target, from_target=means
    )


def _in_context(
    x: np.ndarray, pipeline: Pipeline, instants: np.ndarray, phases: Phases, options: DataOptions
) -> tuple[np.ndarray, tuple[str, ...]]:
    """The features and their sources. No row that is learned reads an evaluation row."""
    site, wind = np.zeros(len(x), int), Wind.find(pipeline, x[: phases.warmup])
    clock = Clock.fit(
        instants[: phases.seen], site[: phases.seen], options.timezone, options.holidays
    )
    x, slots = wind.apply(x), clock.slots(instants)[0]
    parts = []
    for rows in (slice(phases.seen), slice(phases.seen, phases.total)):
        history = History.empty(x.shape[1]).with_rows(slots[: rows.stop], x[: rows.stop])
        ends = np.full(len(x), slots[-1] + 1)
        view = context.View(site, slots, ends, ends, ends).only(rows)
        for first in range(0, len(view.slots), AT_ONCE):
            part = view.only(slice(first, first + AT_ONCE))
            parts.append(context.neighbours(history, clock, part, np.arange(x.shape[1]))[:, 1:-1])
    near, calendar = (
        context.filled(np.vstack(parts), x[:, None]),
        context.calendar(clock, slots, year=False),
    )
    names = wind.sources(pipeline.sources) * (1 + near.shape[1]) + ["calendar"] * calendar.shape[1]
    return np.hstack([x, near.reshape(len(x), -1), calendar]), tuple(names)
