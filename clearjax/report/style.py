"""What all figures share: size, colours, and how they are saved."""

import io
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from clearjax.methods import ALIASES, BUILT_IN

# Inches: a column of a paper, and still legible on a phone.
WIDTH = 5.2
RC: dict[Any, Any] = {
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "text.parse_math": False,  # a $ in a name is text
    "pdf.fonttype": 42,
}
# Okabe and Ito's colours, then Paul Tol's muted ones; both sets suit colour-blind readers.
COLOURS = (
    *("#555555", "#E69F00", "#56B4E9", "#0072B2", "#D55E00", "#009E73", "#CC79A7"),
    *("#332288", "#882255", "#999933", "#44AA99", "#AAAAAA", "#AA4499", "#117733"),
)
MARKERS = "sv^oDPX<>p*hd8"
# The ticks within a decade, by the ratio of an axis's ends above which they are enough.
LOG_TICKS = {300: (1,), 30: (1, 3), 5: (1, 2, 5)}

_places: ContextVar[dict[str, int]] = ContextVar("places")


class NotebookFigure(Figure):
    """A notebook shows it although pyplot, which does not know it, has set up no display."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png", dpi=110)
        return png.getvalue()


class Chart(NamedTuple):
    """A figure with its texts."""

    name: str  # of its files
    title: str
    caption: str
    figure: Figure


def colour(method: str) -> str:
    return COLOURS[_places.get()[method] % len(COLOURS)]


def marker(method: str) -> str:
    return MARKERS[_places.get()[method] % len(MARKERS)]


def panels(rows: int, height: float, columns: int = 1, **options: Any) -> tuple[Figure, Any]:
    """A figure and a flat array of its axes. `height` is that of one row, in inches."""
    figure = NotebookFigure(figsize=(WIDTH, rows * height + 0.5), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options).ravel()


def label(name: object) -> str:
    """A name that is short and printable enough for a figure."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    return text if len(text) <= 28 else f"{text[:13]}…{text[-14:]}"


def plain_log_ticks(axis: Any, values: Any) -> None:
    positive = np.asarray(values)[np.asarray(values) > 0]
    span = positive.max() / positive.min() if positive.size else 1
    steps = next((steps for least, steps in LOG_TICKS.items() if span > least), range(1, 10))
    axis.set_major_locator(LogLocator(subs=tuple(steps)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def rendered(figure: Figure) -> dict[str, bytes]:
    """By file extension."""
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=170)
    figure.set_layout_engine("none")  # laying out is the slow part, and it is done
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return {"png": png.getvalue(), "pdf": pdf.getvalue()}


@contextmanager
def applied(methods: Sequence[str] = ()) -> Iterator[None]:
    """Figures are made in here. Matplotlib's own settings are as before afterwards."""
    with matplotlib.rc_context(RC), of_methods(methods):
        yield


@contextmanager
def of_methods(methods: Sequence[str]) -> Iterator[None]:
    """Our first methods keep their colours. Later ones take those that the study leaves free."""
    ours = {name: place for place, name in enumerate(list(BUILT_IN)[: len(COLOURS)])}
    places = {m: ours[ALIASES.get(m, m)] for m in methods if ALIASES.get(m, m) in ours}
    unused = [
        place for place in (*range(5, len(COLOURS)), *range(5)) if place not in places.values()
    ]
    others = [method for method in dict.fromkeys(methods) if method not in places]
    token = _places.set(
        places | dict(zip(others, itertools.chain(unused, itertools.count()), strict=False))
    )
    try:
        yield
    finally:
        _places.reset(token)
