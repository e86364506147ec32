"""Tells the user which of a table's columns are used, and what looks wrong in them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from clearjax.core.notices import DataWarning, Notify
from clearjax.features.clock import Clock, Span
from clearjax.features.pipeline import Pipeline
from clearjax.tables import checks
from clearjax.tables.labelled import Observations, site_codes
from clearjax.tables.times import seconds_of
from clearjax.tables.zones import DAY, HOUR

SAMPLED, MOST_LISTED = 5000, 20  # rows; names
FEWEST_FOR_SEASONS = 28
FEWEST_FOR_ZEROS, SHARE_LEFT_OUT = 20, 0.05  # rows; of the steps
HINT = "the errors have a {} pattern. With --horizon=24h a model reads the calendar and the past"


def on_pipeline(pipeline: Pipeline, rows: Observations, notify: Notify) -> None:
    """The step and calendar, the columns used and left out, and any that give the target away."""
    encoding, clock = pipeline.encoding, pipeline.clock
    if clock:
        holidays = f", holidays of {clock.holidays}" if clock.holidays else ""
        zone = clock.timezone or "the times as written"
        notify(f"  step: {Span(clock.step)}; calendar: {zone}{holidays}")
    if not (encoding.categories or encoding.left_out):
        return
    used = [_described(name, pipeline) for name in encoding.in_use]
    notify(f"  features: {listed(used) or 'none'}")
    if left_out := {**rows.left_out, **encoding.left_out}:
        notify(f"  left out: {listed([f'{name} ({why})' for name, why in left_out.items()])}")
    sample = rows.only(slice(SAMPLED))
    sample = sample.only(encoding.complete(sample.features) & sample.has_target)
    x, sources = encoding.encode(sample.features, len(sample)), [i.source for i in encoding.inputs]
    whole = np.flatnonzero(~np.isnan(x).any(axis=0))  # an awaited column is not
    for warning in checks.leak_warnings(x[:, whole], sample.target, [sources[at] for at in whole]):
        notify(warning)


def on_new_inputs(pipeline: Pipeline, before: Pipeline, notify: Notify) -> None:
    """Those that warm-up lacked, and that have come into use."""
    if new := [name for name in pipeline.encoding.in_use if name not in before.encoding.in_use]:
        notify(f"  new features, which forecasts now need: {listed(new)}")


def on_markers(rows: Observations, target: str, notify: Notify) -> None:
    """Values that stand apart as markers of missing ones do."""
    numeric = {name: c.to_numpy() for name, c in rows.features.select_dtypes(float).items()}
    for warning in checks.marker_warnings({target: rows.target, **numeric}, rows.lines):
        notify(warning)


def on_left_out_zeros(rows: Observations, group: str, zone: str, notify: Notify) -> None:
    """Amounts that come close to 0 and never are, among many steps without a row."""
    y = rows.target[rows.has_target]
    if len(y) < FEWEST_FOR_ZEROS or y.min() <= 0 or y.min() > max(np.median(y) / 2, y.min() == 1):
        return
    times, sites = rows.times[:, 0], site_codes(rows.features, group)
    if len(times) == sites.max() + 1:
        return
    clock = Clock.fit(times, sites, zone, "")
    slots = clock.slots(times)[0]
    by_site = pd.DataFrame({"site": sites, "slot": slots}).groupby("site")["slot"]
    week = max(1, 7 * DAY // clock.step)
    open_share = len(np.unique(slots % week)) / week  # a closed weekday or hour is no gap
    expected = open_share * np.sum(by_site.max() - by_site.min() + 1)
    gaps = np.sum(by_site.diff() > 1)  # an outage is a single one
    left_out = 1 - len(times) / expected
    if left_out > SHARE_LEFT_OUT and gaps > SHARE_LEFT_OUT / 2 * len(times):
        notify(
            DataWarning(
                f"{left_out:.0%} of the steps have no row, and no target is 0. They are taken as "
                "unknown. If they are zeros, as in a list of sales, forecasts will be too high: "
                f"make the model with --step={Span(clock.step)} --aggregate=sum"
            )
        )


def on_seasons(times: np.ndarray, errors: np.ndarray, notify: Notify, hint: str = HINT) -> None:
    """Hints at a forecast model if the time of day or week explains much of the errors."""
    known = np.isfinite(errors)
    seconds = seconds_of(times) if times.size else None
    if seconds is None or known.sum() < FEWEST_FOR_SEASONS:
        return
    errors, seconds = errors[known] - errors[known].mean(), seconds[known]
    for name, part, count in (("daily", HOUR, 24), ("weekly", DAY, 7)):
        # One mean for each hour or day: neighbouring rows' errors are no independent evidence.
        means = pd.Series(errors).groupby(seconds // part).mean()
        groups = [own for _, own in means.groupby(means.index % count)]
        if len(groups) > 1 and len(means) >= 3 * len(groups) and means.std():
            explained = sum(len(own) * own.mean() ** 2 for own in groups) / np.sum(means**2)
            chance = (len(groups) - 1) / len(means)
            if explained > 0.05 + 3 * chance or explained > 0.8:
                notify(f"Hint: {hint.format(name)}.")
                return


def _described(name: str, pipeline: Pipeline) -> str:
    values = pipeline.encoding.in_use[name]
    if values is not None and name in pipeline.encoding.late:
        return f"{name} (text)"
    if values is not None:
        return f"{name} (text, {len(values) or 'many'} values)"
    return f"{name} (a direction)" if name in pipeline.directions else name


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_LISTED:,} more" if len(names) > MOST_LISTED else ""
    return ", ".join(names[:MOST_LISTED]) + more
