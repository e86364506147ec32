"""Flax's two kinds of module, Linen and NNX, behind the same two pure functions."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import struct
from jax import Array
from jax.extend.core import get_opaque_trace_state

from clearjax.core import random
from clearjax.core.errors import InputError
from clearjax.core.notices import warn_or_log
from clearjax.core.user_code import BrokenContract, fingerprint

if TYPE_CHECKING:
    from flax import nnx

GivenModule: TypeAlias = "nn.Module | nnx.Module | Callable[[nnx.Rngs], nnx.Module]"

# The keywords by which a Linen method learns its mode, each with its value in training.
MODES = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "use_running_average": False,
}


class Variables(NamedTuple):
    """A module's arrays, as two trees."""

    parameters: Any
    statistics: Any  # batch statistics, which no gradient moves


class Pass(struct.PyTreeNode):
    """What one call of a module gave."""

    output: Any
    statistics: Any  # after it
    inputs: list[Array]  # what each dense layer read, in the order of their use
    layers: tuple[str, ...] = struct.field(pytree_node=False)  # the names of those


class Linen(NamedTuple):
    """A Linen module."""

    module: nn.Module

    @property
    def kind(self) -> Any:
        return type(self.module)

    def init(self, key: Array, x: Array) -> Variables:
        with nn.intercept_methods(self._in_mode(training=False)):
            variables = self._for(training=False).init(key, x)
        if variables.keys() - {"batch_stats"} != {"params"}:
            found = ", ".join(variables) or "nothing"
            problem = f"must have `params`, and besides only `batch_stats`; it has {found}"
            raise BrokenContract(self.kind.__call__, problem)
        if "batch_stats" in variables and hasattr(self.module, "nnx_class"):
            raise InputError(
                "nnx.bridge hides the mode from batch norm; pass the NNX module itself"
            )
        return Variables(variables["params"], variables.get("batch_stats", {}))

    def apply(self, variables: Variables, x: Array, key: Array | None, method: str) -> Pass:
        """With a key it is a pass of training: units drop out, and the statistics move."""
        inputs, layers, trace = [], [], get_opaque_trace_state()

        def note(call: Any, arguments: Any, keywords: Any, context: Any) -> Any:
            is_dense = isinstance(context.module, nn.Dense) and context.method_name == "__call__"
            # No value may leave a scan or another transformation inside the module.
            if is_dense and arguments and get_opaque_trace_state() == trace:
                inputs.append(arguments[0])
                layers.append("/".join(context.module.path))
            return call(*arguments, **keywords)

        training = key is not None
        arrays = {"params": variables.parameters, "batch_stats": variables.statistics}
        with nn.intercept_methods(note), nn.intercept_methods(self._in_mode(training)):
            output, moved = self._for(training).apply(
                arrays,
                x,
                method=method,
                rngs={} if key is None else {"params": key},  # any other stream falls back on it
                mutable=["batch_stats"] if training else [],
            )
        return Pass(output, moved.get("batch_stats", variables.statistics), inputs, tuple(layers))

    def _for(self, training: bool) -> nn.Module:
        """The module. A field that gives the mode holds in training, and is overruled outside."""
        fields = [name for name in MODES if isinstance(vars(self.module).get(name), bool)]
        if training or not fields:
            return self.module
        evaluating: dict[str, Any] = {name: not MODES[name] for name in fields}
        return self.module.clone(**evaluating)

    @staticmethod
    def _in_mode(training: bool) -> Callable[..., Any]:
        """Gives the mode to the module, and to each dropout or batch norm that was told none."""

        def tell(call: Any, arguments: Any, keywords: Any, context: Any) -> Any:
            module = context.module
            is_top = module.scope is not None and not module.path
            if is_top or isinstance(module, nn.Dropout | nn.BatchNorm):
                method = getattr(module, context.method_name)
                if inspect.ismethod(method):
                    for name in list(inspect.signature(method).parameters)[len(arguments) :]:
                        if name in MODES.keys() - keywords and getattr(module, name, None) is None:
                            keywords = keywords | {name: MODES[name] == training}
            return call(*arguments, **keywords)

        return tell


