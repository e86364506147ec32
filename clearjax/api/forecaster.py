"""Forecast models on data frames."""

from collections.abc import Sequence
from datetime import timedelta
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import pandas as pd

from clearjax.api.daily import learn_table, open_model, predict_table
from clearjax.api.forecast_tables import beside
from clearjax.api.frames import PANDAS, AnyFrame, FrameKind, from_pandas, to_pandas
from clearjax.api.joint import JointRequest
from clearjax.api.row_keys import typed_keys
from clearjax.core.errors import InputError
from clearjax.core.notices import warn_or_log
from clearjax.core.quantiles import parse_levels
from clearjax.model.describing import describe
from clearjax.model.file import decode_model, encode_model, save_model
from clearjax.model.grouping import PathOptions
from clearjax.model.model import LiveModel
from clearjax.model.options import JobOptions
from clearjax.settings import Settings
from clearjax.tables.options import Spelling

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Forecaster:
    """A model that forecasts up to a horizon: `clearjax learn` and `predict`, on data frames.

    A frame may be of any kind that narwhals takes, and results are of that kind.

    Each keyword is the flag of `clearjax learn` of that name, and None leaves it at its default.

    Args:
        target: the column to forecast, or one for each site.
        time: the column of times, or several; it may be the frame's index.
        horizon: how far ahead, such as "15min", "24h", "7d" or "1mo"; a number counts steps.
        features: the inputs; by default every column that can be one.
        group: the column or columns that name each row's site.
        wide: whether the columns are clock times or dates; `target` then names their values.
        period: what the numbers in `time` count, such as "week", if the frame leaves it open.
        step: makes rows of this step, such as "1h", of a log or irregular readings.
        aggregate: what the lines of such a step come to.
        gap: the time from the last known target to a forecast's first row.
        observed: the inputs that are known only for the past.
        issued: the column that says when each row's inputs became known, as for weather runs.
        directions: the inputs that are directions in degrees; by default as their names say.
        holidays: the country of public holidays, such as "DE" or "AU-VIC".
        timezone: the calendar's zone; by default that of the times.
        bounds: the least and greatest output, either of which may be None.
        experts: those beside the method's own; ["default", NAME] adds a plug-in's method.
        pretrained: a Chronos-2 model to blend in.
        method: any method that is not offline; by default "forecaster".
        seed: of its random numbers.
        warmup: the steps to collect before the columns are fixed.
        duplicates: what a time that repeats in a frame means.
        accept: learns suspect rows in every call.
        missing, encoding, sheet, decimal, date_order, midnight: how text in a frame is written.
        **settings: the method's own, named as in `clearjax.Settings`.

    Attributes:
        scores: of the forecasts for the rows that it last learned.
        scored: how many of those had been `issued` by `predict`, and how many were `replayed`.

    >>> import pandas as pd
    >>> hours = pd.date_range("2024-01-01", periods=24 * 20, freq="h")
    >>> past = pd.DataFrame({"time": hours, "load": np.sin(hours.hour / 4)})
    >>> model = clearjax.Forecaster("load", "time", horizon="24h").learn(past)
    >>> model.predict(quantiles=[0.1, 0.9]).columns.tolist()
    ['time', 'prediction', 'lower', 'upper', 'q0.1', 'q0.9']
    """

    __module__ = "clearjax"  # where pickles look for it

    def __init__(
        self,
        target: str | Sequence[str],
        time: str | Sequence[str],
        horizon: str | int | timedelta,
        *,
        features: Sequence[str] | None = None,
        group: str | Sequence[str] | None = None,
        wide: bool | None = None,
        period: str | None = None,
        step: str | timedelta | None = None,
        aggregate: Literal["mean", "sum", "state"] | None = None,
        gap: str | int | timedelta | None = None,
        observed: Sequence[str] | None = None,
        issued: str | None = None,
        directions: Sequence[str] | None = None,
        holidays: str | None = None,
        timezone: str | None = None,
        bounds: tuple[float | None, float | None] | str | None = None,
        experts: Sequence[str] | None = None,
        pretrained: str | None = None,
        method: str | None = None,
        seed: int | None = None,
        warmup: int | None = None,
        duplicates: Literal["refuse", "last", "mean"] | None = None,
        accept: bool | None = None,
        missing: Sequence[str | float] | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        decimal: Literal["auto", "point", "comma"] | None = None,
        date_order: Literal["auto", "dmy", "mdy", "ymd"] | None = None,
        midnight: Literal["auto", "start", "end"] | None = None,
        **settings: Any,
    ) -> None:
        if unknown := settings.keys() - Settings.names():
            raise InputError(f"unknown option {min(unknown)!r}; see clearjax learn --help")
        if not horizon:
            raise InputError("a Forecaster needs a horizon, such as '24h'")
        self._given = dict(
            target=target,
            time=time,
            horizon=horizon,
            features=features,
            group=group,
            wide=wide,
            period=period,
            step=step,
            aggregate=aggregate,
            gap=gap,
            observed=observed,
            issued=issued,
            directions=directions,
            holidays=holidays,
            timezone=timezone,
            bounds=bounds,
            experts=experts,
            pretrained=pretrained,
            method=method,
            seed=seed,
            warmup=warmup,
            duplicates=duplicates,
            accept=accept,
            missing=missing,
            encoding=encoding,
            sheet=sheet,
            decimal=decimal,
            date_order=date_order,
            midnight=midnight,
            **settings,
        )
        JobOptions.of(self._given)  # so that a bad one is refused here
        self._model: LiveModel | None = None
        self._kind = PANDAS  # of the frame that it last learned from
        self.scores: dict[str, float] = {}
        self.scored: dict[str, int] = {}

    def learn(
        self,
        data: AnyFrame | None = None,
        *,
        accept: bool = False,
        pretrained: str | None = None,
    ) -> Self:
        """Learns new and corrected rows. A suspect one gets a warning instead, and waits.

        `accept` learns the suspect rows of `data` or, if it has none, all that wait. `pretrained`
        changes the expert, and "none" drops it.
        """
        return self._learn(self._model, data, accept, pretrained)

    partial_fit = learn

    def fit(self, data: AnyFrame) -> Self:
        """Forgets everything, then learns."""
        return self._learn(None, data, accept=False)

    def predict(
        self,
        data: AnyFrame | None = None,
        quantiles: Sequence[float] | int = (),
        *,
        by: str | Sequence[str] | None = None,
        record: bool = True,
    ) -> AnyFrame:
        """The time and group columns, `prediction`, `lower`, `upper`, and `q0.5` and so on.

        There is a row for each of `data`, with its index; with `issued`, one for all runs of a time
        and site. Without data, the rows are those up to the horizon, of the sites that report.
        `quantiles` are levels, or how many even ones. The forecasts are kept, to be
        scored and calibrated on when their targets come; `record=False` is for what-if questions.

        With `by`, the rows are sums over all but those columns: "time" gives all sites' total at
        each time, the group column each site's total up to the horizon, and "none" one total.
        """
        request = None if by is None else JointRequest(by, PathOptions())
        return self._forecast(data, parse_levels(quantiles), request, record)

    def sample(
        self,
        data: AnyFrame | None = None,
        paths: int = 100,
        *,
        by: str | Sequence[str] | None = None,
        seed: int = 0,
        record: bool = True,
    ) -> AnyFrame:
        """Joint scenarios of the rows or totals that `predict` gives: their keys, `path`, `value`.

        Each row's values have its forecast's quantiles. Across times and sites they go together as
        the model's recent errors did.
        """
        options = PathOptions(paths=paths, seed=seed)
        if not options.paths:
            raise InputError("paths must be at least 1, not 0")
        return self._forecast(data, (), JointRequest(by, options), record)

    def explain(
        self,
        data: AnyFrame | None = None,
        *,
        by: str | Sequence[str] | None = None,
        record: bool = False,
    ) -> AnyFrame:
        """The keys of `predict`'s rows or totals, and the parts that add up to their `prediction`.

        `base` is the site's usual level. Each input's column has the effect of its distance from
        its mean, `calendar` the usual pattern at that time, and `past` what the target's recent
        course adds. With `record`, the forecasts are kept as by `predict`.
        """
        request = None if by is None else JointRequest(by, PathOptions())
        return self._forecast(data, (), request, record, explain=True)

    def plot(
        self, data: AnyFrame | None = None, *, sites: Any = None, history: int | None = None
    ) -> "Figure":
        """The latest targets, and the fan of the forecast that `predict` gives. It records nothing.

        `sites` names one or several, by default the first six. `history` counts the steps to show.
        """
        from clearjax.api import plotting

        if history is not None and not (isinstance(history, Integral) and history >= 0):
            raise InputError(f"history is a number of steps, not {history!r}")
        model, rows, job = self._learned(), self._taken(data)[0], JobOptions.of({})
        predictions = predict_table(model, rows, plotting.LEVELS, job, warn_or_log, record=False)
        return plotting.plot_forecast(predictions, sites, history)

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
        """Opens what `save` or `clearjax learn --horizon` wrote."""
        model = open_model(Path(path), warn_or_log)
        setup, table = model.setup, model.table
        if not setup.options.horizon:
            raise InputError(
                f"{path} has no horizon; open it with clearjax.ContinualRegressor.load"
            )
        self = cls(
            method=setup.method,
            seed=setup.seed,
            warmup=setup.warmup,
            bounds=model.bounds[:],
            duplicates=table.duplicates,  # type: ignore[arg-type]
            **vars(table.columns),
            **Spelling.pick(table.spelling).changed(),
            **setup.options.changed(),
            **{name: v for name, v in setup.spec.settings.items() if name in Settings.names()},
        )
        self._model = model
        return self

    def __getstate__(self) -> dict[str, Any]:
        model = encode_model(self._model) if self._model else None
        return vars(self) | {"_model": model, "_kind": self._kind._asdict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"scored": {}} | state)
        self._kind = FrameKind(**state.get("_kind", {}))
        if state["_model"]:
            self._model = decode_model(state["_model"], Path("the pickle"), warn_or_log)

    def _learn(
        self,
        model: LiveModel | None,
        data: AnyFrame | None,
        accept: bool,
        pretrained: str | None = None,
    ) -> Self:
        options = dict(self._given) if model is None else {}
        options["accept"] = accept or self._given.get("accept")
        changes = {} if pretrained is None else {"pretrained": pretrained}
        options |= changes
        if data is None and not (options["accept"] or changes):
            raise InputError("learn needs a data frame, or accept=True for the rows that wait")
        data, kind = self._taken(data)
        update = learn_table(model, data, JobOptions.of(options), warn_or_log)
        self._model, self.scores, self.scored = update.model, update.scores, update.origins
        self._given |= changes
        self._kind = kind
        return self

    def _forecast(
        self,
        data: AnyFrame | None,
        levels: tuple[float, ...],
        request: JointRequest | None,
        record: bool,
        explain: bool = False,
    ) -> AnyFrame:
        data, kind = self._taken(data)
        model, job = self._learned(), JobOptions.of({})
        predictions = predict_table(
            model, data, levels, job, warn_or_log, record=record, request=request, explain=explain
        )
        if predictions.model.table.zone == model.table.zone:  # or their times would be others
            self._model = model.with_record(predictions.record)
        keys = typed_keys(predictions.model, predictions.table, predictions.rows, data)
        if predictions.joint:
            keys = predictions.joint.keys(keys, predictions.model, data)
        return from_pandas(beside(keys, predictions.outputs), kind)

    def _taken(self, data: AnyFrame | None) -> tuple[pd.DataFrame | None, FrameKind]:
        """The rows as pandas, and the kind of frame that answers them."""
        return (None, self._kind) if data is None else to_pandas(data)

    def _learned(self) -> LiveModel:
        if self._model is None:
            raise InputError("this Forecaster has not learned any row yet")
        return self._model
