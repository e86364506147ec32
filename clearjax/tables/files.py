"""From a file of any format, or a data frame, to its cells."""

import gzip
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from clearjax.core.errors import InputError
from clearjax.core.text import plain
from clearjax.tables.cells import Cells, FrameColumn, limit_bytes, limit_cells, named
from clearjax.tables.delimited import FORMATS, LONGEST_LINE, limit_text, text_cells
from clearjax.tables.excel import excel_cells

OTHER_FORMATS = {
    *(".tsf", ".ts", ".arff", ".json", ".jsonl", ".ndjson", ".xml", ".html", ".pdf"),
    *(".feather", ".arrow", ".avro", ".orc", ".h5", ".hdf5", ".nc", ".grib", ".grib2"),
    *(".pkl", ".pickle", ".npy", ".npz", ".mat", ".rds", ".rda", ".rdata", ".dta", ".sav"),
    *(".sas7bdat", ".db", ".sqlite", ".ods", ".xlsb", ".numbers", ".bz2", ".xz", ".zst", ".7z"),
}


def file_cells(path: Path, known_names: Collection[str], encoding: str, sheet: str) -> Cells:
    """A file's cells. The header is the line that holds one of `known_names`."""
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a file")
    if not path.exists():
        raise InputError(f"{path} does not exist")
    with path.open("rb") as file:
        magic = file.read(4)
    known = {plain(name) for name in known_names}
    try:
        limit_bytes(path.stat().st_size)
        if (suffix := Path(path.name.lower().removesuffix(".gz")).suffix) in OTHER_FORMATS:
            raise InputError(f"{suffix} files are not read. {FORMATS}; save it as one of those")
        if magic == b"PAR1":
            return _parquet_cells(path)
        if magic == b"PK\x03\x04":
            return excel_cells(path, known, sheet)
        if magic == b"\xd0\xcf\x11\xe0":
            raise InputError("it is in the old .xls format; save it as .xlsx or CSV")
        zipped = magic.startswith(b"\x1f\x8b")
        with gzip.open(path) if zipped else path.open("rb") as content:
            limit_text(iter(lambda: content.read(4 * LONGEST_LINE), b""))
            content.seek(0)
            return text_cells(content.read(), known, encoding)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    except (EOFError, gzip.BadGzipFile, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} is cut off or damaged: {error}") from None


def frame_cells(frame: pd.DataFrame) -> Cells:
    """A data frame's cells. An index that has a name or holds times counts as a column."""
    if any(frame.index.names) or isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex):
        frame = frame.reset_index(allow_duplicates=True)
    if frame.empty:
        raise InputError("the table is empty")
    columns = named(map(str, frame), (FrameColumn(series) for _, series in frame.items()))
    return Cells(columns, np.arange(1, len(frame) + 1), Counter())


def _parquet_cells(path: Path) -> Cells:
    from pyarrow import parquet

    try:
        schema, rows = parquet.read_schema(path), parquet.read_metadata(path).num_rows
        limit_cells(rows, len(schema))
        flat = [f.name for f in schema if not (f.type.num_fields or "binary" in str(f.type))]
        stored = parquet.read_table(path, columns=flat, use_pandas_metadata=True)
        stored.validate(full=True)
        frame = stored.to_pandas()
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"it cannot be read as Parquet: {str(error)[:200]}") from None
    cells = frame_cells(frame)
    index_names = list(cells.columns)[: -len(frame.columns)]
    index = dict.fromkeys(index_names, "the stored index")
    nested = {name: "lists or bytes" for name in schema.names if name not in flat}
    return cells._replace(left_out=index | nested)
