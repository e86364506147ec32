"""The local devices and cores, and how work is spread over them."""

import itertools
import math
import os
import queue
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

import jax

Device = Any
Result = TypeVar("Result")

SMALL_STATE = 2**16  # bytes
WIDEST_ON_CPU = 64
GROUP_BYTES = 2**28  # that a wide group on a CPU may hold


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def available() -> list[Device]:
    """The local devices, or what `jax.default_device` narrows them to."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return jax.local_devices(backend=chosen) if isinstance(chosen, str | None) else [chosen]


def workers(threads: int = 0) -> list[Device]:
    """One entry for each group that can run at a time."""
    devices = available()
    # Threads on one CPU device run side by side and, unlike virtual devices, share compilations.
    one_cpu = len(devices) == 1 and devices[0].platform == "cpu"
    return devices * (threads or cores()) if one_cpu else devices


def default_lanes(units: int, lane_bytes: Callable[[], int]) -> int:
    """A group's width: two on a CPU.

    Elsewhere it is a power of two that holds a device's share of the units and fits its memory.
    """
    devices = available()
    if devices[0].platform == "cpu":
        return 2
    memory = (devices[0].memory_stats() or {}).get("bytes_limit", 2**33)
    share = math.ceil(units / len(devices))
    wanted = 2 ** math.ceil(math.log2(share))
    # Half is left for the streams, the outputs and the group whose files are being written.
    fitting = 2 ** int(math.log2(max(1, memory // 2 // max(1, lane_bytes()))))
    return min(max(2, wanted), fitting, 1024)


def lanes_for_small_steps(units: int, state_bytes: int, lane_bytes: int) -> int:
    """The width at which a CPU's lanes pay in lockstep, or 0 if the state is too large for that.

    A small step is mostly overhead, which lanes share. The units are spread evenly over an even
    number of groups, so that few lanes idle, and the bits do not depend on the number of cores.
    """
    if state_bytes > SMALL_STATE:
        return 0
    widest = max(2, min(WIDEST_ON_CPU, GROUP_BYTES // lane_bytes))
    groups = 2 * math.ceil(units / (2 * widest))
    return max(2, math.ceil(units / groups))


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error)


def run_tasks(tasks: Iterable[Callable[[Device], Result]], threads: int = 0) -> Iterator[Result]:
    """Runs each task on the next free worker, reading only a little ahead in `tasks`."""
    devices = workers(threads)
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

    pool = ThreadPoolExecutor(len(devices))
    waiting = iter(tasks)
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
