"""What a model is, what it has learned from, and how it has been doing."""

from typing import Any

import numpy as np

from clearjax.core.quantiles import MEDIAN
from clearjax.features.context import View
from clearjax.features.history import History
from clearjax.learners.base import PREDICTOR
from clearjax.model.file import Model
from clearjax.model.forecast_model import ForecastModel
from clearjax.model.model import LiveModel
from clearjax.model.watch import score_track
from clearjax.tables.table import zone_of
from clearjax.tables.times import seconds_of
from clearjax.tables.zones import as_text

PAST = "(the target's past)"
LATEST_SHARE, DRIFTING = 0.25, 1.5  # of the tracked rows; the rise in their error that is drift
SAMPLED = 336  # rows, for the inputs' importance


def describe(model: Model) -> dict[str, Any]:
    """Values that JSON can hold, but for NaN."""
    watch, recipe, outlook = model.watch, model.recipe, model.outlook
    pipeline = (
        model.current().pipeline
        if isinstance(model, LiveModel)
        else model.current().layout.pipeline
    )
    ranges = dict(zip(watch.columns, np.transpose(watch.ranges()).tolist(), strict=True))
    effects = _plain_effects(model) if isinstance(model, LiveModel) else _forecast_effects(model)
    total = sum(effects.values()) or 1
    columns = [
        {"name": name, "importance": effects.get(name, 0) / total}
        | (
            {"kind": "number", "low": ranges[name][0], "high": ranges[name][1]}
            if values is None
            else {"kind": "text", "values": len(values) + len(pipeline.means.get(name, ()))}
        )
        for name, values in pipeline.categories.items()
    ]
    columns += (
        [{"name": PAST, "importance": effects[PAST] / total, "kind": "past"}]
        if PAST in effects
        else []
    )
    return {
        "method": recipe.method,
        "learner": model.spec.learner,
        "revision": model.spec.revision,
        "horizon": outlook.horizon or None,
        "provisional": model.fitted is None,
        "rows_learned": model.rows_learned,
        "last_time": last_time(model),
        "sites": len(watch.sites.names) if outlook.group else None,
        "target": {"name": model.job.get("target"), "low": ranges[""][0], "high": ranges[""][1]},
        "columns": sorted(columns, key=lambda column: -column["importance"]),
        "left_out": pipeline.left_out,
        "recent": score_track(watch.track),
        "drift": _drift(watch.track),
        "held_back": {"rows": watch.held_rows, "latest": list(watch.log)},
    }


def last_time(model: Model) -> str | None:
    timezone = zone_of(model.job)
    if isinstance(model, ForecastModel):
        if model.fitted:
            instants = model.fitted.layout.clock.instants(np.array([model.fitted.now - 1]))
        elif model.collected and model.rows_learned:
            instants = model.collected.times[np.isfinite(model.collected.target)].max(axis=0)
        else:
            return None
        return as_text(instants, timezone, model.job["offsets"])[0]
    if not model.times.size:
        return None
    keys = max(model.times[:, : -1 if model.outlook.group else None].tolist())
    seconds = seconds_of(np.array([keys]))
    return (
        ", ".join(f"{key:.15g}" for key in keys)
        if seconds is None
        else as_text(seconds, timezone, model.job.get("offsets", False))[0]
    )


def _drift(track: np.ndarray) -> dict[str, Any]:
    """The latest quarter of the tracked forecasts, beside those before it."""
    if (latest := int(LATEST_SHARE * len(track))) < 10:
        return {}
    before, now = np.split(track[:, 1] - track[:, 0], [-latest])
    ratio = float(np.abs(now).mean() / (np.abs(before).mean() or np.nan))
    return {
        "rows": latest,
        "error_ratio": ratio,
        "bias": float(now.mean()),
        "drifting": ratio > DRIFTING,
    }


def _plain_effects(model: LiveModel) -> dict[str, float]:
    """How far predictions move when a column is shuffled."""
    fitted, random = model.current(), np.random.default_rng(0)
    sources, x = np.array(fitted.pipeline.sources), fitted.journal.x[-SAMPLED:]
    x = x if len(x) else random.normal(size=(SAMPLED, len(sources))).astype(np.float32)
    usual, shuffled = fitted.learner.predict(x)[PREDICTOR], random.permutation(x)
    return {
        name: float(
            np.abs(
                fitted.learner.predict(np.where(sources == name, shuffled, x))[PREDICTOR] - usual
            ).mean()
        )
        for name in fitted.pipeline.categories
    }


def _forecast_effects(model: ForecastModel) -> dict[str, float]:
    """How far the latest medians move when a column is shuffled within each site's history."""
    progress, random = model.current(), np.random.default_rng(0)
    history, (_, horizon, gap) = progress.history, progress.layout.schedule
    rows = history.only(~np.isnan(history.values[:, 0]))
    rows = rows.only(np.argsort(rows.slots, kind="stable")[-SAMPLED:])
    issues = rows.slots - rows.slots % horizon
    view = View(rows.sites, rows.slots, issues - gap, issues, issues + horizon)
    sources, order = (
        np.array([PAST, *progress.layout.sources]),
        np.lexsort((random.random(len(history.keys)), history.sites)),
    )

    def medians(shuffled: str) -> np.ndarray:
        values = np.where(sources == shuffled, history.values[order], history.values)
        return progress.forecast(History(history.keys, values), view)[:, MEDIAN]

    usual = medians("")
    return {
        name: float(np.abs(medians(name) - usual).mean())
        for name in dict.fromkeys(sources.tolist())
    }
