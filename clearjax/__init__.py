"""Continual learning for regression on drifting streams, in JAX.

The public API is these names and those that the four modules among them export.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clearjax import metrics, statistics, strategies, testing
    from clearjax.api.backtest import backtest
    from clearjax.api.estimator import ContinualRegressor
    from clearjax.api.evaluation import evaluate
    from clearjax.api.forecaster import Forecaster
    from clearjax.api.studies import load_study, run_study
    from clearjax.core.component import setting
    from clearjax.core.errors import InputError
    from clearjax.core.notices import (
        ClearjaxWarning,
        DataWarning,
        ForecastWarning,
        ResultsWarning,
        SuspectDataWarning,
        UnusedOptionWarning,
    )
    from clearjax.core.rows import Examples, make_rows
    from clearjax.core.window import Window
    from clearjax.learners.base import Learner
    from clearjax.learners.clear.gate import Detector
    from clearjax.learners.clear.recipes import gated_learner, periodic_learner
    from clearjax.learners.online.recipe import online_learner
    from clearjax.learners.windowed import WindowLearner
    from clearjax.methods import make_learner
    from clearjax.nets.buffers import Reservoir
    from clearjax.nets.hooks import Rehearsal, Step
    from clearjax.nets.networks import Model
    from clearjax.plugins import register_dataset, register_method, register_metric, register_probe
    from clearjax.settings import Settings
    from clearjax.strategies.base import Strategy, Task

__version__ = "0.3.0"

# Loaded on first use, so that nobody waits for a library they do not need.
_EXPORTS = {
    "core.component": "setting",
    "core.errors": "InputError",
    "core.notices": "ClearjaxWarning DataWarning ForecastWarning ResultsWarning "
    "SuspectDataWarning UnusedOptionWarning",
    "core.rows": "Examples make_rows",
    "core.window": "Window",
    "api.backtest": "backtest",
    "api.evaluation": "evaluate",
    "learners.base": "Learner",
    "learners.clear.gate": "Detector",
    "learners.clear.recipes": "gated_learner periodic_learner",
    "learners.windowed": "WindowLearner",
    "learners.online.recipe": "online_learner",
    "methods": "make_learner",
    "nets.buffers": "Reservoir",
    "nets.hooks": "Rehearsal Step",
    "nets.networks": "Model",
    "api.studies": "load_study run_study",
    "plugins": "register_dataset register_method register_metric register_probe",
    "api.estimator": "ContinualRegressor",
    "api.forecaster": "Forecaster",
    "settings": "Settings",
    "strategies.base": "Strategy Task",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = ["metrics", "statistics", "strategies", "testing"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'clearjax' has no attribute {name!r}")
    module = importlib.import_module(f"clearjax.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return __all__
