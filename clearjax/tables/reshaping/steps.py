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
        elif self.aggregate == "sum" and (dated or self.labels):
            start = times[0]
        elif self.aggregate == "sum" and opening:  # the readings before the first are missing
            start = times[0] - opening + 1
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
        sites = site_codes(lines.features, self.group)
        edges = self.edges(first, lines.times[-1, 0], int(sites.max()) + 1)
        by_site = np.argsort(sites, kind="stable")
        lines = lines.only(by_site)
        bins = _StepBins(lines.times[:, 0], sites[by_site], edges)
        aggregated = {"sum": bins.total, "mean": bins.mean, "state": bins.mean_over_time}
        ended = (bins.starts >= start) & (bins.ends <= end)
        ahead = (bins.ends > end) & (bins.total(~lines.has_target) > 0)

        features = lines.features.iloc[bins.latest].reset_index(drop=True)
        for name, column in lines.features.select_dtypes(float).items():
            features[name] = np.where(bins.has_line, bins.mean(column.to_numpy()), features[name])
        target = np.where(ended, aggregated[self.aggregate](lines.target), np.nan)
        rows = Observations(
            features, target, bins.starts[:, None], lines.lines[bins.latest], lines.left_out
        )
        by_time = np.argsort(bins.starts, kind="stable")
        wanted = bins.is_own(bins.latest) & (ended | ahead)
        return rows.only(by_time[wanted[by_time]])


class _StepBins:
    """A bin for each site and step, and the lines in it. Both are in order of site, then time."""

    def __init__(self, times: np.ndarray, sites: np.ndarray, edges: np.ndarray) -> None:
        self._times, self._sites, width = times, sites, len(edges)
        # Each site's place 0 takes its lines from before the first step.
        places = np.searchsorted(edges, times, side="right")
        self._of_lines, self._line_ends = sites * width + places, edges[places]
        self._site, step = np.divmod(np.arange((sites[-1] + 1) * (width - 1)), width - 1)
        self._numbers = self._site * width + step + 1
        self.starts, self.ends = edges[step], edges[step + 1]
        # The last line before each bin, and the last up to its end.
        self._before = np.searchsorted(self._of_lines, self._numbers) - 1
        self.latest = np.searchsorted(self._of_lines, self._numbers, side="right") - 1
        self.has_line = self.latest > self._before

    def is_own(self, lines: np.ndarray) -> np.ndarray:
        """Whether each bin's line is one of its site."""
        return (lines >= 0) & (self._sites[lines] == self._site)

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._of_lines, values, self._numbers[-1] + 1)[self._numbers]

    def mean(self, values: np.ndarray) -> np.ndarray:
        known = self.total(np.isfinite(values))
        return self.total(np.nan_to_num(values)) / np.where(known > 0, known, np.nan)

    def mean_over_time(self, values: np.ndarray) -> np.ndarray:
        """Each value holds until its site's next line."""
        following = np.where(np.diff(self._sites) == 0, self._times[1:], np.inf)
        held = np.minimum(np.append(following, np.inf), self._line_ends) - self._times
        first_line = self._times[np.minimum(self._before + 1, self.latest)]
        carried = np.where(self.has_line, first_line, self.ends) - self.starts
        earlier = np.where(self.is_own(self._before), values[self._before], np.nan)
        area = self.total(np.where(held > 0, values * held, 0))
        return (area + np.where(carried > 0, earlier * carried, 0)) / (self.ends - self.starts)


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
