"""A Flax module, an Optax optimiser and a loss of one's own, under Online-EWC with replay."""

import optax
from flax import linen as nn

import clearjax
from clearjax.strategies import OnlineEWC, Replay


class Residual(nn.Module):
    width: int = 32

    @nn.compact
    def __call__(self, x):
        return nn.Dense(1)(x) + nn.Dense(1)(nn.tanh(nn.Dense(self.width)(x)))


learner = clearjax.periodic_learner(
    OnlineEWC(ewc_lambda_predictor=1.0) + Replay(),
    network=Residual(),
    optimizer=optax.sgd(0.01, momentum=0.9),
    loss=optax.huber_loss,
)
clearjax.register_method("residual", learner)
