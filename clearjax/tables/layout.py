"""Which lines of a sheet or a text are the header, which are rows, and which are neither."""

import re
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clearjax.core.errors import InputError
from clearjax.core.text import plain
from clearjax.tables.cells import Cells, Column, limit_cells, named
from clearjax.tables.lines import Line, Lines
from clearjax.tables.numbers import MISSING
from clearjax.tables.stamps import DATE, MONTH, MOST

HEADER_WITHIN, BLOCK_WITHIN, LEGEND_WITHIN, SAMPLED = 200, 12, 200, 60  # lines
_PART = rf"(?:[qhmw]\d\d?|\d[qh]|{MONTH})"  # of a year
PERIOD = rf"(?:\d{{4}}[-/_ ]?{_PART}|{_PART}[-/_ ]?\d{{4}}|(?:q\d|{MONTH})[-/ ']\d\d)$"
DAY = re.compile(rf"(?i){DATE}|\d{{4}}-\d\d$|{PERIOD}")
PROSE = re.compile(r"(?i)[:*)] +[a-z]{2}|[a-z]{2}[:.]? +[a-z]{2}|[a-z]:(?: |$)")
VALUE = re.compile(rf"(?i)[-+−(.,'$€£ ]*\d[-+\d.,:'’e)%$€£\s]*$|{DATE}")
SUMMARY = re.compile(r"(?i)(?:grand |sub-?)?(?:(?P<total>total|sum|summe)|mean|average|avg)s?:?")


class Header(NamedTuple):
    """A line that may be the header. The greater, the more convincing."""

    among_others: bool
    found: bool  # whether it holds a known name
    followed: bool  # by values, unlike a line of a legend
    width: int
    uncommented: bool
    above: int  # lines


def find_header(lines: Iterable[Line], known: set[str]) -> Header:
    """The first of the most convincing lines."""
    trimmed = [(number, [cell.strip() for cell in cells]) for number, cells in lines]
    last = next((number for number, cells in reversed(trimmed) if _has(VALUE, cells)), 0)

    def judged(number: int, cells: list[str]) -> Header:
        labels = [plain(cell) for cell in cells if cell]
        names = [label.lstrip("# ") for label in labels]
        found = bool(known.intersection([*names, *labels]))
        return Header(
            among_others=found and len(names) > 1,
            found=found,
            followed=number < last,
            width=len(names) if found else sum(any(map(str.isalpha, name)) for name in names),
            uncommented=not (cells and cells[0].startswith("#")),
            above=number - 1,
        )

    headers = (judged(number, cells) for number, cells in trimmed)
    return max(headers, key=lambda header: header._replace(above=0), default=judged(1, []))


class Shape(NamedTuple):
    """The columns in which most of the first rows have a number or a date."""

    values: list[int]
    dates: list[int]

    @classmethod
    def of(cls, rows: list[list[str]]) -> Self:
        rows = [row for row in rows if _has(VALUE, row)]
        dated = [index for index, row in enumerate(rows) if _has(DAY, row)]
        if 3 * len(dated) >= len(rows) > 0:  # so a header or legend cannot outvote a few rows
            rows = rows[dated[0] : dated[-1] + 1]
        columns = [_present(column) for column in zip_longest(*rows, fillvalue="")]
        values, dates = [], []
        for place, column in enumerate(columns):
            if _count(VALUE, column) > len(column) / 2:
                values.append(place)
            if _count(DAY, column) > MOST * len(rows):
                dates.append(place)
        return cls(values, dates)

    def counts(self, cells: list[str]) -> tuple[int, int]:
        """How many of these columns hold a value, and how many hold a word."""
        present = _present(cells[i] for i in self.values if i < len(cells))
        values = _count(VALUE, present)
        return values, len(present) - values

    def is_dated(self, cells: list[str]) -> bool:
        return any(DAY.match(cells[i]) for i in self.dates if i < len(cells))

    def describes_columns(self, cells: list[str]) -> bool:
        """Whether a line gives units or kinds. Heights stand beside a label for the date."""
        values, words = self.counts(cells)
        labelled = _present(cells[i] for i in self.dates if i < len(cells))
        return bool(words and not self.is_dated(cells) and (labelled or not values))

    def is_summary(self, cells: list[str], place: int) -> bool:
        """Whether a line is a total or a mean. In a column of text, the word may be a value."""
        word = SUMMARY.fullmatch(cells[place])
        if not word or self.is_dated(cells):
            return False
        return bool(place in self.values or self.dates or (word["total"] and "" in cells))

    def is_like_a_row(self, cells: list[str], width: int) -> bool:
        values, words = self.counts(cells)
        if self._opens_with_prose(cells, width):
            return False
        if self.dates:
            return self.is_dated(cells) or values > words
        title = width > 2 and sum(map(bool, cells)) == 1
        return bool(values or not (words or title or len(cells) != width))

    def _opens_with_prose(self, cells: list[str], width: int) -> bool:
        """In the place of a date or number. Its commas may have cut off a number, but not many."""
        if 0 not in (*self.dates, *self.values) or self.is_dated(cells) or not _present(cells[:1]):
            return False
        return bool(PROSE.search(cells[0])) and (len(cells) != width or self.counts(cells)[0] < 2)

    def surely_rows(self, columns: list[Column], header: list[str]) -> np.ndarray:
        """Which lines have their date or first value, and nothing before it to raise a doubt."""
        key = [*self.dates, *self.values, 0][0]
        kind = DAY if self.dates else VALUE
        text = columns[key].text
        sure = text.having(f"^(?:{kind.pattern})")
        if kind.match(header[key]):
            sure &= np.asarray(pc.not_equal(text.cells, header[key]))
        for column in columns[:key]:
            sure &= ~column.text.having(f"^(?:#|{SUMMARY.pattern}$)")
        return sure


