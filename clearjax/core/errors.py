"""How the library tells of faults in what it was given. It never prints."""

from collections.abc import Callable
from pathlib import Path

# Takes a remark for the user, about something that does not stop the work.
Notify = Callable[[str], None]


class InputError(ValueError):
    """Bad data, settings or files. The message names the cause.

    >>> clearjax.Settings(patience=0)
    Traceback (most recent call last):
    clearjax.core.errors.InputError: patience must be at least 1, not 0
    """


class DamagedFile(InputError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)

    def __str__(self) -> str:
        return "{} is damaged: {}".format(*self.args)


class NewerFormat(InputError):
    def __init__(self, path: Path, version: str) -> None:
        super().__init__(path, version)

    def __str__(self) -> str:
        return "{} has {}; upgrade clearjax to open it".format(*self.args)
