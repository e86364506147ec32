"""How a model's tables are read. It remembers that, so later jobs need no flags."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import pandas as pd

from clearjax.core.stored import Stored
from clearjax.features.weeks import SiteWeeks
from clearjax.tables.options import Columns
from clearjax.tables.reshaping.keys import key_columns
from clearjax.tables.table import zone_of


@dataclass(frozen=True)
class TableFormat:
    """A model that has only had arrays knows none of this."""

    columns: Columns = field(default_factory=Columns)
    spelling: Mapping[str, Any] = field(default_factory=dict)  # as `Table.known_spelling` gives it
    duplicates: str = "refuse"
    header: tuple[str, ...] = ()  # all columns of the first table
    weeks: SiteWeeks | None = None  # for weekly rows of several sites
    site_keys: tuple[str, ...] = ()  # the columns that name a site together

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

    def site_columns(self, names: Iterable[str]) -> pd.DataFrame:
        """From the names that a model with sites has for them to their `site_keys`, as text."""
        return key_columns(names, self.site_keys)

    def stored(self) -> Stored:
        return asdict(self) | {"weeks": self.weeks._asdict() if self.weeks else None}

    @classmethod
    def restored(cls, stored: Stored, group: str) -> Self:
        site_keys = stored.get("site_keys") or ([group] if group else [])
        columns = Columns(**stored["columns"])
        weeks = SiteWeeks(**stored["weeks"]) if stored.get("weeks") else None
        return cls(
            columns,
            stored["spelling"],
            stored["duplicates"],
            tuple(stored["header"]),
            weeks,
            tuple(site_keys),
        )
