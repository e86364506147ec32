"""Wind farms: La Haute Borne, which ships with the package, and EuropeWindFarm files."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from clearjax.core.notices import Notify, ignore
from clearjax.data.options import DataOptions
from clearjax.data.stream import Stream
from clearjax.data.table import open_table, table_stream
from clearjax.tables.table import Table

BUNDLED_FARM = Path(__file__).with_name("la_haute_borne.csv.gz")
WEATHER = ("AirPressure", "Temperature", "Humidity", "WindSpeed100m", "WindSpeed10m")
DIRECTIONS = ("WindDirectionZonal", "WindDirectionMeridional")


def open_farm(path: Path, options: DataOptions) -> tuple[Table, DataOptions]:
    """A farm's table, and the options with the columns that a user need not name."""
    bundled = path == BUNDLED_FARM
    options = replace(options, target=options.target or ("power" if bundled else "PowerGeneration"))
    table = open_table(path, options)
    if bundled:
        if options.context and not options.time:
            options = replace(options, time=("time",))
        return table, options
    # Some copies of the data set add the height to these two names.
    directions = [f"{name}100m" if table.matches(f"{name}100m") else name for name in DIRECTIONS]
    features, time = (*WEATHER, *directions), tuple(table.matches("Time"))
    return table, replace(options, features=options.features or features, time=options.time or time)


def farm_stream(path: Path, options: DataOptions, notify: Notify) -> Stream:
    table, options = open_farm(path, options)
    if path == BUNDLED_FARM:
        return table_stream(table, options, notify if options.features else ignore)
    stream = table_stream(table, options, notify)
    warmup = np.hstack([stream.x, stream.y])[: stream.phases.warmup]
    if np.median(np.abs(warmup), axis=0).max() > 2:
        notify("  these values are not scaled to [0, 1] as EuropeWindFarm's are, so we scale them")
        return stream
    return replace(stream, arrives_scaled=True)
