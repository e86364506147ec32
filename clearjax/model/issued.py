"""A forecast as a backtest keeps it."""

from typing import NamedTuple, Self

import numpy as np

from clearjax.core.quantiles import EVEN, MEDIAN
from clearjax.metrics.quantiles import quantile_loss_by_row
from clearjax.metrics.scaled import DECILES
from clearjax.model.forecasts import Forecast
from clearjax.model.options import Bounds
from clearjax.model.paths import TotalForecast


class IssuedRows(NamedTuple):
    """One method's forecast of some rows, within the limits that every method has then."""

    prediction: np.ndarray  # (rows,)
    median: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    quantiles: np.ndarray  # (rows, levels)
    crps: np.ndarray  # (rows,), of the whole distribution
    decile_loss: np.ndarray  # (rows,), twice the pinball loss at its deciles

    @classmethod
    def of(
        cls, forecast: Forecast, bounds: Bounds, levels: tuple[float, ...], target: np.ndarray
    ) -> Self:
        prediction, lower, upper = forecast.outputs.T
        median = bounds.clip(forecast.quantiles[:, MEDIAN])
        crps = quantile_loss_by_row(target, forecast.at(EVEN, bounds), EVEN)
        decile_loss = quantile_loss_by_row(target, forecast.at(DECILES, bounds), DECILES)
        return cls(prediction, median, lower, upper, forecast.at(levels, bounds), crps, decile_loss)

    @classmethod
    def of_totals(
        cls, totals: TotalForecast, coverage: float, levels: tuple[float, ...], target: np.ndarray
    ) -> Self:
        prediction, lower, upper = totals.outputs(coverage).T
        losses = (quantile_loss_by_row(target, totals.at(each), each) for each in (EVEN, DECILES))
        return cls(prediction, totals.at((0.5,))[:, 0], lower, upper, totals.at(levels), *losses)
