"""The contract of a feature step."""

from typing import ClassVar, NamedTuple

import numpy as np

from clearjax.core.errors import InputError
from clearjax.core.stored import Stored
from clearjax.features.known import Known
from clearjax.features.layout import Layout

# The sources of features that come from no input column.
CALENDAR, PAST, SITE, GAPS = "calendar", "(the target's past)", "(the site)", "(missing inputs)"


class Feature(NamedTuple):
    """A column of the rows that a learner takes."""

    name: str
    source: str  # the table's column, or one of those above
    from_target: bool = False  # whether it is a text value's mean target


class FeatureStep:
    """Makes some named features from what is known at each row's cut-off.

    A model stores the name and revision of each of its steps. So a step's results never change: a
    better one is another class with the next revision, and stored models keep the old one.
    """

    name: ClassVar[str]
    revision: ClassVar[int] = 1

    def __init_subclass__(cls) -> None:
        assert (cls.name, cls.revision) not in STEPS, f"{cls.name} needs another revision"
        STEPS[cls.name, cls.revision] = cls

    def features(self, layout: Layout) -> list[Feature]:
        raise NotImplementedError

    def __call__(self, known: Known) -> np.ndarray:
        """(rows, features)."""
        raise NotImplementedError

    def reach(self, layout: Layout) -> int:
        """How many slots before a cut-off it reads."""
        return 0

    def stored(self) -> Stored:
        return {"name": self.name, "revision": self.revision}

    @staticmethod
    def restored(stored: Stored) -> "FeatureStep":
        name, revision = stored["name"], stored["revision"]
        if (name, revision) not in STEPS:
            raise InputError(
                f"this model has revision {revision} of the features {name!r}; upgrade clearjax"
            )
        return STEPS[name, revision]()


STEPS: dict[tuple[str, int], type[FeatureStep]] = {}
