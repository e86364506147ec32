"""Windows of a series as a stream. The series is held once, and each block cuts its own windows.

Step s learns the window that starts at row s. Just before, it forecasts from that window's last
row on, so it has learned every window that had ended by then, and no other.
"""

import functools
from functools import partial
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from flax import struct
from jax import Array

from clearjax.core.errors import InputError
from clearjax.core.notices import DataWarning, Notify, ignore
from clearjax.core.rows import Rows
from clearjax.core.window import Window
from clearjax.data import sources
from clearjax.data.channels import Channels, read_channels, warn_of_oddities
from clearjax.data.options import DataOptions
from clearjax.data.stream import Phases, Source, Stream
from clearjax.features.clock import Clock, Span
from clearjax.features.scaling import Scale
from clearjax.protocols.options import PrequentialOptions, WindowOptions
from clearjax.protocols.prequential.feed import (
    FeedSource,
    PrequentialFeed,
    Steps,
    load_feeds,
    of_each_dataset,
)
from clearjax.protocols.prequential.source import RowSource
from clearjax.tables.zones import DAY

LONGEST_CYCLE = 1440  # steps; a learner may keep something for each
WARMUP_CELLS = 2**25  # a warm-up is one block, so the training windows beyond this come as a stream


class WindowRows(RowSource):
    """A series whose steps are its windows."""

    values: Array  # (rows, channels), with the last known value in a missing one's place
    calendar: Array  # (rows, columns) of the step after each row
    known: Array  # (rows,): whether all its targets are
    window: Window = struct.field(pytree_node=False)

    def block(self, start: Array, size: int) -> Rows:
        firsts = start + jnp.arange(size)
        ahead = self._x(firsts + self.window.horizon - 1)
        return Rows(self._x(firsts), self._y(firsts), jnp.ones(size, bool), ahead)

    def targets(self, start: Array, size: int) -> Array:
        firsts = start + jnp.arange(size) + self.window.horizon - 1
        known = _cut(self.known, firsts + self.window.lookback, self.window.horizon)
        return jnp.where(known.all(axis=1, keepdims=True), self._y(firsts), jnp.nan)

    def _x(self, firsts: Array) -> Array:
        lookback = self.window.lookback
        calendar = _cut(self.calendar, firsts + lookback - 1, 1)
        return jnp.hstack([_cut(self.values, firsts, lookback), calendar])

    def _y(self, firsts: Array) -> Array:
        targets = self.values[:, list(self.window.targets)]
        return _cut(targets, firsts + self.window.lookback, self.window.horizon)


def _cut(series: Array, firsts: Array, steps: int) -> Array:
    """So many steps from each first row on, flat. Past its end, a series repeats its last row."""
    rows = jnp.minimum(firsts[:, None] + jnp.arange(steps), len(series) - 1)
    return jnp.asarray(series)[rows].reshape(len(firsts), -1)


def load_window_feeds(
    data: DataOptions, options: PrequentialOptions, wanted: WindowOptions, notify: Notify
) -> list[FeedSource]:
    """The windows of every data set's streams."""

    def load(alone: DataOptions) -> list[FeedSource]:
        of_dataset = _of_tables if alone.dataset == "table" else _of_streams
        return of_dataset(alone, options, wanted, notify)

    return of_each_dataset(data, load)


def _of_tables(
    data: DataOptions, options: PrequentialOptions, wanted: WindowOptions, notify: Notify
) -> list[FeedSource]:
    if not data.data:
        raise InputError("--dataset=table needs --data=FILE")
    found = []
    for name, file in sources.named_files(data.data).items():
        channels = read_channels(file, data, notify)
        split = Phases(*options.rows_of(len(channels.values), file.name))
        feed = _feed(channels.first(split.total), split, options.scaling, wanted, notify)
        about: dict[str, Any] = {
            "sha256": sources.file_digest(file),
            "phases": split._asdict(),
            "features": list(channels.names),
            "target": ", ".join(channels.names[: channels.targets]),
            "file": str(Path(file).absolute()),
        }
        found.append(FeedSource(name, about, partial(_for_any_seed, feed)))
    return found


def _for_any_seed(feed: PrequentialFeed, seed: int) -> PrequentialFeed:
    return feed


def _of_streams(
    data: DataOptions, options: PrequentialOptions, wanted: WindowOptions, notify: Notify
) -> list[FeedSource]:
    """Of a data set that is no table. Its targets and inputs are the channels."""
    found = []
    for source in load_feeds(data, options, notify):
        if not source.origin:
            raise InputError(f"--lookback needs a recorded series, which {source.name} is not")
        _stream_feed(source.origin.stream(0), options.scaling, wanted, notify)
        found.append(
            source._replace(feed=partial(_of_seed, source.origin, options.scaling, wanted))
        )
    return found


def _of_seed(source: Source, scaling: str, wanted: WindowOptions, seed: int) -> PrequentialFeed:
    # The first seed's notices stand for all.
    return _stream_feed(source.stream(seed), scaling, wanted, ignore)


