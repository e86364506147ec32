"""Streams of different units on one scale: each value relative to a reference method's."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from clearjax.metrics.directions import ERROR_DIFFERENCES, LOG_DENSITIES, WITHOUT_UNIT
from clearjax.protocols.base import Row
from clearjax.study.choice import goal_of, is_users
from clearjax.study.record import Record, protocol_of
from clearjax.study.summary import defined_mean, group_by


class Relative(NamedTuple):
    """How one measure is freed of the streams' units."""

    reference: str
    measure: str  # the reference's, whose mean on a stream is that stream's level
    levels: dict[str, float]
    subtracts: bool  # instead of dividing
    # Positive ratios are averaged as logarithms, so that no ranking depends on the reference.
    geometric: bool

    def of(self, value: float, stream: str) -> float:
        level = self.levels.get(stream, np.nan)
        return value - level if self.subtracts else value / abs(level)


def units_differ(record: Record) -> bool:
    """Whether the streams come from several data sets, or the user has said so."""
    datasets = {about.get("dataset") for about in record.get("streams", {}).values()}
    return len(datasets) > 1 or bool(record.get("ratios"))


def relative_to_reference(
    record: Record, rows: Mapping[str, list[Row]], metric: str
) -> Relative | None:
    """None for a measure without a unit.

    `rows` are by method, in the order in which they are preferred as the reference. It is the
    first of those with a level on the most streams.
    """
    measure, subtracts = metric, False
    if is_users(record, metric):
        goal = goal_of(record, metric)
        if not isinstance(goal, str) and goal != 0:  # the same on all streams, so it has no unit
            return None
    elif metric in WITHOUT_UNIT:
        return None
    elif metric in ERROR_DIFFERENCES:  # the reference's own may be zero, or of either sign
        measure = protocol_of(record).measures.ranking
    else:
        subtracts = metric in LOG_DENSITIES

    def levels(method: str) -> dict[str, float]:
        streams = group_by([row for row in rows[method] if measure in row], "stream")
        means = {s: defined_mean([row[measure] for row in same]) for (s,), same in streams.items()}
        return {s: mean for s, mean in means.items() if np.isfinite(mean) and (mean or subtracts)}

    reference = max(rows, key=lambda method: len(levels(method)))
    values = [row[metric] for same in rows.values() for row in same if metric in row]
    is_plain_ratio = measure == metric and not subtracts
    geometric = is_plain_ratio and not any(value <= 0 for value in values)
    return Relative(reference, measure, levels(reference), subtracts, geometric)
