"""From a file to named columns of cells: formats, encodings, separators and the header."""

import csv
import gzip
import io
import itertools
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from clearjax.core.errors import InputError
from clearjax.core.text import plain

MAX_BYTES, MAX_COLUMNS, MAX_CELLS = 4 * 10**9, 2000, 2 * 10**8
HEADER_WITHIN, LONGEST_LINE = 200, 10**6
# With more candidates than these, short files are misread.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
CHUNK_CELLS = 200_000
SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
SUMMARY_ROW = re.compile(r"(grand )?(total|sum|summe|mean|average)s?:?", re.IGNORECASE)

LEGEND = re.compile(r"[^\W\d][^:=]*(:| =) ")  # such as "wind: speed, in m/s"

Line = tuple[int, list[str]]  # its number and its cells


class Cells(NamedTuple):
    columns: dict[str, pa.ChunkedArray]  # trimmed text, or Parquet's numbers
    lines: np.ndarray  # where each row stands in the file
    separator: str  # empty for Excel and Parquet
    ignored: Counter[str]  # lines that were no rows, by kind
    encoding: str = ""


def read_cells(path: Path, known_names: Collection[str], encoding: str) -> Cells:
    """The header is the line that holds one of `known_names`; whatever is above it is ignored."""
    if path.is_dir() or not path.exists():
        raise InputError(
            f"{path} {'is a folder, not a file' if path.is_dir() else 'does not exist'}"
        )
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path.name} is larger than the limit of {MAX_BYTES / 1e9:g} GB")
    with path.open("rb") as file:
        magic = file.read(4)
    known = {plain(name) for name in known_names}
    try:
        if magic == b"PAR1":
            return _parquet(path)
        if magic == b"PK\x03\x04":
            return _excel(path, known)
        if magic == b"\xd0\xcf\x11\xe0":
            raise InputError("it is in the old .xls format; save it as .xlsx or CSV")
        if not magic.startswith(b"\x1f\x8b"):
            return _text(path.read_bytes(), known, encoding)
        with gzip.open(path) as content:
            _refuse_large(content.seek(MAX_BYTES + 1))  # which unpacks, but keeps nothing
            content.seek(0)
            return _text(content.read(), known, encoding)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    except (EOFError, gzip.BadGzipFile, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} is cut off or damaged: {error}") from None


def _refuse_large(unpacked: int) -> None:
    if unpacked > MAX_BYTES:
        raise InputError(f"unpacked, it is larger than the limit of {MAX_BYTES / 1e9:g} GB")


def _text(data: bytes, known: set[str], encoding: str) -> Cells:
    encodings = [encoding] if encoding else ENCODINGS
    text = charset_normalizer.from_bytes(data, cp_isolation=encodings).best()
    if text is None or "\0" in str(text)[:LONGEST_LINE]:
        raise InputError(
            f"it is not text in {' or '.join(encodings)}; pass --encoding for another. "
            "CSV, TSV, gzip, Excel and Parquet can be read"
        )
    sample = "".join(itertools.islice(_lines(str(text)), HEADER_WITHIN))
    headers = {s: _header(_split_each(sample, s), known) for s in SEPARATORS}
    separator = max(headers, key=lambda s: (headers[s][0][0], s != " ", *headers[s][0]))
    above = headers[separator][1] - 1
    rest = itertools.islice(_lines(str(text)), above, None)
    cells = _gather(_split(rest, separator, above), separator, above)
    return cells._replace(encoding=text.encoding)


def _lines(text: str) -> Iterator[str]:
    for line in re.finditer(r"(?!\Z)([^\r\n]*)(\r\n?|\n|\Z)", text):
        if line.end() - line.start() > LONGEST_LINE:
            raise InputError(f"a line is longer than the limit of {LONGEST_LINE:,} characters")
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
    """Unlike a remark of several lines, they run to the end or start as their own row does."""

    def start(line: str) -> str:
        return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", line.partition(separator)[0]))

    inner = [line for cell in cells for line in cell.splitlines()[1:]]
    rows = (line for line in inner if line.count(separator) >= max(2, len(cells) - 1))
    return any(cells[-1].endswith("\n") or start(row) == start(cells[0]) for row in rows)


