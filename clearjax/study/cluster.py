"""Runs units on Dask workers. Their files come back as bytes, so no disk need be shared."""

import functools
import itertools
import pickle
import secrets
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from clearjax import plugins, probes
from clearjax.core.errors import InputError
from clearjax.core.files import write_atomically
from clearjax.core.notices import Notify
from clearjax.core.user_code import fingerprint
from clearjax.metrics.regression import MEASURES, users_measures
from clearjax.protocols.base import Cell, Unit
from clearjax.runtime import compiling, devices
from clearjax.study import unit_files
from clearjax.study.environment import environment
from clearjax.study.options import Execution
from clearjax.study.plan import Study
from clearjax.study.runner import Runner
from clearjax.study.schedule import waves
from clearjax.study.unit_files import Outcome

RETRIES, CONNECT_SECONDS = 2, 20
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
        # Dask would pause or kill a worker at its even share, though it has nothing to spill.
        memory_limit=0,
        # Workers that share a GPU must not each reserve most of it, nor each take every core.
        env={"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "OMP_NUM_THREADS": str(_cores(workers))},
    )
    with cluster, Client(cluster) as client:
        yield client


def environments(client: Any, prepare: Callable[[], None]) -> list[dict[str, str]]:
    """The software and device of each worker."""
    try:
        answers = _ask_all(client.run, _wrapped(_environment, prepare))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"a worker cannot run clearjax; is it installed there? {error}") from None
    return list(answers.values())


class Ticket(NamedTuple):
    """A unit of a study that the worker already has."""

    stream: str
    method: str
    cell: Cell
    seed: int
    without: str
    path: Path


class Briefing(NamedTuple):
    """What every task needs. A worker gets it once, also one that joins later."""

    study: bytes  # opened only where the plug-ins have been loaded
    files: list[plugins.Plugin]
    prepare: Callable[[], None]


@contextmanager
def briefed(client: Any, study: Study, prepare: Callable[[], None]) -> Iterator[str]:
    """Gives the name under which the workers hold the study. They call `prepare` before JAX."""
    import cloudpickle
    from distributed import WorkerPlugin

    name, holder = f"clearjax-{secrets.token_hex(8)}", WorkerPlugin()
    holder.briefing = Briefing(cloudpickle.dumps(study), list(plugins.LOADED.values()), prepare)  # type: ignore[attr-defined]
    _ask_all(client.register_plugin, holder, name=name)
    try:
        yield name
    finally:
        with suppress(OSError):  # a worker that has just died holds nothing
            client.unregister_worker_plugin(name)


def suited_to_workers(scheduler: str, notify: Notify, study: Study) -> Execution:
    """The execution that suits the workers' devices, of which the driver's own say nothing."""
    with connect(scheduler, 0) as client, briefed(client, study, _nothing) as name:
        await_worker(client, notify)
        return client.submit(_wrapped(_suited, name), pure=False).result()


def await_worker(client: Any, notify: Notify) -> None:
    if not client.nthreads():
        notify("The cluster has no workers yet; waiting for one.")
        client.wait_for_workers(1)


def run_on_cluster(
    client: Any, name: str, runner: Runner, units: Iterable[Unit], local_workers: int = 0
) -> Iterator[Outcome]:
    """Like `runner.run(units)`, for the study that the workers hold under `name`."""
    from distributed import as_completed

    size = runner.protocol.batches_a_task * runner.lanes.width
    threads = _cores(local_workers) if local_workers else 0
    tasks = (
        w[i : i + size] for w in waves(units, runner.lanes.width) for i in range(0, len(w), size)
    )
    running = as_completed()
    in_flight: dict[str, list[Unit]] = {}
    while True:
        # Only a few tasks at a time, so that neither side's memory grows with the sweep.
        room = 2 * max(1, sum(client.nthreads().values())) - len(in_flight)
        for task in itertools.islice(tasks, max(0, room)):
            tickets = [Ticket(u.stream, u.method, u.cell, u.seed, u.without, u.path) for u in task]
            job = _wrapped(_work, name, runner.keep_arrays, threads, tickets)
            future = client.submit(job, pure=False, retries=RETRIES)
            in_flight[future.key] = task
            running.add(future)
        if not in_flight:
            return
        future = next(running)
        task = in_flight.pop(future.key)
        yield from _store(future, task, runner)
        runner.advance(len(task))
        future.release()


