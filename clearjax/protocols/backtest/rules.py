"""The simple rules' forecasts, straight from the table's history."""

from collections.abc import Iterator

from clearjax.core.notices import ignore
from clearjax.features.history import History, keys_of
from clearjax.model import rivals
from clearjax.model.forecasts import Forecast
from clearjax.model.issued import IssuedRows
from clearjax.model.replay import Backtest
from clearjax.model.screen import screen
from clearjax.tables.labelled import site_codes


def naive(backtest: Backtest) -> Iterator[IssuedRows]:
    """Each issue's seasonal naive forecast."""
    rows, model, clock, setup = backtest.rows, backtest.model, backtest.clock, backtest.setup
    journal, quarantine, learned = model.journal, model.quarantine, 0
    sites, slots = site_codes(rows.features, setup.group), clock.slots(rows.times[:, 0])[0]
    keys = keys_of(sites, slots)[rows.has_target]
    history = History.empty(1).with_rows(keys, rows.target[rows.has_target, None])
    for issue in backtest.issues:
        new = rows.only(slice(learned, issue.known))
        screened = screen(new, new, quarantine, journal, setup, backtest.accept, ignore)
        journal = journal.with_rows(screened.rows).without_first(len(screened.rows))
        quarantine = screened.quarantine.trimmed(journal, ignore)[0]
        learned, bounds = issue.known, journal.ranges.likely_bounds(model.bounds)
        own, cutoff = issue.rows, int(slots[issue.known - 1]) + 1
        quantiles = rivals.seasonal_naive(history, clock, sites[own], slots[own], cutoff)
        forecast = Forecast.of_quantiles(quantiles, setup.coverage, bounds)
        issued = IssuedRows.of(forecast, bounds, backtest.levels, rows.target[own])
        yield issued._replace(prediction=issued.median)
