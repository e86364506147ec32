"""Chronos-2 (Ansari et al. 2025, arXiv:2510.15821) as an expert. Nothing else imports torch."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from clearjax.core.errors import InputError
from clearjax.core.quantiles import LEVELS

CONTEXT = 2048  # steps

# From the past, (sites, CONTEXT, columns) with the target first, and the steps ahead, in which a
# column that is not known is NaN, to (sites, steps, levels).
Expert = Callable[[np.ndarray, np.ndarray], np.ndarray]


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
        return _Chronos(Chronos2Pipeline.from_pretrained(name, use_safetensors=True))
    except (OSError, ValueError, AssertionError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"--pretrained={name} is no Chronos-2 model that can be loaded: {cause}"
        ) from None


class _Chronos:
    def __init__(self, pipeline: Any) -> None:
        self.pipeline = pipeline
        self.last: tuple[bytes, np.ndarray] | None = None  # a forecast is judged a day later

    def __call__(self, past: np.ndarray, ahead: np.ndarray) -> np.ndarray:
        question = past.tobytes() + ahead.tobytes()
        if not self.last or self.last[0] != question:
            self.last = question, self._forecast(past, ahead)
        return self.last[1]

    def _forecast(self, past: np.ndarray, ahead: np.ndarray) -> np.ndarray:
        past = past[:, np.isfinite(past[..., 0]).any(axis=0).argmax() :]
        inputs = range(1, past.shape[2])
        known = [column for column in inputs if np.isfinite(ahead[..., column]).any()]
        tasks = [
            {
                "target": before[:, 0],
                "past_covariates": {str(column): before[:, column] for column in inputs},
                "future_covariates": {str(column): after[:, column] for column in known},
            }
            for before, after in zip(past, ahead, strict=True)
        ]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            quantiles, _ = self.pipeline.predict_quantiles(
                tasks, prediction_length=ahead.shape[1], quantile_levels=list(LEVELS)
            )
        return np.sort([each[0].numpy() for each in quantiles], axis=2).astype(float)