class NNX(NamedTuple):
    """An NNX module, or a function that builds one from `nnx.Rngs`."""

    source: Any
    digest: str = ""  # of a module's layers and weights, which a method's hash would not reach

    @property
    def kind(self) -> Any:
        return type(self._abstract())

    def init(self, key: Array, x: Array) -> Variables:
        from flax import nnx

        module = self._built(key)
        if jax.tree.leaves(
            nnx.state(module, nnx.Not(nnx.Any(nnx.Param, nnx.BatchStat, nnx.RngState)))
        ):
            problem = "may have no arrays but `Param`, `BatchStat` and those of `Rngs`"
            raise BrokenContract(type(module).__call__, problem)
        parameters, statistics = nnx.state(module, nnx.Param), nnx.state(module, nnx.BatchStat)
        return Variables(nnx.to_pure_dict(parameters), nnx.to_pure_dict(statistics))

    def apply(self, variables: Variables, x: Array, key: Array | None, method: str) -> Pass:
        from flax import nnx

        abstract = self._abstract()
        parameters, statistics = nnx.state(abstract, nnx.Param), nnx.state(abstract, nnx.BatchStat)
        streams = _seeded(nnx.state(abstract, nnx.RngState), key)
        nnx.replace_by_pure_dict(parameters, variables.parameters)
        nnx.replace_by_pure_dict(statistics, variables.statistics)
        module = nnx.merge(nnx.graphdef(abstract), parameters, statistics, streams, copy=True)
        if key is None:
            module.eval()
        else:
            module.train()
        inputs, layers, trace = [], [], get_opaque_trace_state()

        def noting(name: str, product: Callable[..., Array]) -> Callable[..., Array]:
            def noted(x: Array, *arguments: Any, **keywords: Any) -> Array:
                if get_opaque_trace_state() == trace:
                    inputs.append(x)
                    layers.append(name)
                return product(x, *arguments, **keywords)

            return noted

        for path, layer in list(nnx.iter_modules(module)):
            if isinstance(layer, nnx.Linear):
                layer.dot_general = noting("/".join(map(str, path)), layer.dot_general)
        call = getattr(module, method)
        modes = MODES.keys() & inspect.signature(call).parameters
        output = call(x, **{name: MODES[name] == (key is not None) for name in modes})
        return Pass(
            output, nnx.to_pure_dict(nnx.state(module, nnx.BatchStat)), inputs, tuple(layers)
        )

    def _abstract(self) -> Any:
        from flax import nnx

        return nnx.eval_shape(lambda: self._built(0))

    def _built(self, seed: Array | int) -> Any:
        from flax import nnx

        if isinstance(self.source, nnx.Module):
            return nnx.clone(self.source)
        module = self.source(nnx.Rngs(seed))
        if not isinstance(module, nnx.Module):
            problem = f"must give an NNX module; it gave {type(module).__name__}"
            raise BrokenContract(self.source, problem)
        return module


def _seeded(streams: Any, key: Array | None) -> Any:
    """The state of an NNX module's random streams, with keys from this one and counts of zero."""
    parent = jax.random.key(0) if key is None else key
    shapes, structure = jax.tree.flatten(streams)
    leaves = []
    for index, like in enumerate(shapes):
        if jax.dtypes.issubdtype(like.dtype, jax.dtypes.prng_key):
            words = random.bits(random.fold(parent, index), (*like.shape, 2))
            leaves.append(jax.random.wrap_key_data(words, impl="threefry2x32"))
        else:
            leaves.append(jnp.zeros(like.shape, like.dtype))
    return jax.tree.unflatten(structure, leaves)


def as_module(given: "GivenModule | None") -> nn.Module | NNX | None:
    """What a user gave as a network, in the form that a learner holds."""
    if given is None or isinstance(given, nn.Module):
        return given
    from flax import nnx

    if isinstance(given, nnx.Module):
        warn_or_log("Every seed starts from this NNX module's weights; a function draws new ones.")
        return NNX(nnx.clone(given), _digest(given))
    if callable(given) and not (inspect.isclass(given) and issubclass(given, nn.Module)):
        return NNX(given)
    raise InputError(
        "a network must be an instance of a Flax module, or a function from nnx.Rngs to an NNX one"
    )


def _digest(module: "nnx.Module") -> str:
    from flax import nnx

    layers = [
        (path, type(layer), {n: v for n, v in vars(layer).items() if not n.startswith("_")})
        for path, layer in nnx.iter_modules(module)
    ]
    return fingerprint(layers, jax.tree.leaves(nnx.state(module, nnx.Not(nnx.RngState))))


def takes_mode(module: nn.Module | NNX | None) -> bool:
    """Whether it is a Linen module that is told its mode, by a keyword or a field."""
    if not isinstance(module, nn.Module):
        return False
    names = {*inspect.signature(module.__call__).parameters, *vars(module)}
    return bool(names & MODES.keys())
