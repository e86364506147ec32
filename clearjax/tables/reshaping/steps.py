"""From the lines of a log, or irregular readings, to a row for each regular step."""

from typing import NamedTuple

import numpy as np

from clearjax.core.errors import InputError
from clearjax.tables.labelled import Observations, site_codes
from clearjax.tables.periods.base import Labels
from clearjax.tables.zones import DAY, HOUR, as_text, from_wall, utc_offsets

MOST_ROWS = 20_000_000
REGULAR = 4  # equal spaces in a row show readings at a fixed rate


class Resampling(NamedTuple):
    """Steps of the local calendar, and what the lines within one come to."""

    seconds: int
    months: int
    aggregate: str
    zone: str
    group: str
    labels: Labels | None

    def edges(self, first: float, last: float, sites: int = 1) -> np.ndarray:
        """From the start of the step that holds `first` to the end of that which holds `last`."""
        if (last - first) / self.seconds * sites > MOST_ROWS:
            span = " to ".join(as_text(np.array([first, last]), self.zone))
            raise InputError(f"--step makes more than {MOST_ROWS:,} rows of the lines from {span}")
        low, high = int(first // self.seconds) - 2, int(last // self.seconds) + 3
        spare = 2 * DAY // self.seconds if self.seconds > HOUR else HOUR // self.seconds
        counts = np.arange(low - spare, high + spare)
        if self.months:
            months = (counts * self.months).astype("datetime64[M]")
            edges = from_wall(months.astype("datetime64[s]").astype(np.int64), self.zone)
        elif self.seconds > HOUR:
            monday = 0 if self.seconds % (7 * DAY) else 3 * DAY  # 1970 began on a Thursday
            edges = np.unique(from_wall(counts * self.seconds - monday, self.zone))
        else:
            offset = utc_offsets(np.array([first]), self.zone)[0]
            edges = counts * self.seconds - offset % self.seconds
        start, end = np.searchsorted(edges, [first, last], side="right")
        return edges[start - 1 : end + 1].astype(float)

    def start_of(self, instant: float) -> float:
        return float(self.edges(instant, instant)[0])

    def covered(self, times: np.ndarray) -> tuple[float, float]:
        """From when and until when the lines at these rising times tell all that happened."""
        wall = times + utc_offsets(times, self.zone)
        dated = self.seconds >= DAY and not (wall % DAY).any()
        opening, closing = _fixed_rates(wall if dated else times)
        start, end = -np.inf, times[-1] + closing
        if dated:  # a date stands for its whole day
            end = float(from_wall(wall[-1:] + max(DAY, closing), self.zone)[0])
        if self.aggregate == "state":
            start, end = times[0], end if dated else times[-1]
        elif self.aggregate == "sum" and opening:  # the readings before the first are missing
            start = times[0] - opening + min(opening / 2, 2 * HOUR)
        return start, self.labels.end_of(times[-1], self.zone) if self.labels else end

    def inputs(self, lines: Observations) -> Observations:
        """For a table to predict: a row for each step and site that has a line."""
        placed = np.isfinite(lines.times[:, 0])
        if not placed.any():
            return lines
        known = lines.only(placed)
        known = known.only(np.argsort(known.times[:, 0], kind="stable"))
        rows = self.rows(known, known.times[0, 0], -np.inf, -np.inf)
        return rows.followed_by(lines.only(~placed))

    def rows(self, lines: Observations, first: float, start: float, end: float) -> Observations:
        """The steps from `first` on. Those that lie between `start` and `end` have a target.

        A later step is a row only if a line without a target brings its inputs.
        """
        times, sites = lines.times[:, 0], site_codes(lines.features, self.group)
        count = int(sites.max()) + 1
        edges = self.edges(first, times[-1], count)
        width = len(edges) - 1
        # Cells are numbered by site and step. The lines before the first step come before it.
        order = np.argsort(sites, kind="stable")
        lines, times, sites = lines.only(order), times[order], sites[order]
        steps = np.searchsorted(edges, times, side="right") - 1
        cells = sites * (width + 1) + steps + 1
        wanted = (np.arange(count)[:, None] * (width + 1) + 1 + np.arange(width)).ravel()
        site, step = np.divmod(np.arange(count * width), width)
        latest = np.searchsorted(cells, wanted, side="right") - 1
        begun = (latest >= 0) & (sites[latest] == site)

        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(cells, values, count * (width + 1))[wanted]

        def mean(values: np.ndarray) -> np.ndarray:
            known = total(np.isfinite(values))
            return total(np.nan_to_num(values)) / np.where(known > 0, known, np.nan)

        if self.aggregate == "state":
            before = np.searchsorted(cells, wanted) - 1
            held = np.where((before >= 0) & (sites[before] == site), lines.target[before], np.nan)
            following = np.append(np.where(np.diff(cells) == 0, times[1:], np.inf), np.inf)
            lasts = np.minimum(following, edges[steps + 1]) - times
            opens = np.where(
                latest > before, times[np.minimum(before + 1, latest)], edges[step + 1]
            )
            carried = np.where(opens > edges[step], held * (opens - edges[step]), 0)
            area = carried + total(np.where(lasts > 0, lines.target * lasts, 0))
            target = area / np.diff(edges)[step]
        else:
            target = total(lines.target) if self.aggregate == "sum" else mean(lines.target)

        ended = (edges[step] >= start) & (edges[step + 1] <= end)
        ahead = (edges[step + 1] > end) & (total(~lines.has_target) > 0)
        features = lines.features.iloc[latest].reset_index(drop=True)
        for name, column in lines.features.select_dtypes(float).items():
            features[name] = np.where(
                cells[latest] == wanted, mean(column.to_numpy()), features[name]
            )
        rows = Observations(
            features,
            np.where(ended, target, np.nan),
            edges[step, None],
            lines.lines[latest],
            lines.left_out,
        )
        by_time = np.argsort(step, kind="stable")
        return rows.only(by_time[(begun & (ended | ahead))[by_time]])


def _fixed_rates(times: np.ndarray) -> tuple[float, float]:
    """The space before the first time and after the last, where the nearest ones show a rate."""
    months = times.astype(np.int64).astype("datetime64[s]").astype("datetime64[M]")
    monthly = np.array_equal(months.astype("datetime64[s]").astype(np.int64), times)

    def space(nearest: np.ndarray) -> float:
        spaces = np.diff(nearest)
        if len(spaces) < REGULAR or np.ptp(spaces):
            return 0
        pair = np.array([nearest[-1], nearest[-1] + spaces[-1]])
        return float(np.ptp(pair.astype("datetime64[s]").astype(np.int64) if monthly else pair))

    counted = months if monthly else times
    return space(counted[REGULAR::-1]), space(counted[-REGULAR - 1 :])
