"""Rows told apart by their site and time. A time is one key or several, as date and hour are."""

import numpy as np
import pandas as pd


def places(keys: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each of (rows, keys), the last row of `among` that equals it, or -1."""
    if not (len(keys) and len(among)):
        return np.full(len(keys), -1)
    codes = np.zeros(len(among) + len(keys), np.int64)
    for column in np.vstack([among, keys]).T:
        own, values = pd.factorize(column, use_na_sentinel=False)
        codes = pd.factorize(codes * len(values) + own)[0]
    found = np.full(len(codes), -1)
    found[codes[: len(among)]] = np.arange(len(among))
    return found[codes[len(among) :]]


def are_last(keys: np.ndarray) -> np.ndarray:
    """Which of (rows, keys) no later one equals."""
    return places(keys, keys) == np.arange(len(keys))


def is_before(times: np.ndarray, moment: np.ndarray) -> np.ndarray:
    """Which of (rows, keys) come before one time."""
    before = np.zeros(len(times), bool)
    for column, key in zip(times.T[::-1], moment[::-1], strict=True):
        before = (column < key) | ((column == key) & before)
    return before


def is_after(times: np.ndarray, moment: np.ndarray) -> np.ndarray:
    return is_before(-times, -moment)


def in_order(keys: np.ndarray) -> np.ndarray:
    """The order that sorts (rows, keys), by the first key first. Equal rows keep theirs."""
    return np.lexsort(keys.T[::-1])


def latest(times: np.ndarray) -> np.ndarray:
    """The last of one or more."""
    for column in range(times.shape[1]):
        times = times[times[:, column] == times[:, column].max()]
    return times[0]
