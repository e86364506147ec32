"""Which way each measure is better, and how it depends on the target's unit."""

from clearjax.metrics.regression import users_measures

# What is best: the lowest value, the highest, the share that a method's intervals aim at, or a
# number.
Goal = str | float
LOWER, HIGHER, AIMED_COVERAGE = "lower", "higher", "coverage"

# They grow with the target's unit, and are never negative.
ERRORS = (
    *("prediction_error", "fitting_error", "prequential_error", "warmup_before", "warmup_after"),
    *("average_error", "tuning_error", "tuning_mae", "validation_mse", "validation_mae"),
    *("sse", "mse", "rmse", "mae", "median_absolute_error"),
    *("interval_width", "interval_score", "pinball_loss", "crps"),
)
# Each is one MSE less another.
TRANSFERS = ("backward_transfer", "task_backward_transfer", "forward_transfer")
ERROR_DIFFERENCES = (*TRANSFERS, "task_forgetting")
# Another unit adds a constant to them.
LOG_DENSITIES = ("nll",)

SCALED = ("mase", "scaled_quantile_loss")
EXPLAINED = ("r2", "generalized_r2")
COVERAGES = (
    *("interval_coverage", "evaluation_coverage"),
    *(f"coverage_quarter_{quarter}" for quarter in range(1, 5)),
)
COUNTS = ("recovery_rows", "updates", "steps", "diverged", "state_bytes", "seconds")
WITHOUT_UNIT = (*SCALED, *EXPLAINED, *COVERAGES, *COUNTS, "forgetting_ratio", "rows", "unscaled")

GOALS: dict[str, Goal] = {
    **dict.fromkeys((*ERRORS, *SCALED, *LOG_DENSITIES, *COUNTS), LOWER),
    **dict.fromkeys(("forgetting_ratio", "task_forgetting", "unscaled"), LOWER),
    **dict.fromkeys((*EXPLAINED, *TRANSFERS, "rows"), HIGHER),
    **dict.fromkeys(COVERAGES, AIMED_COVERAGE),
    "bias": 0.0,
}
REGISTERED_GOALS: dict[str, Goal] = {}  # by `register_metric`


def users_goals() -> dict[str, Goal]:
    """Those of the measures that plug-ins have registered."""
    return {name: REGISTERED_GOALS.get(name, LOWER) for name in users_measures()}


def lower_is_better(name: str) -> bool | None:
    """Whether a lower value of a column of results is the better one.

    It is None for one that is best at a nominal value, as a coverage is, and for an unknown name.

    >>> [lower_is_better(name) for name in ("mae", "r2", "interval_coverage")]
    [True, False, None]
    """
    goal = (GOALS | users_goals()).get(name)
    return goal == LOWER if goal in (LOWER, HIGHER) else None
