"""From delimited text to its cells: the encoding, the separator and quotes."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator
from itertools import islice

import charset_normalizer

from clearjax.core.errors import InputError
from clearjax.tables.cells import Cells, limit_bytes, limit_cells
from clearjax.tables.layout import HEADER_WITHIN, Line, find_header, gather

LONGEST_LINE = 10**6
TOO_LONG = f"a line is longer than the limit of {LONGEST_LINE:,} characters"
# With more candidates than these, short files are misread.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}


def limit_text(parts: Iterable[bytes]) -> None:
    """Keeping nothing, so that a small file that unpacks past a limit costs no memory."""
    size = cells = 0
    for part in parts:
        lines = part.count(b"\n") or part.count(b"\r")
        if not lines and len(part) >= 4 * LONGEST_LINE:
            raise InputError(TOO_LONG)
        marks = (part.count(mark) for mark in b"\t;|," if mark in part)
        limit_bytes(size := size + len(part))
        limit_cells(cells := cells + lines + min(marks, default=0), 1)


def text_cells(data: bytes, known: set[str], encoding: str) -> Cells:
    encodings = [encoding] if encoding else ENCODINGS
    # The library's own ranking finds a column of minus signs less likely than their mojibake.
    readings = charset_normalizer.from_bytes(data, cp_isolation=encodings, threshold=math.inf)
    text = min(readings, key=lambda reading: reading.encoding == "cp1252", default=None)
    if text is None or "\0" in str(text)[:LONGEST_LINE]:
        raise InputError(
            f"it is not text in {' or '.join(encodings)}; pass --encoding for another. "
            "CSV, TSV, gzip, Excel and Parquet can be read"
        )
    sample = [*islice(_lines(str(text)), HEADER_WITHIN)]
    headers = {s: find_header(_split_each(sample, s), known) for s in SEPARATORS}
    separator = max(headers, key=lambda s: (headers[s].among_others, s != " ", *headers[s]))
    above = headers[separator].above
    cells = gather(_split(islice(_lines(str(text)), above, None), separator, above), above)
    return cells._replace(separator=separator, encoding=text.encoding)


def _lines(text: str) -> Iterator[str]:
    for line in re.finditer(r"(?!\Z)([^\r\n]*)(\r\n?|\n|\Z)", text):
        if line.end() - line.start() > LONGEST_LINE:
            raise InputError(TOO_LONG)
        yield line[1].strip(" \x1a") + "\n"


def _split(lines: Iterable[str], separator: str, above: int) -> Iterator[Line]:
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), above + 1
    try:
        for cells in reader:
            # An unclosed quote would swallow the rows after it without a word.
            if above + reader.line_num > start and _swallows_rows(cells, separator):
                raise csv.Error("a quote is not closed")
            yield start, cells
            start = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {start:,}: {error}") from None


def _swallows_rows(cells: list[str], separator: str) -> bool:
    """Unlike a remark of several lines, they start as their own row does and hold numbers."""

    def start(line: str) -> str:
        return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", line.partition(separator)[0]))

    inner = (line for cell in cells for line in cell.splitlines()[1:])
    return any(
        line.count(separator) >= max(1, len(cells) - 1)
        and re.search(r"\d", line)
        and start(line) == start(cells[0])
        for line in inner
    )


def _split_each(lines: list[str], separator: str) -> Iterator[Line]:
    """Leniently, for finding the header: a stray quote in a title must not hide it."""
    for index, line in enumerate(lines):
        # A header cell may hold a line break.
        text = "".join(lines[index : index + 8]) if line.count('"') % 2 else line
        reader = csv.reader(io.StringIO(text[:100_000]), delimiter=separator, skipinitialspace=True)
        yield index + 1, next(reader, [])
