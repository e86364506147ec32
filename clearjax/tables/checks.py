"""Things in a table that are legal but probably not meant."""

import re
from collections.abc import Sequence

import numpy as np

from clearjax.core.notices import DataWarning
from clearjax.tables.times import distinct, seconds_of


def likely_marker(values: np.ndarray) -> tuple[float, int] | None:
    """A value that stands apart as markers of missing values do, and its first position."""
    seen = np.unique(values[np.isfinite(values)])
    if len(seen) < 6:
        return None
    for value, rest in ((seen[0], seen[1:]), (seen[-1], seen[:-1])):
        gap, span = np.abs(rest - value).min(), np.ptp(rest)
        nines = re.fullmatch(r"-?9{2,}(\.9+)?", f"{value:.10g}")
        lone_negative = value < 0 and value % 100 == 0
        if gap > span * (0.3 if nines or lone_negative else 20):
            return float(value), int(np.argmax(values == value))
    return None


def marker_warnings(columns: dict[str, np.ndarray], lines: np.ndarray) -> list[DataWarning]:
    found: dict[float, list[tuple[str, int]]] = {}
    for name, values in columns.items():
        if marker := likely_marker(values):
            value, row = marker
            found.setdefault(value, []).append((name, lines[row]))
    warnings = []
    for value, ((name, line), *more) in found.items():
        where = f"{name!r} (first on line {line:,})"
        if more:
            where += f" and {len(more)} more columns"
        fix = f"if so, pass --missing={value:.10g}"
        warnings.append(DataWarning(f"{value:.10g} in {where} looks like a missing value; {fix}"))
    return warnings


def leak_warnings(x: np.ndarray, y: np.ndarray, features: Sequence[str]) -> list[DataWarning]:
    """Names the features of which the target is an exact linear function."""
    if len(x) < 2 * x.shape[1] + 10 or not y.std():
        return []
    z = (x - x.mean(axis=0)) / np.where(x.std(axis=0) > 0, x.std(axis=0), 1)
    target = (y - y.mean()) / y.std()
    slopes = np.linalg.lstsq(z, target, rcond=1e-9)[0]
    if np.std(target - z @ slopes) > 1e-5:
        return []
    names = dict.fromkeys(
        name for name, slope in zip(features, slopes, strict=True) if abs(slope) > 1e-4
    )
    return [DataWarning(f"the target follows exactly from {', '.join(names)}; see --features")]


def repeats(ordered_times: np.ndarray) -> np.ndarray:
    """Which rows have the time of the row before."""
    same = np.arange(len(ordered_times)) > 0
    for key in ordered_times.T:
        same[1:] &= key[1:] == key[:-1]
    return same


def describe_times(ordered_times: np.ndarray, sites: np.ndarray, *, moved: bool) -> str:
    parts = ["put in time order" if moved else "in time order"]
    parts.append(f"{repeats(np.column_stack([ordered_times, sites])).sum():,} repeated times")
    seconds = seconds_of(ordered_times)
    steps = np.diff(distinct(ordered_times if seconds is None else seconds))
    if steps.size and (seconds is not None or ordered_times.shape[1] == 1):
        parts.append(f"{np.sum(steps > 1.5 * np.median(steps)):,} gaps")
    return ", ".join(parts)
