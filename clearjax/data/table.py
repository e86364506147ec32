"""A user's table as a stream."""

from clearjax.core.errors import InputError, Notify
from clearjax.data import remarks
from clearjax.data.features.pipeline import Pipeline
from clearjax.data.stream import Phases, Sizes, Stream
from clearjax.data.tables import labelled
from clearjax.data.tables.options import Columns
from clearjax.data.tables.table import Table


def table_stream(table: Table, columns: Columns, sizes: Sizes, notify: Notify) -> Stream:
    rows = labelled.labelled_rows(table, columns, notify)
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
    x = pipeline.encode(rows.features)
    return Stream(x, rows.target[:, None], phases, pipeline.sources, target)
