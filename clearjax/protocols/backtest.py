"""Replays the daily job of `learn` and `predict` over a table's past."""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self, cast

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify, SuspectDataWarning, ignore
from clearjax.core.quantiles import column_of, parse_levels
from clearjax.data import remarks
from clearjax.features.clock import Clock, Span
from clearjax.features.history import History, keys_of
from clearjax.model import pretrained, rivals
from clearjax.model.calibration import Calibration
from clearjax.model.fit import OUTPUTS
from clearjax.model.forecast_model import ForecastModel, on_grid
from clearjax.model.options import Intent, Outlook, Replay
from clearjax.model.reading import Data, Given
from clearjax.model.setup import new_model, read_rows
from clearjax.tables import labelled, timing
from clearjax.tables.labelled import Labelled
from clearjax.tables.options import Columns, Spelling
from clearjax.tables.table import Table
from clearjax.tables.zones import DAY, as_text, utc_offsets

NAIVE, LIGHTGBM, ALONE, EXPERT = "naive", "lightgbm", " alone", "pretrained"
USUAL_LEVELS = (0.05, 0.5, 0.95)
RETRAIN_EVERY, CALIBRATE_FOR = 14 * DAY, 56  # seconds; periods before the start
MOST_FORECASTS = 20_000_000  # rows of one method


class Issue(NamedTuple):
    instant: float
    known: int  # the rows before this one have been learned
    rows: slice  # to forecast


@dataclass(frozen=True)
class Backtest:
    table: Table
    rows: Labelled
    given: Given
    model: ForecastModel  # of our own method, yet to learn
    clock: Clock
    issues: list[Issue]
    levels: tuple[float, ...]
    methods: tuple[str, ...]

    @classmethod
    def plan(cls, data: Data, given: Given, notify: Notify) -> Self:
        """Reads the table, and checks all that can be checked before learning."""
        replay, levels = Replay.pick(given), parse_levels(given.get("quantiles", USUAL_LEVELS))
        if not Outlook.pick(given).horizon:
            raise InputError("--horizon is needed")
        table, rows = read_rows(None, data, given, notify)
        remarks.on_markers(rows, Columns.pick(given).target, notify)
        own = {**given, "set": _set_for(given.get("method", "forecaster"), given)}
        model = cast(ForecastModel, new_model(table, rows, own))
        first = model.recipe.method
        methods = (*(m for m in dict.fromkeys([first, *replay.methods]) if m != NAIVE), NAIVE)
        for method in methods[:-1]:
            if method == LIGHTGBM:
                rivals.require_lightgbm()
            else:
                own = {**given, "method": method, "set": _set_for(method, given)}
                new_model(table, rows, own).spec.require_stream(method, stored=False)
        if model.outlook.pretrained:
            pretrained.load_expert(model.outlook.pretrained)
        if not np.isfinite(rows.target).any():
            raise InputError(f"{table.name} has no row with a time and a target")
        clock = model.clock_of(rows)
        rows = on_grid(clock, rows, notify)
        issues = _issues(rows, clock, model, replay, table)
        return cls(table, rows, given, model, clock, issues, levels, methods)

    def run(
        self, notify: Notify, advance: Callable[[float], None] = lambda issues: None
    ) -> tuple[pd.DataFrame, dict[str, float]]:
        """Every forecast, and each method's seconds. Columns that start with a space are ours."""
        frames, seconds = [], {}
        for method in self.methods:
            start, outputs = time.perf_counter(), dict[str, list[np.ndarray]]()
            for forecasts in self._naive() if method == NAIVE else self._replay(method, notify):
                for name, each in forecasts.items():
                    outputs.setdefault(name, []).append(each)
                advance(1)
            seconds[method] = time.perf_counter() - start
            columns = [*OUTPUTS, *map(column_of, self.levels), " median"]
            for name, parts in outputs.items():
                values = pd.DataFrame(np.vstack(parts), columns=columns)
                values["prediction"] = values[" median" if name == NAIVE else "prediction"]
                frames.append(pd.concat([self._keys.assign(method=name), values], axis=1))
        return pd.concat(frames, ignore_index=True), seconds

    def _replay(self, method: str, notify: Notify) -> Iterator[dict[str, np.ndarray]]:
        ours = method == self.methods[0]
        given = {**self.given, "method": "forecaster" if method == LIGHTGBM else method}
        given |= {"set": _set_for(method, given)} | ({} if ours else {"pretrained": ""})
        model = cast(ForecastModel, new_model(self.table, self.rows, given))
        learned, retrained = 0, -np.inf

        def learn(known: int) -> None:
            nonlocal learned
            if known > learned:
                new, accept = self.rows.only(slice(learned, known)), Intent.pick(given).accept
                for remark in model.learn(new, ignore, accept, scored=False).remarks * ours:
                    notify(SuspectDataWarning(remark))
                learned = known

        if method == LIGHTGBM:
            # Trained once before the start, so that its intervals are calibrated as ours are.
            model.start_engine = partial(rivals.Boosted, self.levels, model.recipe.seed)
            early = self.issues[0].instant - CALIBRATE_FOR * max(DAY, self.clock.step)
            learn(min(self.issues[0].known, int(np.searchsorted(self.rows.times[:, 0], early))))
            if model.fitted:
                cast(rivals.Boosted, model.fitted.engine).retrain()
                model.fitted.calibration = Calibration.start()
        for issue in self.issues:
            learn(issue.known)
            if ours and issue is self.issues[0]:
                model.remark_on_layout(self.rows.only(slice(issue.known)), notify)
            if method == LIGHTGBM and (
                issue.instant >= retrained + RETRAIN_EVERY or not model.fitted
            ):
                cast(rivals.Boosted, model.current().engine).retrain()
                retrained = issue.instant if model.fitted else retrained
            quantiles, own, expert = model.forecast(self.rows.only(issue.rows), ignore)
            named = {method: quantiles} | (
                {} if expert is None else {method + ALONE: own, EXPERT: expert}
            )
            yield {name: model.outputs(each, (*self.levels, 0.5)) for name, each in named.items()}

    def _naive(self) -> Iterator[dict[str, np.ndarray]]:
        slots, y = self.clock.slots(self.rows.times[:, 0])[0], self.rows.target
        keys = keys_of(self._sites, slots)[known := np.isfinite(y)]
        history = History.empty(1).with_rows(keys, y[known, None])
        for issue in self.issues:
            rows, cutoff = issue.rows, int(slots[issue.known - 1]) + 1
            naive = rivals.seasonal_naive(
                history, self.clock, self._sites[rows], slots[rows], cutoff
            )
            yield {NAIVE: self.model.outputs(naive, (*self.levels, 0.5))}

    @cached_property
    def _sites(self) -> np.ndarray:
        return labelled.site_codes(self.rows.features, self.model.outlook.group)

    @cached_property
    def key_columns(self) -> list[str]:
        """The table's time and group columns."""
        names = (*self.model.job["time"], self.model.outlook.group)
        return [self.table.find(name) for name in names if name]

    @cached_property
    def _keys(self) -> pd.DataFrame:
        rows = np.concatenate([np.arange(i.rows.start, i.rows.stop) for i in self.issues])
        counts = [issue.rows.stop - issue.rows.start for issue in self.issues]
        issued, instants = np.array([i.instant for i in self.issues]), self.rows.times[rows, 0]
        first = np.repeat([self.clock.first_from(instant) for instant in issued], counts)
        names = as_text(issued, self.model.timezone, self.model.job["offsets"])
        places = np.searchsorted(self.table.lines, self.rows.lines[rows])
        group = self.model.outlook.group
        columns = {"method": "", "issued": np.repeat(np.array(names, object), counts)}
        columns |= {f" key {n}": self.table.written(n).take(places) for n in self.key_columns}
        wall = instants + utc_offsets(instants, self.model.timezone)
        columns |= {" time": wall.astype(np.int64).astype("datetime64[s]")}
        columns |= {" lead": self.clock.slots(instants)[0] - first + 1}
        columns |= {" site": self.rows.features[group].array.take(rows) if group else ""}
        return pd.DataFrame(columns | {"target": self.rows.target[rows]})


