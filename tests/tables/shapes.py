"""Tables on their way to a model that learns nothing, so that no test of reading has to wait."""

import pandas as pd

from clearjax.core.notices import warn_or_log
from clearjax.model import reading
from clearjax.model.options import JobOptions

USUAL = {"target": "y", "time": "time", "horizon": "2", "method": "ets"}


def saved(folder, data):
    if not isinstance(data, str):
        return data
    (folder / "t.csv").write_text(data, "utf-8")
    return folder / "t.csv"


def first(folder, data, **options):
    return reading.first_table(saved(folder, data), JobOptions.of(USUAL | options), warn_or_log)


def later(model, folder, data, **options):
    return reading.next_table(model, saved(folder, data), JobOptions.of(options), warn_or_log)


def stamps(rows):
    return list(pd.to_datetime(rows.times[:, 0], unit="s"))
