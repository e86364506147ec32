"""Numbers as people write them: decimal commas, thousands marks, and words for "missing"."""

from collections.abc import Collection
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clearjax.tables.forms import STRING, Text, matches

MISSING = {
    *("", "na", "n/a", "n.a.", "n.a", "nan", "-nan", "nat", "null", "none", "nil", "missing"),
    *("n/e", "n.e.", "n/d", "n.d.", "n/v", "n.v.", "k.a.", "no data", "not available"),
    *("-", "--", "---", "–", "—", "?", ".", "<na>", "(null)", "\\n"),
    *("#n/a", "#na", "#nv", "#value!", "#div/0!", "#num!", "#ref!", "#null!"),
}
DECIMAL_MARKS = {"point": ".", "comma": ","}
_GAPS = "'’ \u00a0\u202f\u2009"
_THOUSANDS = {"point": "," + _GAPS, "comma": "." + _GAPS}


class Numerals:
    """Cells, none of them missing, as the numbers that they may spell."""

    def __init__(self, text: Text) -> None:
        # Without currency and percent signs, and with every minus as a hyphen in front.
        text = text.replace("[\\s\u00a0]*[$€£%][\\s\u00a0]*|^[+']", "")
        self.text = text.replace(r"^−(.*)$|^\((.*)\)$|^(.*)-$", r"-\1\2\3")

    @cached_property
    def readable(self) -> dict[str, np.ndarray]:
        """For each decimal mark, which cells are numbers with it."""
        readable = {decimal: self.text.having(_pattern(decimal)) for decimal in DECIMAL_MARKS}
        for decimal, fine in readable.items():
            grouped = fine & self.text.having(f"[{_THOUSANDS[decimal]}]")
            if grouped.any():  # 0,123 has the form of 1,234, but no thousands mark
                zeros = (pc.starts_with(self.text.cells, start) for start in ("0", "-0"))
                fine &= ~(grouped & np.asarray(pc.or_(*zeros)))
        return readable

    @property
    def words(self) -> np.ndarray:
        """Which cells are no number with either mark."""
        return ~(self.readable["point"] | self.readable["comma"])

    @property
    def decimals(self) -> list[str]:
        """The marks with which every cell is a number."""
        return [decimal for decimal, fine in self.readable.items() if fine.all()]

    def floats(self, decimal: str) -> np.ndarray:
        cells = self.text.replace(f"[{_THOUSANDS[decimal]}]", "").cells
        if decimal == "comma":
            cells = pc.replace_substring(cells, ",", ".")
        return cells.cast(pa.float64()).to_numpy()


def is_missing(text: Text, markers: Collection[str]) -> np.ndarray:
    """Which cells say that they have no value."""
    words = Text(pa.array([*MISSING, *(marker.strip().lower() for marker in markers)], STRING))
    missing = text.each(_is_among(text.forms.dictionary, words.forms.dictionary))
    missing[missing] = _is_among(text.cells.filter(missing), words.cells)  # the digits count too
    return missing


def marker_values(markers: Collection[str]) -> np.ndarray:
    """The markers that are numbers, so that --missing=-200 also catches -200.0 and -200,0."""
    cells = pa.array(markers, STRING)
    return Numerals(Text(cells.filter(matches(cells, _pattern("point"))))).floats("point")


def _is_among(cells: pa.Array, words: pa.Array) -> np.ndarray:
    return np.asarray(pc.is_in(pc.utf8_lower(cells), words))


def _pattern(decimal: str) -> str:
    mark, group = f"[{DECIMAL_MARKS[decimal]}]", f"[{_THOUSANDS[decimal]}]"
    whole = rf"([1-9]\d{{0,2}}({group}\d\d)*({group}\d{{3}})+|\d+)"
    return rf"(?i)^-?(({whole}({mark}\d*)?|{mark}\d+)(e[+-]?\d+)?|inf(inity)?)$"
