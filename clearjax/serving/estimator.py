"""A scikit-learn estimator over any streaming learner."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted

from clearjax.core.errors import InputError
from clearjax.data.features.columns import typed
from clearjax.data.tables.checks import likely_marker
from clearjax.forecasting.options import Recipe
from clearjax.methods import settings_for, specify
from clearjax.serving.model import LiveModel
from clearjax.serving.model_file import decode_model, encode_model, load_model, save_model
from clearjax.settings import Settings
from clearjax.storage import checkpoint


class ContinualRegressor(RegressorMixin, BaseEstimator):
    """Learns from rows in time order, given as arrays or data frames in their own units.

    It collects the first `warmup` rows, and predicts from a provisional fit until it has them.
    Scaling and the encoding of text columns are fixed at that row. A row with a missing or
    infinite number is skipped and counted in `n_rows_skipped_`, and its prediction is NaN.

    `X` is (rows, features) and `y` is (rows,). A pickle holds the bytes that `save` writes.

    Args:
        method: any method that is not offline; `learner_` names the learner behind an alias.
        random_state: a seed, a `RandomState` or None.
        warmup: the rows to collect.
        settings: a `clearjax.Settings`, or a dict of some of its keywords.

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

    def fit(self, X: Any, y: Any) -> Self:
        """Forgets everything, then learns as `partial_fit` does."""
        fresh = type(self)(**self.get_params(deep=False)).partial_fit(X, y)
        if not fresh.n_rows_learned_:
            raise InputError("no row has a finite target and finite features")
        self._model = fresh._model
        return self

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Learns the next rows. How they are cut into calls makes no difference."""
        if y is None:
            raise InputError("ContinualRegressor requires y to be passed, but the target y is None")
        model = getattr(self, "_model", None) or self._new_model(X)
        frame = pd.DataFrame(_needed(X, model, model.needed_columns))
        numbers = check_array(
            y, dtype=np.float64, ensure_2d=False, ensure_all_finite=False, ensure_min_samples=0
        )
        target = column_or_1d(numbers, warn=True)
        check_consistent_length(frame, target)
        if marker := likely_marker(target):
            value, row = marker
            advice = "replace it by NaN, or pass --missing to the commands"
            warnings.warn(
                f"y is {value:g} in row {row}. If that means missing, {advice}.", stacklevel=2
            )
        known = model.left_out
        model.learn(frame, target)
        self._model = model
        for name, why in model.left_out.items():
            if name not in known:
                warnings.warn(f"Column {name!r} is left out: {why}.", stacklevel=2)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._outputs(X)[:, 0]

    def predict_interval(self, X: Any) -> np.ndarray:
        """Lower and upper bounds as (rows, 2), meant to hold the share `coverage` of targets."""
        return self._outputs(X)[:, 1:]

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

    def _new_model(self, X: Any) -> LiveModel:
        seed, settings = self.random_state, self.settings or {}
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        given = settings.changed() if isinstance(settings, Settings) else dict(settings)
        own = settings_for(self.method).names()
        if unknown := sorted(given.keys() - {*Settings.names(), *own}):
            raise InputError(f"unknown setting {unknown[0]!r}; see clearjax.Settings")
        Settings.pick({name: value for name, value in given.items() if name not in own})
        recipe = Recipe(method=self.method, seed=int(seed), warmup=self.warmup)
        names = list(map(str, _columns(X, fewest_rows=1)))
        return LiveModel(recipe, specify(self.method, given), names, named=_is_named(X))

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        names = self._model.columns_of(self._model.current())
        return self._model.predict(_needed(X, self._model, names))


def _is_named(X: Any) -> bool:
    return hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns)


def _columns(X: Any, fewest_rows: int = 0) -> dict[Any, Any]:
    """No data frame: making one takes longer than a day's forecast."""
    if isinstance(X, pd.DataFrame):
        if X.columns.has_duplicates:
            raise InputError(f"two columns are named {X.columns[X.columns.duplicated()][0]!r}")
        return dict(X.items())
    if _is_named(X):  # another library's data frame
        return {name: pd.Series(np.asarray(X[name])) for name in X.columns}
    x = check_array(X, dtype=np.float64, ensure_all_finite=False, ensure_min_samples=fewest_rows)
    return {f"x{index}": column for index, column in enumerate(x.T)}


def _needed(X: Any, model: LiveModel, needed: list[str]) -> dict[str, Any]:
    """These columns as float64 or text: by name if both sides have names, else by position."""
    columns = _columns(X)
    if not (model.named and _is_named(X)):
        if len(columns) != len(model.columns):
            expected = f"ContinualRegressor is expecting {len(model.columns)} features as input"
            raise InputError(f"X has {len(columns)} features, but {expected}")
        columns = dict(zip(model.columns, columns.values(), strict=True))
    if absent := [name for name in needed if name not in columns]:
        raise InputError(f"X has no column {absent[0]!r}")
    return {name: typed(columns[name]) for name in needed}
