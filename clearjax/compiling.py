"""Compiles each function once for a set of shapes and a device, whichever thread asks first."""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax

Device = Any

CPU_OPTIONS = {
    # Compiles faster, and these programs run no slower.
    "xla_backend_optimization_level": 1,
    # Keeps sums out of the library that splits them among cores, which would change their bits.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}


@dataclass
class _Program:
    lock: threading.Lock
    executable: Any = None


PROGRAMS: dict[Any, _Program] = {}


def call(function: Callable[..., Any], device: Device, *arguments: Any) -> Any:
    """Like `jax.jit(function)(*arguments)`, which would let two threads compile one program."""
    arguments = jax.device_put(arguments, device)
    leaves, structure = jax.tree.flatten(arguments)
    signature = (function, device, structure, *((leaf.shape, leaf.dtype) for leaf in leaves))
    program = PROGRAMS.setdefault(signature, _Program(threading.Lock()))
    with program.lock:
        if program.executable is None:
            options = _cpu_options() if device.platform == "cpu" else None
            program.executable = jax.jit(function).lower(*arguments).compile(options)
    return program.executable(*arguments)


@functools.cache
def _cpu_options() -> dict[str, Any]:
    """None of them if this XLA rejects one: its options come and go between versions."""
    try:
        jax.jit(lambda: 0).lower().compile(CPU_OPTIONS)  # type: ignore[arg-type]
    except jax.errors.JaxRuntimeError:
        return {}
    return CPU_OPTIONS
