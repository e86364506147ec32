"""What is fixed when a model is created."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from clearjax.core.component import configured
from clearjax.core.errors import InputError
from clearjax.core.notices import Notify, ResultsWarning
from clearjax.core.stored import Stored
from clearjax.core.user_code import current_hash
from clearjax.experts.registry import LATEST_EXPERTS
from clearjax.features.steps import FORECASTING, FROM_RUNS, IN_CONTEXT, ROW_ALONE, Steps
from clearjax.features.steps.base import FeatureStep
from clearjax.learners.base import Learner
from clearjax.learners.calibrated import Conformal
from clearjax.methods import BUILT_IN, METHODS, Spec, specify
from clearjax.model.options import ForecastOptions
from clearjax.storage import checkpoint, schema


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
    experts: tuple[Spec, ...] = ()  # on its panel, beside the method's own
    # Whether it takes times, inputs and sites as they come: closed hours, late or coarse inputs,
    # and fixed properties. Release 2 did not.
    flexible: bool = False
    left_open: tuple[str, ...] = ()  # the networks' settings that its warm-up chooses
    timezone: str = ""
    drop_counters: bool = False
    named: bool = True  # false if the columns' names are our own, made for an array
    first_format: bool = False  # its provisional fit must stay what it was when it was stored
    rival: Learner | None = None  # a backtest's, in place of the method's learner
    # Each method as it was when the model was stored, by its learner.
    then: dict[str, Spec] = field(default_factory=dict, compare=False)

    @property
    def group(self) -> str:
        return self.options.group

    @property
    def coverage(self) -> float:
        return self.spec.settings["coverage"]

    def learner(self, features: int) -> Learner:
        return self.rival or self.spec.build(features, 1)

    def restored_state(self, spec: Spec, features: int, path: Path, arrays: Stored) -> Any:
        """That of one of its methods' learners. `path` names the file in messages."""
        like = schema.state_shapes(spec.build(features, 1), features, 1)
        stored = checkpoint.Checkpoint(path, checkpoint.FORMAT, arrays, None)
        return schema.restore_state(stored, self.then.get(spec.learner, spec), like)

    def stored(self) -> Stored:
        values = {n: value for n, value in vars(self).items() if n not in ("rival", "then")}
        return values | {
            "spec": self.spec._asdict(),
            "experts": [spec._asdict() for spec in self.experts],
            "options": asdict(self.options),
            "steps": [step.stored() for step in self.steps],
        }

    @classmethod
    def restored(cls, stored: Stored, notify: Notify) -> Self:
        """With today's revision of each method."""
        then = [Spec(**spec) for spec in (stored["spec"], *stored.get("experts", ()))]
        spec, *experts = (_as_today(each, notify) for each in then)
        parts: dict[str, Any] = {
            "spec": spec,
            "experts": tuple(experts),
            "then": {each.learner: each for each in then},
            "columns": tuple(stored["columns"]),
            "left_open": tuple(stored.get("left_open", ())),
            "options": ForecastOptions(**stored["options"]),
            "steps": tuple(FeatureStep.restored(step) for step in stored["steps"]),
        }
        return cls(**stored | parts)


def is_expert(spec: Spec) -> bool:
    """Whether it is a built-in expert, which needs a horizon, and no method's learner."""
    return spec.learner in LATEST_EXPERTS and not spec.code


def specify_member(name: str, settings: Mapping[str, Any], plugin: str = "") -> Spec:
    """An expert or a method, for a model with a horizon. A user's method keeps its name."""
    if plugin or name not in LATEST_EXPERTS or METHODS.get(name) is not BUILT_IN.get(name):
        return specify(name, settings, plugin)
    coverage = configured(Conformal(), settings).coverage
    return Spec(name, LATEST_EXPERTS[name].revision, {"coverage": coverage})


def _as_today(then: Spec, notify: Notify) -> Spec:
    if is_expert(then):
        return then
    spec = specify(then.learner, then.settings, then.plugin)
    if then.code and current_hash(then.code) != spec.code:
        notify(ResultsWarning(f"The code of {then.learner} has changed since it was saved."))
    return spec


def default_steps(options: ForecastOptions) -> Steps:
    if options.horizon:
        return FROM_RUNS if options.issued else FORECASTING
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
