import os
import shutil
import tempfile
from importlib.metadata import version

import pytest

# One compilation cache for all workers and subprocesses, never the user's own. It is thrown away
# unless CLEARJAX_TEST_CACHE names a folder for it.
if "PYTEST_XDIST_WORKER" not in os.environ:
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
from clearjax.methods import METHODS
from clearjax.metrics.regression import MEASURES
from clearjax.probes import PROBES
from clearjax.runtime import compiling
from experiments import run
from experiments._cli import trace_cache
from tests.support import TINY_FLAGS


def pytest_configure():
    # As in a command, so that workers and subprocesses trace each program once.
    trace_cache.switch_on()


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
