"""How a model's tables are read. It remembers that, so later jobs need no flags."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.stored import Stored
from clearjax.features.weeks import SiteWeeks
from clearjax.model.journal import restored_rows, stored_rows
from clearjax.tables import timing
from clearjax.tables.options import Columns, Spelling
from clearjax.tables.periods.base import Labels
from clearjax.tables.periods.counted import StepLabels
from clearjax.tables.reshaping.keys import key_columns
from clearjax.tables.reshaping.log import KeptLines
from clearjax.tables.reshaping.shape import Reshaping
from clearjax.tables.table import Table, zone_of
from clearjax.tables.zones import as_text


@dataclass(frozen=True)
class TableFormat:
    """A model that has only had arrays knows none of this."""

    columns: Columns = field(default_factory=Columns)
    spelling: Mapping[str, Any] = field(default_factory=dict)  # as `Table.known_spelling` gives it
    duplicates: str = "refuse"
    header: tuple[str, ...] = ()  # all columns of the first table
    weeks: SiteWeeks | None = None  # for weekly rows of several sites
    site_keys: tuple[str, ...] = ()  # the columns that name a site together
    reshaping: Reshaping = field(default_factory=Reshaping)
    log: KeptLines | None = None  # with --step

    @property
    def earlier(self) -> dict[str, Any]:
        """What a `Table` takes from the earlier files of its source."""
        return {**self.spelling, "time": self.columns.time}

    @property
    def zone(self) -> str:
        return zone_of(self.spelling)

    @property
    def has_offsets(self) -> bool:
        """Whether its times are written with their offset from UTC."""
        return bool(self.spelling.get("offsets"))

    @property
    def labels(self) -> Labels | None:
        """Those of the model's own rows, unless they go by dates and times."""
        return None if self.log else self.reshaping.labels

    @property
    def makes_times(self) -> bool:
        """Whether a row's time may be one that no line of its table has."""
        return self.reshaping.wide or bool(self.log)

    def time_columns(self, instants: np.ndarray) -> pd.DataFrame:
        """From a model's times to text, labelled as its tables are."""
        if self.labels:
            return self.labels.written(instants, self.zone)
        return pd.DataFrame({self.columns.time[0]: as_text(instants, self.zone, self.has_offsets)})

    def as_text(self, instants: np.ndarray) -> list[str]:
        """Each time as one text, for a message or a summary."""
        if not self.labels:
            return as_text(instants, self.zone, self.has_offsets)
        return [*map(",".join, self.time_columns(instants).to_numpy())]

    def instant_of(self, time: object, flag: str) -> float:
        """A time that a flag gives: a label, or a date that is read as its tables' are."""
        labels = self.reshaping.labels
        if labels and np.isfinite(instant := labels.instant_of(str(time), self.zone)):
            return instant
        if isinstance(labels, StepLabels):
            raise InputError(f"{flag} must be one of the step numbers, not {time!r}")
        earlier = {"date_order": self.spelling.get("date_order", "auto")}
        table = Table(pd.DataFrame({flag: [time]}), (), Spelling(timezone=self.zone), earlier)
        return timing.instants(table, [flag])[0]

    def site_columns(self, names: Iterable[str]) -> pd.DataFrame:
        """From the names that a model with sites has for them to their `site_keys`, as text."""
        return key_columns(names, self.site_keys)

    def stored(self) -> Stored:
        log = self.log and {
            "lines": stored_rows(self.log.lines),
            "edges": np.array([self.log.since, self.log.until]),
        }
        return vars(self) | {
            "columns": asdict(self.columns),
            "spelling": dict(self.spelling),
            "weeks": self.weeks._asdict() if self.weeks else None,
            "reshaping": self.reshaping.stored(),
            "log": log,
        }

    @classmethod
    def restored(cls, stored: Stored, group: str) -> Self:
        site_keys = stored.get("site_keys") or ([group] if group else [])
        columns = Columns(**stored["columns"])
        weeks = SiteWeeks(**stored["weeks"]) if stored.get("weeks") else None
        log = stored.get("log")
        return cls(
            columns,
            stored["spelling"],
            stored["duplicates"],
            tuple(stored["header"]),
            weeks,
            tuple(site_keys),
            Reshaping.restored(stored.get("reshaping", {})),
            KeptLines(restored_rows(log["lines"]), *log["edges"].tolist()) if log else None,
        )
