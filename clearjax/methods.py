"""The methods that `--methods` can name."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from clearjax.core.component import configured, settings_of
from clearjax.core.errors import InputError
from clearjax.core.options import Options, option_group
from clearjax.learners.analytic.learner import Analytic
from clearjax.learners.base import Learner
from clearjax.learners.calibrated import Calibrated, Conformal
from clearjax.learners.clear.frozen import Frozen
from clearjax.learners.clear.learner import Clear
from clearjax.learners.composed import InTurn
from clearjax.learners.references import Linear, Mean
from clearjax.learners.trees import Trees
from clearjax.strategies.anchor import L2Anchor
from clearjax.strategies.base import Strategy
from clearjax.strategies.der import DarkReplay
from clearjax.strategies.lwf import LearningWithoutForgetting
from clearjax.strategies.mas import MemoryAwareSynapses
from clearjax.strategies.online_ewc import OnlineEWC
from clearjax.strategies.replay import Replay
from clearjax.strategies.synaptic import SynapticIntelligence


class Problem(NamedTuple):
    features: int
    outputs: int


# The form of release 1: a function of all settings. Any of them may then change its results.
Factory = Callable[[Any, Problem], Learner]
StrategyFactory = Callable[[Any], Strategy]


@dataclass(frozen=True)
class Method:
    """A learner with its default settings. Its revision rises whenever its results change."""

    learner: Learner
    revision: int = 1

    @functools.cached_property
    def settings(self) -> type[Options]:
        return option_group("Settings", settings_of((self.learner, Conformal())))

    def __call__(self, settings: Options, problem: Problem) -> Learner:
        return configured(self.learner, vars(settings)).sized(*problem)


def clear(autoencoder: StrategyFactory, predictor: StrategyFactory | None = None) -> Factory:
    """CLeaR with a strategy for both heads, or with one for each, made from the settings."""

    def build(settings: Options, problem: Problem) -> Learner:
        strategies = autoencoder(settings), (predictor or autoencoder)(settings)
        return configured(Clear(), vars(settings)).replace(strategies=strategies).sized(*problem)

    return build


def _gated(strategy: Strategy, revision: int = 1) -> Method:
    return Method(Clear(strategies=(strategy, strategy)), revision)


METHODS: dict[str, Factory] = {
    "baseline": Method(Frozen(on_all_rows=True)),
    "a": Method(Frozen()),
    "b": _gated(Strategy()),
    "c": _gated(OnlineEWC()),
    "analytic": Method(Analytic()),
    "replay": _gated(Replay(), revision=2),
    "der": _gated(DarkReplay(), revision=2),
    "si": _gated(SynapticIntelligence()),
    "mas": _gated(MemoryAwareSynapses()),
    "lwf": _gated(LearningWithoutForgetting()),
    "l2": _gated(L2Anchor()),
    "mean": Method(Mean()),
    "linear": Method(Linear()),
    "trees": Method(Trees()),
}
# A model or folder records what an alias stood for, so that it can move to a better learner.
ALIASES = {"recommended": "analytic"}
METHODS |= {alias: METHODS[name] for alias, name in ALIASES.items()}


class Spec(NamedTuple):
    """All of a method that its results depend on. Models and folders record it."""

    learner: str  # never an alias
    revision: int
    settings: dict[str, Any]  # only those that it reads

    def build(self, features: int, outputs: int, label_delay: int = 0, name: str = "") -> Learner:
        """With one target it also gives intervals. `name` is what the user called it."""
        settings = settings_for(self.learner).pick(self.settings)
        learner = METHODS[self.learner](settings, Problem(features, outputs))
        if learner.needs_target and not outputs:
            raise InputError(
                f"method {name or self.learner} needs a target, and this stream has none"
            )
        conformal = configured(Conformal(label_delay=label_delay), vars(settings))
        return Calibrated(learner, conformal) if outputs == 1 else learner


def specify(method: str, values: Mapping[str, Any]) -> Spec:
    """The method as it is today, with those of `values` that it reads."""
    name = ALIASES.get(method, method)
    settings = asdict(settings_for(name).pick(values))
    return Spec(name, getattr(METHODS[name], "revision", 1), settings)


def settings_for(method: str) -> type[Options]:
    from clearjax.settings import Settings  # which is derived from this module

    if method not in METHODS:
        raise InputError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    return getattr(METHODS[method], "settings", Settings)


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
    learner = specify(method, vars(settings or Options())).build(
        features, outputs, label_delay, method
    )
    return learner if lockstep or learner.on_host else InTurn(learner)
