"""Numbers as people write them: decimal commas, thousands marks, and words for "missing"."""

from collections.abc import Collection
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = {
    *("", "na", "n/a", "n.a.", "n.a", "nan", "-nan", "nat", "null", "none", "nil", "missing"),
    *("n/e", "n.e.", "n/d", "n.d.", "n/v", "n.v.", "k.a.", "no data", "not available"),
    *("-", "--", "---", "–", "—", "?", ".", "<na>", "(null)", "\\n"),
    *("#n/a", "#na", "#nv", "#value!", "#div/0!", "#num!", "#ref!", "#null!"),
}
DECIMAL_MARKS = {"point": ".", "comma": ","}
_THOUSANDS = {"point": ",", "comma": "."}
_GAPS = "'’ \u00a0\u202f\u2009"

Text: TypeAlias = pa.ChunkedArray


def _pattern(decimal: str) -> str:
    mark, group = f"[{DECIMAL_MARKS[decimal]}]", f"[{_THOUSANDS[decimal]}{_GAPS}]"
    whole = rf"([1-9]\d{{0,2}}({group}\d\d)*({group}\d{{3}})+|\d+)"
    return rf"(?i)^-?(({whole}({mark}\d*)?|{mark}\d+)(e[+-]?\d+)?|inf(inity)?)$"


def without_missing(cells: Text, markers: Collection[str]) -> Text:
    """Null where a cell says that it has no value."""
    words = pa.array([*MISSING, *(marker.strip().lower() for marker in markers)])
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), words), None, cells)


def bare(cells: Text) -> Text:
    """Without currency and percent signs, and with every minus as a hyphen in front."""
    if not pc.any(pc.match_substring_regex(cells, r"[$€£%−(]|^[+']|-$")).as_py():
        return cells
    cells = pc.replace_substring_regex(cells, "[\\s\u00a0]*[$€£%][\\s\u00a0]*|^[+']", "")
    return pc.replace_substring_regex(cells, r"^−(.*)$|^\((.*)\)$|^(.*)-$", r"-\1\2\3")


def readable(cells: Text, decimal: str) -> np.ndarray:
    """Which cells are numbers, or null, when this is the decimal mark."""
    return pc.match_substring_regex(cells, _pattern(decimal)).fill_null(True).to_numpy()


def has(cells: Text, mark: str) -> np.ndarray:
    """For each cell that is not null."""
    return pc.match_substring(cells.drop_null(), mark).to_numpy()


def to_floats(cells: Text, decimal: str) -> np.ndarray:
    if decimal == "point":
        try:
            return cells.cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            pass  # it has thousands marks
    cells = pc.replace_substring_regex(cells, f"[{_THOUSANDS[decimal]}{_GAPS}]", "")
    return pc.replace_substring(cells, ",", ".").cast(pa.float64()).to_numpy()


def marker_values(markers: Collection[str]) -> list[float]:
    """So that --missing=-200 also catches -200.0 and -200,0."""
    cells = pa.chunked_array([list(markers)], pa.string())
    return to_floats(cells.filter(pa.array(readable(cells, "point"), pa.bool_())), "point").tolist()
