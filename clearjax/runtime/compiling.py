"""Compiles each function once for a set of shapes and a device, whichever thread asks first."""

import copy
import functools
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import jax

from clearjax.runtime.devices import Device

Function = TypeVar("Function", bound=Callable[..., Any])

CPU_OPTIONS = {
    # Compiles faster, and these programs run no slower.
    "xla_backend_optimization_level": 1,
    # Keeps sums out of the library that splits them among cores, which would change their bits.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}
# The older code generator takes half the time, and its code is a fifth slower.
QUICK_TO_COMPILE = {"xla_cpu_use_fusion_emitters": False}
DETERMINISTIC = {"xla_gpu_deterministic_ops": True}


@dataclass
class _Program:
    """One function, compiled for one set of shapes and one device."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    own: threading.local = field(default_factory=threading.local)  # each thread's copy
    executable: Any = None


PROGRAMS: dict[Any, _Program] = {}
WATCHERS: list[Callable[[int], None]] = []  # hear 1 when a compilation starts and -1 at its end
_codes: dict[str, str] = {}  # the hash that each user's method had when it was last compiled


class _Waited(threading.local):
    """The time that this thread has waited for compilations."""

    seconds = 0.0


_waited = _Waited()


def rarely_run(function: Function) -> Function:
    """Marks a function whose compiling takes longer than all its calls."""
    function.rarely_run = True  # type: ignore[attr-defined]
    return function


def is_rarely_run(function: Callable[..., Any]) -> bool:
    return hasattr(function, "rarely_run")


def on_leaves(function: Callable[..., Any], arguments: Any) -> Callable[..., Any]:
    """The function, taking the leaves of such arguments."""
    structure = jax.tree.structure(arguments)

    def flat(*leaves: Any) -> Any:
        return function(*jax.tree.unflatten(structure, leaves))

    flat.__name__ = function.__name__  # JAX's logs and cache entries go by it
    return flat


tracer = on_leaves  # the commands put their cache of traced programs here


def call(
    function: Callable[..., Any], device: Device, *arguments: Any, deterministic: bool = False
) -> Any:
    """Like `jax.jit(function)(*arguments)`, which would let two threads compile one program.

    The arguments must be on the device.
    """
    leaves, structure = jax.tree.flatten(arguments)
    shapes = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
    program = PROGRAMS.setdefault((function, device, structure, shapes, deterministic), _Program())
    if program.executable is None:
        with _compiling(), program.lock:
            if program.executable is None:
                program.executable = _compile(function, device.platform, arguments, deterministic)
    # JAX makes other threads wait until an executable's first call has returned, however long.
    if not hasattr(program.own, "executable"):
        program.own.executable = copy.copy(program.executable)
    return program.own.executable(*leaves)


def bytes_needed(function: Callable[..., Any], *arguments: Any) -> int:
    """The memory that a call holds at once, by the compiler. The arguments may be shapes."""
    with _compiling():
        memory = _compile(function, jax.default_backend(), arguments).memory_analysis()
    return memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes


def clock() -> float:
    """Seconds that stand still while this thread waits for a compilation."""
    return time.perf_counter() - _waited.seconds


def forget_edited(codes: Mapping[str, str]) -> None:
    """Drops all compiled programs if one of these methods now has another hash.

    A notebook can redefine a helper under a class whose programs are already compiled.
    """
    if any(_codes.get(name, code) != code for name, code in codes.items()):
        PROGRAMS.clear()
        jax.clear_caches()
    _codes.update(codes)


@contextmanager
def _compiling() -> Iterator[None]:
    start = time.perf_counter()
    for watcher in WATCHERS:
        watcher(1)
    try:
        yield
    finally:
        _waited.seconds += time.perf_counter() - start
        for watcher in WATCHERS:
            watcher(-1)


def _compile(
    function: Callable[..., Any], platform: str, arguments: Any, deterministic: bool = False
) -> Any:
    flat = tracer(function, arguments)
    options = _cpu_options(is_rarely_run(function)) if platform == "cpu" else {}
    # For each program: XLA reads its flags once, which a running worker has already done.
    if deterministic:
        options = options | DETERMINISTIC
    return jax.jit(flat).lower(*jax.tree.leaves(arguments)).compile(options)


@functools.cache
def _cpu_options(quick: bool) -> dict[str, Any]:
    """Our options for XLA, except those that it refuses or that the user's `XLA_FLAGS` name."""
    options: dict[str, Any] = CPU_OPTIONS | (QUICK_TO_COMPILE if quick else {})
    flags = os.environ.get("XLA_FLAGS", "")
    return {
        name: value for name, value in options.items() if name not in flags and _takes(name, value)
    }


@functools.cache
def _takes(name: str, value: Any) -> bool:
    """Whether this XLA has the option. They come and go between its versions."""
    try:
        jax.jit(lambda: 0).lower().compile({name: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True
