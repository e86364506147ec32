"""Measures without a unit, for forecasts of several series: MASE and the scaled quantile loss.

A window is one series' rows in one forecast. Its mean loss is divided by that series' mean absolute
seasonal difference before the forecast, and the measure is the mean over windows.
"""

from typing import NamedTuple

import numpy as np

DECILES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


class ScaledMeans(NamedTuple):
    """Each member has one value for each group of rows."""

    means: dict[str, np.ndarray]  # by the loss's name; NaN without a window
    windows: np.ndarray  # those that count
    left_out: np.ndarray  # those whose scale is 0 or unknown


def scaled_means(
    losses: dict[str, np.ndarray],
    scales: np.ndarray,
    windows: np.ndarray,
    groups: np.ndarray,
    mask: np.ndarray,
) -> ScaledMeans:
    """Each loss's mean over a group's windows, in units of their scales.

    Every array has an entry for each row. `windows` and `groups` number them from 0, and `mask`
    says which count. Where groups cut a window, each part is a window of its group.
    """
    group_count, window_count = groups.max() + 1, windows.max() + 1
    parts, first, part_of_row, rows = np.unique(
        (groups * window_count + windows)[mask],
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    group, scale = parts // window_count, scales[mask][first]
    scaled = scale > 0
    counts = np.bincount(group[scaled], minlength=group_count)
    means = {}
    for name, loss in losses.items():
        by_part = np.bincount(part_of_row, loss[mask], len(parts)) / rows
        sums = np.bincount(group[scaled], by_part[scaled] / scale[scaled], group_count)
        means[name] = sums / np.where(counts > 0, counts, np.nan)
    return ScaledMeans(means, counts, np.bincount(group[~scaled], minlength=group_count))
