"""The local devices and cores, and how work is spread over them."""

import itertools
import os
import queue
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

import jax
import numpy as np

Device = Any
Result = TypeVar("Result")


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
