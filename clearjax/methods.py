"""The methods that `--methods` can name, each built from the settings."""

from collections.abc import Callable
from typing import NamedTuple

from clearjax.errors import InputError
from clearjax.learners.base import Learner
from clearjax.learners.clear import Clear
from clearjax.learners.frozen import Architecture, Frozen
from clearjax.learners.gate import Gate
from clearjax.settings import Settings
from clearjax.strategies.base import Strategy
from clearjax.strategies.online_ewc import OnlineEWC
from clearjax.training import Training


class Problem(NamedTuple):
    """What a learner's compiled shape depends on, beside the settings."""

    features: int
    outputs: int
    lockstep: bool = False


Method = Callable[[Settings, Problem], Learner]


def frozen(settings: Settings, problem: Problem) -> Frozen:
    architecture = Architecture(
        settings.leaky_slope,
        problem.features,
        problem.outputs,
        settings.encoder_widths,
        settings.predictor_widths,
        settings.predictor_input,
    )
    training = Training(
        settings.learning_rate,
        settings.max_epochs,
        settings.patience,
        settings.validation_fraction,
        settings.batch_size,
    )
    return Frozen(architecture, training, problem.lockstep)


def clear(
    autoencoder: Callable[[Settings], Strategy],
    predictor: Callable[[Settings], Strategy] | None = None,
) -> Method:
    """CLeaR with a strategy for both heads, or with one for each."""

    def build(settings: Settings, problem: Problem) -> Clear:
        base, periodic = frozen(settings, problem), settings.gate == "periodic"
        level = settings.gate_period if periodic else settings.novelty_buffer
        # Rounded up, so that many levels share a shape and so a compilation.
        capacity = level + -level % settings.familiarity_buffer
        gate = Gate(
            settings.threshold_factor, level, periodic, settings.familiarity_buffer, capacity
        )
        strategies = autoencoder(settings), (predictor or autoencoder)(settings)
        return Clear(
            base.architecture,
            base.training,
            gate,
            strategies[: len(base.architecture.heads)],
            settings.train_on,
            problem.lockstep,
        )

    return build


METHODS: dict[str, Method] = {
    "baseline": lambda settings, problem: frozen(settings, problem).replace(on_all_rows=True),
    "a": frozen,
    "b": clear(lambda s: Strategy()),
    "c": clear(
        lambda s: OnlineEWC(s.ewc_lambda_autoencoder, s.ewc_gamma, s.fisher),
        lambda s: OnlineEWC(s.ewc_lambda_predictor, s.ewc_gamma, s.fisher),
    ),
}


def make_learner(
    method: str,
    features: int,
    outputs: int = 1,
    settings: Settings | None = None,
    *,
    lockstep: bool = False,
) -> Learner:
    """The learner that `method` names, for rows of this many features and targets."""
    if method not in METHODS:
        raise InputError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    learner = METHODS[method](settings or Settings(), Problem(features, outputs, lockstep))
    if learner.needs_target and not outputs:
        raise InputError(f"method {method} needs a target, and this stream has none")
    return learner
