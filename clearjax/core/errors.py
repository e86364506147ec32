"""The errors that bad data, settings or files raise."""

from pathlib import Path


class InputError(ValueError):
    """Bad data, settings or files. The message names the cause.

    >>> clearjax.Settings(patience=0)
    Traceback (most recent call last):
    clearjax.core.errors.InputError: patience must be at least 1, not 0
    """


class DamagedFile(InputError):
    """A stored file that is cut off, altered or not ours."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)

    def __str__(self) -> str:
        return "{} is damaged: {}".format(*self.args)


class NewerFormat(InputError):
    """A stored file that a later release wrote."""

    def __init__(self, path: Path, version: str) -> None:
        super().__init__(path, version)

    def __str__(self) -> str:
        return "{} has {}; upgrade clearjax to open it".format(*self.args)
