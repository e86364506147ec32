"""One forecast: from a model's progress and some rows to their quantiles, and what to warn of."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify
from clearjax.data.remarks import LACKING
from clearjax.features.clock import Span
from clearjax.features.context import View, filled
from clearjax.features.history import History, keys_of
from clearjax.model import pretrained
from clearjax.model.blend import Blend
from clearjax.model.progress import NEVER, Batch, Progress
from clearjax.tables.labelled import Labelled, warn_of_rows
from clearjax.tables.zones import as_text

LONGEST_FOR_EXPERT = 1024  # steps


class Forecast(NamedTuple):
    """Each (rows, levels)."""

    quantiles: np.ndarray
    own: np.ndarray
    expert: np.ndarray | None


def issue(progress: Progress, batch: Batch, blend: Blend) -> Forecast:
    (_, horizon, gap), ahead = progress.layout.schedule, progress.timeline.ahead
    # Nothing that is not known ahead gets in, whatever the rows hold.
    known = np.full_like(batch.values, np.nan)
    known[:, ahead] = batch.values[:, ahead]
    history = progress.history.with_rows(batch.keys, known)
    origins, slots = progress.origins(batch.sites), batch.slots
    # Rows of the past are taken as if issued a horizon at a time.
    cutoffs = np.where(slots < origins, slots - slots % horizon - gap, origins)
    end = progress.layout.end_of(max(progress.now + gap, int(slots.min())))
    view = View(batch.sites, slots, cutoffs, cutoffs, np.where(slots < end, end, NEVER))
    own = progress.forecast(history, view)
    if (lacking := _lacking(progress, batch)).any():
        own[lacking] = progress.forecast_lacking(history, view.only(lacking))
    if not progress.layout.outlook.pretrained:
        return Forecast(own, own, None)
    expert = np.clip(_expert(progress, history, batch, own), *progress.limits)
    return Forecast(blend(own, expert), own, expert)


def coming_rows(progress: Progress) -> Labelled:
    """Each site's rows up to the horizon. Any inputs must have come with the rows learned."""
    layout, history, ahead = progress.layout, progress.history, progress.timeline.ahead
    first, names = progress.now + layout.schedule.gap, [*progress.sites.names.values()]
    if ahead.size and np.isnan(history.values[history.slots >= first][:, ahead]).all():
        inputs = ", ".join(dict.fromkeys(layout.sources[column - 1] for column in ahead))
        raise InputError(f"--data is needed, with the times to forecast and {inputs}")
    slots = np.arange(first, layout.end_of(first))
    times = np.repeat(layout.clock.instants(slots), len(names))[:, None].astype(float)
    frame = pd.DataFrame(np.nan, range(len(times)), [*layout.pipeline.categories])
    if group := layout.outlook.group:
        frame[group] = pd.array(np.tile(names, len(slots)), "string")
    return Labelled(frame, np.full(len(frame), np.nan), times, np.arange(len(frame)) + 2, {})


def warn(progress: Progress, rows: Labelled, batch: Batch, notify: Notify) -> None:
    layout, origins = progress.layout, progress.origins(batch.sites)
    clock, _, gap = layout.schedule
    distinct, index = np.unique(origins, return_inverse=True)
    beyond = batch.slots >= np.array([layout.end_of(int(each) + gap) for each in distinct])[index]
    last = as_text(clock.instants(origins[[beyond.argmax()]] - 1), clock.timezone)[0]
    stale = f"lie beyond the horizon of {layout.outlook.horizon}, since the history ends at {last}"
    off = f"are off the model's step of {Span(clock.step)}, and get the nearest one's forecast"
    new = "are of a site that has no history yet, and get a typical site's forecast"
    faults = {
        off: ~clock.slots(rows.times[:, 0])[1],
        "are not after the last target learned, so are no true forecasts": batch.slots < origins,
        f"{stale}. Their forecasts are weaker": beyond,
        LACKING: _lacking(progress, batch),
        new: progress.sites.sums[batch.sites, 1] == 0,
    }
    for fault, where in faults.items():
        warn_of_rows(where, rows.lines, fault, notify)


def _lacking(progress: Progress, batch: Batch) -> np.ndarray:
    inputs = filled(batch.values, progress.history.at(batch.keys))[:, progress.timeline.ahead]
    return np.isnan(inputs).sum(axis=1) > 0


def _expert(progress: Progress, history: History, batch: Batch, own: np.ndarray) -> np.ndarray:
    """Our own quantiles stand in where a row is out of its reach."""
    origins, expert = progress.origins(batch.sites), own.copy()
    leads, has_past = batch.slots - origins, progress.sites.sums[batch.sites, 1] > 0
    if (within := has_past & (leads >= 0) & (leads < LONGEST_FOR_EXPERT)).any():
        keys, index = np.unique(keys_of(batch.sites, origins)[within], return_inverse=True)
        times = keys[:, None] + np.arange(-pretrained.CONTEXT, leads[within].max() + 1)
        past, ahead = np.split(history.at(times), [pretrained.CONTEXT], axis=1)
        ahead[..., [0, *progress.timeline.observed]] = np.nan
        quantiles = pretrained.load_expert(progress.layout.outlook.pretrained)(past, ahead)
        expert[within] = quantiles[index, leads[within]]
    return expert
