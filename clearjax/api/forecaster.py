"""Forecast models on data frames."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.notices import warn_or_log
from clearjax.model.describing import describe
from clearjax.model.file import Model, decode_model, encode_model, load_model, save_model
from clearjax.model.forecast_model import ForecastModel
from clearjax.model.learning import learn_table
from clearjax.model.options import Intent, Limits, Outlook, Recipe
from clearjax.model.predicting import predict_table
from clearjax.settings import Settings
from clearjax.storage import checkpoint
from clearjax.tables.options import Columns, Spelling
from clearjax.tables.table import zone_of

OPTIONS = (Columns, Spelling, Outlook, Limits, Intent, Recipe, Settings)


class Forecaster:
    """What `clearjax learn --horizon` and `clearjax predict` do, on data frames.

    Args:
        target: the column to forecast.
        time: the column of times, or several; it may be the frame's index.
        horizon: how far ahead, such as "15min", "24h", "7d" or "1mo".
        **options: any other flag of `clearjax learn`, such as `group="site"`, `bounds=(0, None)`,
            `observed=["load"]`, `timezone="Europe/Berlin"`, `holidays="DE"` or `seed=1`.

    >>> import pandas as pd
    >>> hours = pd.date_range("2024-01-01", periods=24 * 20, freq="h")
    >>> past = pd.DataFrame({"time": hours, "load": np.sin(hours.hour / 4)})
    >>> model = clearjax.Forecaster("load", "time", horizon="24h").learn(past)
    >>> model.predict(quantiles=[0.1, 0.9]).columns.tolist()
    ['time', 'prediction', 'lower', 'upper', 'q0.1', 'q0.9']
    """

    __module__ = "clearjax"  # where pickles look for it

    def __init__(
        self, target: str, time: str | Sequence[str], horizon: str, **options: Any
    ) -> None:
        options = {name: value for name, value in options.items() if value is not None}
        if unknown := options.keys() - {name for group in OPTIONS for name in group.names()}:
            raise InputError(f"unknown option {min(unknown)!r}; see clearjax learn --help")
        self._given = _as_flags(options) | {"target": target, "time": time, "horizon": horizon}
        for group in OPTIONS:
            group.pick(self._given)
        if not horizon:
            raise InputError("a Forecaster needs a horizon, such as '24h'")
        self._model: Model | None = None
        self.scores: dict[str, float] = {}  # of the forecasts for the rows that it last learned

    def learn(self, data: pd.DataFrame, *, accept: bool = False) -> Self:
        """Learns new and corrected rows. Suspect ones get a warning instead, unless `accept`."""
        given = (self._given if self._model is None else {}) | {"accept": accept}
        job = self._model.job if self._model else given
        if not job.get("timezone") and (zone := _zone(data, Columns.pick(job).time)):
            given["timezone"] = zone
        learned = learn_table(self._model, _frame(data), given, warn_or_log)
        self._model, self.scores = learned.model, learned.scores
        return self

    partial_fit = learn

    def fit(self, data: pd.DataFrame) -> Self:
        """Forgets everything, then learns."""
        fresh = object.__new__(type(self))
        vars(fresh).update(vars(self), _model=None)
        vars(self).update(vars(fresh.learn(data)))
        return self

    def predict(
        self, data: pd.DataFrame | None = None, quantiles: Sequence[float] | int = ()
    ) -> pd.DataFrame:
        """The time and group columns, `prediction`, `lower`, `upper`, and `q0.5` and so on.

        There is a row for each of `data`, with its index. Without data, the rows are those up to
        the horizon. `quantiles` are levels, or how many even ones.
        """
        model = self._learned()
        frame = predict_table(
            model, data if data is None else _frame(data), {"quantiles": quantiles}, warn_or_log
        )
        keys = frame.columns[: frame.columns.get_loc("prediction")]
        if data is not None:
            frame = frame.set_axis(data.index).drop(columns=keys.difference(data.columns))
            return frame.assign(
                **{name: data[name].array for name in keys.intersection(data.columns)}
            )
        times = pd.to_datetime(frame[keys[0]], utc=model.job["offsets"])
        frame[keys[0]] = times.dt.tz_convert(zone_of(model.job) or "UTC") if times.dt.tz else times
        return frame

    def describe(self) -> dict[str, Any]:
        """What `clearjax describe --json` gives."""
        return describe(self._learned())

    @property
    def rows_learned(self) -> int:
        return self._model.rows_learned if self._model else 0

    def save(self, path: str | PathLike[str]) -> None:
        """Writes one file, atomically and without pickle. The commands can go on with it."""
        save_model(self._learned(), Path(path))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        if not isinstance(model := load_model(Path(path)), ForecastModel):
            raise InputError(
                f"{path} has no horizon; open it with clearjax.ContinualRegressor.load"
            )
        known = {name for group in OPTIONS for name in group.names()}
        options = model.job | model.spec.settings | vars(model.outlook) | vars(model.recipe)
        options |= {"bounds": model.limits, "warmup": model.warmup or None}
        self = cls(**{name: value for name, value in options.items() if name in known})
        self._model = model
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_model": self._model and encode_model(self._model)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        stored = state["_model"] and checkpoint.decode(state["_model"], Path("the pickle"))
        vars(self).update(state, _model=stored and decode_model(stored))

    def _learned(self) -> Model:
        if self._model is None:
            raise InputError("this Forecaster has not learned any row yet")
        return self._model


def _as_flags(options: Mapping[str, Any]) -> dict[str, Any]:
    bounds = options.get("bounds", "")
    text = (
        bounds if isinstance(bounds, str) else ",".join("" if b is None else str(b) for b in bounds)
    )
    return {**options, **({"bounds": text} if text else {})}


def _frame(data: Any) -> pd.DataFrame:
    if not isinstance(data, pd.DataFrame):
        raise InputError(f"a Forecaster takes a pandas data frame, not a {type(data).__name__}")
    return data


def _zone(data: pd.DataFrame, time: Sequence[str]) -> str:
    zone = getattr(_frame(data).get(time[0], data.index).dtype, "tz", None)
    return str(zone) if "/" in str(zone) else ""  # a name, not just an offset
