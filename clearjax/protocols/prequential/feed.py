"""From `--dataset`, `--split` and `--scaling` to what the loop reads."""

import functools
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify
from clearjax.core.rows import masked_rows
from clearjax.core.window import Window
from clearjax.data import slowly_changing, sources
from clearjax.data.options import DataOptions
from clearjax.data.slowly_changing import SlowlyChanging
from clearjax.data.stream import Phases, Source, Stream, TooShort
from clearjax.features.scaling import Scaling
from clearjax.protocols.options import PrequentialOptions
from clearjax.protocols.phases.feed import sound_rows
from clearjax.protocols.prequential.source import GeneratedRows, RowSource, StoredRows

GENERATED_ROWS = 1_000_000
GENERATED_WARMUP = 1000  # by default; a warm-up is held whole, so it must not grow with the stream


class Steps(NamedTuple):
    """Which steps of a source do what. All from the warm-up's end to the test's are learned."""

    warmup: int
    validation: range
    test: range

    @classmethod
    def of(cls, train: int, validation: int, test: int) -> Self:
        """For a source whose steps predict their own rows."""
        seen = train + validation
        return cls(train, range(train, seen), range(seen, seen + test))


@dataclass(frozen=True, eq=False)
class PrequentialFeed:
    """One seed's stream. Lanes may share one."""

    source: RowSource
    steps: Steps
    features: int
    outputs: int
    # Scores and traces are in the units of a prediction × spread + centre.
    spread: np.ndarray | float = 1.0
    centre: np.ndarray | float = 0.0
    label_delay: int = 0  # the steps from a prediction to the learning of its row
    window: Window | None = None  # the rows' shape, if they are windows


class FeedSource(NamedTuple):
    """A named feed for each seed. It must be picklable."""

    name: str
    about: dict[str, Any]  # what `run.json` says of it
    feed: Callable[[int], PrequentialFeed]
    origin: Source | None = None  # the stream that it was made of


class _CompleteRows(DataOptions):
    """A row that lacks an input cannot be predicted, so it is skipped."""

    learns_incomplete_rows = False


def load_feeds(data: DataOptions, options: PrequentialOptions, notify: Notify) -> list[FeedSource]:
    """The streams of every data set."""

    def load(alone: DataOptions) -> list[FeedSource]:
        return (_generated if is_generated(alone.dataset) else _recorded)(alone, options, notify)

    return of_each_dataset(data, load)


def of_each_dataset(
    data: DataOptions, load: Callable[[DataOptions], list[FeedSource]]
) -> list[FeedSource]:
    """All that `load` gives for the options of each data set alone."""
    found = []
    for name in data.datasets:
        for source in load(data.alone(name)):
            if len(data.datasets) > 1:
                source.about["dataset"] = name
            found.append(source)
    sources.refuse_namesakes((each.name, each.about.get("dataset")) for each in found)
    return found


def is_generated(dataset: str) -> bool:
    """Whether it is made on the device. A plug-in may have taken the name."""
    return sources.DATASETS.get(dataset) is sources.slowly_changing_sources


def _generated(data: DataOptions, options: PrequentialOptions, notify: Notify) -> list[FeedSource]:
    rows = options.length or GENERATED_ROWS
    if not options.length:
        rows = max(rows, int(sum(options.sizes)))
    train, validation, test = options.rows_of(rows, data.dataset)
    if not options.split and train > GENERATED_WARMUP:
        test += train - GENERATED_WARMUP
        train = GENERATED_WARMUP
    (source,) = sources.load_sources(DataOptions(dataset=data.dataset), notify)
    steps = Steps.of(train, validation, test)
    about = _describe(source, Phases(train, validation, test))
    return [FeedSource(source.name, about, partial(_generated_feed, steps))]


def _generated_feed(steps: Steps, seed: int) -> PrequentialFeed:
    return PrequentialFeed(GeneratedRows(SlowlyChanging.of(seed)), steps, slowly_changing.BITS, 1)


def _recorded(data: DataOptions, options: PrequentialOptions, notify: Notify) -> list[FeedSource]:
    train, validation, test = options.sizes
    if not (train and validation):
        raise InputError(f"--split needs training and validation rows on {data.dataset}; 1 will do")
    sizes = {"warmup": train, "update": validation, "evaluation": test}
    try:
        loaded = sources.load_sources(_CompleteRows.pick(asdict(data) | sizes), notify)
    except TooShort as error:
        cause, _, _ = str(error).rpartition(";")  # without its advice on the three phases
        raise options.too_short(cause) from None
    return [
        FeedSource(
            source.name,
            _describe(source, source.stream(0).phases),
            partial(_of_seed, source, options.scaling),
            source,
        )
        for source in loaded
    ]


def _of_seed(source: Source, scaling: str, seed: int) -> PrequentialFeed:
    return _stored_feed(source.stream(seed), scaling)


@functools.lru_cache(maxsize=16)
def _stored_feed(stream: Stream, scaling: str) -> PrequentialFeed:
    x, y, warmup = stream.x, stream.y, stream.phases.warmup
    sound = np.ones(len(x), bool)
    units: dict[str, Any] = {}
    if scaling != "none":
        sound[:warmup] = sound_rows(x[:warmup], y[:warmup])
    if scaling != "none" and not stream.arrives_scaled:
        fitted = Scaling.fit(x[:warmup][sound[:warmup]], y[:warmup][sound[:warmup]])
        x, y = fitted.x.learning(x)[1], fitted.y.apply(y)
        if y.size:
            units = {"spread": fitted.y.spread, "centre": fitted.y.centre}
    rows = masked_rows(x, y, x)
    source = StoredRows(rows.x, rows.y, rows.mask & sound)
    return PrequentialFeed(source, Steps.of(*stream.phases), x.shape[1], y.shape[1], **units)


def _describe(source: Source, split: Phases) -> dict[str, Any]:
    stream = source.stream(0)
    return {
        "sha256": source.sha256,
        "phases": split._asdict(),
        "features": list(dict.fromkeys(stream.features)),
        "target": stream.target,
        "file": str(Path(source.file).absolute()) if source.file else "",
    }
