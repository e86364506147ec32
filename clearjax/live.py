"""Where the pickles of release 1 look for an estimator's model, before any of its parts."""

from clearjax.storage.release_1 import Fitted, LiveModel, Recipe, restore_names

__all__ = ["Fitted", "LiveModel", "Recipe"]

restore_names()
