"""The methods that `--methods` can name."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from clearjax.core.component import configured, settings_of
from clearjax.core.errors import InputError
from clearjax.core.options import Options, option_group
from clearjax.core.user_code import fingerprint
from clearjax.core.window import Window
from clearjax.learners.analytic.learner import Analytic
from clearjax.learners.base import Learner
from clearjax.learners.calibrated import Calibrated, Conformal
from clearjax.learners.clear.frozen import Frozen
from clearjax.learners.clear.learner import Clear
from clearjax.learners.clear.page_hinkley import PageHinkley
from clearjax.learners.clear.recipes import gated_learner, periodic_learner
from clearjax.learners.composed import Checked, InTurn
from clearjax.learners.distribution import OwnDistribution, levels_of
from clearjax.learners.dlinear import DLinear
from clearjax.learners.forecaster.learner import QuantileNetworks
from clearjax.learners.host import PARAMETER, HostModel
from clearjax.learners.kalman import Kalman
from clearjax.learners.online.recipe import online_learner
from clearjax.learners.persistence import Persistence
from clearjax.learners.references import Linear, Mean
from clearjax.learners.trees import Trees
from clearjax.learners.window_ridge.learner import WindowRidge
from clearjax.strategies import (
    AGEM,
    ContinualBackprop,
    DarkReplay,
    GenerativeReplay,
    L2Anchor,
    L2Init,
    LearningWithoutForgetting,
    MemoryAwareSynapses,
    OnlineEWC,
    Replay,
    ShrinkPerturb,
    SynapticIntelligence,
)
from clearjax.strategies.base import Strategy


class Unsuited(InputError):
    """A method cannot take a stream's number of targets."""


class StreamShape(NamedTuple):
    """The columns of a stream's inputs and targets."""

    features: int
    outputs: int


Problem = StreamShape  # its name in releases 1 and 2

# A method in the form of release 1: a function of all settings, so any of them may change its
# results. A `Method` can be called in the same way.
Factory = Callable[[Any, StreamShape], Learner]
StrategyFactory = Callable[[Any], Strategy]


@dataclass(frozen=True)
class Method:
    """A learner with its default settings. Its revision rises whenever its results change."""

    learner: Learner
    revision: int = 1
    label: str = ""  # for tables and figures
    plugin: str = ""  # the name of the file that registered it

    @functools.cached_property
    def settings(self) -> type[Options]:
        """The class of the settings that it reads."""
        return option_group("Settings", settings_of((self.learner, Conformal())))

    def __call__(self, settings: Options, shape: StreamShape) -> Learner:
        return configured(self.learner, vars(settings)).sized(*shape)


def clear(autoencoder: StrategyFactory, predictor: StrategyFactory | None = None) -> Factory:
    """CLeaR with a strategy for both heads, or with one for each, made from the settings."""

    def build(settings: Options, shape: StreamShape) -> Learner:
        strategies = autoencoder(settings), (predictor or autoencoder)(settings)
        return configured(Clear(), vars(settings)).replace(strategies=strategies).sized(*shape)

    return build


def _gated(strategy: Strategy, revision: int = 1, label: str = "", **parts: Any) -> Method:
    return Method(gated_learner(strategy, **parts), revision, label)


