"""Inputs that come in runs, as they were known at the moments when some rows were forecast."""

from typing import NamedTuple, Self

import numpy as np

from clearjax.features.history import History, sites_and_slots


class RunHistory(NamedTuple):
    """A history that has a row for each run of a key, in the order of their issue."""

    rows: History
    out: np.ndarray  # the first slot at whose start each was out
    ages: np.ndarray  # at its row's time, in steps

    def places(self, keys: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """That of each key's latest run that was out at its moment, or -1."""
        if not len(self.out):
            return np.full(keys.shape, -1)
        own = self.rows.keys
        first, span = self.out.min(), np.ptp(self.out) + 2
        # A key counts as the place of its first run, so that one number orders keys and issues.
        ranks = np.searchsorted(own, own) * span + self.out - first
        wanted = np.searchsorted(own, keys) * span + np.clip(moments - first, -1, span - 2)
        places = np.searchsorted(ranks, wanted, side="right") - 1
        return np.where(own[places] == keys, places, -1)


class Outlook(NamedTuple):
    """For some rows, the runs that stand in for a history's inputs from a slot on."""

    runs: RunHistory
    first: int  # the runs before this slot are not at hand
    since: np.ndarray  # that slot, for each row
    moments: np.ndarray  # the slot at whose start each row was forecast

    def only(self, rows: np.ndarray | slice) -> Self:
        return self._replace(since=self.since[rows], moments=self.moments[rows])

    def instead_of(self, values: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """The values of these keys, (rows, times, columns), as the rows' forecasts had them."""
        runs = self.runs.rows.values
        runs = np.vstack([runs, np.full(runs.shape[1], np.nan)])
        replaced = sites_and_slots(keys)[1] >= np.maximum(self.since, self.first)[:, None]
        places = self.runs.places(keys, self.moments[:, None])
        return np.where(replaced[..., None], runs[places], values)

    def ages(self, keys: np.ndarray) -> np.ndarray:
        """Of the run that each row has for its key; NaN if none was out."""
        return np.append(self.runs.ages, np.nan)[self.runs.places(keys, self.moments)]
