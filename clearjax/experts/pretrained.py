"""Chronos-2 (Ansari et al. 2025, arXiv:2510.15821), a pretrained expert.

Nothing else imports torch. A model stores it as SOURCE@REVISION: a name on the hub and its commit,
or a folder and the hash of its files. Release 2 stored only the source.
"""

import functools
import hashlib
import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from clearjax.core.quantiles import LEVELS
from clearjax.experts.base import Assignment, Expert, Unavailable
from clearjax.features.known import Known
from clearjax.runtime import devices

PRETRAINED = "pretrained"  # its name on a panel
CONTEXT, LONGEST = 2048, 1024  # steps before the cut-off, and after it
NONE = ("", "none")  # the names of no expert
FILES = ("*.json", "*.safetensors")  # weights in any other form would be a pickle
PINNED = re.compile(r"(.+)@([0-9a-f]{40})")


class Pretrained(Expert):
    """Reads the history and the inputs as they are, and learns nothing."""

    name = PRETRAINED
    reads_inputs = True
    is_slow = True

    def __init__(self, assignment: Assignment, source: str) -> None:
        super().__init__(assignment)
        self.source = source

    @property
    def reach(self) -> int:
        return CONTEXT - self.assignment.horizon - self.assignment.gap

    def quantiles(self, known: Known) -> np.ndarray:
        return load_expert(self.source)(known)


def pinned(name: str, current: str = "") -> str:
    """What a model stores for the name that a user gave, once it is seen to load.

    A job may name the `current` one every day. That keeps its revision, and needs no hub.
    """
    if name.lower() in NONE:
        return ""
    if current and (name == current or _absolute(name) == _parts(current)[0]):
        return current
    source, revision = _parts(name)
    source = _absolute(source)
    if not revision:
        with _loading(name):
            source, revision = _pin(source)
    load_expert(f"{source}@{revision}")
    return f"{source}@{revision}"


@functools.cache
def load_expert(name: str) -> Callable[[Known], np.ndarray]:
    source, revision = _parts(name)
    with _loading(name):
        folder = _folder(source, revision) if revision else source
        import torch
        from chronos import Chronos2Pipeline
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        device = "cuda" if torch.cuda.is_available() else "cpu"
        pipeline = Chronos2Pipeline.from_pretrained(folder, use_safetensors=True, device_map=device)
    return functools.partial(_chronos, pipeline)


def _parts(name: str) -> tuple[str, str]:
    """Its source, and its revision if it is pinned."""
    match = PINNED.fullmatch(name)
    return (match[1], match[2]) if match else (name, "")


def _absolute(source: str) -> str:
    """A folder's whole path. A name on the hub stays as it is."""
    folder = Path(source).expanduser()
    return str(folder.resolve()) if folder.is_dir() else source


def _pin(source: str) -> tuple[str, str]:
    """A name on the hub may end in @ and a branch or tag."""
    if Path(source).is_absolute():
        return source, _digest(Path(source))
    repository, _, branch = source.partition("@")
    return repository, Path(_snapshot(repository, branch or "main")).name


def _folder(source: str, revision: str) -> str:
    """Where the files of that revision are."""
    if not Path(source).is_absolute():
        return _snapshot(source, revision)
    if _digest(Path(source)) != revision:
        raise ValueError("the folder's files have changed since it was given")
    return source


def _snapshot(repository: str, revision: str) -> str:
    """Its folder in the hub's local cache, which is named after the commit."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()
    return snapshot_download(repository, revision=revision, allow_patterns=list(FILES))


def _digest(folder: Path) -> str:
    files = sorted(file for pattern in FILES for file in folder.glob(pattern))
    if not files:
        raise ValueError("there is no folder with a model's files")
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as content:
            digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()[:40]


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise Unavailable(
            "--pretrained needs chronos-forecasting: install the pretrained extra"
        ) from None
    except Exception as error:  # the hub, its HTTP client and safetensors each have their own
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise Unavailable(
            f"--pretrained={name} is no Chronos-2 model that can be loaded: {cause}"
        ) from None


@contextmanager
def _all_threads() -> Iterator[None]:
    """The commands hold MKL to one thread for JAX's sake, and torch would follow it.

    `OMP_NUM_THREADS` limits them, as it does for each worker of a cluster.
    """
    import torch

    before, limit = torch.get_num_threads(), os.environ.get("OMP_NUM_THREADS", "")
    torch.set_num_threads(max(1, int(limit)) if limit.isdecimal() else devices.cores())
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _chronos(pipeline: Any, known: Known) -> np.ndarray:
    quantiles = np.full((len(known), len(LEVELS)), np.nan)
    has_past = np.isfinite(known.past(known.cutoffs[:, None] - 1)[:, 0, 0])
    within = has_past & (known.leads >= 0) & (known.leads < LONGEST)
    if not within.any():
        return quantiles
    known = known.only(within)
    origins, index = known.by_origin()
    steps = int(known.leads.max()) + 1
    past = origins.past(origins.cutoffs[:, None] + np.arange(-CONTEXT, 0))
    ahead = origins.ahead(origins.cutoffs[:, None] + np.arange(steps))
    tasks = _tasks(past, ahead, known.layout.ahead_columns)
    with _all_threads(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        answers, _ = pipeline.predict_quantiles(
            tasks, prediction_length=steps, quantile_levels=list(LEVELS)
        )
    quantiles[within] = np.sort([each[0].numpy() for each in answers], axis=2)[index, known.leads]
    return quantiles


def _tasks(past: np.ndarray, ahead: np.ndarray, columns: np.ndarray) -> list[dict[str, Any]]:
    """One for each site. `ahead` holds these columns of `past`, whose first is the target."""
    past = past[:, np.isfinite(past[..., 0]).any(axis=0).argmax() :]
    given = np.flatnonzero(np.isfinite(ahead).any(axis=(0, 1)))
    return [
        {
            "target": before[:, 0],
            "past_covariates": {str(c): before[:, c] for c in range(1, past.shape[2])},
            "future_covariates": {str(columns[place]): after[:, place] for place in given},
        }
        for before, after in zip(past, ahead, strict=True)
    ]
