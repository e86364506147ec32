"""What a backtest leaves in its folder."""

from pathlib import Path

import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.files import write_frame
from clearjax.core.quantiles import column_of
from clearjax.core.text import number
from clearjax.features.clock import Span
from clearjax.model.replay import Backtest
from clearjax.protocols import backtest_scores

MOST_SITES = 50  # on the page


def check_folder(folder: Path, data: Path) -> None:
    if (folder / "run.json").exists() or folder.is_file():
        raise InputError(f"{folder} is a file or holds a study; choose another --out")
    if data.resolve() in ((folder / name).resolve() for name in ("forecasts.csv", "scores.csv")):
        raise InputError("--out would overwrite the data")


def write_tables(folder: Path, backtest: Backtest, forecasts: pd.DataFrame) -> pd.DataFrame:
    """Returns each row's losses."""
    outputs = ["target", "prediction", *map(column_of, backtest.levels)]
    taken = {"method", "issued", *outputs}
    keys = {
        f" key {name}": f"{name} (data)" if name in taken else name for name in backtest.written
    }
    write_frame(
        folder / "forecasts.csv",
        forecasts[["method", "issued", *keys, *outputs]].rename(columns=keys),
    )
    if (losses := backtest_scores.row_losses(forecasts, backtest.levels)).empty:
        raise InputError("no forecast has a target to be scored by")
    write_frame(folder / "scores.csv", backtest_scores.all_scores(losses))
    return losses


def write_report(
    folder: Path, backtest: Backtest, forecasts: pd.DataFrame, losses: pd.DataFrame, command: str
) -> Path:
    from clearjax.report import backtest_charts, pages

    model, methods = backtest.model, [*forecasts["method"].unique()]
    coverage, step = model.setup.coverage, str(Span(backtest.clock.step))
    charts = backtest_charts.charts(forecasts, losses, backtest.levels, step, coverage)
    by_site = losses.groupby([" site", "method"])["mae"].mean().unstack()[methods].head(MOST_SITES)
    count, (first, last) = len(backtest.issues), forecasts["issued"].iloc[[0, -1]]
    horizon = model.setup.options.horizon
    return pages.write_page(
        "backtest",
        folder / "report.html",
        title=f"{model.table.columns.target} in {backtest.name}",
        verdict=backtest_scores.verdict(losses, coverage),
        issues=f"{count:,} forecasts of {horizon}, issued from {first} to {last}.",
        main_table=backtest_scores.main_table(losses),
        figures=pages.saved(charts, methods, folder),
        sites=[
            ["site", *methods],
            *([site, *map(number, row)] for site, row in by_site.iterrows() if site),
        ],
        command=command,
    )
