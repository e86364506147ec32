"""L2 Init, or regenerative regularisation (Kumar et al. 2023, arXiv:2308.11958)."""

from jax import Array

from clearjax.core.component import setting
from clearjax.nets.layers import ByLayer
from clearjax.strategies.base import Strategy

FirstWeights = dict[str, dict[str, Array]]


class L2Init(Strategy[None, FirstWeights]):
    """θ ← θ − p (θ − θ₀) after each step, with θ₀ the first weights.

    The paper adds λ‖θ − θ₀‖² to the loss. Under SGD at a rate η that is p = 2ηλ, to first order.
    Adam would rescale that term's gradient, and does not rescale this pull.
    """

    l2_init_pull: float = setting(
        1e-4, "Share of the way to its first value that a weight goes.", at_least=0, at_most=1
    )

    def before_steps(self, layers: ByLayer) -> FirstWeights:
        return {name: layer.weights for name, layer in layers.items()}

    def after_step(
        self, kept: FirstWeights, layers: ByLayer, key: Array
    ) -> tuple[FirstWeights, ByLayer]:
        for owner, layer in layers.items():
            for name, weight in layer.weights.items():
                layer.weights[name] = weight - self.l2_init_pull * (weight - kept[owner][name])
        return kept, layers
