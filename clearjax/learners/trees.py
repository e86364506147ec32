"""scikit-learn's boosted trees as a reference, copied into arrays so that no pickle is needed."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from clearjax.core.rows import Rows
from clearjax.learners.references import Reference

TREES, DEPTH = 200, 4
SETTINGS = {
    "max_iter": TREES,
    "max_depth": DEPTH,
    "learning_rate": 0.03,
    "min_samples_leaf": 80,
    "early_stopping": False,
    "random_state": 0,
}


class Forest(NamedTuple):
    """Regression trees, as arrays of (trees, nodes). A leaf is its own child."""

    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    value: np.ndarray


class Trees(Reference[Forest]):
    """Gradient-boosted trees: scikit-learn grows them, and JAX applies them."""

    # A long callback would hold one of the few threads that all compiled programs share.
    on_host: ClassVar[bool] = True
    several_targets: ClassVar[bool] = False

    def fit(self, rows: Rows) -> Forest:
        arguments = rows.x, rows.y[:, 0], rows.mask
        if isinstance(rows.x, np.ndarray):
            return _grow(*arguments)
        return jax.pure_callback(_grow, _empty_forest(), *arguments, vmap_method="sequential")

    @jax.jit
    def apply(self, fit: Forest, x: Array) -> Array:
        def add_tree(total: Array, tree: Forest) -> tuple[Array, None]:
            node = jnp.zeros(len(x), jnp.int32)
            for _ in range(DEPTH):
                value = jnp.take_along_axis(x, tree.feature[node, None], axis=1)[:, 0]
                node = jnp.where(value <= tree.threshold[node], tree.left[node], tree.right[node])
            return total + tree.value[node], None

        total, _ = jax.lax.scan(add_tree, jnp.zeros(len(x), jnp.float32), fit)
        return total[:, None]


def _empty_forest() -> Forest:
    shape = TREES, 2 ** (DEPTH + 1) - 1
    return Forest(
        feature=np.zeros(shape, np.int32),
        threshold=np.zeros(shape, np.float32),
        left=np.zeros(shape, np.int32),
        right=np.zeros(shape, np.int32),
        value=np.zeros(shape, np.float32),
    )


def _grow(*arrays: Array) -> Forest:
    from sklearn.ensemble import HistGradientBoostingRegressor

    x, y, mask = map(np.asarray, arrays)
    model = HistGradientBoostingRegressor(**SETTINGS).fit(x[mask], y[mask])
    forest = _empty_forest()
    # These attributes are private; a test compares the copy with the original.
    for tree, (predictor,) in enumerate(model._predictors):
        nodes = predictor.nodes
        used = np.arange(len(nodes))
        leaf = nodes["is_leaf"].astype(bool)
        exact = nodes["num_threshold"]
        rounded = exact.astype(np.float32)
        # Rounded down, a threshold parts float32 values as the exact one does.
        below = np.nextafter(rounded, np.float32(-np.inf))
        forest.threshold[tree, used] = np.where(rounded > exact, below, rounded)
        forest.feature[tree, used] = nodes["feature_idx"]
        forest.left[tree, used] = np.where(leaf, used, nodes["left"])
        forest.right[tree, used] = np.where(leaf, used, nodes["right"])
        forest.value[tree, used] = nodes["value"]
    forest.value[0] += model._baseline_prediction.item()
    return forest