def gather(lines: Lines, above: int) -> Cells:
    """The named columns of `lines`, which start at the header."""
    if not len(lines.numbers):
        raise InputError("it is empty")
    header = lines.line(0) or [""]
    limit_cells(0, len(header))
    sample = [lines.line(index) for index in range(1, min(1 + SAMPLED, len(lines.numbers)))]
    shape = Shape.of([cells[: len(header)] for cells in sample])
    block = _header_block(sample, shape)
    ignored = Counter({"line(s) above the header": above, "line(s) of units or kinds": len(block)})
    body = lines.only(slice(1 + len(block), None))
    limit_cells(len(body.numbers), len(header))
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        columns = list(pool.map(body.column, range(len(header))))
    rows = _rows(body, shape.surely_rows(columns, header), [header, *block], shape, ignored)
    if not len(rows):
        raise InputError("it has no rows below its header")
    columns = [column.take(rows) for column in columns]
    names = _names(lines.untrimmed(0) or [""], block)
    return Cells(named(names, columns), body.numbers[rows], ignored)


def _header_block(sample: list[list[str]], shape: Shape) -> list[list[str]]:
    """The lines below the names, up to the last that describes the columns."""
    end = 0
    for index, cells in enumerate(sample[:BLOCK_WITHIN]):
        if shape.describes_columns(cells):
            end = index + 1
        elif shape.is_dated(cells) or (shape.counts(cells)[0] and not shape.dates):
            break
    return sample[:end]


def _names(header: list[str], block: list[list[str]]) -> list[str]:
    """The columns' names. The block tells equal ones apart, and names those that have none."""
    names = [" ".join(name.split()) for name in [header[0].removeprefix("# "), *header[1:]]]
    for cells in block:
        below = [*(" ".join(cell.split()) for cell in cells), *[""] * len(names)]
        kinds = Counter(name for name, _ in set(zip(names, below, strict=False)))
        names = [
            f"{name} {more}".strip() if kinds[name] > 1 or not name else name
            for name, more in zip(names, below, strict=False)
        ]
    return names


def _rows(
    lines: Lines, sure: np.ndarray, head: list[list[str]], shape: Shape, ignored: Counter[str]
) -> np.ndarray:
    """The lines that are rows, as the `sure` ones are. The others are counted in `ignored`."""
    width = len(head[0])
    is_row = sure.copy()
    unlike = np.zeros(len(is_row), bool)
    for index in np.flatnonzero(~is_row).tolist():
        cells = lines.line(index)
        if why := _no_row(cells, head, shape):
            ignored[why] += 1
        elif shape.is_like_a_row(cells, width):
            is_row[index] = True
        else:
            unlike[index] = True
    # Lines unlike the rows are a legend, unless a row follows them or they are too many for one.
    last_row = np.flatnonzero(is_row).max(initial=-1)
    below = last_row + 1 + np.flatnonzero(unlike[last_row + 1 :])
    legend = below[len(below) - len(below) % (LEGEND_WITHIN + 1) :]
    unlike[legend] = False
    is_row |= unlike

    overflow = is_row & lines.overflow(width)
    if overflow.any():
        number, cells = lines.numbers[overflow][0], lines.widths[overflow][0]
        raise InputError(f"line {number:,} has {cells} cells and the header {width}")
    named_width = max((place + 1 for place, name in enumerate(head[0]) if name), default=0)
    short = lines.widths[is_row & (lines.widths < named_width)]
    ignored["missing cell(s) at the end of a row"] = int(np.sum(named_width - short))
    ignored["line(s) of a legend"] = len(legend)
    return np.flatnonzero(is_row)


def _no_row(cells: list[str], head: list[list[str]], shape: Shape) -> str:
    """What a line is, if it cannot be a row; or else ""."""
    filled = [place for place, cell in enumerate(cells) if cell]
    if not filled:
        return "empty row(s)"
    if cells in head:
        return "repeated header(s)"
    first, narrow = cells[filled[0]], len(cells) != len(head[0])
    alone = len(filled) == 1 and len(head[0]) > 2 and (narrow or filled[0] in shape.values)
    title = alone and first[0].isalpha() and not DAY.match(first) and _present([first])
    comment = first.startswith("# ") or (first.startswith("#") and narrow)
    if title or comment or shape.is_summary(cells, filled[0]):
        return "comment or summary line(s)"
    return ""


def _has(kind: re.Pattern[str], cells: list[str]) -> bool:
    return any(map(kind.match, cells))


def _count(kind: re.Pattern[str], cells: list[str]) -> int:
    return sum(1 for cell in cells if kind.match(cell))


def _present(cells: Iterable[str]) -> list[str]:
    return [cell for cell in cells if cell.lower() not in MISSING]