@functools.lru_cache(maxsize=16)
def _stream_feed(
    stream: Stream, scaling: str, wanted: WindowOptions, notify: Notify
) -> PrequentialFeed:
    values, outputs = np.hstack([stream.y, stream.x]), stream.y.shape[1]
    names = (*(f"target {place + 1}" for place in range(outputs)), *stream.features)
    channels = Channels(values, names, outputs or len(names), 1 + np.arange(len(values)))
    return _feed(channels, stream.phases, scaling, wanted, notify)


def _feed(
    channels: Channels, split: Phases, scaling: str, wanted: WindowOptions, notify: Notify
) -> PrequentialFeed:
    if split.warmup < 2:
        raise InputError("--lookback needs training rows, and --split gives too few")
    clock = channels.first(split.warmup).clock()
    lookback = _rows(wanted.lookback, "lookback", clock)
    horizon = _rows(wanted.horizon, "horizon", clock)
    calendar = _calendar(channels, clock)
    cycle = clock.cycle if clock and 1 < clock.cycle <= LONGEST_CYCLE else 0
    targets = tuple(range(channels.targets))
    window = Window(lookback, horizon, len(channels.names), targets, calendar.shape[1], cycle)
    steps = _steps(window, split, notify)
    values = _scaled(channels, split.warmup, scaling)
    known = np.isfinite(values[:, : channels.targets]).all(axis=1)
    warn_of_oddities(channels, clock, notify)
    _remark_on_missing(values, known[split.seen :], horizon, notify)
    filled = pd.DataFrame(values).ffill().fillna(pd.DataFrame(values[: split.warmup]).mean())
    source = WindowRows(filled.to_numpy(np.float32), calendar, known, window)  # type: ignore[arg-type]
    return PrequentialFeed(
        source, steps, window.features, window.outputs, label_delay=horizon - 1, window=window
    )


def _rows(length: str, name: str, clock: Clock | None) -> int:
    """The rows of a lookback or horizon."""
    if length.isdecimal():
        return int(length)
    if not clock:
        raise InputError(f"--{name}={length} needs --time with dates; a bare number counts rows")
    rows, rest = divmod(Span.parse(length, name).seconds, clock.step)
    if rest or not rows:
        raise InputError(f"--{name}={length} is no whole number of steps of {Span(clock.step)}")
    return rows


def _steps(window: Window, split: Phases, notify: Notify) -> Steps:
    """A forecast counts for the part of the split in which it both starts and ends."""
    whole = window.lookback + window.horizon
    if split.warmup < whole or split.evaluation < window.horizon:
        have = f"--split gives {split.warmup:,} training and {split.evaluation:,} test rows"
        raise InputError(f"{have}; these windows need {whole:,} and {window.horizon:,}")

    def within(start: int, stop: int) -> range:
        return range(start - whole + 1, stop - window.horizon - whole + 2)

    training = split.warmup - whole + 1
    warmup = min(training, max(1, WARMUP_CELLS // (2 * window.features + window.outputs)))
    steps = Steps(warmup, within(split.warmup, split.seen), within(split.seen, split.total))
    shape = f"{window.lookback:,} rows back, {window.horizon:,} ahead"
    notify(f"  windows: {shape}; {training:,} train and {len(steps.test):,} are tested")
    if warmup < training:
        notify(f"  a warm-up holds the first {warmup:,}; a method that never updates sees no more")
    return steps


def _calendar(channels: Channels, clock: Clock | None) -> np.ndarray:
    """For the step after each row, its place in the cycle, the week and the year.

    It comes from the row's own time, since the next row's is not known yet.
    """
    if not clock or channels.instants is None:
        return np.zeros((len(channels.values), 0), np.float32)
    slots = clock.slots(channels.instants)[0] + 1
    wall = clock.wall(slots)
    in_cycle = wall % DAY // clock.step if clock.step < DAY else slots
    dates = pd.to_datetime(wall, unit="s")
    places = (
        in_cycle % clock.cycle / clock.cycle,
        dates.day_of_week / 7,
        (dates.day_of_year - 1) / 366,
    )
    return np.column_stack(places).astype(np.float32)


def _scaled(channels: Channels, training: int, scaling: str) -> np.ndarray:
    """Each channel by the mean and deviation of all its values in the training rows."""
    columns = []
    for name, values in zip(channels.names, channels.values.T, strict=True):
        seen = values[:training][np.isfinite(values[:training])]
        if not len(seen):
            fix = "name the others with --target and --features"
            raise InputError(f"column {name!r} has no value in the training rows; {fix}")
        columns.append(values if scaling == "none" else Scale.fit(seen[:, None]).apply(values))
    return np.column_stack(columns)


def _remark_on_missing(values: np.ndarray, known: np.ndarray, horizon: int, notify: Notify) -> None:
    """`known` says which of the test rows have all their targets."""
    scored = np.lib.stride_tricks.sliding_window_view(known, horizon).all(axis=1)
    if not scored.any():
        raise InputError("every forecast of the test rows lacks a value of a target; see --target")
    if missing := np.isnan(values).sum():
        filled = f"{missing:,} missing cell(s) take their channel's last value"
        notify(DataWarning(f"{filled}; {np.sum(~scored):,} forecast(s) of one are not scored"))
