"""A user's table as a stream."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify
from clearjax.data import remarks
from clearjax.data.options import DataOptions
from clearjax.data.stream import IncompleteRows, Phases, Sizes, Stream
from clearjax.features.clock import Clock
from clearjax.features.encoding import Encoding
from clearjax.features.pipeline import Pipeline
from clearjax.features.steps import IN_CONTEXT, ROW_ALONE
from clearjax.tables import labelled, zones
from clearjax.tables.labelled import Observations
from clearjax.tables.table import Table

LINEAR_HINT = "a linear fit's errors have a {} pattern. Try --context, or backtest --horizon=24h"


def open_table(path: Path, options: DataOptions) -> Table:
    if options.has_local_calendar:
        return Table(path, [options.target], options)
    if options.timezone and zones.standard_name(options.timezone) != options.timezone:
        as_read = zones.exact_offsets(np.zeros(1), options.timezone)[0]  # +0530 was +05:00
        options = replace(options, timezone=zones.offset_name(as_read))
    return Table(path, [options.target], options, earlier={"zones": ()})


def table_stream(table: Table, options: DataOptions, notify: Notify) -> Stream:
    """With the features that a model from `learn` would give the same rows."""
    if options.context and not options.time:
        raise InputError("--context needs --time")
    several = options.target.split(",")
    if not table.matches(options.target) and all(map(table.matches, several)):
        raise InputError("several targets need --protocol=prequential and --lookback")
    rows = labelled.labelled_rows(table, options, notify, instants=options.context)
    if not len(rows):
        raise InputError(f"{table.name}: column {options.target!r} has no values")
    encoding, phases = _encoding_and_phases(rows, options.sizes, not options.features, table.name)
    complete = np.flatnonzero(encoding.complete(rows.features))
    incomplete = np.setdiff1d(np.arange(len(rows)), complete)
    last = complete[phases.seen - 1] if options.learns_incomplete_rows else 0
    learned = incomplete[incomplete < last]
    _remark_on_phases(phases, len(complete), len(learned), len(incomplete) - len(learned), notify)

    # As a model learns them: warm-up's incomplete rows come right after it.
    first, later, unseen = np.split(complete[: phases.total], [phases.warmup, phases.seen])
    order = np.concatenate([first, np.union1d(later, learned), unseen])
    warmup, seen = rows.only(first), rows.only(order[: -len(unseen)])
    pipeline = Pipeline(encoding, IN_CONTEXT if options.context else ROW_ALONE)
    if options.context:
        sites = np.zeros(len(warmup), int)
        clock = Clock.fit(warmup.times[:, 0], sites, table.zone, options.holidays)
        clock = clock._replace(customs=options.has_local_calendar)
        pipeline = pipeline.on_clock(clock, warmup.features, options.directions)
    target = table.find(options.target)
    remarks.on_pipeline(pipeline, seen, notify)
    remarks.on_markers(rows.only(np.sort(order)), target, notify)
    x, y = _features(pipeline, warmup.target, seen, rows.only(unseen)), rows.target[order, None]
    lacking = np.isin(order, learned)
    if not options.context:
        _remark_on_seasons(x[~lacking][: phases.seen], rows.only(complete[: phases.seen]), notify)
    gaps = IncompleteRows(x[lacking], y[lacking], np.searchsorted(complete, learned))
    return Stream(
        x[~lacking],
        y[~lacking],
        phases,
        tuple(feature.source for feature in pipeline.features),
        target,
        from_target=tuple(i for i, feature in enumerate(pipeline.features) if feature.from_target),
        incomplete=gaps if len(learned) else None,
    )


def _encoding_and_phases(
    rows: Observations, sizes: Sizes, counters: bool, name: str
) -> tuple[Encoding, Phases]:
    warmup = max(1, round(sizes[0] * len(rows) if sizes[0] < 1 else sizes[0]))
    for _ in range(2):  # a fraction is one of the complete rows, which depend on the columns
        encoding = Encoding.fit(rows.features, warmup, counters=counters)
        phases = Phases.fit(sizes, int(encoding.complete(rows.features).sum()), name)
        warmup = phases.warmup
    return encoding, phases


def _features(
    pipeline: Pipeline, warmup: np.ndarray, seen: Observations, unseen: Observations
) -> np.ndarray:
    """Of the rows that are learned, which read no evaluation row; then of the evaluation rows."""
    standardised = (seen.target - warmup.mean()) / (warmup.std() or 1)
    history, parts = pipeline.empty_history(), []
    for rows, y in ((seen, standardised), (unseen, np.full(len(unseen), np.nan))):
        sites, slots = np.zeros(len(rows), int), pipeline.slots(rows.times)
        history = pipeline.with_inputs(history, rows.features, sites, slots)
        pipeline, inputs = pipeline.learning(rows.features, y)
        parts.append(pipeline.rows_as_given(inputs, history, sites, slots))
    return np.vstack(parts)


def _remark_on_phases(
    phases: Phases, complete: int, unscored: int, skipped: int, notify: Notify
) -> None:
    if unscored:
        notify(f"  learned, but not counted or scored: {unscored:,} row(s) with a missing feature")
    labelled.report_skipped({"with a missing feature": skipped}, notify)
    split, unused = " + ".join(f"{size:,}" for size in phases), complete - phases.total
    notify(f"  phases: {split} rows" + (f"; the last {unused:,} are not used" if unused else ""))


def _remark_on_seasons(x: np.ndarray, rows: Observations, notify: Notify) -> None:
    design = np.column_stack([x - x[0], np.ones(len(x))])
    errors = rows.target - design @ np.linalg.lstsq(design, rows.target)[0]
    remarks.on_seasons(rows.times, errors, notify, LINEAR_HINT)
