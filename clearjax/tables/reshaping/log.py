"""What a model keeps of a log, whose files may overlap or end amid a step."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.notices import DataWarning, Notify
from clearjax.tables.labelled import Observations, site_codes
from clearjax.tables.reshaping.steps import Resampling
from clearjax.tables.times import distinct
from clearjax.tables.zones import DAY, as_text

KEPT_DAYS, KEPT_LINES = 28, 100_000  # of the latest lines; always those of a whole step
SILENT_DAYS = 400
FEW, LONG_SILENCE, SILENT_FACTOR = 5, 45 * DAY, 5  # lines; seconds; times the next longest


@dataclass(frozen=True)
class KeptLines:
    """The latest lines of a model's files, so that a step is made of all its lines, each once."""

    lines: Observations = field(default_factory=Observations.none)
    since: float = -np.inf  # it has every line from here on, and each site's last one before
    until: float = -np.inf  # the steps before this have ended

    def with_lines(
        self, new: Observations, steps: Resampling, notify: Notify, *, accept: bool
    ) -> tuple[Self, Observations]:
        """With a file's lines, in time order; and the steps that are new or may differ."""
        lines, new = self._joined(new, steps, notify)
        if not len(new):
            return self, new
        times = distinct(lines.times[lines.has_target, 0])
        if not len(times):
            return replace(self, lines=lines), new.only(slice(0))
        if steps.aggregate != "mean":
            _doubt_silence(lines, new, max(self.since, times[0]), steps, notify, accept)
        recent = times[times >= self.since]
        start, end = steps.covered(recent if len(recent) else times)
        start = start if np.isinf(self.since) else -np.inf
        until = max(self.until, min(steps.start_of(end), steps.edges(times[-1], times[-1])[1]))
        first = new.times[0, 0] if np.isinf(self.until) else min(self.until, new.times[0, 0])
        rows = steps.rows(lines, first, start, until)
        if first < self.since:  # a new site's past, beside which the others' lines are gone
            known = self._has_site(rows, steps.group)
            rows = rows.only(~known | (rows.times[:, 0] >= self.since))
        notify(f"  {len(new):,} line(s) make {rows.has_target.sum():,} step(s)")
        if times[-1] >= until:
            waiting = as_text(np.array([until]), steps.zone)[0]
            notify(f"  the step from {waiting} has not ended, and waits for the next file")
        return self._keeping(lines, until, steps), rows

    def equals(self, other: Self) -> bool:
        ours, theirs = self.lines, other.lines
        return (
            np.array_equal(ours.times, theirs.times)
            and np.array_equal(ours.target, theirs.target, equal_nan=True)
            and all(
                old.equals(new) for old, new in ours.beside(theirs, np.arange(len(ours))).values()
            )
        )

    def retimed(self, converted: Callable[[np.ndarray], np.ndarray]) -> Self:
        edges = np.array([self.since, self.until])
        edges[np.isfinite(edges)] = converted(edges[np.isfinite(edges), None])
        return type(self)(self.lines.retimed(converted), *edges.tolist())

    def _joined(
        self, new: Observations, steps: Resampling, notify: Notify
    ) -> tuple[Observations, Observations]:
        """All lines, and the new ones that count. They replace those of their time and site."""
        too_old = (new.times[:, 0] < self.since) & self._has_site(new, steps.group)
        if too_old.any():
            remark = f"{too_old.sum():,} line(s) are too old to change their steps"
            notify(DataWarning(remark) if too_old.all() else f"  {remark}")
            new = new.only(~too_old)
        if not (len(self.lines) and len(new)):
            return self.lines.followed_by(new), new
        old = replace(
            self.lines, features=self.lines.features.reindex(columns=new.features.columns)
        )
        both = old.followed_by(new)
        times, sites = both.times[:, 0], site_codes(both.features, steps.group)
        moments = pd.DataFrame({"time": times, "site": sites}).groupby(["time", "site"]).ngroup()
        moments, is_new = moments.to_numpy(), np.arange(len(both)) >= len(old)
        dropped = ~is_new & np.isin(moments, moments[is_new])
        # An overlapping file may begin or end amid the lines of one time.
        for moment in np.unique(moments[dropped & np.isin(times, new.times[[0, -1], 0])]):
            own = moments == moment
            had, has = both.target[own & ~is_new], both.target[own & is_new]
            ends = had[-len(has) :], had[: len(has)]
            if len(has) < len(had) and any(np.array_equal(has, end) for end in ends):
                dropped[own] = is_new[own]
        _warn_of_lost_lines(both, moments, is_new, dropped, steps, notify)
        order = np.lexsort([sites, times])
        return both.only(order[~dropped[order]]), new

    def _has_site(self, rows: Observations, group: str) -> np.ndarray:
        if not (group and len(self.lines) and len(rows)):
            return np.ones(len(rows), bool)
        names = pd.concat([self.lines.features[[group]], rows.features[[group]]])
        old, new = np.split(site_codes(names, group), [len(self.lines)])
        return np.isin(new, old)

    def _keeping(self, lines: Observations, until: float, steps: Resampling) -> Self:
        times = lines.times[:, 0]
        oldest = until - KEPT_DAYS * DAY
        if len(times) > KEPT_LINES:
            oldest = max(oldest, times[-KEPT_LINES])
        since = max(self.since, steps.start_of(min(oldest, until - 1)))
        if since <= times[0]:
            return type(self)(lines, self.since, until)
        # Under mean a site's last line tells nothing of later steps, so it can go with its site.
        lasting = times >= until - SILENT_DAYS * DAY if steps.aggregate == "mean" else True
        earlier = np.flatnonzero((times < since) & lasting)[::-1]
        sites = site_codes(lines.features, steps.group)[earlier]
        kept = times >= since
        kept[earlier[np.unique(sites, return_index=True)[1]]] = True
        return type(self)(lines.only(kept), since, until)


