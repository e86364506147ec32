"""A scikit-learn estimator over any streaming learner."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted

from clearjax.api import estimator_inputs as inputs
from clearjax.api.frames import AnyFrame, if_frame
from clearjax.core.errors import InputError
from clearjax.core.notices import DataWarning, warn_or_log
from clearjax.methods import Spec, settings_for, specify
from clearjax.model.describing import describe
from clearjax.model.file import decode_model, encode_model, load_model, save_model
from clearjax.model.findings import tell_of
from clearjax.model.model import Learned, LiveModel
from clearjax.model.options import ModelOptions
from clearjax.model.row_fit import encoding_of
from clearjax.model.setup import Setup
from clearjax.settings import Settings
from clearjax.tables.checks import likely_marker
from clearjax.tables.labelled import Observations

NESTED = "settings__"


class ContinualRegressor(RegressorMixin, BaseEstimator):
    """Learns from rows in time order, given as arrays or data frames in their own units.

    It collects the first `warmup` rows, and predicts from a provisional fit until it has them.
    A row with a missing input is learned, and predicted from the rest with a wider interval. One
    without a target, or that waits as suspect, is counted in `n_rows_skipped_`.

    `X` is (rows, features) and `y` is (rows,). A pickle holds the bytes that `save` writes.

    Args:
        method: any method that is not offline; `learner_` names the learner behind an alias.
        random_state: a seed, a `RandomState` or None.
        warmup: the rows to collect.
        settings: a `clearjax.Settings`, or a dict of some of its keywords. In a grid search,
            `settings__basis_size` names one of them.

    >>> x = np.random.default_rng(0).normal(size=(1200, 7))
    >>> model = clearjax.ContinualRegressor().fit(x[:1100], np.sin(x[:1100, 0]))
    >>> model.score(x[1100:], np.sin(x[1100:, 0])) > 0.9
    True
    >>> model.partial_fit(x[1100:], np.sin(x[1100:, 0])).predict_interval(x[:3]).shape
    (3, 2)
    """

    __module__ = "clearjax"  # where pickles look for it, wherever this file may move
    _model: LiveModel

    def __init__(
        self,
        method: str = "recommended",
        random_state: int | np.random.RandomState | None = 0,
        warmup: int = 1000,
        settings: Mapping[str, Any] | Settings | None = None,
    ) -> None:
        self.method = method
        self.random_state = random_state
        self.warmup = warmup
        self.settings = settings

    def fit(
        self,
        X: ArrayLike | AnyFrame,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        accept: bool = False,
    ) -> Self:
        """Forgets everything, then learns as `partial_fit` does."""
        model = self._learned(None, X, y, sample_weight, accept)
        if not model.rows_learned:
            raise InputError("no row has a finite target and a weight above zero")
        _ = model.current  # so that rows it cannot fit are refused here
        self._model = model
        return self

    def partial_fit(
        self,
        X: ArrayLike | AnyFrame,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        accept: bool = False,
    ) -> Self:
        """Learns the next rows. Unless some are suspect, how they are cut into calls is no matter.

        A row of weight 2 is learned twice. Weights that are not whole are scaled to a mean of 1,
        and one of 0.5 is then learned every other time. `accept` learns the suspect rows among
        these or, if there are none, all that wait.
        """
        self._model = self._learned(getattr(self, "_model", None), X, y, sample_weight, accept)
        return self

    def predict(self, X: ArrayLike | AnyFrame) -> np.ndarray:
        """The mean, (rows,)."""
        return self._outputs(X, intervals=False)[:, 0]

    def predict_interval(self, X: ArrayLike | AnyFrame) -> np.ndarray:
        """Lower and upper bounds as (rows, 2), meant to hold the share `coverage` of targets."""
        return self._outputs(X, intervals=True)[:, 1:]

    def score(
        self, X: ArrayLike | AnyFrame, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """R² on the rows that have a target."""
        target, prediction = inputs.vector(y), self.predict(X)
        check_consistent_length(target, prediction, sample_weight)
        known = np.isfinite(target)
        weights = None if sample_weight is None else inputs.vector(sample_weight)[known]
        return r2_score(target[known], prediction[known], sample_weight=weights)

    def describe(self) -> dict[str, Any]:
        """What `clearjax describe --json` gives."""
        check_is_fitted(self)
        return describe(self._model)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep=False)
        if deep and isinstance(self.settings, Mapping | Settings):
            params |= {NESTED + name: value for name, value in self._given_settings().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        nested = {n.removeprefix(NESTED): v for n, v in params.items() if n.startswith(NESTED)}
        super().set_params(**{n: v for n, v in params.items() if not n.startswith(NESTED)})
        if nested:
            self.settings = self._given_settings() | nested
        return self

    def save(self, path: str | PathLike[str]) -> None:
        """Writes one file, atomically and without pickle. `clearjax predict` can use it too."""
        check_is_fitted(self)
        save_model(self._model, Path(path))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Opens what `save` or `clearjax learn` wrote."""
        model = load_model(Path(path), warn_or_log)
        setup = model.setup
        if setup.options.horizon:
            raise InputError(f"{path} is a forecast model; open it with clearjax.Forecaster.load")
        if setup.options.context:
            raise InputError(f"{path} reads each row's time; use clearjax learn and predict")
        defaults = specify(setup.spec.learner, {}).settings
        changed = {name: v for name, v in setup.spec.settings.items() if v != defaults[name]}
        estimator = cls(setup.method, setup.seed, _warmup(setup), changed or None)
        estimator._model = model
        return estimator

    def __getstate__(self) -> dict[str, Any]:
        stored = {"_model": encode_model(self._model)} if hasattr(self, "_model") else {}
        settings = asdict(self.settings) if isinstance(self.settings, Settings) else self.settings
        return vars(self) | stored | {"settings": settings}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "_model" in state:
            self._model = decode_model(state["_model"], Path("the pickle"), warn_or_log)

    @property
    def learner_(self) -> str:
        return self._model.setup.spec.learner

    @property
    def n_features_in_(self) -> int:
        return len(self._model.setup.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self._model.setup.named:
            raise AttributeError("feature_names_in_ is set only by fitting on named columns")
        return np.array(self._model.setup.columns, object)

    @property
    def n_rows_learned_(self) -> int:
        return self._model.rows_learned

    @property
    def n_rows_skipped_(self) -> int:
        model = self._model
        return model.rows_skipped + model.rows_waiting + model.log.dropped

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _given_settings(self) -> dict[str, Any]:
        settings = self.settings or {}
        return settings.changed() if isinstance(settings, Settings) else dict(settings)

    def _spec(self, method: str) -> Spec:
        given, own = self._given_settings(), settings_for(method).names()
        if unknown := sorted(given.keys() - {*Settings.names(), *own}):
            raise InputError(f"unknown setting {unknown[0]!r}; see clearjax.Settings")
        Settings.pick({name: value for name, value in given.items() if name not in own})
        return specify(method, given)

    def _new_model(self, X: Any) -> LiveModel:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        options = ModelOptions(method=self.method, seed=int(seed), warmup=self.warmup)
        spec = self._spec(self.method)
        spec.require_stream(self.method)
        names = tuple(map(str, inputs.columns_of(X, fewest_rows=1)))
        setup = Setup(**vars(options), spec=spec, columns=names, named=inputs.is_named(X))
        return LiveModel.new(setup)

    def _learned(
        self, model: LiveModel | None, X: Any, y: Any, sample_weight: Any, accept: bool
    ) -> LiveModel:
        if y is None:
            raise InputError("ContinualRegressor requires y to be passed, but the target y is None")
        X = if_frame(X)[0]
        model = model or self._new_model(X)
        self._refuse_changes(model.setup)
        frame = pd.DataFrame(inputs.needed(X, model, model.needed_columns))
        target = inputs.vector(y)
        check_consistent_length(frame, target)
        repeats = inputs.repeats_of(sample_weight, len(target))
        wanted = np.isfinite(target) & (repeats > 0)
        rows = _observations(frame, target).only(wanted)
        learned = model.learn(rows, warn_or_log, accept=accept, repeats=repeats[wanted])

        findings = tell_of(learned.screened.findings, "y", warn_or_log, "row")
        _warn_of_columns(learned, model)
        return replace(
            learned.model,
            log=learned.model.log.noting(findings),
            rows_skipped=learned.model.rows_skipped + int(np.sum(~wanted)),
        )

    def _refuse_changes(self, setup: Setup) -> None:
        then = {"method": setup.method, "warmup": _warmup(setup), "random_state": setup.seed}
        now = {"method": self.method, "warmup": self.warmup}
        if isinstance(self.random_state, int | np.integer):
            now["random_state"] = self.random_state
        then |= setup.spec.settings
        now |= self._spec(setup.spec.learner).settings
        for name, value in now.items():
            if value != then[name]:
                raise InputError(
                    f"{name} was {then[name]!r} when learning began; call fit to start anew"
                )

    def _outputs(self, X: Any, *, intervals: bool) -> np.ndarray:
        check_is_fitted(self)
        columns = inputs.needed(if_frame(X)[0], self._model, self._model.current.columns)
        count = len(next(iter(columns.values())))
        if not count:
            return np.empty((0, 3))
        rows = _observations(columns, np.full(count, np.nan))
        forecast, findings = self._model.predict(rows, warn_or_log, intervals=intervals)
        tell_of(findings, "y", warn_or_log, "row")
        return forecast.outputs


def _observations(frame: Any, target: np.ndarray) -> Observations:
    """Rows without times, numbered from 0."""
    return Observations(frame, target, np.empty((len(target), 0)), np.arange(len(target)))


def _warmup(setup: Setup) -> int:
    return setup.warmup or ModelOptions.warmup


def _warn_of_columns(learned: Learned, before: LiveModel) -> None:
    if marker := likely_marker(learned.rows.target):
        value, place = marker
        where = f"y is {value:g} in row {learned.rows.lines[place]}"
        warn_or_log(DataWarning(f"{where}. If that means missing, replace it by NaN."))
    known = _left_out(before)
    for name, why in _left_out(learned.model).items():
        if name not in known:
            warn_or_log(DataWarning(f"Column {name!r} is left out: {why}."))


def _left_out(model: LiveModel) -> dict[str, str]:
    """Columns that are not used, and why. Until warm-up ends, this can change."""
    if model.fit:
        return model.fit.pipeline.encoding.left_out
    rows = model.journal.rows
    return encoding_of(model.setup, rows.features).left_out if len(rows) else {}