BUILT_IN: dict[str, Method] = {
    "baseline": Method(Frozen(on_all_rows=True), 2, "Baseline: offline"),
    "a": Method(Frozen(), 2, "A: frozen"),
    "b": _gated(Strategy(), 2, "B: fine-tuning"),
    "c": _gated(OnlineEWC(), 2, "C: Online-EWC"),
    "analytic": Method(Analytic(), 2, "Analytic"),
    "replay": _gated(Replay(), 3, "Replay"),
    "der": _gated(DarkReplay(), 3, "DER++"),
    "si": _gated(SynapticIntelligence(), 2, "Synaptic Intelligence"),
    "mas": _gated(MemoryAwareSynapses(), 2, "Memory Aware Synapses"),
    "lwf": _gated(LearningWithoutForgetting(), 2, "LwF"),
    "l2": _gated(L2Anchor(), 2, "L2 anchor"),
    "mean": Method(Mean(), 1, "Mean: offline"),
    "linear": Method(Linear(), 1, "Ridge: offline"),
    "trees": Method(Trees(), 1, "Boosted trees: offline"),
    "agem": _gated(AGEM(), 1, "A-GEM"),
    "generative": _gated(GenerativeReplay(), 1, "Generative replay"),
    "page_hinkley": _gated(OnlineEWC(), 1, "Page-Hinkley gate", detector=PageHinkley()),
    "periodic": Method(periodic_learner(), 1, "Periodic fine-tuning"),
    "forecaster": Method(QuantileNetworks(), 1, "Forecaster"),
    "networks": Method(QuantileNetworks(), 1, "Quantile networks"),
    "persistence": Method(Persistence(), 1, "Persistence"),
    "dlinear": Method(DLinear(), 1, "DLinear"),
    "window_ridge": Method(WindowRidge(), 1, "Window ridge"),
    "online": Method(online_learner(), 1, "Online"),
    "shrink_perturb": Method(online_learner(ShrinkPerturb()), 1, "Shrink and perturb"),
    "continual_backprop": Method(online_learner(ContinualBackprop()), 1, "Continual backprop"),
    "l2_init": Method(online_learner(L2Init()), 1, "L2 Init"),
    "kalman": Method(Kalman(), 1, "Kalman last layer"),
}
# A model or folder records what an alias stood for, so that it can move to a better learner.
ALIASES = {"recommended": "analytic"}
WINDOW_ALIASES = {"recommended": "window_ridge"}  # where rows are windows
BUILT_IN |= {alias: BUILT_IN[name] for alias, name in ALIASES.items()}
METHODS: dict[str, Factory] = dict(BUILT_IN)  # and the user's

_PARTS = (*(method.learner for method in BUILT_IN.values()), Conformal())


class AllSettings(option_group("AllSettings", settings_of(_PARTS))):  # type: ignore[misc]
    """The settings of every built-in method, which users know as `clearjax.Settings`."""


class Spec(NamedTuple):
    """All of a method that its results depend on. Models and folders record it."""

    learner: str  # never an alias
    revision: int
    settings: dict[str, Any]  # only those that it reads
    code: str = ""  # the hash of a user's method; ours go by their revision
    plugin: str = ""

    def changed(self, values: Mapping[str, Any]) -> "Spec":
        """A copy with these settings. A host model's parameters may go by their bare names."""
        named = {self.name_of(name): value for name, value in values.items()}
        settings = settings_for(self.learner).pick(self.settings | named)
        return self._replace(settings=asdict(settings))

    def name_of(self, setting: str) -> str:
        """The recorded name of a setting as a user wrote it."""
        for name in (setting, PARAMETER + setting):
            if name in self.settings:
                return name
        names = ", ".join(name.removeprefix(PARAMETER) for name in self.settings)
        raise InputError(f"{self.learner} has no setting {setting!r}; it has {names}")

    def require_stream(self, name: str, *, stored: bool = True) -> None:
        """Refuses a method that cannot go into service."""
        learner = self.build(1, 1)
        if stored and not learner.storable:
            raise InputError(f"{name} has a state that only a pickle could store")
        if learner.offline:
            raise InputError(f"{name} is an offline method; it cannot follow a stream")

    def build(
        self,
        features: int,
        outputs: int,
        label_delay: int = 0,
        name: str = "",
        *,
        calibrate: bool | None = None,
        intervals: bool = True,
        window: Window | None = None,
    ) -> Learner:
        """The learner for a stream of this shape. With one target it gives `intervals` too.

        `name` is what the user called the method, for messages. A study says whether to `calibrate`
        a user's learner that has a distribution of its own; elsewhere the intervals are ours.
        `window` is the rows' shape, if they are windows of a series.
        """
        settings = settings_for(self.learner).pick(self.settings)
        learner = METHODS[self.learner](settings, StreamShape(features, outputs))
        method = f"method {name or self.learner}"
        if window:
            learner = learner.for_windows(window)
        elif learner.needs_windows:
            raise Unsuited(
                f"{method} needs windows: a study with --protocol=prequential --lookback"
            )
        if learner.needs_target and not outputs:
            raise Unsuited(f"{method} needs a target, and this stream has none")
        if outputs > 1 and not learner.several_targets:
            many = "each window's forecast" if window else "this stream"
            raise Unsuited(f"{method} takes one target, and {many} has {outputs}")
        conformal = configured(Conformal(label_delay=label_delay), vars(settings))
        yields = False
        if self.code:
            learner = Checked(learner, outputs)
            if outputs and calibrate is not None and not isinstance(learner.learner, HostModel):
                levels_of(learner)  # refuses bad ones before anything is trained
                learner = OwnDistribution(learner, conformal.coverage)
                yields = not calibrate
        if outputs == 1 and intervals:
            learner = Calibrated(learner, conformal, yields)
        return learner


