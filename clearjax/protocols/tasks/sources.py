"""From `--dataset`, `--data` and the options on tasks to sequences of tasks."""

import functools
import hashlib
import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify
from clearjax.core.text import name_of, plain
from clearjax.data import sources
from clearjax.data.options import DataOptions
from clearjax.data.stream import Source, Stream
from clearjax.protocols.options import TaskOptions
from clearjax.protocols.tasks.sequence import (
    Sample,
    TaskSequence,
    by_label,
    equal_parts,
    held_out,
    tasks_at,
)

MOST_LISTED = 12
NO_TASKS = "--protocol=tasks needs --task=COLUMN, --tasks=N, or two files or more as --data"


class TaskSource(NamedTuple):
    """A named sequence of tasks for each seed. Recorded data gives every seed the same one."""

    name: str
    sha256: str
    sequence: Callable[[int], TaskSequence]
    files: tuple[Path, ...] = ()  # that it was read from
    dataset: str = ""  # that it belongs to, in a study of several
    origin: Source | None = None  # the stream that it was cut from


def load_tasks(data: DataOptions, options: TaskOptions, notify: Notify) -> list[TaskSource]:
    """The streams of every data set."""
    found: list[TaskSource] = []
    for name in data.datasets:
        load = _from_tables if name in ("wind", "table") else _from_streams
        own = load(replace(data.alone(name), context=False), options, notify)
        found += [each._replace(dataset=name) for each in own] if len(data.datasets) > 1 else own
    sources.refuse_namesakes((source.name, source.dataset) for source in found)
    for source in found:
        notify(f"{source.name}: {_described(source.sequence(0))}")
    return found


def _described(sequence: TaskSequence) -> str:
    names, lengths = [task.name for task in sequence.tasks], sequence.lengths
    listed = ", ".join(names if len(names) <= MOST_LISTED else [*names[:MOST_LISTED], "…"])
    sizes = " to ".join(f"{size:,}" for size in sorted({min(lengths), max(lengths)}))
    return f"{len(names):,} tasks ({listed}), with {sizes} training rows each"


def _from_tables(data: DataOptions, options: TaskOptions, notify: Notify) -> list[TaskSource]:
    from clearjax.data.farms import BUNDLED_FARM
    from clearjax.protocols.tasks.tables import table_tasks

    if data.dataset == "table" and not (data.data and data.target):
        raise InputError("--dataset=table needs --data=FILE and --target=COLUMN")
    files = sources.named_files(data.data or (str(BUNDLED_FARM),))
    if options.task or options.tasks:
        streams = {name: {name: file} for name, file in files.items()}
    elif len(files) > 1:
        streams = {data.dataset: files}
    else:
        raise InputError(NO_TASKS)
    found = []
    for name, own in streams.items():
        sequence = table_tasks(name, own, data, options, notify)
        digests = json.dumps([sources.file_digest(file) for file in own.values()])
        digest = hashlib.sha256(digests.encode()).hexdigest()
        paths = tuple(own.values()) if data.data else ()
        found.append(TaskSource(name, digest, partial(_same_for_all, sequence), paths))
    return found


def _same_for_all(sequence: TaskSequence, seed: int) -> TaskSequence:
    return sequence


def _from_streams(data: DataOptions, options: TaskOptions, notify: Notify) -> list[TaskSource]:
    """For a data set that makes its own streams. Their phases are joined again."""
    every_row = replace(data, warmup=1 / 3, update=1 / 3, evaluation=1 / 3)
    made = sources.load_sources(every_row, notify)
    if not (options.task or options.tasks):
        raise InputError(f"{data.dataset} has no files, so it needs --tasks=N or --task=COLUMN")
    return [
        TaskSource(each.name, each.sha256, partial(_of_seed, each, options), origin=each)
        for each in made
    ]


def _of_seed(source: Source, options: TaskOptions, seed: int) -> TaskSequence:
    return _parted(source.name, source.stream(seed), options)


@functools.lru_cache(maxsize=16)
def _parted(name: str, stream: Stream, options: TaskOptions) -> TaskSequence:
    is_task = np.array([plain(feature) == plain(options.task) for feature in stream.features])
    if options.tasks:
        tasks = equal_parts(len(stream.x), options.tasks)
    elif is_task.sum() == 1 < len(is_task):
        labels = stream.x[:, is_task][:, 0]
        tasks = by_label(labels, [name_of(label) for label in labels.tolist()])
    else:
        columns = ", ".join(stream.features)
        raise InputError(f"--task must be one of {name}'s columns, and leave another: {columns}")
    places = held_out(tasks, options.task_rows, name)
    rows = Sample(stream.x[:, ~is_task], stream.y)
    features = tuple(np.array(stream.features)[~is_task].tolist())
    return TaskSequence(
        tasks_at(rows, places, name), features, stream.target, stream.arrives_scaled
    )
