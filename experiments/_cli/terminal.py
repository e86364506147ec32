"""Text for a terminal. Names from users' files are never read as markup or control codes."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tqdm import tqdm

from clearjax.core.notices import Notice
from clearjax.core.text import Best
from clearjax.runtime import compiling


def printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def say(text: str = "") -> None:
    """A result, on standard output."""
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(printable(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:  # as after `| head`: the work goes on, and the rest is not shown
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def notify(notice: Notice) -> None:
    """A notice, on standard error, above the progress bar."""
    text = notice if isinstance(notice, str) else f"Warning: {notice}"
    tqdm.write(printable(text), file=sys.stderr)


def show_table(lines: Sequence[Sequence[str]]) -> None:
    """Prints aligned columns under the first line. A star marks a column's best value."""
    cells = [[_shown(cell) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in (cells[0], ["-" * width for width in widths], *cells[1:]):
        say("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def _shown(cell: str) -> str:
    text = printable(cell).replace("\n", " ")
    return f"{text} *" if isinstance(cell, Best) else text


@contextmanager
def progress_bar(total: int, unit: str = "units") -> Iterator[Callable[[float], None]]:
    """Gives a function that any thread may call with the units it has done."""
    layout = "{percentage:3.0f}%|{bar}| {n:.0f}/{total:.0f} " + unit
    layout += ", {elapsed} gone, {remaining} left{postfix}"
    programs, told = 0, False
    # A log file gets a line now and then, not a flood.
    pace = {"mininterval": 0.2 if sys.stderr.isatty() else 10, "miniters": 0, "smoothing": 0}
    with tqdm(total=float(total), bar_format=layout, disable=not total, **pace) as bar:

        def advance(done: float) -> None:
            with bar.get_lock():
                bar.update(min(done, bar.total - bar.n))

        def watch(change: int) -> None:
            nonlocal programs, told
            with bar.get_lock():
                programs += change
                # A log file hears of it once.
                news = sys.stderr.isatty() or not told
                told = True
                bar.set_postfix_str("compiling" if programs else "", refresh=news)

        compiling.WATCHERS.append(watch)
        try:
            yield advance
        finally:
            compiling.WATCHERS.remove(watch)


def say_json(content: object) -> None:
    """Prints JSON, with null for what is undefined."""
    say(json.dumps(json.loads(json.dumps(content), parse_constant=lambda _: None)))
