"""What a backtest stores beside its results, from which its tables and figures are made."""

from pathlib import Path

import numpy as np
import pandas as pd

from clearjax.core.errors import DamagedFile
from clearjax.model.issued import IssuedRows
from clearjax.storage import checkpoint

FORECASTS = "forecasts.npz"  # a unit's
KEYS, WRITTEN = ".keys.parquet", ".written.parquet"  # of every forecast row, for all units
FORECASTS_TABLE, SCORES_TABLE = "forecasts.csv", "scores.csv"


def save_forecasts(
    unit_folder: Path, by_head: dict[str, IssuedRows], weights: pd.DataFrame
) -> None:
    """`weights` has a row for each issue and a column for each expert, if there is a panel."""
    arrays = {
        f"{head}/{name}": values
        for head, forecasts in by_head.items()
        for name, values in forecasts._asdict().items()
    }
    arrays["weights"] = weights.to_numpy(float)
    checkpoint.save(unit_folder / FORECASTS, arrays, {"experts": list(weights)})


def load_forecasts(unit_folder: Path, head: str) -> IssuedRows:
    arrays = checkpoint.load(unit_folder / FORECASTS).arrays
    for loss in ("crps", "decile_loss"):  # which an older folder lacks
        arrays.setdefault(f"{head}/{loss}", np.full(len(arrays[f"{head}/median"]), np.nan))
    return IssuedRows(*(arrays[f"{head}/{name}"] for name in IssuedRows._fields))


def load_weights(unit_folder: Path) -> pd.DataFrame:
    """An older folder has none."""
    stored = checkpoint.load(unit_folder / FORECASTS)
    if "weights" not in stored.arrays:
        return pd.DataFrame()
    return pd.DataFrame(stored.arrays["weights"], columns=stored.details["experts"])


def joined(issues: list[IssuedRows]) -> IssuedRows:
    return IssuedRows(*(np.concatenate(parts) for parts in zip(*issues, strict=True)))


def load_keys(folder: Path) -> pd.DataFrame:
    """An older folder has no scales."""
    keys = load_frame(folder / KEYS)
    return keys if "scale" in keys else keys.assign(window=0, scale=np.nan)


def load_frame(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(path)
    except ValueError as error:
        raise DamagedFile(path, "it is cut off or altered. Repeat the backtest") from error
