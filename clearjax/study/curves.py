"""The readings that a folder's units took along their streams."""

from clearjax.core.notices import Notify, ResultsWarning
from clearjax.protocols.base import Row
from clearjax.study.record import grid_columns
from clearjax.study.results import Results, identity, scored_rows
from clearjax.study.unit_files import Metrics


def unit_curves(results: Results, row: Row) -> list[Row]:
    """Those of the unit behind a row of results, without what a probe's former code read."""
    metrics, current = _metrics(results, row), results.record["probes"]
    stale = {name for name, code in current.items() if metrics.probes.get(name) != code}
    return [{name: v for name, v in each.items() if name not in stale} for each in metrics.curves]


def key_columns(results: Results) -> list[str]:
    return ["method", "seed", "stream", *grid_columns(results.record)]


def all_curves(results: Results) -> list[Row]:
    """Every reading of every unit, under the unit's keys."""
    keys = key_columns(results)
    return [
        reading | {name: row[name] for name in keys}
        for row in scored_rows(results)
        for reading in unit_curves(results, row)
    ]


def value_columns(results: Results, readings: list[Row]) -> list[str]:
    """The error, and each probe that the folder names or that any of these readings has."""
    found = dict.fromkeys(name for reading in readings for name in reading)
    names = dict.fromkeys(["mse", *found, *results.record["probes"]])
    keys = {*key_columns(results), "row"}
    return [name for name in names if name not in keys]


def warn_of_gaps(results: Results, notify: Notify) -> None:
    """Says which probes some of the units have not read with today's code."""
    units = [unit.metrics for unit in results.units.values() if unit.metrics.curves]
    for name, code in results.record["probes"].items():
        if lacking := sum(metrics.probes.get(name) != code for metrics in units):
            advice = "run them again with it registered"
            notify(ResultsWarning(f"{lacking:,} unit(s) have not read the probe {name}; {advice}."))


def _metrics(results: Results, row: Row) -> Metrics:
    return results.units[identity(row, results.record)].metrics
