"""Experts: models that forecast from the history itself, and are blended with the learner.

The one there is, Chronos-2 (Ansari et al. 2025, arXiv:2510.15821), is pretrained. Nothing else
imports torch.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from clearjax.core.errors import InputError
from clearjax.core.quantiles import LEVELS
from clearjax.features.known import Known

CONTEXT, LONGEST = 2048, 1024  # steps before the cut-off, and after it

# From what is known of some rows to their quantiles, (rows, levels); NaN for a row out of reach.
Expert = Callable[[Known], np.ndarray]


@functools.cache
def load_expert(name: str) -> Expert:
    try:
        from chronos import Chronos2Pipeline
    except ImportError:
        raise InputError(
            "--pretrained needs chronos-forecasting: install the pretrained extra"
        ) from None
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    try:
        # Weights in any other form would be a pickle.
        return functools.partial(
            _chronos, Chronos2Pipeline.from_pretrained(name, use_safetensors=True)
        )
    except (OSError, ValueError, AssertionError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"--pretrained={name} is no Chronos-2 model that can be loaded: {cause}"
        ) from None


def _chronos(pipeline: Any, known: Known) -> np.ndarray:
    quantiles = np.full((len(known), len(LEVELS)), np.nan)
    has_past = np.isfinite(known.past(known.cutoffs[:, None] - 1)[:, 0, 0])
    within = has_past & (known.leads >= 0) & (known.leads < LONGEST)
    if not within.any():
        return quantiles
    known = known.only(within)
    origins, index = known.by_origin()
    steps = int(known.leads.max()) + 1
    past = origins.past(origins.cutoffs[:, None] + np.arange(-CONTEXT, 0))
    ahead = origins.ahead(origins.cutoffs[:, None] + np.arange(steps))
    tasks = _tasks(past, ahead, known.layout.ahead_columns)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        answers, _ = pipeline.predict_quantiles(
            tasks, prediction_length=steps, quantile_levels=list(LEVELS)
        )
    quantiles[within] = np.sort([each[0].numpy() for each in answers], axis=2)[index, known.leads]
    return quantiles


def _tasks(past: np.ndarray, ahead: np.ndarray, columns: np.ndarray) -> list[dict[str, Any]]:
    """One for each site. `ahead` holds these columns of `past`, whose first is the target."""
    past = past[:, np.isfinite(past[..., 0]).any(axis=0).argmax() :]
    given = np.flatnonzero(np.isfinite(ahead).any(axis=(0, 1)))
    return [
        {
            "target": before[:, 0],
            "past_covariates": {str(c): before[:, c] for c in range(1, past.shape[2])},
            "future_covariates": {str(columns[place]): after[:, place] for place in given},
        }
        for before, after in zip(past, ahead, strict=True)
    ]
