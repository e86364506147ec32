"""Names and numbers as people read and write them."""

import functools
import math
import unicodedata


class Best(str):
    """The cell of a table with its column's best value."""


@functools.lru_cache(maxsize=2**17)  # the names of many sites come again and again
def plain(name: str) -> str:
    """A name without the differences that people do not mean."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def name_of(value: object) -> str:
    """A cell's value as a name. The number 7.0 is named 7."""
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def number(value: float, digits: int = 3) -> str:
    """So many significant digits, without an exponent for everyday sizes."""
    if not math.isfinite(value):
        return "undefined"
    if value and not 1e-5 <= abs(value) < 1e7:
        return f"{value:.{digits - 1}e}"
    decimals = digits - 1 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:.{max(0, decimals)}f}"