def _ask_all(broadcast: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """The workers' answers. Dask fails a broadcast if one dies meanwhile, so it is repeated."""
    for _ in range(1 + RETRIES):
        try:
            return broadcast(*arguments, **options)
        except OSError as error:
            cause = error
    raise InputError(f"the cluster's workers keep dying, or cannot be reached: {cause}")


def _wrapped(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    """The call, as a task that only a worker opens.

    Dask's scheduler unpickles each task, and may not have clearjax. A local function is pickled
    with its code, so it names no module of ours.
    """
    import cloudpickle

    content = cloudpickle.dumps(functools.partial(function, *arguments))

    def work() -> Any:
        return pickle.loads(content)()

    return work


def _cores(workers: int) -> int:
    return max(1, devices.cores() // workers)


def _nothing() -> None:
    pass


def _environment(prepare: Callable[[], None]) -> dict[str, str]:
    prepare()
    return environment()


def _suited(name: str) -> Execution:
    return _study(name).suited_here()


def _work(name: str, keep: bool, threads: int, tickets: list[Ticket]) -> Any:
    """On a worker: the units' outcomes, and their files' contents by path."""
    with _loading:
        study = _study(name)
    for stream, seed in {(ticket.stream, ticket.seed) for ticket in tickets}:
        if study.protocol.seed_hash(stream, seed) != study.seed_hashes[stream].get(str(seed), ""):
            raise InputError(f"on this worker, {stream} gives other data for seed {seed}")
    kind = functools.cache(study.kind)
    units = (
        kind(t.stream, t.method, t.cell)._replace(seed=t.seed, without=t.without, path=t.path)
        for t in tickets
    )
    with tempfile.TemporaryDirectory(prefix="clearjax-") as scratch:
        runner = Runner(
            study.protocol,
            Path(scratch),
            study.lanes,
            keep,
            measures=study.measures,
            threads=threads,
            probes=study.probes,
        )
        outcomes = list(runner.run(units))
        files = (path for path in Path(scratch).rglob("*") if path.is_file())
        return outcomes, {path.relative_to(scratch).as_posix(): path.read_bytes() for path in files}


@functools.lru_cache(maxsize=1)
def _study(name: str) -> Study:
    """On a worker: the driver's study, if this worker would compute the same for it."""
    from distributed import get_worker

    content, files, prepare = get_worker().plugins[name].briefing  # type: ignore[attr-defined]
    prepare()
    for plugin in files:
        plugin.load()
    study = pickle.loads(content)  # from our own driver, as all of a Dask task is
    for spec in study.specs.values():
        try:
            here = study.protocol.specify(spec.learner, {})
        except InputError:
            raise InputError(f"this worker has no method {spec.learner}; {ONLY_FILES}") from None
        if (here.revision, here.code) != (spec.revision, spec.code):
            raise InputError(f"this worker has another revision of {spec.learner}, or other code")
    for stale in users_measures().keys() - study.measures.keys():  # from an earlier study
        del MEASURES[stale]
    if study.measures != {name: fingerprint(each) for name, each in users_measures().items()}:
        raise InputError(f"this worker has other measures; {ONLY_FILES}")
    for stale in probes.PROBES.keys() - study.probes.keys():
        del probes.PROBES[stale]
    if study.probes != probes.hashes():
        raise InputError(f"this worker has other probes; {ONLY_FILES}")
    compiling.forget_edited(study.compiled_code())
    return study


def _store(future: Any, units: list[Unit], runner: Runner) -> list[Outcome]:
    """Writes the files that a task brought back."""
    folder = runner.folder
    try:
        outcomes, files = future.result()
    except Exception as error:  # its retries are used up, or it killed its workers
        return unit_files.record_failures(folder, [unit.path for unit in units], error)
    for unit in units:
        (folder / unit.path / unit_files.FAILURE).unlink(missing_ok=True)
        for name in (*runner.protocol.arrays, unit_files.FAILURE, unit_files.METRICS):
            if content := files.get((unit.path / name).as_posix()):
                write_atomically(folder / unit.path / name, content, durable=False)
    return outcomes
