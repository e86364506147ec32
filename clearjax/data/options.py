"""What a user says about a study's data."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

from clearjax.core.options import option
from clearjax.data.stream import Sizes
from clearjax.tables.options import Columns, Spelling

OF_FILES = ("data", *Columns.names(), *Spelling.names())


@dataclass(frozen=True, kw_only=True)
class DataOptions(Spelling, Columns):
    """Data"""

    learns_incomplete_rows: ClassVar[bool] = True
    has_local_calendar: ClassVar[bool] = True

    dataset: str = option(
        "wind", "Any of wind, artificial, slowly_changing, table or a plug-in's; commas part them."
    )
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

    def __post_init__(self) -> None:
        given = self.dataset
        names = given if isinstance(given, list | tuple) else str(given).split(",")
        each_once = dict.fromkeys(str(name).strip() for name in names)
        object.__setattr__(self, "dataset", ",".join(each_once))
        super().__post_init__()

    @property
    def datasets(self) -> list[str]:
        return self.dataset.split(",")

    def alone(self, dataset: str) -> Self:
        """The options of one of its data sets. Beside a table, the files and columns are its."""
        if dataset == "table" or "table" not in self.datasets:
            return replace(self, dataset=dataset)
        defaults = {name: getattr(DataOptions, name) for name in (*OF_FILES, "directions")}
        return replace(self, dataset=dataset, **defaults)

    @property
    def sizes(self) -> Sizes:
        return self.warmup, self.update, self.evaluation

    def idle(self) -> dict[str, str]:
        """Those of its options that cannot act beside the others, and why."""
        of_context = ("holidays", "directions")
        if self.dataset == "artificial":
            return dict.fromkeys((*OF_FILES, "context", *of_context), "on the artificial stream")
        if not {"wind", "table"} & set(self.datasets):
            return dict.fromkeys(("context", *of_context), f"on {self.dataset}, which has no times")
        return {} if self.context else dict.fromkeys(of_context, "without --context")


class CompleteRowsOnly(DataOptions):
    """For the folders of releases 1 and 2, which skipped a row that lacks an input.

    Their calendar had the first offset of a file, and the same weekend everywhere.
    """

    learns_incomplete_rows = False
    has_local_calendar = False
