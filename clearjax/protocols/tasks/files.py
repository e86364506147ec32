"""A unit's matrix on disk. It is small, so a sweep keeps it too."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from clearjax.storage import checkpoint

MATRIX = "matrix.npz"


class TaskMatrix(NamedTuple):
    """A unit's errors, with the tasks in the order in which it met them."""

    tasks: list[str]
    errors: np.ndarray  # [i, j] is the MSE on task j after task i
    untrained: np.ndarray  # each task's MSE before any learning

    def save(self, unit_folder: Path) -> None:
        arrays = {"matrix": self.errors, "untrained": self.untrained}
        checkpoint.save(unit_folder / MATRIX, arrays, {"tasks": self.tasks})

    @classmethod
    def load(cls, unit_folder: Path) -> Self:
        file = checkpoint.load(unit_folder / MATRIX)
        return cls(file.details["tasks"], file.arrays["matrix"], file.arrays["untrained"])