def _set_for(method: str, given: Given) -> list[str]:
    return [entry for entry in given.get("set", ()) if entry.startswith(f"{method}:")]


def _issues(
    rows: Labelled, clock: Clock, model: ForecastModel, replay: Replay, table: Table
) -> list[Issue]:
    (horizon, gap), instants = model.outlook.spans, rows.times[:, 0]
    # A logger's stamp counts as that of its slot.
    instants = clock.instants(clock.slots(instants)[0])
    every = Span.parse(replay.every, "every") if replay.every else horizon
    if every.seconds < 0.9 * clock.step:
        raise InputError(f"--every={every} is shorter than the rows' step of {Span(clock.step)}")
    first, last = instants[np.isfinite(rows.target)][[0, -1]]
    if replay.start:
        spelling = Spelling(timezone=model.timezone)
        earlier = {"date_order": table.known_spelling()["date_order"]}
        start = Table(pd.DataFrame({"--start": [replay.start]}), (), spelling, earlier)
        begin = timing.instants(start, ["--start"])[0]
    else:
        middle = np.array([(instants[0] + instants[-1]) / 2])
        midnight = (middle + utc_offsets(middle, clock.timezone)) // DAY * DAY + DAY
        if (begin := clock.from_wall(midnight)[0]) > last:  # a table of a day or two
            begin = instants[np.searchsorted(instants, middle[0])]
    if not (first + clock.step < clock.after(begin, gap, -1) and begin <= last):
        span = " to ".join(as_text(np.array([first, last]), model.timezone))
        raise InputError(f"the first issue needs targets before it and after; they run from {span}")
    if (last - begin) / every.seconds * horizon.seconds / (last - first) * len(
        instants
    ) > MOST_FORECASTS:
        raise InputError(
            f"that is more than {MOST_FORECASTS:,} forecasts; raise --every or --start"
        )
    issues = []
    for count in itertools.count():
        if (instant := clock.after(begin, every, count)) > last:
            break
        edges = clock.after(instant, gap, -1), instant, clock.after(instant, horizon)
        known, opening, end = np.searchsorted(instants, edges).tolist()
        issues += [Issue(instant, known, slice(opening, end))] * (end > opening)
    return issues
