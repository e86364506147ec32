"""What is fixed when a model is created."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Self

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify, ResultsWarning
from clearjax.core.stored import Stored
from clearjax.core.user_code import current_hash
from clearjax.features.steps import FORECASTING, IN_CONTEXT, ROW_ALONE, Steps
from clearjax.features.steps.base import FeatureStep
from clearjax.learners.base import Learner
from clearjax.methods import Spec, specify
from clearjax.model.options import ForecastOptions


@dataclass(frozen=True, kw_only=True)
class Setup:
    """A model's method, columns and feature steps."""

    method: str  # as the user named it
    spec: Spec
    seed: int
    warmup: int | None  # rows or, with a horizon, steps; None leaves it to the model
    columns: tuple[str, ...]  # the inputs, with any group column
    options: ForecastOptions = ForecastOptions()  # noqa: RUF009 (immutable)
    steps: Steps = ROW_ALONE
    timezone: str = ""
    drop_counters: bool = False
    named: bool = True  # false if the columns' names are our own, made for an array
    first_format: bool = False  # its provisional fit must stay what it was when it was stored
    rival: Learner | None = None  # a backtest's, in place of the method's learner

    @property
    def group(self) -> str:
        return self.options.group

    @property
    def coverage(self) -> float:
        return self.spec.settings["coverage"]

    def learner(self, features: int) -> Learner:
        return self.rival or self.spec.build(features, 1)

    def stored(self) -> Stored:
        values = {name: value for name, value in vars(self).items() if name != "rival"}
        return values | {
            "spec": self.spec._asdict(),
            "options": asdict(self.options),
            "steps": [step.stored() for step in self.steps],
        }

    @classmethod
    def restored(cls, stored: Stored, notify: Notify) -> Self:
        """With today's revision of its method."""
        then = Spec(**stored["spec"])
        spec = specify(then.learner, then.settings, then.plugin)
        if then.code and current_hash(then.code) != spec.code:
            notify(ResultsWarning(f"The code of {then.learner} has changed since it was saved."))
        parts: dict[str, Any] = {
            "spec": spec,
            "columns": tuple(stored["columns"]),
            "options": ForecastOptions(**stored["options"]),
            "steps": tuple(FeatureStep.restored(step) for step in stored["steps"]),
        }
        return cls(**stored | parts)


def default_steps(options: ForecastOptions) -> Steps:
    if options.horizon:
        return FORECASTING
    return IN_CONTEXT if options.context else ROW_ALONE


def overridden(spec: Spec, method: str, entries: Iterable[str]) -> Spec:
    """With the entries of `--set`, each NAME=VALUE or METHOD:NAME=VALUE."""
    for entry in entries:
        name, equals, value = entry.removeprefix(f"{method}:").partition("=")
        if not equals or ":" in name:
            raise InputError(f"--set looks like {method}:NAME=VALUE, not {entry!r}")
        listed = isinstance(spec.settings[spec.name_of(name)], tuple)
        spec = spec.changed({name: re.split("[x,]", value) if listed else value})
    return spec
