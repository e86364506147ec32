"""Runs units on Dask workers. Their files come back as bytes, so no disk need be shared."""

import functools
import itertools
import pickle
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from clearjax import plugins
from clearjax.core.errors import InputError
from clearjax.core.files import write_atomically
from clearjax.core.user_code import fingerprint
from clearjax.learners.base import Learner
from clearjax.methods import METHODS, specify
from clearjax.metrics.regression import users_measures
from clearjax.runtime import compiling
from clearjax.runtime.group import Lanes
from clearjax.study import unit_files
from clearjax.study.environment import environment
from clearjax.study.plan import Unit
from clearjax.study.runner import Runner
from clearjax.study.schedule import waves
from clearjax.study.unit_files import Outcome

RETRIES, CONNECT_SECONDS = 2, 20
# What a lost task costs at most, in groups of lanes.
GROUPS_A_TASK = 16
ONLY_FILES = "workers get only what a --plugin file registers"

_loading = threading.Lock()


@contextmanager
def connect(scheduler: str, workers: int) -> Iterator[Any]:
    """A client of the cluster at `scheduler`, or of a new one on this machine's loopback."""
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        raise InputError("--scheduler and --workers need Dask: install the dask extra") from None
    if scheduler:
        try:
            client = Client(scheduler, timeout=CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {scheduler}: {error}") from None
        with client:
            yield client
        return
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address="127.0.0.1:0",
        # Workers that share a GPU must not each reserve most of it.
        env={"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
    )
    with cluster, Client(cluster) as client:
        yield client


def environments(client: Any, prepare: Callable[[], None]) -> list[dict[str, str]]:
    """The software and device of each worker."""
    try:
        client.run(prepare)
        return list(client.run(environment).values())
    except Exception as error:
        raise InputError(f"a worker cannot run clearjax; is it installed there? {error}") from None


def run_on_cluster(
    client: Any, prepare: Callable[[], None], runner: Runner, units: Iterable[Unit]
) -> Iterator[Outcome]:
    """Like `runner.run(units)`. Each worker calls `prepare` before it uses JAX."""
    import cloudpickle
    from distributed import as_completed

    size = GROUPS_A_TASK * runner.lanes.width
    tasks = (
        w[i : i + size] for w in waves(units, runner.lanes.width) for i in range(0, len(w), size)
    )
    running, in_flight = as_completed(), dict[str, list[Unit]]()
    while True:
        # Only a few tasks at a time, so that neither side's memory grows with the sweep.
        room = 2 * max(1, sum(client.nthreads().values())) - len(in_flight)
        for task in itertools.islice(tasks, max(0, room)):
            # As bytes, which are opened only where the plug-ins have been loaded.
            plan = runner.lanes, runner.keep_arrays, runner.measures
            content = cloudpickle.dumps([unit._replace(learner=Learner()) for unit in task])
            job = partial(_work, *plan, content, list(plugins.LOADED.values()), prepare)
            future = client.submit(job, pure=False, retries=RETRIES)
            in_flight[future.key] = task
            running.add(future)
        if not in_flight:
            return
        future = next(running)
        task = in_flight.pop(future.key)
        yield from _store(future, task, runner.folder)
        runner.advance(len(task))
        future.release()


def _work(
    lanes: Lanes,
    keep: bool,
    measures: dict[str, str],
    content: bytes,
    files_to_load: list[plugins.Plugin],
    prepare: Callable[[], None],
) -> Any:
    prepare()
    with _loading:
        for plugin in files_to_load:
            if plugins.LOADED.get(plugin.path) != plugin:
                plugin.load()
    units = pickle.loads(content)  # from our own driver, as all of a Dask task is
    for spec in {unit.spec.learner: unit.spec for unit in units}.values():
        _require_same(spec.learner, (spec.revision, spec.code))
    if measures != {name: fingerprint(measure) for name, measure in users_measures().items()}:
        raise InputError(f"this worker has other measures; {ONLY_FILES}")
    with tempfile.TemporaryDirectory(prefix="clearjax-") as name:
        runner = Runner(Path(name), lanes, keep, measures=measures)
        outcomes = list(runner.run(unit.built() for unit in units))
        files = (path for path in Path(name).rglob("*") if path.is_file())
        return outcomes, {path.relative_to(name).as_posix(): path.read_bytes() for path in files}


@functools.cache  # a plug-in may count its calls in a global, which changes its hash
def _require_same(method: str, version: tuple[int, str]) -> None:
    if method not in METHODS:
        raise InputError(f"this worker has no method {method}; {ONLY_FILES}")
    spec = specify(method, {})
    if (spec.revision, spec.code) != version:
        raise InputError(f"this worker has another revision of {method}, or other code for it")
    compiling.forget_edited({method: spec.code})


def _store(future: Any, units: list[Unit], folder: Path) -> list[Outcome]:
    try:
        outcomes, files = future.result()
    except Exception as error:  # its retries are used up, or it killed its workers
        return unit_files.record_failures(folder, [unit.path for unit in units], error)
    for unit in units:
        (folder / unit.path / unit_files.FAILURE).unlink(missing_ok=True)
        for name in (*unit_files.ARRAYS, unit_files.FAILURE, unit_files.METRICS):
            if content := files.get((unit.path / name).as_posix()):
                write_atomically(folder / unit.path / name, content)
    return outcomes
