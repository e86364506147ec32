"""The file beside a model in which `predict` keeps its forecasts, for `learn` to judge."""

from pathlib import Path

from clearjax.core.errors import InputError
from clearjax.core.files import write_atomically
from clearjax.core.notices import DataWarning, Notify, ignore
from clearjax.core.stored import Stored
from clearjax.model import file, versions
from clearjax.model.model import LiveModel
from clearjax.model.record import Record
from clearjax.storage import checkpoint

FORMAT = 1


def read_record(path: Path, model: LiveModel, notify: Notify) -> Record:
    """That of the model at this path. Without a whole one of its own, an empty one."""
    own = _beside(path)
    if not own.exists():
        return Record()
    try:
        stored = file.decode(checkpoint.decode(own.read_bytes(), own, FORMAT))
    except (InputError, OSError) as error:
        notify(DataWarning(f"The recorded forecasts cannot be read, and are replayed: {error}"))
        return Record()
    return Record.restored(stored["record"]) if stored["owner"] == owner(model) else Record()


def add_to_record(path: Path, model: LiveModel, new: Record, notify: Notify) -> None:
    """Forecasts stay for as long as their rows can be corrected, since `undo` needs them again."""
    own = _beside(path)
    try:
        with versions.alone_with(own, ignore):
            record = read_record(path, model, ignore).followed_by(new)
            stored = {"owner": owner(model), "record": record.since(model.oldest_time).stored()}
            write_atomically(own, file.encode(stored, FORMAT), durable=False)
    except OSError as error:
        notify(f"The forecasts are not recorded, so learn will replay them: {error}")


def remove_record(path: Path) -> None:
    _beside(path).unlink(missing_ok=True)


def owner(model: LiveModel) -> Stored:
    """What tells a model from another one in its place, and says how its times are counted."""
    setup = model.setup
    return {
        "target": model.table.columns.target,
        "columns": list(setup.columns),
        "method": setup.method,
        "seed": setup.seed,
        "experts": [spec.learner for spec in setup.experts],
        "pretrained": setup.options.pretrained,
        "horizon": setup.options.horizon,
        "timezone": model.table.zone,
    }


def _beside(path: Path) -> Path:
    path = path.resolve()
    return path.with_name(f".{path.name}.issued")
