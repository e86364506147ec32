"""Tells the user which of a table's columns are used, and what looks wrong in them."""

from collections.abc import Sequence

from clearjax.core.errors import Notify
from clearjax.data.features.pipeline import Pipeline
from clearjax.data.tables import checks
from clearjax.data.tables.labelled import Labelled


def on_columns(pipeline: Pipeline, complete: Labelled, notify: Notify) -> None:
    def listed(names: Sequence[str]) -> str:
        return ", ".join(names[:20]) + (f" and {len(names) - 20:,} more" if names[20:] else "")

    used = [f"{n} (text, {len(v)} values)" if v else n for n, v in pipeline.categories.items()]
    notify(f"  features: {listed(used)}")
    if left_out := complete.left_out | pipeline.left_out:
        notify(f"  left out: {listed([f'{name} ({why})' for name, why in left_out.items()])}")
    sample = complete.only(slice(5000))
    x = pipeline.encode(sample.features)
    for warning in checks.leak_warnings(x, sample.target, pipeline.sources):
        notify(warning)


def on_markers(rows: Labelled, target: str, notify: Notify) -> None:
    numeric = {name: c.to_numpy() for name, c in rows.features.select_dtypes(float).items()}
    for warning in checks.marker_warnings({target: rows.target, **numeric}, rows.lines):
        notify(warning)
