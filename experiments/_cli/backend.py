"""JAX's global settings, which scripts may change and the library may not."""

import contextlib
import os
import re
import warnings
from pathlib import Path
from typing import Any

import jax
from platformdirs import user_cache_path
from threadpoolctl import threadpool_limits

from experiments._cli.terminal import notify

CACHE_BYTES = 2**30
# For libraries that load later, such as the LAPACK that JAX takes from SciPy.
THREAD_COUNTS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
DETERMINISTIC = "--xla_gpu_deterministic_ops=true"


def configure(*, deterministic: bool = False) -> None:
    """Sets threads and the compilation cache. Call it before the first JAX operation."""
    flags = os.environ.get("XLA_FLAGS", "")
    if deterministic and DETERMINISTIC not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} {DETERMINISTIC}"
    # Each core has a group of its own; more threads would only compete with them.
    threadpool_limits(1)
    os.environ.update(dict.fromkeys(THREAD_COUNTS, "1"))
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    _use_compilation_cache()


def leave_devices_to_workers(*, remote: bool) -> None:
    """A driver only plans. JAX would reserve most of a GPU for it, and all of a TPU."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if remote:
        jax.config.update("jax_platforms", "cpu")


def _use_compilation_cache() -> None:
    chosen = jax.config.jax_compilation_cache_dir  # type: ignore[attr-defined]
    if chosen is None:
        folder = user_cache_path("clearjax") / "jax"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        # Not JAX's own limit: that needs a lock in the folder, and fails on a stray entry.
        with contextlib.suppress(OSError):
            _trim(folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    warnings.filterwarnings("always", "Error reading persistent compilation cache")
    warnings.filterwarnings("ignore", "Error writing persistent compilation cache")
    warnings.showwarning = _show_warning


def _trim(folder: Path) -> None:
    """Removes the entries that were used longest ago, down to `CACHE_BYTES`."""
    entries = [(entry.stat(), entry) for entry in folder.glob("*-cache")]
    total = 0
    for status, entry in sorted(entries, key=lambda each: -each[0].st_atime):
        total += status.st_size
        if total > CACHE_BYTES:
            entry.unlink()


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    """JAX compiles again when an entry is damaged, but stores the result only if it is gone."""
    damaged = re.match(
        r"Error reading persistent compilation cache entry for '(\w+)'", str(message)
    )
    if not damaged:
        notify(f"Warning: {message}")
        return
    folder = Path(jax.config.jax_compilation_cache_dir)  # type: ignore[attr-defined]
    with contextlib.suppress(OSError):
        for entry in folder.glob(f"{damaged[1]}-*"):
            entry.unlink()
