import gc
import os
import shutil
import tempfile
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import pytest

# For the workers and all that they start.
if "PYTEST_XDIST_WORKER" not in os.environ:
    # Each core has a worker. More threads would spin while they wait for a core.
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Lowering would record pytest's deep stack for each operation.
    os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"
    # Compilers allocate much and briefly, so glibc should keep what they free.
    os.environ["GLIBC_TUNABLES"] = (
        "glibc.malloc.tcache_count=2000:glibc.malloc.mxfast=0:glibc.malloc.hugetlb=1"
        ":glibc.malloc.top_pad=67108864:glibc.malloc.mmap_threshold=33554432"
    )
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, [str(Path(__file__).parent / "startup"), os.environ.get("PYTHONPATH")])
    )
    os.environ["DASK_DISTRIBUTED__WORKER__PRELOAD"] = "['tests.startup.keep_traces']"
    # One compilation cache, never the user's own. It is thrown away unless CLEARJAX_TEST_CACHE
    # names a folder for it.
    kept = os.environ.get("CLEARJAX_TEST_CACHE")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = kept or tempfile.mkdtemp(prefix="clearjax-tests-")
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    # Compiling is most of the suite's time, and these cut it to a third. The API's page runs
    # without them.
    os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + (
        " --xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
    )
    if version("jaxlib").startswith("0.10."):  # a later XLA lacks the flag, and would abort
        os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"

from clearjax import plugins
from clearjax.data.sources import DATASETS
from clearjax.features.steps.base import STEPS
from clearjax.methods import METHODS
from clearjax.metrics.regression import MEASURES
from clearjax.model import migration, reading
from clearjax.probes import PROBES
from clearjax.runtime import compiling
from experiments import run
from experiments._cli import backend
from experiments._cli.command import take_over_process
from tests.support import TINY_FLAGS


def pytest_configure():
    # As in a command, so that workers and subprocesses trace each program once.
    take_over_process()


def pytest_collection_finish():
    # A trace is kept under JAX's settings, which the first command would otherwise change.
    backend.configure()
    gc.freeze()


def pytest_unconfigure():
    if "PYTEST_XDIST_WORKER" not in os.environ and "CLEARJAX_TEST_CACHE" not in os.environ:
        shutil.rmtree(os.environ["JAX_COMPILATION_CACHE_DIR"], ignore_errors=True)


@pytest.fixture(autouse=True)
def own_registries():
    """What a test registers or loads is gone after it."""
    registries = METHODS, DATASETS, MEASURES, PROBES, plugins.LOADED
    before, tracer = [dict(registry) for registry in registries], compiling.tracer
    yield
    compiling.tracer = tracer
    for registry, entries in zip(registries, before, strict=True):
        registry.clear()
        registry.update(entries)


@pytest.fixture
def forecasts_of_release_2(monkeypatch):
    """New forecast models are those that release 2 made, which must go on as they did."""
    steps = tuple(STEPS[name, 1]() for name in migration.FORECAST_STEPS)
    monkeypatch.setattr(reading, "_with_panel", lambda setup, job: replace(setup, steps=steps))


@pytest.fixture
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    """A small run on the bundled farm. Tests that change it use `run_copy`."""
    folder = tmp_path_factory.mktemp("run")
    assert run.main([*TINY_FLAGS, f"--out={folder}"]) == 0
    return folder


@pytest.fixture
def run_copy(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "run")


# The parts that compile little, and one way from a file to a forecast and through CLeaR.
QUICK = (
    *("tests/core/", "tests/data/", "tests/metrics/", "tests/nets/", "tests/strategies/"),
    *(
        "tests/study/",
        "tests/storage/test_checkpoint",
        "tests/api/test_evaluation",
        "tests/tables/",
        "tests/features/",
        "tests/protocols/test_scenario",
    ),
    *("rows_are_learned_once", "at_different_rows[c-False]", "flag_is_still_there"),
)


def pytest_collection_modifyitems(items):
    for item in items:
        if any(part in item.nodeid for part in QUICK):
            item.add_marker("quick")
