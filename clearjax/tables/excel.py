"""From a workbook to the cells of one sheet."""

import zipfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from clearjax.core.errors import InputError
from clearjax.core.text import plain
from clearjax.tables.cells import Cells, limit_bytes
from clearjax.tables.layout import HEADER_WITHIN, find_header, gather
from clearjax.tables.lines import Line, Lines, Stored


def excel_cells(path: Path, known: set[str], title: str) -> Cells:
    """The cells of the sheet of that title, or of the first visible one with a `known` name."""
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        limit_bytes(sum(part.file_size for part in archive.infolist()))
        if "[Content_Types].xml" not in archive.namelist():
            raise InputError("it is a zip archive but no Excel workbook; unpack it")
    try:
        with path.open("rb") as file:  # given a path, openpyxl goes by its suffix
            book = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            if title:
                sheets = [sheet for sheet in book if plain(sheet.title) == plain(title)]
            else:
                sheets = [sheet for sheet in book if sheet.sheet_state == "visible"]
            if not sheets:
                titles = ", ".join(sheet.title for sheet in book)
                raise InputError(f"--sheet must be one of {titles}, not {title!r}")
            headers = {s: find_header(islice(_lines(s), HEADER_WITHIN), known) for s in sheets}
            sheet = max(sheets, key=lambda s: (headers[s].among_others, headers[s].found))
            above = headers[sheet].above
            cells = gather(Lines.collect(islice(_lines(sheet), above, None)), above)
    except InputError:
        raise
    except (LookupError, ValueError, TypeError, OSError, SyntaxError, RuntimeError) as error:
        raise InputError(f"it cannot be read as an Excel workbook: {error}") from None
    cells.ignored[f"sheet(s) other than {sheet.title!r}"] = len(book) - 1
    return cells


def _lines(sheet: Any) -> Iterator[Line]:
    sheet.reset_dimensions()  # some programs write a wrong one
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        yield number, [*map(_text, row)]


def _text(value: object) -> str:
    if value in (timedelta(days=1), datetime(1900, 1, 1)):  # as Excel stores it
        return "24:00"
    if type(value) in (int, float):
        return Stored(value)
    return "" if value is None else str(value)
