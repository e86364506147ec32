"""What a user says about a table. Apart from the readers, which are slow to import."""

from dataclasses import dataclass

from clearjax.core.options import Options, option

DATE_ORDERS = ("dmy", "mdy", "ymd")
PERIODS = (
    *("year", "half-year", "quarter", "month", "week", "day"),
    *("hour", "half-hour", "quarter-hour", "step"),
)


@dataclass(frozen=True, kw_only=True)
class Spelling(Options):
    """How the file is written"""

    missing: tuple[str, ...] = option((), "More markers of a missing value, such as -200.")
    encoding: str = option("", "The text's encoding, if not UTF-8, UTF-16 or Windows-1252.")
    sheet: str = option("", "An Excel file's sheet; by default the first visible one that fits.")
    timezone: str = option("", "The local time zone, such as Europe/Berlin.")
    decimal: str = option(
        "auto", "The decimal mark, if the file leaves it open.", choices=("auto", "point", "comma")
    )
    date_order: str = option(
        "auto",
        "The order of day, month and year, if the file leaves it open.",
        choices=("auto", *DATE_ORDERS),
    )
    midnight: str = option(
        "auto",
        "Whether 00:00 is the start or the end of its date, if the file leaves it open.",
        choices=("auto", "start", "end"),
    )


@dataclass(frozen=True, kw_only=True)
class Columns(Options):
    """Columns of a table"""

    target: str = option("", "The column to predict. A model takes several, one for each site.")
    features: tuple[str, ...] = option((), "The inputs; by default every column that can be one.")
    time: tuple[str, ...] = option((), "The column or columns that put rows in order.")
