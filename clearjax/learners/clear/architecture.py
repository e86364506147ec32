"""CLeaR's two heads."""

import jax.numpy as jnp
from jax import Array

from clearjax.core.component import Component, derived, setting
from clearjax.core.rows import Examples, Rows
from clearjax.learners.base import AUTOENCODER, PREDICTOR, Outputs
from clearjax.nets.networks import Model, Network


class Architecture(Component):
    """An autoencoder and, where there is a target, a predictor."""

    encoder_widths: tuple[int, ...] = setting(
        (32, 16, 8, 4), "Layers of the encoder, ending in the code.", at_least=1
    )
    predictor_widths: tuple[int, ...] = setting(
        (96, 64, 32, 16, 8), "Hidden layers of the predictor.", at_least=1
    )
    leaky_slope: float = setting(0.05, "Slope of the leaky ReLU below zero.", at_least=0)
    predictor_input: str = setting("code", "What the predictor reads.", choices=("code", "inputs"))
    features: int = derived(0)
    outputs: int = derived(0)

    @property
    def heads(self) -> tuple[str, ...]:
        return (AUTOENCODER, PREDICTOR) if self.outputs else (AUTOENCODER,)

    def model(self, head: str, weights: dict[str, Array]) -> Model:
        encoder, slope = (self.features, *self.encoder_widths), self.leaky_slope
        autoencoder = Network(slope, encoder + encoder[-2::-1], len(encoder) - 2)
        if head == AUTOENCODER:
            return Model(autoencoder)
        later = (*self.predictor_widths, self.outputs)
        if self.predictor_input == "inputs":
            return Model(Network(slope, (self.features, *later)))
        return Model(Network(slope, (encoder[-1], *later)), (autoencoder, weights[AUTOENCODER]))

    def predict(self, weights: dict[str, Array], x: Array) -> Outputs:
        return {head: self.model(head, weights)(weights[head], x) for head in self.heads}


def head_examples(head: str, rows: Rows) -> Examples:
    x, y = (jnp.where(rows.mask[:, None], part, 0) for part in (rows.x, rows.y))
    return Examples(x, x if head == AUTOENCODER else y, rows.mask.astype(jnp.float32))
