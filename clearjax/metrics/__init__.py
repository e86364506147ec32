"""Jittable, vmappable, maskable reductions. An undefined value is NaN."""

from clearjax.metrics.continual import (
    average_error,
    backward_transfer,
    fitting_error,
    forgetting_ratio,
    forward_transfer,
    prediction_error,
    recovery_time,
    task_forgetting,
)
from clearjax.metrics.directions import lower_is_better
from clearjax.metrics.intervals import coverage, interval_score, interval_width
from clearjax.metrics.quantiles import crps, pinball_loss
from clearjax.metrics.regression import (
    generalized_r2,
    mae,
    median_absolute_error,
    mse,
    r2,
    rmse,
    sse,
)

__all__ = [
    "average_error",
    "backward_transfer",
    "coverage",
    "crps",
    "fitting_error",
    "forgetting_ratio",
    "forward_transfer",
    "generalized_r2",
    "interval_score",
    "interval_width",
    "lower_is_better",
    "mae",
    "median_absolute_error",
    "mse",
    "pinball_loss",
    "prediction_error",
    "r2",
    "recovery_time",
    "rmse",
    "sse",
    "task_forgetting",
]
