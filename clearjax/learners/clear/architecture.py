"""CLeaR's two heads."""

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from clearjax.core.component import Component, derived, setting, static
from clearjax.core.errors import InputError
from clearjax.core.rows import Examples, Rows
from clearjax.learners.base import AUTOENCODER, PREDICTOR, Outputs
from clearjax.nets.activity import TrainedModel
from clearjax.nets.flax_network import FlaxNetwork
from clearjax.nets.modules import NNX, takes_mode
from clearjax.nets.networks import AnyNetwork, Encoder, Loss, Model, Network, squared_error

MOST_WEIGHTS = 10**8


class Architecture(Component):
    """An autoencoder and, where there is a target, a predictor."""

    encoder_widths: tuple[int, ...] = setting(
        (32, 16, 8, 4), "Layers of the encoder, ending in the code.", at_least=1, at_most=8192
    )
    predictor_widths: tuple[int, ...] = setting(
        (96, 64, 32, 16, 8), "Hidden layers of the predictor.", at_least=1, at_most=8192
    )
    leaky_slope: float = setting(0.05, "Slope of the leaky ReLU below zero.", at_least=0)
    predictor_input: str = setting("code", "What the predictor reads.", choices=("code", "inputs"))
    # A user's modules, in place of ours.
    autoencoder: nn.Module | NNX | None = static(None)
    predictor: nn.Module | NNX | None = static(None)
    autoencoder_loss: Loss = derived(squared_error)
    predictor_loss: Loss = derived(squared_error)
    has_autoencoder: bool = derived(True)
    features: int = derived(0)
    outputs: int = derived(0)

    def __post_init__(self) -> None:
        for name in ("encoder_widths", "predictor_widths"):
            if Network(0, getattr(self, name)).size > MOST_WEIGHTS:
                raise InputError(f"{name} may give at most {MOST_WEIGHTS:,} weights")

    def _unread(self) -> tuple[str, ...]:
        our_encoder = self.has_autoencoder and not self.autoencoder
        our_predictor = not self.predictor
        read = {
            "encoder_widths": our_encoder,
            "predictor_widths": our_predictor,
            "leaky_slope": our_encoder or our_predictor,
            "predictor_input": self.has_autoencoder,
        }
        return tuple(name for name, used in read.items() if not used)

    def _corrections(self) -> tuple[str, ...]:
        told = takes_mode(self.autoencoder) or takes_mode(self.predictor)
        return ("modules are told their mode",) if told else ()

    @property
    def heads(self) -> tuple[str, ...]:
        """Its heads, in the order in which they train."""
        heads = []
        if self.has_autoencoder:
            heads.append(AUTOENCODER)
        if self.outputs:
            heads.append(PREDICTOR)
        return tuple(heads)

    def model(self, head: str, weights: dict[str, Array]) -> Model:
        """A head's network and loss. A predictor on the code takes its encoder from `weights`."""
        if head == AUTOENCODER:
            return Model(self._autoencoder(), None, self.autoencoder_loss)
        if self.has_autoencoder and self.predictor_input == "code":
            encoder = Encoder(self._autoencoder(), weights[AUTOENCODER])
            return Model(self._predictor(self._code_width()), encoder, self.predictor_loss)
        return Model(self._predictor(self.features), None, self.predictor_loss)

    def scored_model(self, weights: dict[str, Array]) -> TrainedModel:
        """The predictor, or the autoencoder where there is no target."""
        head = self.heads[-1]
        return TrainedModel(self.model(head, weights), weights[head])

    def _predictor(self, inputs: int) -> AnyNetwork:
        if self.predictor:
            return FlaxNetwork(self.predictor, inputs, self.outputs)
        return Network(self.leaky_slope, (inputs, *self.predictor_widths, self.outputs))

    def _autoencoder(self) -> AnyNetwork:
        if self.autoencoder:
            return FlaxNetwork(self.autoencoder, self.features, self.features)
        encoder = (self.features, *self.encoder_widths)
        decoder = tuple(reversed(encoder[:-1]))
        return Network(self.leaky_slope, encoder + decoder, code_layer=len(self.encoder_widths) - 1)

    def _code_width(self) -> int:
        if not self.autoencoder:
            return self.encoder_widths[-1]
        network = self._autoencoder()
        row = jnp.zeros((1, self.features))
        return jax.eval_shape(lambda: network.encode(network.init(jax.random.key(0)), row)).shape[1]

    def predict(self, weights: dict[str, Array], x: Array) -> Outputs:
        return {head: self.model(head, weights)(weights[head], x) for head in self.heads}


def head_examples(head: str, rows: Rows) -> Examples:
    """The rows as a head learns them: the autoencoder's targets are the inputs."""
    x, y = (jnp.where(rows.mask[:, None], part, 0) for part in (rows.x, rows.y))
    return Examples(x, x if head == AUTOENCODER else y, rows.mask.astype(jnp.float32))
