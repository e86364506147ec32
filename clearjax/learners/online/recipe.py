"""The online learner with a user's network, optimiser, loss and strategy."""

from typing import cast

from clearjax.learners.clear.recipes import with_settings
from clearjax.learners.online.learner import Online
from clearjax.nets.hooks import Memory, Tracked
from clearjax.nets.modules import GivenModule, as_module
from clearjax.nets.networks import Loss, squared_error
from clearjax.nets.training import Optimizer
from clearjax.strategies.base import Strategy


def online_learner(
    strategy: Strategy[Memory, Tracked] | None = None,
    *,
    network: "GivenModule | None" = None,
    optimizer: Optimizer | None = None,
    loss: Loss = squared_error,
    **settings: object,
) -> Online:
    """One network that takes a gradient step on each `online_batch` new rows.

    The strategy's `after_step` follows every step. To its other hooks, each `online_period` rows
    are a task. The rest is as for `periodic_learner`.

    >>> import optax
    >>> renewing = clearjax.strategies.ContinualBackprop()
    >>> learner = clearjax.online_learner(renewing, optimizer=optax.rmsprop, online_batch=4)
    >>> clearjax.register_method("renewing", learner)
    """
    own = cast(Strategy[object, object], strategy or Strategy())
    learner = Online(strategy=own, module=as_module(network), optimizer=optimizer, loss=loss)
    return with_settings(settings, learner)
