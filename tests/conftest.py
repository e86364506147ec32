import os
import shutil
import tempfile
from pathlib import Path

import pytest

# One throwaway compilation cache for all workers and subprocesses, never the user's own.
if "PYTEST_XDIST_WORKER" not in os.environ:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp(prefix="clearjax-tests-")
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"

from clearjax.runtime import compiling
from experiments import run
from tests.support import TINY_FLAGS


def pytest_configure():
    # As in a command, so that workers and subprocesses trace each program once.
    compiling.trace_folder = Path(os.environ["JAX_COMPILATION_CACHE_DIR"], "traced")


def pytest_unconfigure():
    if "PYTEST_XDIST_WORKER" not in os.environ:
        shutil.rmtree(os.environ["JAX_COMPILATION_CACHE_DIR"], ignore_errors=True)


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    """A small run on the bundled farm. Tests that change it use `run_copy`."""
    folder = tmp_path_factory.mktemp("run")
    assert run.main([*TINY_FLAGS, f"--out={folder}"]) == 0
    return folder


@pytest.fixture
def run_copy(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "run")