def specify(method: str, values: Mapping[str, Any], plugin: str = "") -> Spec:
    """The method as it is today, with those of `values` that it reads.

    `plugin` is the file that a stored run or model says it comes from.
    """
    name = ALIASES.get(method, method)
    if plugin and METHODS.get(name) is BUILT_IN.get(name):
        raise InputError(f"method {name!r} comes from {plugin}; load that with --plugin=FILE")
    settings = asdict(settings_for(name).pick(values))
    entry = METHODS[name]
    if not isinstance(entry, Method):
        return Spec(name, 1, settings, fingerprint(entry))
    code = "" if entry is BUILT_IN.get(name) else fingerprint(entry.learner)
    return Spec(name, entry.revision, settings, code, entry.plugin)


def label_of(method: str, learner: str = "") -> str:
    """The method's name in tables and figures. `learner` is what an alias stands for, if known."""
    entry = METHODS.get(learner if learner and method in ALIASES else method)
    label = entry.label if isinstance(entry, Method) and entry.label else method
    return f"{method.capitalize()}: {label.lower()}" if method in ALIASES else label


def settings_for(method: str) -> type[Options]:
    """The class of the settings that the method reads."""
    if method not in METHODS:
        known = ", ".join(METHODS)
        raise InputError(f"unknown method {method!r}; choose from {known}, or pass --plugin")
    entry = METHODS[method]
    return entry.settings if isinstance(entry, Method) else AllSettings


def make_learner(
    method: str,
    features: int,
    outputs: int = 1,
    settings: Options | None = None,
    *,
    label_delay: int = 0,
    lockstep: bool = False,
) -> Learner:
    """A learner: the pure functions `warm_up`, `learn` and `predict`, for your `jit` and `vmap`.

    Args:
        method: a name that `--methods` takes.
        features: the columns of `x`.
        outputs: the columns of `y`. With one, predictions come with `lower` and `upper`.
        settings: a `clearjax.Settings`; the method takes its own from it.
        label_delay: how many rows late labels come, for the intervals' calibration.
        lockstep: whether seeds under `vmap` train together, as suits a GPU, or take turns.

    >>> learner = clearjax.make_learner("mean", features=1)
    >>> state = learner.warm_up(jax.random.key(0), clearjax.make_rows([[0], [1]], [[2], [4]]))
    >>> learner.predict(state, np.zeros((1, 1)))["predictor"].tolist()
    [[3.0]]
    """
    spec = specify(method, settings.changed() if settings else {})
    learner = spec.build(features, outputs, label_delay, method)
    return learner if lockstep or learner.on_host else InTurn(learner)
