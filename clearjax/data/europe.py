"""EuropeWindFarm files."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from clearjax.core.errors import Notify
from clearjax.data.stream import Sizes, Stream
from clearjax.data.table import table_stream
from clearjax.data.tables.options import Columns, Spelling
from clearjax.data.tables.table import Table

TARGET, TIME = "PowerGeneration", "Time"
WEATHER = ("AirPressure", "Temperature", "Humidity", "WindSpeed100m", "WindSpeed10m")
DIRECTIONS = ("WindDirectionZonal", "WindDirectionMeridional")


def europe_wind_farm(
    path: Path, columns: Columns, spelling: Spelling, sizes: Sizes, notify: Notify
) -> Stream:
    table = Table(path, [columns.target or TARGET], spelling)
    # Some copies of the data set add the height to these two names.
    directions = [f"{name}100m" if table.matches(f"{name}100m") else name for name in DIRECTIONS]
    columns = Columns(
        target=columns.target or TARGET,
        features=columns.features or (*WEATHER, *directions),
        time=columns.time or tuple(table.matches(TIME)),
    )
    stream = table_stream(table, columns, sizes, notify)
    warmup = np.hstack([stream.x, stream.y])[: stream.phases.warmup]
    if np.median(np.abs(warmup), axis=0).max() > 2:
        notify("  these values are not scaled to [0, 1] as EuropeWindFarm's are, so we scale them")
        return stream
    return replace(stream, arrives_scaled=True)
