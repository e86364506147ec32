"""What the library has to say while the work goes on. It never prints.

A notice is a note, which is plain text, or a warning, whose class tells what it is about. A
command prints both. In Python a warning is issued as one, and a note goes to the logger "clearjax".
"""

import inspect
import logging
import warnings
from collections.abc import Callable
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


class ClearjaxWarning(UserWarning):
    """The base of all our warnings.

    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", clearjax.ClearjaxWarning)
    """


class DataWarning(ClearjaxWarning):
    """A table holds something that is probably not meant, or that is not used.

    >>> issubclass(clearjax.DataWarning, clearjax.ClearjaxWarning)
    True
    """


class SuspectDataWarning(DataWarning):
    """Values are so much at odds with their past that a model does not trust them.

    >>> issubclass(clearjax.SuspectDataWarning, clearjax.DataWarning)
    True
    """


class ForecastWarning(ClearjaxWarning):
    """Some predictions are weaker than usual, or missing.

    >>> issubclass(clearjax.ForecastWarning, clearjax.ClearjaxWarning)
    True
    """


class UnusedOptionWarning(ClearjaxWarning):
    """An option was given that cannot act here, or on the chosen methods.

    >>> issubclass(clearjax.UnusedOptionWarning, clearjax.ClearjaxWarning)
    True
    """


class ResultsWarning(ClearjaxWarning):
    """Results are incomplete, or were stored by other code or in another environment.

    >>> issubclass(clearjax.ResultsWarning, clearjax.ClearjaxWarning)
    True
    """


Notice = str | ClearjaxWarning
Notify = Callable[[Notice], None]


def warn_or_log(notice: Notice) -> None:
    """How notices reach a caller in Python. A warning points at the caller's own line."""
    if isinstance(notice, str):
        logging.getLogger("clearjax").info(notice)
        return
    frame, level = inspect.currentframe(), 1
    while frame and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(notice, stacklevel=level)


def ignore(notice: Notice) -> None:
    """For work that is repeated, and whose notices were given the first time."""
