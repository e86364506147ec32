"""Where the pickles of release 1 look for an estimator's model, before any of its parts."""

from clearjax.storage.release_1 import Fitted, Recipe, restore_names
from clearjax.storage.release_1 import PickledModel as LiveModel

__all__ = ["Fitted", "LiveModel", "Recipe"]

restore_names()
