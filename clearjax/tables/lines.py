"""The lines of a text or a sheet, split into cells and held in Arrow."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clearjax.tables.cells import Column, limit_cells
from clearjax.tables.forms import STRING, Text

CHUNK = 2000  # lines that are Python objects at one time

Line = tuple[int, list[str]]  # its number and its cells


class Stored(str):
    """A cell that a sheet stored as a number."""


class Lines(NamedTuple):
    """Lines of any widths, with their cells end to end."""

    cells: pa.Array
    starts: np.ndarray  # of each line among the cells
    widths: np.ndarray
    numbers: np.ndarray  # where each line stands in the file
    stored: np.ndarray | None = None  # for each cell of a sheet, its number or NaN

    @classmethod
    def collect(cls, lines: Iterator[Line]) -> "Lines":
        texts, stored = [pa.array([], STRING)], [np.empty(0)]
        widths: list[int] = []
        numbers: list[int] = []
        size = 0
        while chunk := list(islice(lines, CHUNK)):
            cells = [cell for _, line in chunk for cell in line]
            size += len(cells)
            limit_cells(size, 1)
            texts.append(pa.array(cells, STRING))
            stored.append(np.array([float(c) if type(c) is Stored else np.nan for c in cells]))
            numbers += [number for number, _ in chunk]
            widths += [len(line) for _, line in chunk]
        counts = np.array(widths, int)
        starts = counts.cumsum() - counts
        return cls(
            pa.concat_arrays(texts), starts, counts, np.array(numbers, int), np.hstack(stored)
        )

    def only(self, which: np.ndarray | slice) -> "Lines":
        return self._replace(
            starts=self.starts[which], widths=self.widths[which], numbers=self.numbers[which]
        )

    def untrimmed(self, index: int) -> list[str]:
        return self.cells.slice(self.starts[index], self.widths[index]).to_pylist()

    def line(self, index: int) -> list[str]:
        return [cell.strip() for cell in self.untrimmed(index)]

    def column(self, place: int) -> Column:
        """Empty in the lines that end before it."""
        positions = pa.array(self.starts + place, mask=self.widths <= place)
        text = Text(self.cells.take(positions).fill_null("")).trimmed()
        if self.stored is None:
            return Column(text)
        return Column(text, pc.take(self.stored, positions).to_numpy(zero_copy_only=False))

    def overflow(self, width: int) -> np.ndarray:
        """Which lines hold anything beyond that many cells."""
        if (self.widths <= width).all():
            return np.zeros(len(self.widths), bool)
        filled = np.asarray(pc.not_equal(pc.utf8_trim_whitespace(self.cells), ""))
        before = np.append(0, filled.cumsum())
        ends = self.starts + self.widths
        return before[ends] > before[np.minimum(self.starts + width, ends)]
