"""Continual learning for regression on drifting streams, in JAX.

The public API is these names and those that `metrics` and `statistics` export.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clearjax import metrics, statistics
    from clearjax.core.errors import InputError
    from clearjax.core.rows import make_rows
    from clearjax.evaluation.any_model import evaluate
    from clearjax.methods import make_learner
    from clearjax.serving.estimator import ContinualRegressor
    from clearjax.settings import Settings

__version__ = "0.2.0"

# Loaded on first use, so that nobody waits for a library they do not need.
_HOMES = {
    "ContinualRegressor": "serving.estimator",
    "InputError": "core.errors",
    "Settings": "settings",
    "evaluate": "evaluation.any_model",
    "make_learner": "methods",
    "make_rows": "core.rows",
}
__all__ = ["metrics", "statistics"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'clearjax' has no attribute {name!r}")
    module = importlib.import_module(f"clearjax.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return __all__
