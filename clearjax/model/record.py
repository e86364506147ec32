"""The forecasts that a model has issued, by the time and site that they are for."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from clearjax.core.quantiles import LEVELS
from clearjax.core.stored import Stored
from clearjax.experts.blend import JUDGED
from clearjax.features.sites import Sites
from clearjax.model import keys
from clearjax.model.forecasts import OUTPUTS, Forecast
from clearjax.tables.labelled import Observations

MOST_FORECASTS = 250_000


class Entries(NamedTuple):
    """What a record keeps of each forecast."""

    outputs: np.ndarray  # (rows, `OUTPUTS`)
    unwidened: np.ndarray  # (rows, 2)
    quantiles: np.ndarray  # (rows, levels)
    members: np.ndarray  # their quantiles, (rows, experts, levels), where a blend needs them
    cutoff: np.ndarray  # the instant of the last target then known; 0 without a horizon
    issued: np.ndarray  # in seconds from 1970; NaN for a forecast that was only replayed

    @classmethod
    def none(cls) -> Self:
        outputs, unwidened, quantiles = (
            np.empty((0, width)) for width in (len(OUTPUTS), 2, len(LEVELS))
        )
        return cls(outputs, unwidened, quantiles, _no_members(0, 0), np.empty(0), np.empty(0))

    @classmethod
    def of(cls, forecast: Forecast, cutoff: float, issued: float) -> Self:
        rows = len(forecast.outputs)
        members = _no_members(rows, 0)
        if forecast.members and len(forecast.members.names) > 1:
            members = forecast.members.quantiles
        when = np.full(rows, cutoff, float), np.full(rows, issued, float)
        return cls(forecast.outputs, forecast.unwidened, forecast.quantiles, members, *when)

    def only(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(column[rows] for column in self))

    def for_panel(self, experts: int) -> Self:
        """The members of another panel say nothing about one of so many experts."""
        if self.members.shape[1] == experts:
            return self
        return self._replace(members=_no_members(len(self.members), experts))


def _no_members(rows: int, experts: int) -> np.ndarray:
    return np.full((rows, experts, len(JUDGED)), np.nan, np.float32)


@dataclass(frozen=True)
class Record:
    """Forecasts in the order of their issue. A row has at most one for each cut-off."""

    sites: Sites = field(default_factory=Sites.of)
    keys: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))  # the site, then the time
    entries: Entries = field(default_factory=Entries.none)

    @classmethod
    def of(cls, rows: Observations, group: str, entries: Entries) -> Self:
        sites, numbers = Sites.of().of_rows(rows.features, group, len(rows))
        return cls(sites, np.column_stack([numbers, rows.times]), entries)

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        return cls(Sites.of(stored["sites"]), stored["keys"], Entries(**stored["entries"]))

    def stored(self) -> Stored:
        names = list(self.sites.names.values())
        return {"sites": names, "keys": self.keys, "entries": self.entries._asdict()}

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def times(self) -> np.ndarray:
        return self.keys[:, 1:]

    def only(self, rows: np.ndarray | slice) -> Self:
        kept = type(self)(self.sites, self.keys[rows], self.entries.only(rows))
        return kept if len(kept) else type(self)()

    def numbers_among(self, sites: Sites) -> tuple[Sites, np.ndarray]:
        """Other sites with any of its own that they lack; and each forecast's number there."""
        sites, numbers = sites.numbered(np.array(list(self.sites.names.values()), object))
        return sites, numbers[self.keys[:, 0].astype(int)]

    def followed_by(self, later: Self) -> Self:
        """A later forecast replaces one for its row and cut-off. Beyond the limit the oldest go."""
        if not len(later):
            return self
        both = later
        if len(self) and self.keys.shape[1] == later.keys.shape[1]:
            sites, numbers = later.numbers_among(self.sites)
            earlier = self.entries.for_panel(later.entries.members.shape[1])
            entries = Entries(*map(np.concatenate, zip(earlier, later.entries, strict=True)))
            joined = np.vstack([self.keys, np.column_stack([numbers, later.times])])
            both = type(self)(sites, joined, entries)
        order = np.argsort(np.nan_to_num(both.entries.issued), kind="stable")
        issues = np.column_stack([both.keys, both.entries.cutoff])[order]
        return both.only(order[keys.are_last(issues)][-MOST_FORECASTS:])

    def places(self, rows: Observations, group: str) -> np.ndarray:
        """That of each row's last forecast, or -1."""
        if not self._fits(rows):
            return np.full(len(rows), -1)
        return keys.places(self._keys(rows, group), self.keys)

    def is_for(self, rows: Observations, group: str) -> np.ndarray:
        """Which forecasts are for one of these rows."""
        if not self._fits(rows):
            return np.zeros(len(self), bool)
        return keys.places(self.keys, self._keys(rows, group)) >= 0

    def as_rows(self, group: str) -> Observations:
        """The times and sites that it is for."""
        names = np.array(list(self.sites.names.values()), object)
        columns = {group: names[self.keys[:, 0].astype(int)]} if group else {}
        return Observations.at(self.times, columns)

    def since(self, time: np.ndarray | None) -> Self:
        if time is None or self.times.shape[1] != len(time):
            return self
        return self.only(~keys.is_before(self.times, time))._without_idle_names()

    def undated(self) -> Self:
        """With 0 for each time of issue, so that equal histories give equal models."""
        issued = np.where(np.isnan(self.entries.issued), np.nan, 0.0)
        return replace(self, entries=self.entries._replace(issued=issued))

    def retimed(self, converted: Callable[[np.ndarray], np.ndarray]) -> Self:
        if not len(self):
            return self
        cutoff = self.entries.cutoff
        entries = self.entries._replace(
            cutoff=converted(cutoff[:, None]) if cutoff.any() else cutoff
        )
        moved = np.column_stack([self.keys[:, 0], converted(self.times)])
        return replace(self, keys=moved, entries=entries)

    def _without_idle_names(self) -> Self:
        if not len(self):
            return self
        used, numbers = np.unique(self.keys[:, 0], return_inverse=True)
        if len(used) == len(self.sites.names):
            return self
        sites = self.sites.only(np.isin(np.arange(len(self.sites.names)), used))
        return replace(self, sites=sites, keys=np.column_stack([numbers, self.times]))

    def _fits(self, rows: Observations) -> bool:
        return bool(len(self) and len(rows)) and self.times.shape[1] == rows.times.shape[1]

    def _keys(self, rows: Observations, group: str) -> np.ndarray:
        return np.column_stack([self.sites.of_rows(rows.features, group, len(rows))[1], rows.times])
