"""A scikit-learn estimator over any streaming learner."""

import copy
import warnings
from collections.abc import Mapping
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted

from clearjax.api import estimator_inputs as inputs
from clearjax.core.errors import InputError
from clearjax.data.remarks import LACKING
from clearjax.features.columns import is_numeric
from clearjax.methods import Spec, settings_for, specify
from clearjax.model.describing import describe
from clearjax.model.file import decode_model, encode_model, load_model, save_model
from clearjax.model.model import LiveModel
from clearjax.model.options import Recipe
from clearjax.settings import Settings
from clearjax.storage import checkpoint
from clearjax.tables.checks import likely_marker

NESTED = "settings__"


class ContinualRegressor(RegressorMixin, BaseEstimator):
    """Learns from rows in time order, given as arrays or data frames in their own units.

    It collects the first `warmup` rows, and predicts from a provisional fit until it has them.
    A row with a missing input is learned, and predicted from the rest with a wider interval. One
    without a target, or that is held back as suspect, is counted in `n_rows_skipped_`.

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
        random_state: Any = 0,
        warmup: int = 1000,
        settings: Mapping[str, Any] | Settings | None = None,
    ) -> None:
        self.method = method
        self.random_state = random_state
        self.warmup = warmup
        self.settings = settings

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, accept: bool = False) -> Self:
        """Forgets everything, then learns as `partial_fit` does."""
        fresh = type(self)(**self.get_params(deep=False))
        if not fresh.partial_fit(X, y, sample_weight, accept=accept).n_rows_learned_:
            raise InputError("no row has a finite target and a weight above zero")
        fresh._model.current()  # so that rows it cannot fit are refused here
        self._model = fresh._model
        return self

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, accept: bool = False
    ) -> Self:
        """Learns the next rows. Unless some are suspect, how they are cut into calls is no matter.

        A row of weight 2 is learned twice. Weights that are not whole are scaled to a mean of 1,
        and one of 0.5 is then learned every other time. `accept` learns suspect rows too.
        """
        if y is None:
            raise InputError("ContinualRegressor requires y to be passed, but the target y is None")
        model = copy.copy(self._model) if hasattr(self, "_model") else self._new_model(X)
        self._refuse_changes(model)
        frame, target = (
            pd.DataFrame(inputs.needed(X, model, model.needed_columns)),
            inputs.vector(y),
        )
        check_consistent_length(frame, target)
        known, repeats = model.left_out, inputs.repeats_of(sample_weight, len(target))
        taken, _, findings = model.learn(frame, target, accept=accept, repeats=repeats)
        remarks = [finding.describe("y", np.arange(len(target)), "row") for finding in findings]
        model.watch, self._model = model.watch.noting(remarks), model
        if marker := likely_marker(np.where(taken, target, np.nan)):
            advice = "If that means missing, replace it by NaN"
            remarks.append(f"y is {marker[0]:g} in row {marker[1]}. {advice}.")
        remarks += [
            f"Column {n!r} is left out: {why}."
            for n, why in model.left_out.items()
            if n not in known
        ]
        for remark in remarks:
            warnings.warn(remark, stacklevel=2)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._outputs(X, intervals=False)[:, 0]

    def predict_interval(self, X: Any) -> np.ndarray:
        """Lower and upper bounds as (rows, 2), meant to hold the share `coverage` of targets."""
        return self._outputs(X, intervals=True)[:, 1:]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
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
        nested = (
            self._given_settings() if deep and isinstance(self.settings, Mapping | Settings) else {}
        )
        return super().get_params(deep=False) | {NESTED + name: v for name, v in nested.items()}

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
        if not isinstance(model := load_model(Path(path)), LiveModel):
            raise InputError(f"{path} is a forecast model; open it with clearjax.Forecaster.load")
        defaults = specify(model.spec.learner, {}).settings
        changed = {name: v for name, v in model.spec.settings.items() if v != defaults[name]}
        estimator = cls(
            model.recipe.method, model.recipe.seed, model.recipe.warmup, changed or None
        )
        estimator._model = model
        return estimator

    def __getstate__(self) -> dict[str, Any]:
        stored = {"_model": encode_model(self._model)} if hasattr(self, "_model") else {}
        settings = asdict(self.settings) if isinstance(self.settings, Settings) else self.settings
        return vars(self) | stored | {"settings": settings}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "_model" in state:
            stored = checkpoint.decode(state["_model"], Path("the pickle"))
            self._model = cast(LiveModel, decode_model(stored))

    @property
    def learner_(self) -> str:
        return self._model.spec.learner

    @property
    def n_features_in_(self) -> int:
        return len(self._model.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self._model.named:
            raise AttributeError("feature_names_in_ is set only by fitting on named columns")
        return np.array(self._model.columns, object)

    @property
    def n_rows_learned_(self) -> int:
        return self._model.rows_learned

    @property
    def n_rows_skipped_(self) -> int:
        return self._model.rows_skipped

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
        recipe = Recipe(method=self.method, seed=int(seed), warmup=self.warmup)
        names = list(map(str, inputs.columns_of(X, fewest_rows=1)))
        return LiveModel(recipe, self._spec(self.method), names, named=inputs.is_named(X))

    def _refuse_changes(self, model: LiveModel) -> None:
        recipe, seeded = model.recipe, isinstance(self.random_state, int | np.integer)
        now = {
            "method": self.method,
            "warmup": self.warmup,
            "random_state": self.random_state if seeded else recipe.seed,
        }
        now |= self._spec(model.spec.learner).settings
        then = {
            "method": recipe.method,
            "warmup": recipe.warmup,
            "random_state": recipe.seed,
        } | model.spec.settings
        for name in (name for name in then if now[name] != then[name]):
            raise InputError(
                f"{name} was {then[name]!r} when learning began; call fit to start anew"
            )

    def _outputs(self, X: Any, intervals: bool) -> np.ndarray:
        check_is_fitted(self)
        model = self._model
        columns = model.watch.without_wild(
            inputs.needed(X, model, model.columns_of(model.current()))
        )
        numbers = [column for column in columns.values() if is_numeric(column)]
        if lacking := np.isnan(numbers).any(axis=0).sum():
            warnings.warn(f"{lacking:,} row(s) {LACKING}.", stacklevel=3)
        return model.predict(columns, intervals=intervals)
