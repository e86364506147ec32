"""A network's weights and its optimiser's state, by layer, for the hook after each step."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
from jax import Array

from clearjax.nets.modules import Pass


class Layer(NamedTuple):
    """One layer just after a step. Both dicts go by a weight's name, such as "kernel"."""

    weights: dict[str, Array]
    moments: dict[str, list[Array]]  # the optimiser's arrays of that weight's shape
    inputs: Array | None  # what a dense layer read in this step, (rows, fan-in)


ByLayer = dict[str, Layer]  # the dense layers in the order of their use, then the others


def by_path(tree: Any) -> dict[str, Array]:
    """Each leaf under its path, such as "Dense_0/kernel", in the order of the leaves."""
    pairs = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in pairs}


def by_layer(parameters: Any, optimiser: Any, done: Pass) -> ByLayer:
    weights, state = by_path(parameters), by_path(optimiser)
    layers = {
        name: Layer({}, {}, read) for name, read in zip(done.layers, done.inputs, strict=True)
    }
    for path, moments in _moment_paths(weights, state).items():
        owner, _, name = path.rpartition("/")
        layer = layers.setdefault(owner, Layer({}, {}, None))
        layer.weights[name] = weights[path]
        layer.moments[name] = [state[each] for each in moments]
    return layers


def from_layers(layers: ByLayer, parameters: Any, optimiser: Any) -> tuple[Any, Any]:
    """The parameters and the optimiser's state, with the arrays of these layers."""
    weights, state = by_path(parameters), by_path(optimiser)
    for path, moments in _moment_paths(weights, state).items():
        owner, _, name = path.rpartition("/")
        weights[path] = layers[owner].weights[name]
        state.update(zip(moments, layers[owner].moments[name], strict=True))
    return _refilled(parameters, weights.values()), _refilled(optimiser, state.values())


def _moment_paths(weights: dict[str, Array], state: dict[str, Array]) -> dict[str, list[str]]:
    """Optax keeps moments in copies of the parameters' tree, so their paths end in a weight's."""
    found: dict[str, list[str]] = {path: [] for path in weights}
    for path, array in state.items():
        owner = max((own for own in weights if path.endswith(f"/{own}")), key=len, default=None)
        if owner is not None and array.shape == weights[owner].shape:
            found[owner].append(path)
    return found


def _refilled(tree: Any, leaves: Iterable[Array]) -> Any:
    return jax.tree.unflatten(jax.tree.structure(tree), leaves)