def _split_each(sample: str, separator: str) -> list[Line]:
    """Leniently, for finding the header: a stray quote in a title must not hide it."""
    lines = sample.split("\n")[:-1]
    split = []
    for index, line in enumerate(lines):
        # A header cell may hold a line break.
        text = "\n".join(lines[index : index + 8]) if line.count('"') % 2 else line
        reader = csv.reader(io.StringIO(text[:100_000]), delimiter=separator, skipinitialspace=True)
        split.append((index + 1, next(reader, [])))
    return split


def _header(lines: Iterable[Line], known: set[str]) -> tuple[tuple[Any, ...], int]:
    """How convincing the best header among these lines is, and its line number."""

    def merit(line: Line) -> tuple[Any, ...]:
        number, cells = line
        names = [plain(cell).lstrip("# ") for cell in cells if cell.strip()]
        found = bool(known.intersection([*names, *map(plain, cells)]))
        words = sum(any(map(str.isalpha, name)) for name in names)
        commented = bool(cells) and cells[0].startswith("#")
        width = len(names) if found else words
        return found and len(names) > 1, found, width, not commented, -number

    best = max(lines, key=merit, default=None)
    if best is None:
        raise InputError("it is empty")
    return merit(best), best[0]


def _gather(lines: Iterator[Line], separator: str, above: int) -> Cells:
    _, header = next(lines)
    if len(header) > MAX_COLUMNS:
        raise InputError(f"it has {len(header):,} columns; the limit is {MAX_COLUMNS:,}")
    ignored = Counter({"line(s) above the header": above})
    rows, chunks = _rows(lines, header, ignored), list[list[pa.Array]]()
    numbers: list[int] = []
    while chunk := list(itertools.islice(rows, CHUNK_CELLS // max(1, len(header)))):
        new_numbers, cells = zip(*chunk, strict=True)
        numbers += new_numbers
        if len(numbers) * len(header) > MAX_CELLS:
            raise InputError(f"it has more than the limit of {MAX_CELLS:,} cells")
        columns = zip(*cells, strict=True)
        chunks.append([pc.utf8_trim_whitespace(pa.array(c, pa.string())) for c in columns])
    if not chunks:
        raise InputError("it has no rows below its header")
    names = [header[0].removeprefix("# "), *header[1:]]
    whole = (pa.chunked_array(column) for column in zip(*chunks, strict=True))
    return Cells(_named(names, whole), np.array(numbers), separator, +ignored)


def _rows(lines: Iterator[Line], header: list[str], ignored: Counter[str]) -> Iterator[Line]:
    width = len(header)
    named = max((index + 1 for index, name in enumerate(header) if name.strip()), default=0)
    graded = False  # whether the word "average" may be a value of the first column
    for number, cells in lines:
        first = next(filter(None, map(str.strip, cells)), "")
        if not first:
            ignored["empty row(s)"] += 1
        elif cells == header:
            ignored["repeated header(s)"] += 1
        elif _is_remark(first, cells, width) or _is_summary(first, cells, graded):
            ignored["comment or summary line(s)"] += 1
        elif len(cells) > width and "".join(cells[width:]).strip():
            raise InputError(f"line {number:,} has {len(cells)} cells and the header {width}")
        elif len(cells) == width:
            graded = first[0].isalpha() and not any(map(str.isdigit, first))
            yield number, cells
        else:
            ignored["missing cell(s) at the end of a row"] += max(0, named - len(cells))
            yield number, (cells + [""] * width)[:width]


def _is_remark(first: str, cells: list[str], width: int) -> bool:
    if first[0].isdigit():
        return False
    filled = [cell for cell in cells if cell.strip()]
    alone = width > 2 and first[0].isalpha() and len(filled) == 1
    legend = (
        len(filled) < width
        and not any(map(str.isdigit, "".join(cells[1:])))
        and LEGEND.match(first)
    )
    comment = first.startswith("# ") or (first.startswith("#") and len(cells) != width)
    return bool(alone or legend or comment)


def _is_summary(first: str, cells: list[str], graded: bool) -> bool:
    word = SUMMARY_ROW.fullmatch(first)
    return bool(word and "" in cells and not (graded and word[2].lower() in ("mean", "average")))


def _named(names: list[str], columns: Iterable[pa.ChunkedArray]) -> dict[str, pa.ChunkedArray]:
    named: dict[str, pa.ChunkedArray] = {}
    for position, (given, column) in enumerate(zip(names, columns, strict=True), 1):
        name = " ".join(given.split())
        if not name and not pc.any(pc.not_equal(column.cast(pa.string()), "")).as_py():
            continue
        if name in named and not named[name].equals(column):
            raise InputError(f"two different columns are named {name!r}; rename one")
        named[name or f"column {position}"] = column
    return named


def _excel(path: Path, known: set[str]) -> Cells:
    import openpyxl

    def lines(sheet: Any) -> Iterator[Line]:
        sheet.reset_dimensions()  # some programs write a wrong one
        for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
            yield number, ["" if value is None else str(value) for value in row]

    with zipfile.ZipFile(path) as archive:
        _refuse_large(sum(part.file_size for part in archive.infolist()))
    with path.open("rb") as file:
        try:
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        except (KeyError, ValueError, OSError):
            raise InputError("it is a zip archive but no Excel workbook; unpack it") from None
        sheets.sort(key=lambda sheet: sheet.sheet_state != "visible")
        starts = ([*itertools.islice(lines(sheet), HEADER_WITHIN)] or [(1, [])] for sheet in sheets)
        headers = [_header(start, known) for start in starts]
        chosen = max(range(len(sheets)), key=lambda index: headers[index][0][:2])
        above = headers[chosen][1] - 1
        cells = _gather(itertools.islice(lines(sheets[chosen]), above, None), "", above)
    if len(sheets) > 1:
        cells.ignored[f"sheet(s) other than {sheets[chosen].title!r}"] = len(sheets) - 1
    return cells


def frame_cells(frame: pd.DataFrame) -> Cells:
    """An index that has a name or holds times counts as a column."""
    if any(frame.index.names) or isinstance(frame.index, pd.DatetimeIndex):
        frame = frame.reset_index(allow_duplicates=True)
    if frame.empty:
        raise InputError("the data frame is empty")

    def arrow(column: pd.Series) -> pa.ChunkedArray:
        values = column.infer_objects()
        plain_type = values.dtype.kind in "biufM"
        return _simple(
            pa.chunked_array([pa.array(values if plain_type else values.astype("string"))])
        )

    columns = (arrow(column) for _, column in frame.items())
    return Cells(_named([*map(str, frame)], columns), np.arange(1, len(frame) + 1), "", Counter())


def _simple(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column
    return pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")


def _parquet(path: Path) -> Cells:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(path)
        rows, columns = file.metadata.num_rows, file.metadata.num_columns
        if columns > MAX_COLUMNS or not 0 < rows * columns <= MAX_CELLS:
            limits = f"the limits are {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells"
            raise InputError(f"it has {rows:,} rows of {columns:,} columns; {limits}")
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        unnamed = [name for name in index if str(name).startswith("__index_level_")]
        fields = [
            f for f in file.schema_arrow if not (f.name in unnamed and pa.types.is_integer(f.type))
        ]
        flat = [
            f.name for f in fields if not (pa.types.is_nested(f.type) or "binary" in str(f.type))
        ]
        table = file.read(flat)
        named = _named(table.column_names, map(_simple, table.columns))
    except pa.ArrowException as error:
        raise InputError(f"it cannot be read as Parquet: {error}") from None
    ignored = Counter({"column(s) of lists or bytes": len(fields) - len(flat)})
    return Cells(named, np.arange(1, rows + 1), "", +ignored)
