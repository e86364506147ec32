"""Which way each measure is better."""

LOWER = (
    *("prediction_error", "fitting_error", "prequential_error", "warmup_before", "warmup_after"),
    *("forgetting_ratio", "recovery_rows", "average_error", "task_forgetting"),
    *("sse", "mse", "rmse", "mae", "median_absolute_error", "tuning_mae"),
    *("interval_width", "interval_score", "pinball_loss", "crps", "nll"),
    *("updates", "steps", "diverged", "state_bytes", "seconds"),
)
HIGHER = (
    *("r2", "generalized_r2", "generalized_r2_mae", "generalized_r2_median_absolute_error"),
    *("backward_transfer", "task_backward_transfer", "forward_transfer", "rows"),
)
# These are best at the share that the method's intervals aim at.
COVERAGES = (
    *("interval_coverage", "evaluation_coverage"),
    *(f"coverage_quarter_{quarter}" for quarter in range(1, 5)),
)


def lower_is_better(name: str) -> bool | None:
    """Whether a lower value of one of our measures is the better one.

    It is None for one that is best at a nominal value, as a coverage or the bias is, and for a
    name that is not ours.

    >>> [lower_is_better(name) for name in ("mae", "r2", "interval_coverage")]
    [True, False, None]
    """
    if name in LOWER:
        return True
    return False if name in HIGHER else None