def _warn_of_lost_lines(
    both: Observations,
    moments: np.ndarray,
    is_new: np.ndarray,
    dropped: np.ndarray,
    steps: Resampling,
    notify: Notify,
) -> None:
    """A file that was cut amid the lines of one time looks like a correction of them."""
    times = both.times[:, 0]
    last = times[~is_new].max()
    if steps.aggregate != "sum" or times[is_new].min() != last:
        return
    then = both.has_target & (times == last)
    had, has = (
        Counter(zip(moments[then & rows], both.target[then & rows], strict=True))
        for rows in (dropped & ~is_new, is_new)
    )
    if had - has:
        when = as_text(np.array([last]), steps.zone)[0]
        notify(
            DataWarning(
                f"the lines of {when} replace those of an earlier file. If they were meant to "
                "add to them, send all lines of that time in one file"
            )
        )


def _doubt_silence(
    lines: Observations,
    new: Observations,
    since: float,
    steps: Resampling,
    notify: Notify,
    accept: bool,
) -> None:
    """A missing file or a mistyped year would be learned as zeros, or as a state that lasts."""
    every = lines.times[lines.has_target, 0]
    times = distinct(every[every >= min(since, new.times[0, 0])])
    if len(times) < 3:
        return
    spaces = np.diff(times)
    at, (second, longest) = spaces.argmax(), np.sort(spaces)[-2:]
    unusual = longest > max(SILENT_FACTOR * second, 3 * steps.seconds)
    if not unusual or times[at + 1] < new.times[0, 0]:
        return
    silence = "no line lies between " + " and ".join(as_text(times[at : at + 2], steps.zone))
    beyond = min(np.sum(every <= times[at]), np.sum(every > times[at]))
    if longest > LONG_SILENCE and beyond <= FEW and not accept:
        raise InputError(f"{silence}. Mend the time that is wrong, or pass --accept")
    taken = "count as 0" if steps.aggregate == "sum" else "keep the last state"
    notify(DataWarning(f"{silence}, which is unusually long; those steps {taken}"))
