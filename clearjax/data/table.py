"""A user's table as a stream."""

from clearjax.core.errors import InputError, Notify
from clearjax.data.features.encoding import Encoding, complete_rows, unusable_columns
from clearjax.data.stream import Phases, Sizes, Stream
from clearjax.data.tables import checks, labelled
from clearjax.data.tables.options import Columns
from clearjax.data.tables.table import Table


def table_stream(table: Table, columns: Columns, sizes: Sizes, notify: Notify) -> Stream:
    rows = labelled.labelled_rows(table, columns, notify)
    if not len(rows.target):
        raise InputError(f"{table.name}: column {columns.target!r} has no values")
    # Columns are chosen without a look at the evaluation rows.
    warmup, update = (max(1, round(s * len(rows.target) if s < 1 else s)) for s in sizes[:2])
    seen = rows.features.head(warmup + update)
    left_out = unusable_columns(seen, warmup, counters=not columns.features)
    if not columns.features:
        left_out = {name: "constant" for name in seen if seen[name].nunique() == 1} | left_out
    rows = rows._replace(features=rows.features.drop(columns=list(left_out)))

    complete = complete_rows(rows.features)
    labelled.report_skipped({"with a missing feature": int((~complete).sum())}, notify)
    phases = Phases.fit(sizes, int(complete.sum()), table.name)
    rows = rows.only(complete.nonzero()[0][: phases.total])
    unused = complete.sum() - phases.total
    split = " + ".join(f"{size:,}" for size in phases)
    notify(f"  phases: {split} rows" + (f"; the last {unused:,} are not used" if unused else ""))

    encoding, target = Encoding.fit(rows.features.head(phases.warmup)), table.find(columns.target)
    labelled.report_columns(encoding, rows.left_out | left_out, notify)
    x = encoding.apply(rows.features)
    labelled.warn_of_markers(rows, target, notify)
    for warning in checks.leak_warnings(
        x[: phases.seen], rows.target[: phases.seen], encoding.sources
    ):
        notify(warning)
    return Stream(x, rows.target[:, None], phases, encoding.sources, target)
