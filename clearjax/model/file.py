"""A model as one checkpoint file. Each part gives its own content; this file only joins them."""

from pathlib import Path
from typing import Any

import numpy as np

from clearjax.core.errors import DamagedFile, InputError
from clearjax.core.files import write_atomically
from clearjax.core.notices import Notify
from clearjax.core.stored import Stored
from clearjax.model import migration
from clearjax.model.fit import Fit
from clearjax.model.journal import Journal, restored_rows, stored_rows
from clearjax.model.model import LiveModel, fit_class
from clearjax.model.options import Bounds
from clearjax.model.quarantine import Log, Quarantine
from clearjax.model.record import Record
from clearjax.model.runs import NO_RUNS, Runs
from clearjax.model.setup import Setup
from clearjax.model.table_format import TableFormat
from clearjax.storage import checkpoint
from clearjax.storage.differences import differences, whole

FORMAT = 3
ARRAY = "$array"  # in the details, the key of an array's name


def save_model(model: LiveModel, path: Path) -> None:
    write_atomically(path, encode_model(model))


def load_model(path: Path, notify: Notify) -> LiveModel:
    return decode_model(path.read_bytes(), path, notify)


def encode_model(model: LiveModel) -> bytes:
    anchor = model.journal.anchor
    # Where the journal is empty, the anchor is the fit.
    fit = model.fit.stored() if model.fit and model.fit is not anchor else None
    stored = {
        "setup": model.setup.stored(),
        "table": model.table.stored(),
        "journal": model.journal.stored(),
        "quarantine": model.quarantine.stored(),
        "log": vars(model.log),
        "record": model.record.stored(),
        "issued": model.issued.stored(),
        "fit": differences(fit),
        "anchor": differences(anchor.stored(), fit) if anchor else None,
        "bounds": np.array(model.bounds),
        "rows_learned": model.rows_learned,
        "rows_skipped": model.rows_skipped,
    }
    if len(model.runs):
        stored["runs"] = stored_rows(model.runs.rows)
    return encode(stored, FORMAT)


def decode_model(content: bytes, path: Path, notify: Notify) -> LiveModel:
    """`path` names the file in messages."""
    file = checkpoint.decode(content, path, FORMAT)
    if not (isinstance(file.details, dict) and file.details.keys() & {"setup", "recipe"}):
        raise InputError(f"{path} is a file from a run, not a saved model")
    stored = decode(file) if file.format == FORMAT else migration.to_format_3(file)
    setup = Setup.restored(stored["setup"], notify)

    def restored(fit: Stored | None) -> Fit | None:
        return fit_class(setup).restored(fit, setup, path) if fit else None

    fit = whole(stored["fit"])
    anchor = restored(whole(stored["anchor"], fit))
    return LiveModel(
        setup,
        Journal.restored(stored["journal"], anchor),
        Quarantine.restored(stored["quarantine"]),
        Log(**stored["log"]),
        restored(fit) or anchor,
        Record.restored(stored["record"]),
        Record.restored(stored["issued"]),
        TableFormat.restored(stored["table"], setup.group),
        Bounds(*stored["bounds"].tolist()),
        stored["rows_learned"],
        stored["rows_skipped"],
        runs=Runs(restored_rows(stored["runs"]), setup.group) if "runs" in stored else NO_RUNS,
    )


def encode(stored: Stored, version: int) -> bytes:
    """Each array goes under its path in the tree, and all else into the details."""
    arrays: dict[str, np.ndarray] = {}

    def details(node: Any, path: str) -> Any:
        if isinstance(node, np.ndarray | np.generic):
            arrays[path] = np.asarray(node)
            return {ARRAY: path}
        if isinstance(node, dict):
            return {name: details(child, f"{path}/{name}") for name, child in node.items()}
        return node

    top = {name: details(child, name) for name, child in stored.items()}
    return checkpoint.encode(arrays, top, version)


def decode(file: checkpoint.Checkpoint) -> Stored:
    def tree(node: Any, path: str) -> Any:
        if isinstance(node, dict) and node == {ARRAY: path}:
            if path not in file.arrays:
                raise DamagedFile(file.path, f"{path} is missing")
            return file.arrays[path]
        if isinstance(node, dict):
            return {name: tree(child, f"{path}/{name}") for name, child in node.items()}
        return node

    return {name: tree(child, name) for name, child in file.details.items()}
