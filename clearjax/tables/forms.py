"""A cell's form is its text with every digit as 1: that of 2024-03-13 is 1111-11-11.

A long column has few forms. So a spelling is judged once for each form, which covers every cell
where a sample would not, and the cells are converted as whole arrays.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

STRING = pa.large_string()
CACHED = 2**18  # bytes that are worked on at a time, so that they stay in the processor's cache


class Alike(NamedTuple):
    """Cells of one form, which their digits tell apart."""

    form: str
    rows: np.ndarray
    digits: np.ndarray  # (digits of the form, rows)

    def part(self, start: int, stop: int) -> "Alike":
        """What stands between two places of the form."""
        first, last = self.form[:start].count("1"), self.form[:stop].count("1")
        return Alike(self.form[start:stop], self.rows, self.digits[first:last])

    def number(self) -> np.ndarray:
        """Each cell's digits as one number; 0 if there are none."""
        total = np.zeros(len(self.rows), "int32" if len(self.digits) < 9 else "int64")
        for digit in self.digits:
            total *= 10
            total += digit
        return total

    def distinct(self) -> tuple["Alike", np.ndarray]:
        """Each cell where it first appears, and the place of every cell among those."""
        numbers = self.number()
        runs = np.flatnonzero(np.append(True, numbers[1:] != numbers[:-1]))  # of equal cells
        places, _ = pd.factorize(numbers[runs])
        first = runs[np.flatnonzero(np.diff(np.maximum.accumulate(places), prepend=-1))]
        distinct = Alike(self.form, self.rows[first], self.digits[:, first])
        return distinct, np.repeat(places, np.diff(runs, append=len(numbers)))

    def cell(self, index: int) -> str:
        digits = iter(self.digits[:, index])
        return "".join(str(next(digits)) if mark == "1" else mark for mark in self.form)


class Text:
    """Cells without nulls, and their forms."""

    def __init__(self, cells: pa.Array) -> None:
        self.cells = cells

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def forms(self) -> pa.DictionaryArray:
        validity, offsets, content = self.cells.buffers()
        buffers = [validity, offsets, pa.py_buffer(_as_ones(np.frombuffer(content, np.uint8)))]
        forms = pa.Array.from_buffers(STRING, len(self), buffers, offset=self.cells.offset)
        return forms.dictionary_encode()

    def take(self, rows: np.ndarray) -> "Text":
        """The cells of `rows`, which rise."""
        if len(rows) == len(self):
            return self
        taken = Text(self.cells.take(rows))
        taken.forms = self.forms.take(rows)
        return taken

    def having(self, pattern: str) -> np.ndarray:
        """Which cells hold a pattern in which all digits are alike."""
        return self.each(matches(self.forms.dictionary, pattern))

    def each(self, verdicts: np.ndarray) -> np.ndarray:
        """From a verdict on each form, that on each cell."""
        if verdicts.any():
            return verdicts.take(self.forms.indices)
        return np.zeros(len(self), bool)

    def replace(self, pattern: str, replacement: str) -> "Text":
        if not self.having(pattern).any():
            return self
        return Text(pc.replace_substring_regex(self.cells, pattern, replacement))

    def trimmed(self) -> "Text":
        forms = self.forms.dictionary
        if pc.utf8_trim_whitespace(forms).equals(forms):
            return self
        return Text(pc.utf8_trim_whitespace(self.cells))

    def by_form(self) -> Iterator[Alike]:
        codes = self.forms.indices.to_numpy()
        groups = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum())
        for form, rows in zip(self.forms.dictionary.to_pylist(), groups, strict=False):
            if len(rows):
                # Cells of one form have one length, so their bytes make a matrix.
                letters = content_of(self.take(rows).cells).reshape(len(rows), -1)
                is_digit = np.frombuffer(form.encode(), np.uint8) == ord("1")
                yield Alike(form, rows, letters.T[is_digit] - ord("0"))


def _as_ones(letters: np.ndarray) -> np.ndarray:
    """With each digit as 1. Quicker than `bytes.translate`, and other threads can run."""
    ones = letters.copy()
    for block in np.array_split(ones, 1 + len(ones) // CACHED):
        is_digit = (block >= ord("0")) & (block <= ord("9"))
        block -= (block - ord("1")) * is_digit  # several times as quick as a masked assignment
    return ones


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    """Which cells hold the pattern somewhere."""
    return np.asarray(pc.match_substring_regex(cells, pattern))


def content_of(cells: pa.Array) -> np.ndarray:
    """The bytes of the cells, end to end."""
    _, offsets, content = cells.buffers()
    bounds = np.frombuffer(offsets, np.int64)[cells.offset :]
    return np.frombuffer(content, np.uint8)[bounds[0] : bounds[len(cells)]]
