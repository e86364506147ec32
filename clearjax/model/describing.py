"""What a model is, what it has learned from, and how it has been doing."""

from datetime import UTC, datetime
from typing import Any, cast

import numpy as np

from clearjax.data.suspects import Cause
from clearjax.features.pipeline import Pipeline
from clearjax.features.steps.base import CALENDAR, PAST
from clearjax.metrics.scoring import score_on_host
from clearjax.model.forecasts import Track
from clearjax.model.keys import are_last
from clearjax.model.model import LiveModel
from clearjax.model.period_fit import PeriodFit
from clearjax.model.ranges import TARGET
from clearjax.model.record import Record
from clearjax.tables.times import seconds_of

LATEST_SHARE, DRIFTING = 0.25, 1.5  # of the tracked rows; the rise in their error that is drift
CAUSES = {
    Cause.MARKER: "a marker",
    Cause.UNIT: "another unit or level",
    Cause.SPIKE: "a faulty reading",
    Cause.MISTIMED: "a time far ahead",
}


def describe(model: LiveModel) -> dict[str, Any]:
    """Values that JSON can hold, but for NaN."""
    setup, known, fit = model.setup, model.journal.ranges, model.current
    lows, highs = known.pooled.low, known.pooled.high
    ranges = {
        name: {"low": low, "high": high}
        for name, low, high in zip(known.columns, lows.tolist(), highs.tolist(), strict=True)
    }
    return {
        "method": setup.method,
        "learner": setup.spec.learner,
        "revision": setup.spec.revision,
        "settings": dict(setup.spec.settings),
        "horizon": setup.options.horizon or None,
        "provisional": fit.provisional,
        "rows_learned": model.rows_learned,
        "last_time": last_time(model),
        "sites": len(known.sites.names) if setup.group else None,
        "target": {"name": model.table.columns.target or None} | ranges[TARGET],
        "columns": _columns(fit.pipeline, fit.effects(model.limits), ranges),
        "left_out": fit.pipeline.encoding.left_out,
        "directions": fit.pipeline.directions,
        "features": _features(fit.pipeline),
        "weights": _weights(model),
        "recent": _recent(fit.track),
        "drift": _drift(fit.track),
        "held_back": {
            "rows": model.rows_waiting + model.log.dropped,
            "latest": list(model.log.findings),
        },
        "waiting": _waiting(model),
        "awaited": _awaited(model.record),
    }


def last_time(model: LiveModel) -> str | None:
    """That of the last target."""
    return _as_text(model.journal.last_time, model)


def _as_text(keys: np.ndarray | None, model: LiveModel) -> str | None:
    if keys is None or not len(keys):
        return None
    are_instants = model.setup.options.reads_time or model.table.labels
    seconds = keys if are_instants else seconds_of(keys[None])
    if seconds is None:
        return ", ".join(f"{key:.15g}" for key in keys)
    return model.table.as_text(seconds)[0]


def _waiting(model: LiveModel) -> list[dict[str, Any]]:
    """The rows whose target or time is doubted, by cause."""
    causes, group, lines = model.quarantine.causes[:, 0], model.setup.group, []
    for cause in np.unique(causes[causes != Cause.NONE]):
        rows = model.quarantine.rows.only(causes == cause)
        sites = rows.features[group].unique().tolist() if group else []
        lines.append(
            {
                "cause": CAUSES[cause],
                "rows": len(rows),
                "first_time": _as_text(rows.times[0], model),
                "last_time": _as_text(rows.times[-1], model),
                "low": float(rows.target.min()),
                "high": float(rows.target.max()),
                "sites": sites,
            }
        )
    return lines


def _awaited(record: Record) -> dict[str, Any]:
    """The recorded forecasts whose targets have yet to come."""
    if not len(record):
        return {}
    last = datetime.fromtimestamp(record.entries.issued.max(), UTC)
    rows = int(are_last(record.keys).sum())
    return {"rows": rows, "last_issued": last.isoformat(" ", "seconds")}


def _columns(
    pipeline: Pipeline, effects: dict[str, float], ranges: dict[str, dict[str, float]]
) -> list[dict[str, Any]]:
    """The most important first."""
    encoding, total = pipeline.encoding, sum(effects.values()) or 1
    kinds: dict[str, dict[str, Any]] = {}
    for name, values in encoding.in_use.items():
        if values is None:
            kind = "direction" if name in pipeline.directions else "number"
            kinds[name] = {"kind": kind, **ranges[name]}
        else:
            count = len(values) + len(encoding.means.get(name, ()))
            kinds[name] = {"kind": "text", "values": count}
    for name, kind in {PAST: "past", CALENDAR: "calendar"}.items():
        if name in effects:
            kinds.setdefault(name, {"kind": kind})
    columns = [
        {"name": name, "importance": effects.get(name, 0) / total, **about}
        for name, about in kinds.items()
    ]
    return sorted(columns, key=lambda column: -column["importance"])


def _features(pipeline: Pipeline) -> list[dict[str, Any]]:
    return [
        {
            "name": feature.name,
            "source": feature.source,
            "step": step.name,
            "revision": step.revision,
        }
        for step in pipeline.steps
        for feature in step.features(pipeline.layout)
    ]


def _weights(model: LiveModel) -> dict[str, Any]:
    """Each expert's share in the blend: now, by lead, and at earlier times."""
    fit = model.current
    trail = fit.weights()
    if trail is None or not len(trail.times):
        return {}
    by_lead = cast(PeriodFit, fit).weights_by_lead()
    return {
        "now": dict(zip(trail.names, trail.shares[-1].tolist(), strict=True)),
        "by_lead": {name: shares.tolist() for name, shares in by_lead.items()},
        "times": model.table.as_text(trail.times),
        "over_time": dict(zip(trail.names, trail.shares.T.tolist(), strict=True)),
    }


def _recent(track: Track) -> dict[str, float]:
    scores = track.scores()
    if scores:
        scores |= track.origins()
    if np.isfinite(track.naive).any():
        scores["naive_mae"] = track._replace(prediction=track.naive).mae
    return scores


def _drift(track: Track) -> dict[str, Any]:
    """The latest quarter of the tracked forecasts, beside those before it."""
    latest = int(LATEST_SHARE * len(track.target))
    if latest < 10:
        return {}
    before, now = track.only(slice(-latest)), track.only(slice(-latest, None))
    scores = score_on_host(now.target, now.prediction, measures=["mae", "bias"])
    ratio = scores["mae"] / (before.mae or np.nan)
    return {
        "rows": latest,
        "error_ratio": ratio,
        "bias": scores["bias"],
        "drifting": ratio > DRIFTING,
    }
