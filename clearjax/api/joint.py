"""A forecast's rows taken together: as paths, as totals, or as paths of totals."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify
from clearjax.core.quantiles import column_of
from clearjax.core.text import plain
from clearjax.model.forecasts import OUTPUTS, Forecast
from clearjax.model.grouping import Grouping, PathOptions, short_totals
from clearjax.model.model import LiveModel
from clearjax.model.paths import Scenarios, period_fit, require_room
from clearjax.tables.labelled import Observations, site_codes
from clearjax.tables.table import Table

PATH, VALUE = "path", "value"


class JointRequest(NamedTuple):
    """What a job is asked for."""

    by: str | Sequence[str] | None  # None leaves the rows as they are
    options: PathOptions


class Joint(NamedTuple):
    """A request, checked against the rows that it is for."""

    options: PathOptions
    grouping: Grouping | None
    totals: np.ndarray  # each row's number among those of the answer

    @classmethod
    def of(
        cls,
        request: JointRequest,
        model: LiveModel,
        table: Table | None,
        rows: Observations,
        notify: Notify,
    ) -> Self:
        clock, grouping, totals = period_fit(model).clock, None, np.arange(len(rows))
        if not len(rows):
            raise InputError("there is no row to forecast")
        _refuse(~np.isfinite(rows.times[:, 0]), rows, "lacks a time or a site")
        if request.by is not None:
            slots = clock.slots(rows.times[:, 0])[0]
            cells = pd.DataFrame({0: site_codes(rows.features, model.setup.group), 1: slots})
            twice = "has the time and site of an earlier one, so a total would count it twice"
            _refuse(cells.duplicated().to_numpy(), rows, twice)
            grouping = Grouping.of(request.by, model, rows, table, np.arange(len(rows)))
            totals = grouping.numbers(slots)
        require_room(len(rows), totals.max() + 1, request.options.paths)
        if grouping and (lacking := grouping.shortfall(model, rows))[0]:
            notify(short_totals(*lacking))
        return cls(request.options, grouping, totals)

    def outputs(
        self,
        model: LiveModel,
        rows: Observations,
        forecast: Forecast,
        levels: tuple[float, ...],
        notify: Notify,
    ) -> pd.DataFrame:
        scenarios, count = (
            Scenarios.of(model, rows, forecast, self.options.seed),
            self.options.paths,
        )
        if scenarios.dependence.assumed:
            notify("The model has few errors yet, so how they go together is partly assumed.")
        if count:
            values = scenarios.paths(self.totals, count)
            paths = np.repeat(np.arange(count), len(values))
            return pd.DataFrame({PATH: paths, VALUE: values.T.ravel()})
        totals = scenarios.totals(self.totals)
        values = np.hstack([totals.outputs(model.setup.coverage), totals.at(levels)])
        return pd.DataFrame(values, columns=[*OUTPUTS, *map(column_of, levels)])

    def summed(self, parts: pd.DataFrame) -> pd.DataFrame:
        """For columns that add up, as means do."""
        return pd.DataFrame({name: np.bincount(self.totals, parts[name]) for name in parts})

    def keys(self, keys: pd.DataFrame, model: LiveModel, data: pd.DataFrame | None) -> pd.DataFrame:
        """Those of the outputs, from the rows' own."""
        own = {*map(plain, [*model.table.columns.time, *model.table.site_keys])}
        indexed = [
            name for name in keys.index.names if plain(str(name)) in own and name not in keys
        ]
        if indexed:
            keys = keys.reset_index(indexed)
        if self.grouping:
            keys = self.grouping.kept(keys, model, data)
        firsts = np.unique(self.totals, return_index=True)[1]
        return keys.take(np.tile(firsts, self.options.paths or 1)).reset_index(drop=True)


def _refuse(faulty: np.ndarray, rows: Observations, fault: str) -> None:
    if faulty.any():
        raise InputError(f"the row on line {rows.lines[faulty.argmax()]:,} {fault}")
