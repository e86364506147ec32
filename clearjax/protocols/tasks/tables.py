"""Tasks from tables: from the rows of one file, or from one file each."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify, ignore
from clearjax.core.text import plain
from clearjax.data import remarks
from clearjax.data.farms import BUNDLED_FARM, open_farm
from clearjax.data.options import DataOptions
from clearjax.data.table import open_table
from clearjax.features.columns import left_out_columns
from clearjax.features.encoding import Encoding
from clearjax.features.pipeline import Pipeline
from clearjax.features.steps import ROW_ALONE
from clearjax.protocols.options import TaskOptions
from clearjax.protocols.tasks.sequence import (
    Sample,
    TaskSequence,
    by_label,
    equal_parts,
    held_out,
    tasks_at,
)
from clearjax.tables import labelled
from clearjax.tables.labelled import Observations


def table_tasks(
    stream: str, files: Mapping[str, Path], data: DataOptions, options: TaskOptions, notify: Notify
) -> TaskSequence:
    """The tasks of one file as `options` part it, or else one for each of the named files."""
    read = [_labelled(file, data, options.task, notify) for file in files.values()]
    parts, target = [rows for rows, _ in read], read[0][1]
    if options.task:
        rows, tasks = _by_column(parts[0])
    elif options.tasks:
        rows, tasks = parts[0], equal_parts(len(parts[0]), options.tasks)
    else:
        rows, tasks = _by_file(dict(zip(files, parts, strict=True)))
    places = held_out(tasks, options.task_rows, stream)

    training = [rows.only(learned) for learned, _ in places.values()]
    learned = rows.only(np.concatenate([learned for learned, _ in places.values()]))
    encoding = _encoding(training[0], learned, counters=not data.features)
    if [*files.values()] != [BUNDLED_FARM]:
        remarks.on_pipeline(Pipeline(encoding, ROW_ALONE), learned, notify)
        remarks.on_markers(rows, target, notify)
    encoding.require_inputs()
    x = encoding.encode(rows.features, len(rows))
    used = np.concatenate([part for parts in places.values() for part in parts])
    labelled.report_skipped({"with a missing feature": np.isnan(x[used]).any(axis=1).sum()}, notify)
    encoded = tasks_at(Sample(x, rows.target[:, None]), places, stream)
    return TaskSequence(encoded, tuple(each.source for each in encoding.inputs), target)


def _labelled(file: Path, data: DataOptions, task: str, notify: Notify) -> tuple[Observations, str]:
    """A file's rows, with any column of tasks as the last feature; and its target's name."""
    if data.dataset == "wind":
        table, data = open_farm(file, data)
    else:
        table = open_table(file, data)
    if task and table.find(task) == table.find(data.target):
        raise InputError(f"{task!r} is the target, so it cannot name the tasks too")
    rows = labelled.labelled_rows(table, data, ignore if file == BUNDLED_FARM else notify, task)
    if not len(rows):
        raise InputError(f"{table.name}: column {data.target!r} has no values")
    if task:
        others = [name for name in rows.features if name != table.find(task)]
        rows = replace(rows, features=rows.features[[*others, table.find(task)]])
    return rows, table.find(data.target)


def _by_column(rows: Observations) -> tuple[Observations, dict[str, np.ndarray]]:
    column = rows.features.columns[-1]
    tasks = by_label(labelled.site_codes(rows.features, column), list(rows.features[column]))
    return replace(rows, features=rows.features.drop(columns=column)), tasks


def _by_file(files: dict[str, Observations]) -> tuple[Observations, dict[str, np.ndarray]]:
    first = next(iter(files))
    columns = {plain(name): name for name in files[first].features}
    parts = []
    for file, rows in files.items():
        own = {plain(name): name for name in rows.features}
        odd = own.keys() ^ columns.keys()
        if odd:
            raise InputError(
                f"only one of {first} and {file} has the feature {(own | columns)[min(odd)]!r}; "
                "tasks share their columns, so name those with --features"
            )
        features = rows.features.rename(columns={own[key]: columns[key] for key in own})
        parts.append(replace(rows, features=features, times=rows.times[:, :0]))
    rows = functools.reduce(Observations.followed_by, parts)
    places = np.split(np.arange(len(rows)), np.cumsum([len(part) for part in parts])[:-1])
    return rows, dict(zip(files, places, strict=True))


def _encoding(first: Observations, learned: Observations, *, counters: bool) -> Encoding:
    """From all tasks' training rows, so that the columns are the same in any order.

    A row counter may start again with each task, so the first task alone shows it.
    """
    with_counters, without = (
        left_out_columns(first.features, len(first), counters=wanted, many_values=False)
        for wanted in (counters, False)
    )
    counting = {name: why for name, why in with_counters.items() if name not in without}
    features = learned.features.drop(columns=list(counting))
    encoding = Encoding.fit(features, len(learned), counters=False, means=False)
    return encoding._replace(left_out=counting | encoding.left_out)
