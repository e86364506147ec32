"""Which kind of labels a table has, if any, and the instants that they stand for."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from clearjax.core.errors import InputError
from clearjax.core.stored import Stored
from clearjax.tables.periods import base, of_year
from clearjax.tables.periods.base import Labels
from clearjax.tables.periods.counted import StepLabels
from clearjax.tables.periods.of_day import DayLabels
from clearjax.tables.periods.of_year import YearLabels
from clearjax.tables.table import Table

KINDS: dict[str, type[Labels]] = {"year": YearLabels, "day": DayLabels, "step": StepLabels}


def find_labels(table: Table, names: Sequence[str], unit: str, *, bare: bool) -> Labels | None:
    """From a first table; None for dates and times.

    `unit` is what the user says that numbers count. Without `bare`, numbers only order the rows.
    """
    table.time_columns.update(names)
    labels: Labels | None = None
    if of_year.could_be_labels(table, names):
        labels = YearLabels.find(table, names, unit, bare=bare)
    if bare and not labels:
        _refuse_day_as_month(table, names)
        labels = DayLabels.find(table, names, unit) or StepLabels.find(table, names, unit)
    if unit and not (labels and labels.unit == unit):
        raise InputError(f"{table.name}: --time={','.join(names)} does not number {unit}s")
    return labels


def labelled_instants(
    labels: Labels, table: Table, needed: np.ndarray | bool = True
) -> np.ndarray | None:
    """A label that names no period is refused in the `needed` rows. None for plain dates."""
    names = [table.find(name) for name in labels.names]
    table.time_columns.update(names)
    if isinstance(labels, StepLabels) and table.zone:
        raise InputError(f"{table.name}: step numbers have no dates, so they take no --timezone")
    instants = labels.instants(table)
    if instants is None:
        return None
    faulty = np.isnan(instants) & needed & np.all([*map(table.present, names)], axis=0)
    if faulty.any():
        row = faulty.argmax()
        cells = ",".join(table.written(name)[row][:40] for name in names)
        raise InputError(
            f"{table.name}, line {table.lines[row]:,}: {cells!r} {labels.fault(table)}"
        )
    table.settled |= {"instants": True, "offsets": table.earlier.get("offsets", False)}
    table.remarks["labels"] = f"  {', '.join(names)}: read as {labels.in_words}"
    return instants


def stored(labels: Labels) -> Stored:
    return asdict(labels) | {"kind": next(k for k, kind in KINDS.items() if type(labels) is kind)}


def restored(stored: Stored) -> Labels:
    fields = {name: value for name, value in stored.items() if name != "kind"}
    return KINDS[stored["kind"]](**fields)


def _refuse_day_as_month(table: Table, names: Sequence[str]) -> None:
    """After a year, and before further parts, a number is read as a month."""
    after_year = len(names) > 2 and base.named_unit(names[0], ["year"])
    if after_year and (unit := base.named_unit(names[1], ["day", "week", "quarter"])):
        raise InputError(
            f"{table.name}: a year and its {unit} take no further part in --time. "
            "Name a date, or a year, month and day, and then any hour and minute"
        )
