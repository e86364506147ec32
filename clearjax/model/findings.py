"""What the screen has to say about the cells that it doubts."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from clearjax.core.notices import Notify, SuspectDataWarning
from clearjax.data.suspects import Cause
from clearjax.model.ranges import TARGET, Ranges

QUESTIONS = {
    Cause.MARKER: "a marker of missing values? Pass --missing={value:.10g}",
    Cause.UNIT: "another unit?",
    Cause.SPIKE: "a faulty reading?",
    Cause.STUCK: "a stuck sensor?",
}


class Fate(Enum):
    """What became of some suspect cells."""

    DOUBTED = auto()  # a target waits, and an input counts as missing
    LEARNED = auto()  # all the same
    LASTED = auto()  # and so they are learned now
    USED = auto()  # for a prediction, all the same


class Finding(NamedTuple):
    """Cells of one column that are suspect for one cause."""

    fate: Fate
    cause: Cause
    column: str
    lines: np.ndarray
    value: float  # a typical one
    usual: tuple[float, float]

    def describe(self, target: str, unit: str = "line") -> str:
        first, last = self.lines.min(), self.lines.max()
        where = f"{unit} {first:,}" if first == last else f"{unit}s {first:,} to {last:,}"
        rows, (low, high) = f"{len(self.lines):,} row(s)", self.usual
        if self.cause == Cause.MISTIMED:
            fault = f"the time in {where} is far after the others"
            return f"{rows} were held back: {fault}. Is that a typo?"
        value = f"{self.column or target!r} is {self.value:.6g}"
        known = f", and was {low:.6g} to {high:.6g} before" if low <= high else ""
        if self.fate == Fate.LASTED:
            return f"{rows} are learned at a new level, which has lasted: {value}{known}"
        if self.fate == Fate.LEARNED:
            return (
                f"{rows} are learned, though {value} throughout {where}: a cap, or a stuck sensor"
            )
        if self.fate == Fate.USED:
            what = "have an unusual input, which is used as it is"
        elif self.column == TARGET:
            what = "were held back"
        else:
            what = "have an input that counts as missing"
        question = QUESTIONS[self.cause].format(value=self.value)
        return f"{rows} {what}: {value} in {where}{known}. Is that {question}"


def tell_of(findings: list[Finding], target: str, notify: Notify, unit: str = "line") -> list[str]:
    """Gives a notice for each, and returns their words."""
    texts = [finding.describe(target, unit) for finding in findings]
    for finding, text in zip(findings, texts, strict=True):
        notify(text if finding.fate == Fate.LEARNED else SuspectDataWarning(text))
    return texts


def findings_of(
    fate: Fate,
    cells: np.ndarray,
    causes: np.ndarray,
    values: np.ndarray,
    lines: np.ndarray,
    ranges: Ranges,
) -> list[Finding]:
    """One for each column and cause among these of (rows, columns)."""
    findings = []
    for column in np.flatnonzero(cells.any(axis=0)):
        usual = float(ranges.pooled.low[column]), float(ranges.pooled.high[column])
        for cause in np.unique(causes[cells[:, column], column]):
            own = cells[:, column] & (causes[:, column] == cause)
            value = float(np.nanquantile(values[own, column], 0.5, method="lower"))
            name = ranges.columns[column]
            findings.append(Finding(fate, Cause(cause), name, lines[own], value, usual))
    return findings
