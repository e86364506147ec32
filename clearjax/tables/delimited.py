"""From delimited text to its cells: the encoding, the separator and quotes."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clearjax.core.errors import InputError
from clearjax.tables.cells import Cells, limit_bytes, limit_cells
from clearjax.tables.forms import CACHED, STRING, content_of, matches
from clearjax.tables.layout import HEADER_WITHIN, find_header, gather
from clearjax.tables.lines import Line, Lines

LONGEST_LINE = 10**6
TOO_LONG = f"a line is longer than the limit of {LONGEST_LINE:,} characters"
FORMATS = "CSV, TSV, gzip, Excel and Parquet can be read"
SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}


def limit_text(parts: Iterable[bytes]) -> None:
    """Refuses too large a text, keeping none of it: a small file may unpack to any size."""
    size = cells = 0
    for part in parts:
        lines = _count(part, "\n") or _count(part, "\r")
        if not lines and len(part) >= 4 * LONGEST_LINE:
            raise InputError(TOO_LONG)
        marks = (_count(part, mark) for mark in "\t;|," if ord(mark) in part)
        size += len(part)
        cells += lines + min(marks, default=0)
        limit_bytes(size)
        limit_cells(cells, 1)


def text_cells(data: bytes, known: set[str], encoding: str) -> Cells:
    """The cells of a text, by the separator that gives the most convincing header."""
    lines, encoding = _decoded_lines(data, encoding)
    sample = [line + "\n" for line in lines[:HEADER_WITHIN].to_pylist()]
    # One that is not there leaves each line whole, so the first such stands for them all.
    absent = [s for s in SEPARATORS if not any(s in line for line in sample)]
    tried = [s for s in SEPARATORS if s not in absent[1:]]
    headers = {s: find_header(_split_each(sample, s), known) for s in tried}
    in_header = {s: s in "".join(sample[header.above :][:1]) for s, header in headers.items()}
    separator = max(
        headers, key=lambda s: (headers[s].among_others, s != " ", headers[s], in_header[s])
    )
    above = headers[separator].above
    cells = gather(_split(lines[above:], separator, above), above)
    return cells._replace(separator=separator, encoding=encoding)


def _decoded_lines(data: bytes, encoding: str) -> tuple[pa.Array, str]:
    """The trimmed lines, and the encoding that gave them."""
    data, encoding = _as_utf_8(data, encoding)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    bounds = pa.py_buffer(np.array([0, len(data)], np.int64))
    text = pa.Array.from_buffers(STRING, 1, [None, bounds, pa.py_buffer(data)])  # with no copy
    lines = pc.split_pattern(text, "\n").flatten()
    if lines[-1].as_py() == "":
        lines = lines[:-1]
    long = lines.filter(pc.greater_equal(pc.binary_length(lines), LONGEST_LINE))
    if any(len(line) >= LONGEST_LINE for line in long.to_pylist()):
        raise InputError(TOO_LONG)
    return pc.ascii_trim(lines, " \x1a"), encoding


def _as_utf_8(data: bytes, given: str) -> tuple[bytes, str]:
    """The text without a byte-order mark, and the encoding that it had."""
    if not given and data.isascii() and b"\0" not in data:
        return data, "utf_8"
    is_utf_16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    usual = ["utf_16"] if is_utf_16 else ["utf_8", "cp1252"]
    for encoding in [given] if given else usual:
        try:
            text = data.decode(encoding).removeprefix("\ufeff").encode()
        except LookupError:
            raise InputError(f"--encoding looks like utf-8 or cp1250, not {given!r}") from None
        except UnicodeError:
            continue
        if b"\0" not in text[:LONGEST_LINE]:
            return text, codecs.lookup(encoding).name.replace("-", "_")
    raise InputError(
        f"it is not text in {given or 'utf_8 or utf_16 or cp1252'}; pass --encoding for another. "
        + FORMATS
    )


def _split(lines: pa.Array, separator: str, above: int) -> Lines:
    """Arrow cuts the lines at each separator, except where quotes hide one or a line break."""
    cut = pc.replace_substring_regex(lines, " +", " ") if separator == " " else lines
    quoted = np.empty(0, int)
    if _count(content_of(lines), '"'):
        cell = f'( *"[^"{separator}]*"|[^"{separator}]*)'
        quoted = np.flatnonzero(~matches(cut, f"^{cell}([{separator}]{cell})*$"))
        cut = pc.replace_substring(cut, '"', "")
    limit_cells(_count(content_of(cut), separator), 1)
    split = pc.split_pattern(cut, separator)
    cells, offsets = split.flatten(), split.offsets.to_numpy().astype(int)
    starts, widths = offsets[:-1].copy(), np.diff(offsets)
    inside = np.zeros(len(lines), bool)
    if quoted.size:
        records = Lines.collect(_records(lines, quoted, inside, separator, above))
        first = records.numbers - above - 1
        starts[first], widths[first] = len(cells) + records.starts, records.widths
        cells = pa.concat_arrays([cells, records.cells])
    return Lines(cells, starts, widths, above + 1 + np.arange(len(lines))).only(~inside)


def _records(
    lines: pa.Array, firsts: np.ndarray, inside: np.ndarray, separator: str, above: int
) -> Iterator[Line]:
    """The quoted records that start at `firsts`. Marks their further lines in `inside`."""
    for first in firsts.tolist():
        if inside[first]:
            continue
        onward = (lines[index].as_py() + "\n" for index in range(first, len(lines)))
        reader = csv.reader(onward, delimiter=separator, skipinitialspace=True)
        number = above + first + 1
        try:
            cells = next(reader)
        except csv.Error as error:
            raise InputError(f"line {number:,}: {error}") from None
        if reader.line_num > 1:
            # An unclosed quote would swallow the rows after it without a word.
            if _swallows_rows(cells, separator):
                raise InputError(f"line {number:,}: a quote is not closed")
            inside[first + 1 : first + reader.line_num] = True
        yield number, cells


def _swallows_rows(cells: list[str], separator: str) -> bool:
    """Whether a cell's further lines are rows: they start as its own does, and hold numbers."""

    def start(line: str) -> str:
        return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", line.partition(separator)[0]))

    inner = (line for cell in cells for line in cell.splitlines()[1:])
    return any(
        line.count(separator) >= max(1, len(cells) - 1)
        and re.search(r"\d", line)
        and start(line) == start(cells[0])
        for line in inner
    )


def _count(content: bytes | np.ndarray, mark: str) -> int:
    letters = np.frombuffer(content, np.uint8)
    blocks = np.array_split(letters, 1 + len(letters) // CACHED)
    return sum(int(np.count_nonzero(block == ord(mark))) for block in blocks)


def _split_each(lines: list[str], separator: str) -> Iterator[Line]:
    """Each line on its own, so that a stray quote in a title does not hide the header."""
    for index, line in enumerate(lines):
        # A header cell may hold a line break.
        text = "".join(lines[index : index + 8]) if line.count('"') % 2 else line
        reader = csv.reader(io.StringIO(text[:100_000]), delimiter=separator, skipinitialspace=True)
        yield index + 1, next(reader, [])
