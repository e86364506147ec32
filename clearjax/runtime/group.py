"""Seeds, `vmap` and devices. Nothing else in the library knows of them."""

import itertools
import os
import queue
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

import jax
import numpy as np

from clearjax.core.rows import Rows
from clearjax.learners.base import Learner, Trace
from clearjax.runtime import compiling
from clearjax.runtime.compiling import Device

Result = TypeVar("Result")
Arrays = dict[str, np.ndarray]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def workers() -> list[Device]:
    """One entry for each group that can run at a time."""
    devices = jax.local_devices()
    # Threads on one CPU device run side by side and, unlike virtual devices, share compilations.
    return devices * cores() if len(devices) == 1 and devices[0].platform == "cpu" else devices


def default_lanes(units: int, rows: int, columns: int) -> int:
    """Two on a CPU. Elsewhere a power of two that holds a device's share and fits its memory."""
    devices = jax.local_devices()
    if devices[0].platform == "cpu":
        return 2
    memory = (devices[0].memory_stats() or {}).get("bytes_limit", 2**33)
    # Generous: a learner's state and workspace, and Baseline's activations on all its rows.
    lane_bytes = 2**25 + 4 * rows * (8 * columns + 256)
    wanted = 2 ** int(np.ceil(np.log2(-(-units // len(devices)))))
    fitting = 2 ** int(np.log2(max(1, memory // 2 // lane_bytes)))
    return max(2, min(wanted, fitting, 1024))


def run_tasks(tasks: Iterable[Callable[[Device], Result]]) -> Iterator[Result]:
    """Runs each task on the next free worker, reading only a little ahead in `tasks`."""
    devices = workers()
    free: queue.SimpleQueue[Device] = queue.SimpleQueue()
    for device in devices:
        free.put(device)

    def run(task: Callable[[Device], Result]) -> Result:
        device = free.get()
        try:
            with jax.default_device(device):
                return task(device)
        finally:
            free.put(device)

    pool, waiting = ThreadPoolExecutor(len(devices)), iter(tasks)
    running: set[Future[Result]] = set()
    try:
        while True:
            room = 2 * len(devices) - len(running)
            running |= {pool.submit(run, task) for task in itertools.islice(waiting, room)}
            if not running:
                return
            done, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in done)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class Group:
    """Learners of one shape, vmapped at a fixed width on one device.

    Arguments and results are lists with an entry a learner, except states, which stay stacked on
    the device. A seed's numbers depend on the width but not on its neighbours, so a short group is
    padded with lanes whose rows are all masked.
    """

    def __init__(self, learners: Sequence[Learner], width: int, device: Device = None) -> None:
        self.learners, self.width = learners, width
        self.device = device or jax.local_devices()[0]
        self._learners = self.stack(learners)

    def warm_up(self, seeds: Sequence[int], rows: Sequence[Rows]) -> Any:
        if self.learners[0].warms_up_on_host:
            lanes = zip(self.learners, seeds, rows, strict=True)
            return self.stack([learner.warm_up(jax.random.key(s), r) for learner, s, r in lanes])
        return self._call(_warm_up, self._keys(seeds), self._rows(rows))

    def build_on(self, states: Sequence[Any], seeds: Sequence[int], rows: Sequence[Rows]) -> Any:
        return self._call(_build_on, self.stack(states), self._keys(seeds), self._rows(rows))

    def learn(self, state: Any, rows: Sequence[Rows]) -> tuple[Any, list[Arrays]]:
        state, trace = self._call(_learn, state, self._rows(rows))
        return state, self.unstack(trace)

    def predict(self, state: Any, x: Sequence[np.ndarray]) -> list[Arrays]:
        return self.unstack(self._call(_predict, state, self.stack(x)))

    def stack(self, trees: Sequence[Any]) -> Any:
        padded = [*trees, *[trees[0]] * (self.width - len(trees))]
        return jax.device_put(jax.tree.map(_stack_32_bit, *padded), self.device)

    def unstack(self, tree: Any) -> list[Any]:
        leaves, structure = jax.tree.flatten(jax.device_get(tree))
        lanes = range(len(self.learners))
        return [jax.tree.unflatten(structure, [leaf[lane] for leaf in leaves]) for lane in lanes]

    def _keys(self, seeds: Sequence[int]) -> Any:
        return self.stack([np.array([0, seed], np.uint32) for seed in seeds])

    def _rows(self, rows: Sequence[Rows]) -> Any:
        idle = jax.tree.map(np.zeros_like, rows[0])
        return self.stack([*rows, *[idle] * (self.width - len(rows))])

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return compiling.call(function, self.device, self._learners, *arguments)


def _stack_32_bit(*leaves: Any) -> np.ndarray:
    stacked = np.stack(leaves)
    narrow = {"float64": np.float32, "int64": np.int32}
    return stacked.astype(narrow.get(stacked.dtype.name, stacked.dtype), copy=False)


@jax.vmap
def _warm_up(learner: Learner, key: jax.Array, rows: Rows) -> Any:
    return learner.warm_up(key, rows)


@jax.vmap
def _build_on(learner: Learner, state: Any, key: jax.Array, rows: Rows) -> Any:
    return learner.build_on(state, key, rows)


@jax.vmap
def _learn(learner: Learner, state: Any, rows: Rows) -> tuple[Any, Trace]:
    return learner.learn(state, rows)


@jax.vmap
def _predict(learner: Learner, state: Any, x: jax.Array) -> dict[str, jax.Array]:
    return learner.predict(state, x)
