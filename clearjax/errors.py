"""Exceptions that stand for a fault in what we were given, not in our code."""

from pathlib import Path


class InputError(ValueError):
    """Bad data, settings or files. The message names the cause."""


class DamagedFile(InputError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)

    def __str__(self) -> str:
        return "{} is damaged: {}".format(*self.args)
