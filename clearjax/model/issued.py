"""A forecast as a backtest keeps it."""

from typing import NamedTuple, Self

import numpy as np

from clearjax.core.quantiles import EVEN, MEDIAN
from clearjax.metrics.quantiles import crps_by_row
from clearjax.model.forecasts import Forecast
from clearjax.model.options import Bounds


class IssuedRows(NamedTuple):
    """One method's forecast of some rows, within the limits that every method has then."""

    prediction: np.ndarray  # (rows,)
    median: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    quantiles: np.ndarray  # (rows, levels)
    crps: np.ndarray  # (rows,), of the whole distribution

    @classmethod
    def of(
        cls, forecast: Forecast, bounds: Bounds, levels: tuple[float, ...], target: np.ndarray
    ) -> Self:
        prediction, lower, upper = forecast.outputs.T
        median = bounds.clip(forecast.quantiles[:, MEDIAN])
        crps = crps_by_row(target, forecast.at(EVEN, bounds))
        return cls(prediction, median, lower, upper, forecast.at(levels, bounds), crps)
