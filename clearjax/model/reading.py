"""A table as a model's next file: what its columns hold, and how its times count."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from clearjax.core.notices import DataWarning, Notify
from clearjax.core.text import plain
from clearjax.model.file import Model
from clearjax.model.model import LiveModel
from clearjax.tables import timing
from clearjax.tables.options import Columns, Spelling
from clearjax.tables.table import Table, zone_of
from clearjax.tables.times import seconds_of
from clearjax.tables.zones import from_wall, utc_offsets

Data: TypeAlias = Path | pd.DataFrame
Given = Mapping[str, Any]
AnyModel = TypeVar("AnyModel", bound=Model)


def next_table(model: Model, data: Data, given: Given) -> Table:
    table = Table(
        data, [Columns.pick(model.job | dict(given)).target], Spelling.pick(given), model.job
    )
    if isinstance(model, LiveModel) and model.times.size and "offsets" not in model.job:
        table.earlier["offsets"] = _had_offsets(model, table)
    return table


def holds_text(model: Model) -> dict[str, bool | None]:
    """For each column that it needs. In warm-up, numbers may yet turn out to be codes."""
    if model.fitted:
        fit = model.fitted if isinstance(model, LiveModel) else model.fitted.layout  # type: ignore[attr-defined]
        return {n: fit.pipeline.categories.get(n) is not None for n in model.needed_columns}
    frame = model.collected[0] if model.collected else pd.DataFrame()
    text = [
        name for name, column in frame.items() if column.dtype != float and column.notna().any()
    ]
    return {name: name in text or None for name in model.needed_columns}


def in_step_with(table: Table, model: AnyModel) -> AnyModel:
    """A copy whose times count as this table's do. They differ when a time zone becomes known."""
    before, now, model = table.earlier, table.known_spelling(), copy.copy(model)
    model.job = model.job | now
    if (zone_of(before), bool(before.get("instants"))) == (table.zone, bool(now.get("instants"))):
        return model

    def converted(keys: np.ndarray) -> np.ndarray:
        seconds = None if before.get("instants") else seconds_of(keys)
        seconds = keys[:, 0] if seconds is None else seconds
        if before.get("offsets"):
            return seconds
        known = np.nan_to_num(seconds)
        return from_wall(known + utc_offsets(known, zone_of(before)), table.zone) + 0 * seconds

    if isinstance(model, LiveModel):
        model.retime(converted)
    else:
        model.retime(converted, table.zone)
    return model


def remark_on_new_columns(model: Model, table: Table, notify: Notify) -> None:
    job = model.job
    if not (header := job.get("header")) and job.get("features"):
        return  # an earlier release did not note which columns the user had passed over
    known = {
        *map(plain, [*(header or ()), *model.columns, job.get("target", ""), *job.get("time", ())])
    }
    if new := [name for name in table.columns if plain(name) not in known]:
        notify(
            DataWarning(
                f"the model has never had {', '.join(map(repr, new[:5]))}, and does not use it"
            )
        )


def _had_offsets(model: LiveModel, table: Table) -> bool:
    """Release 1 did not note it. The right reading starts where the model's times start or end."""
    _, wall, offsets, *_ = timing.written(table, model.job["time"])
    learned = seconds_of(model.times)
    if wall is None or learned is None or np.isnan(offsets).all():
        return False
    learned = np.unique(learned)
    ends = [learned[0], learned[-1] + np.diff(learned, prepend=np.nan)[-1]]
    as_utc, as_local = (np.nanmin(seconds) in ends for seconds in (wall - offsets, wall))
    return as_utc or not (as_local or table.spelling.timezone)
