"""Shrink and perturb (Ash and Adams 2020, arXiv:1910.08475), at every step."""

from jax import Array

from clearjax.core import random
from clearjax.core.component import setting
from clearjax.nets.layers import ByLayer
from clearjax.strategies.base import Strategy


class ShrinkPerturb(Strategy[None, None]):
    """θ ← (1 − s) θ + σ ε after each step, for weights and biases, with ε of variance 1.

    The paper does so once before each training; Dohare et al. (2024) do at every step. Our ε is
    uniform, which is cheaper to draw than theirs, and adds up to a Gaussian within a few steps.
    """

    shrink_rate: float = setting(1e-4, "Share that a weight shrinks by.", at_least=0, at_most=1)
    perturb_scale: float = setting(1e-3, "Deviation of the noise on a weight.", at_least=0)

    def after_step(self, kept: None, layers: ByLayer, key: Array) -> tuple[None, ByLayer]:
        weights = [(layer, name) for layer in layers.values() for name in layer.weights]
        for (layer, name), own_key in zip(weights, random.split(key, len(weights)), strict=True):
            weight = layer.weights[name]
            noise = 12**0.5 * (random.uniform(own_key, weight.shape) - 0.5)
            layer.weights[name] = (1 - self.shrink_rate) * weight + self.perturb_scale * noise
        return kept, layers
