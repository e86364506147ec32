"""Which lines of a sheet or a text are the header, which are rows, and which are neither."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clearjax.core.errors import InputError
from clearjax.core.text import plain
from clearjax.tables.cells import Cells, limit_cells, named
from clearjax.tables.numbers import MISSING
from clearjax.tables.times import DATE, MOST

HEADER_WITHIN, BLOCK_WITHIN, LEGEND_WITHIN, SAMPLED = 200, 12, 200, 60  # lines
CHUNK_CELLS = 200_000
DAY = re.compile(rf"(?i){DATE}|\d{{4}}-\d\d$")
VALUE = re.compile(rf"(?i)[-+−(.,'$€£ ]*\d[-+\d.,:'’e)%$€£\s]*$|{DATE}")
SUMMARY = re.compile(r"(?i)(?:grand |sub-?)?(?:(total|sum|summe)|mean|average|avg)s?:?")

Line = tuple[int, list[str]]  # its number and its cells


class Typed(str):
    """A cell that was stored as a number."""


class Header(NamedTuple):
    """The greater, the more convincing."""

    among_others: bool
    found: bool  # whether it holds a known name
    followed: bool  # by values, unlike a line of a legend
    width: int
    uncommented: bool
    above: int  # lines


def find_header(lines: Iterable[Line], known: set[str]) -> Header:
    lines = list(lines)
    last = max((number for number, cells in lines if _has(VALUE, cells)), default=0)

    def judged(number: int, cells: list[str]) -> Header:
        names = [plain(cell).lstrip("# ") for cell in cells if cell.strip()]
        found = bool(known.intersection([*names, *map(plain, cells)]))
        width = len(names) if found else sum(any(map(str.isalpha, name)) for name in names)
        commented = bool(cells) and cells[0].startswith("#")
        return Header(
            found and len(names) > 1, found, number < last, width, not commented, number - 1
        )

    return max((judged(*line) for line in lines), key=lambda h: h[:-1], default=judged(1, []))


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

        values, days = (
            np.array([sum(bool(kind.match(cell)) for cell in column) for column in columns])
            for kind in (VALUE, DAY)
        )
        mostly = 2 * values > np.array([*map(len, columns)])
        dates = days > MOST * len(rows)
        return cls(np.flatnonzero(mostly).tolist(), np.flatnonzero(dates).tolist())

    def counts(self, cells: list[str]) -> tuple[int, int]:
        """How many of these columns hold a value, and how many hold a word."""
        present = _present(cells[i] for i in self.values if i < len(cells))
        values = sum(bool(VALUE.match(cell)) for cell in present)
        return values, len(present) - values

    def is_dated(self, cells: list[str]) -> bool:
        return any(DAY.match(cells[i].strip()) for i in self.dates if i < len(cells))

    def describes_columns(self, cells: list[str]) -> bool:
        """As units and kinds do. Heights are numbers, but stand beside a label for the date."""
        values, words = self.counts(cells)
        labelled = _present(cells[i] for i in self.dates if i < len(cells))
        return bool(words and not self.is_dated(cells) and (labelled or not values))

    def is_summary(self, cells: list[str], place: int) -> bool:
        """In a column of text, the word may well be a value."""
        if not (word := SUMMARY.fullmatch(cells[place].strip())) or self.is_dated(cells):
            return False
        return bool(place in self.values or self.dates or (word[1] and "" in cells))


def gather(lines: Iterator[Line], above: int, typed: bool = False) -> Cells:
    """`lines` start at the header."""
    if (first := next(lines, None)) is None:
        raise InputError("it is empty")
    limit_cells(0, len(header := first[1]))
    sample = [*islice(lines, SAMPLED)]
    shape = Shape.of([cells[: len(header)] for _, cells in sample])
    block = _header_block([cells for _, cells in sample], shape)
    ignored = Counter({"line(s) above the header": above, "line(s) of units or kinds": len(block)})
    rows = _rows(chain(sample[len(block) :], lines), [header, *block], shape, ignored)
    numbers, chunks, stored = list[int](), list[list[pa.Array]](), list[np.ndarray]()
    while chunk := list(islice(rows, CHUNK_CELLS // max(1, len(header)))):
        new_numbers, cells = zip(*chunk, strict=True)
        numbers += new_numbers
        limit_cells(len(numbers), len(header))
        columns = list(zip(*cells, strict=True))
        chunks.append([pc.utf8_trim_whitespace(pa.array(c, pa.string())) for c in columns])
        if typed:
            stored.append(
                np.array(
                    [
                        [float(c) if type(c) is Typed else np.nan for c in column]
                        for column in columns
                    ]
                )
            )
    if not chunks:
        raise InputError("it has no rows below its header")
    names = _names(header, block)
    whole = named(names, (pa.chunked_array(column) for column in zip(*chunks, strict=True)))
    floats = dict(zip(names, np.hstack(stored), strict=True)) if typed else {}
    return Cells(whole, np.array(numbers), ignored, typed=floats)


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
    """The block tells columns of one name apart, and names those that have none."""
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
    lines: Iterator[Line], head: list[list[str]], shape: Shape, ignored: Counter[str]
) -> Iterator[Line]:
    width, doubtful = len(head[0]), list[Line]()
    named_width = max((index + 1 for index, name in enumerate(head[0]) if name.strip()), default=0)
    key, kind = (shape.dates[0], DAY) if shape.dates else ([*shape.values, 0][0], VALUE)

    def fitted(number: int, cells: list[str]) -> Line:
        if "".join(cells[width:]).strip():
            raise InputError(f"line {number:,} has {len(cells)} cells and the header {width}")
        ignored["missing cell(s) at the end of a row"] += max(0, named_width - len(cells))
        return number, (cells + [""] * width)[:width]

    for number, cells in lines:
        usual = len(cells) == width > 0 and kind.match(cells[key]) and cells != head[0]
        if usual and not doubtful and (cells[0][:1].isdigit() or shape.dates == [0]):
            yield number, cells
        elif why := _no_row(cells, head, shape):
            ignored[why] += 1
        else:
            # Lines unlike the rows are a legend, unless a row follows them.
            doubtful.append((number, cells))
            if _is_like_a_row(cells, width, shape) or len(doubtful) > LEGEND_WITHIN:
                yield from (fitted(*line) for line in doubtful)
                doubtful.clear()
    ignored["line(s) of a legend"] = len(doubtful)


def _no_row(cells: list[str], head: list[list[str]], shape: Shape) -> str:
    filled = [place for place, cell in enumerate(cells) if cell.strip()]
    if not filled:
        return "empty row(s)"
    if cells in head:
        return "repeated header(s)"
    first, narrow = cells[filled[0]].strip(), len(cells) != len(head[0])
    alone = len(filled) == 1 and len(head[0]) > 2 and (narrow or filled[0] in shape.values)
    title = alone and first[0].isalpha() and not DAY.match(first) and _present([first])
    comment = first.startswith("# ") or (first.startswith("#") and narrow)
    return "comment or summary line(s)" * bool(
        title or comment or shape.is_summary(cells, filled[0])
    )


def _is_like_a_row(cells: list[str], width: int, shape: Shape) -> bool:
    values, words = shape.counts(cells)
    if shape.dates:
        return shape.is_dated(cells) or values > words
    title = width > 2 and sum(map(bool, cells)) == 1
    return bool(values or not (words or title or len(cells) != width))


def _has(kind: re.Pattern[str], cells: list[str]) -> bool:
    return any(kind.match(cell.strip()) for cell in cells)


def _present(cells: Iterable[str]) -> list[str]:
    return [text for cell in cells if (text := cell.strip()).lower() not in MISSING]
