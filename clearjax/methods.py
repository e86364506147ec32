"""The methods that `--methods` can name, each built from the settings."""

from collections.abc import Callable
from typing import NamedTuple

from clearjax.core.errors import InputError
from clearjax.learners.analytic.learner import Recommended
from clearjax.learners.base import Learner
from clearjax.learners.calibrated import Calibrated
from clearjax.learners.clear.frozen import Architecture, Frozen
from clearjax.learners.clear.gate import Gate
from clearjax.learners.clear.learner import Clear
from clearjax.learners.references import Linear, Mean
from clearjax.learners.trees import Trees
from clearjax.nets.training import Training
from clearjax.settings import Settings
from clearjax.strategies.anchor import L2Anchor
from clearjax.strategies.base import Strategy
from clearjax.strategies.der import DarkReplay
from clearjax.strategies.lwf import LearningWithoutForgetting
from clearjax.strategies.mas import MemoryAwareSynapses
from clearjax.strategies.online_ewc import OnlineEWC
from clearjax.strategies.replay import Replay
from clearjax.strategies.synaptic import SynapticIntelligence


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


def recommended(settings: Settings, problem: Problem) -> Recommended:
    return Recommended(
        settings.recent_half_life,
        settings.companion_steps,
        settings.basis_size,
        settings.refit_every,
        settings.reservoir_rows,
        problem.lockstep,
    )


METHODS: dict[str, Method] = {
    "baseline": lambda settings, problem: frozen(settings, problem).replace(on_all_rows=True),
    "a": frozen,
    "b": clear(lambda s: Strategy()),
    "c": clear(
        lambda s: OnlineEWC(s.ewc_lambda_autoencoder, s.ewc_gamma, s.fisher),
        lambda s: OnlineEWC(s.ewc_lambda_predictor, s.ewc_gamma, s.fisher),
    ),
    "recommended": recommended,
    "replay": clear(lambda s: Replay(s.replay_weight, s.replay_buffer)),
    "der": clear(lambda s: DarkReplay(s.der_beta, s.replay_buffer, s.der_alpha)),
    "si": clear(lambda s: SynapticIntelligence(s.si_lambda, s.si_damping)),
    "mas": clear(lambda s: MemoryAwareSynapses(s.mas_lambda)),
    "lwf": clear(lambda s: LearningWithoutForgetting(s.lwf_weight)),
    "l2": clear(lambda s: L2Anchor(s.l2_lambda)),
    "mean": lambda settings, problem: Mean(),
    "linear": lambda settings, problem: Linear(),
    "trees": lambda settings, problem: Trees(),
}


def make_learner(
    method: str,
    features: int,
    outputs: int = 1,
    settings: Settings | None = None,
    *,
    label_delay: int = 0,
    lockstep: bool = False,
) -> Learner:
    """The learner that `method` names, for rows of this many features and targets.

    With one target it also gives intervals, calibrated for labels `label_delay` rows late.
    """
    if method not in METHODS:
        raise InputError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    settings = settings or Settings()
    learner = METHODS[method](settings, Problem(features, outputs, lockstep))
    if learner.needs_target and not outputs:
        raise InputError(f"method {method} needs a target, and this stream has none")
    return Calibrated(learner, settings.coverage, label_delay) if outputs == 1 else learner
