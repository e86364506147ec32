"""CLeaR's parts put together with a user's networks, optimiser and loss."""

from typing import TypeVar

from clearjax.core.component import configured, settings_of
from clearjax.core.errors import InputError
from clearjax.core.options import option_group
from clearjax.learners.clear.architecture import Architecture
from clearjax.learners.clear.gate import Detector, Gate
from clearjax.learners.clear.learner import Clear
from clearjax.nets.hooks import Memory, Tracked
from clearjax.nets.modules import GivenModule, as_module
from clearjax.nets.networks import Loss, squared_error
from clearjax.nets.training import Optimizer, Training
from clearjax.strategies.base import Strategy

Part = TypeVar("Part")


def gated_learner(
    strategy: Strategy[Memory, Tracked] | None = None,
    *,
    predictor: "GivenModule | None" = None,
    autoencoder: "GivenModule | None" = None,
    optimizer: Optimizer | None = None,
    loss: Loss = squared_error,
    autoencoder_loss: Loss = squared_error,
    detector: Detector[object] | None = None,
    **settings: object,
) -> Clear[Memory, Tracked]:
    """CLeaR: an autoencoder and a predictor, each updated when its gate opens.

    Args:
        strategy: for both heads; by default plain fine-tuning.
        predictor: a Flax module, or a function from `nnx.Rngs` to an NNX one, from (rows, code) to
            (rows, outputs). It reads the inputs instead with `predictor_input="inputs"`.
        autoencoder: one from (rows, features) to the same, with a method `encode`.
        optimizer: an Optax transformation, or a function from the setting `learning_rate` to one.
        loss, autoencoder_loss: `loss(prediction, target)` for each head; what it gives for a row
            is averaged. The gate and the results go by the squared error whatever the loss.
        detector: what opens the gates, in place of a full novelty buffer.
        **settings: other defaults than those of `clearjax.Settings`.

    >>> import optax
    >>> ewc = clearjax.strategies.OnlineEWC()
    >>> clearjax.register_method("robust", clearjax.gated_learner(ewc, loss=optax.huber_loss))
    """
    architecture = Architecture(
        autoencoder=as_module(autoencoder),
        predictor=as_module(predictor),
        autoencoder_loss=autoencoder_loss,
        predictor_loss=loss,
    )
    strategy = _for_trainings(strategy)
    gate = Gate(detector=detector)
    training = Training(optimizer=optimizer)
    return with_settings(
        settings, Clear(architecture, training, gate, strategies=(strategy, strategy))
    )


def periodic_learner(
    strategy: Strategy[Memory, Tracked] | None = None,
    *,
    network: "GivenModule | None" = None,
    optimizer: Optimizer | None = None,
    loss: Loss = squared_error,
    **settings: object,
) -> Clear[Memory, Tracked]:
    """One network on the inputs, trained on each `gate_period` new rows: no gate, no autoencoder.

    `network` is a Flax module from (rows, features) to (rows, outputs). The rest is as for
    `gated_learner`.

    >>> both = clearjax.strategies.OnlineEWC() + clearjax.strategies.Replay()
    >>> clearjax.register_method("both", clearjax.periodic_learner(both, gate_period=250))
    """
    architecture = Architecture(
        predictor=as_module(network), predictor_loss=loss, has_autoencoder=False
    )
    # Below zero, the threshold makes every row novel.
    gate = Gate(gate="periodic", threshold_factor=-1.0, familiarity_buffer=1)
    training = Training(optimizer=optimizer)
    strategy = _for_trainings(strategy)
    learner = Clear(architecture, training, gate, train_on="both", strategies=(strategy,))
    return with_settings(settings, learner)


def _for_trainings(strategy: Strategy[Memory, Tracked] | None) -> Strategy[Memory, Tracked]:
    if strategy is not None and strategy.acts_after_steps:
        raise InputError("a strategy with `after_step` runs only in clearjax.online_learner")
    return strategy or Strategy()


def with_settings(settings: dict[str, object], learner: Part) -> Part:
    """The learner with these settings, converted and checked."""
    group = option_group("Settings", settings_of(learner))
    unknown = sorted(settings.keys() - set(group.names()))
    if unknown:
        raise InputError(f"unknown setting {unknown[0]!r}; choose from {', '.join(group.names())}")
    checked = vars(group.pick(settings))
    return configured(learner, {name: checked[name] for name in settings})
