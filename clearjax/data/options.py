"""What a user says about a study's data."""

from dataclasses import dataclass
from typing import ClassVar

from clearjax.core.options import option
from clearjax.data.stream import Sizes
from clearjax.tables.options import Columns, Spelling


@dataclass(frozen=True, kw_only=True)
class DataOptions(Spelling, Columns):
    """Data"""

    learns_incomplete_rows: ClassVar[bool] = True
    has_local_calendar: ClassVar[bool] = True

    dataset: str = option("wind", "The kind of stream: wind, artificial or table.")
    data: tuple[str, ...] = option(
        (), "Files or folders, one stream a file. Without it, wind is the bundled farm."
    )
    warmup: float = option(1000.0, "Rows of the warm-up phase, or a fraction.", above=0)
    update: float = option(10000.0, "Rows of the update phase, or a fraction.", above=0)
    evaluation: float = option(1000.0, "Rows of the evaluation phase, or a fraction.", above=0)

    context: bool = option(False, "Add the calendar and each input's neighbouring hours.")
    holidays: str = option("", "With --context, the country of public holidays, such as DE.")
    directions: tuple[str, ...] = option(
        (), "With --context, the inputs in degrees, or none; by default as their names say."
    )

    @property
    def sizes(self) -> Sizes:
        return self.warmup, self.update, self.evaluation

    def idle(self) -> dict[str, str]:
        """Those of its options that cannot act beside the others, and why."""
        of_context = ("holidays", "directions")
        if self.dataset == "artificial":
            of_files = ("data", *Columns.names(), *Spelling.names(), "context", *of_context)
            return dict.fromkeys(of_files, "on the artificial stream")
        if self.dataset not in ("wind", "table"):
            return dict.fromkeys(("context", *of_context), f"on {self.dataset}, which has no times")
        return {} if self.context else dict.fromkeys(of_context, "without --context")


class CompleteRowsOnly(DataOptions):
    """For the folders of releases 1 and 2, which skipped a row that lacks an input.

    Their calendar had the first offset of a file, and the same weekend everywhere.
    """

    learns_incomplete_rows = False
    has_local_calendar = False
