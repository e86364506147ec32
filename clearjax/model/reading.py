"""From a table and a job's options to a model's rows, and to a new model."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.notices import DataWarning, Notify, ignore
from clearjax.core.text import plain
from clearjax.core.unused import unused_settings
from clearjax.data import remarks
from clearjax.experts import pretrained
from clearjax.features.weeks import SiteWeeks
from clearjax.methods import Spec, specify
from clearjax.model.fit import Fit
from clearjax.model.members import FORECASTER, further_experts
from clearjax.model.model import LiveModel
from clearjax.model.options import ForecastOptions, JobOptions, ModelOptions
from clearjax.model.run_reading import distinct_runs, first_of_each, with_absent_columns
from clearjax.model.runs import Runs, measured
from clearjax.model.setup import Setup, default_steps, is_expert, overridden, specify_member
from clearjax.model.sizing import left_open
from clearjax.model.table_format import TableFormat
from clearjax.tables import issues, labelled, timing
from clearjax.tables.issues import ISSUED
from clearjax.tables.labelled import Observations
from clearjax.tables.options import Columns
from clearjax.tables.periods.base import Labels
from clearjax.tables.periods.counted import StepLabels
from clearjax.tables.reshaping.keys import as_list, listed
from clearjax.tables.reshaping.log import KeptLines
from clearjax.tables.reshaping.shape import Reshaping, names_in
from clearjax.tables.reshaping.steps import Resampling
from clearjax.tables.table import Table, zone_of
from clearjax.tables.times import seconds_of
from clearjax.tables.zones import from_wall, utc_offsets

Data: TypeAlias = Path | pd.DataFrame

UNORDERED = ("features", "observed", "directions")  # lists whose order does not matter
OF_LINES = "a detail of the log's lines; --features takes it"
CHANGEABLE = {"accept", "bounds", "pretrained"}  # the options that act without a table


class Reading(NamedTuple):
    """A table as a model takes it."""

    model: LiveModel  # which knows how this table is written
    table: Table
    rows: Observations


def first_table(data: Data, job: JobOptions, notify: Notify) -> Reading:
    """With a new model for it, which has yet to learn."""
    columns, options = job.columns, job.forecast.acting(notify)
    _require_columns(columns, options)
    _require_steps(options)
    table = Table(data, _header_names(columns, options), job.spelling)
    period = options.period.replace("auto", "")
    reshaping, keys = Reshaping.find(
        table, columns, options.group, wide=options.wide, period=period, dated=options.reads_time
    )
    if isinstance(reshaping.labels, StepLabels):
        _refuse_dates(options, reshaping.labels)
    table = reshaping.applied(table, columns, keys, learning=True)
    options = replace(options, group=as_list(keys) if keys else "")
    wanted = columns
    if columns.features:
        wanted = replace(columns, features=columns.features + options.observed)
    rows = _rows(table, wanted, options, job.screen.duplicates, None, reshaping.labels, notify)
    options = replace(
        options,
        observed=tuple(map(table.find, options.observed)),
        pretrained=pretrained.pinned(options.pretrained),
    )
    method = FORECASTER if options.horizon and "method" not in job.given else job.model.method
    spec = (specify_member if options.horizon else specify)(method, job.settings)
    spec = overridden(spec, method, job.overrides)
    setup = Setup(
        method=method,
        spec=spec,
        seed=job.model.seed,
        warmup=job.model.warmup if "warmup" in job.given else None,
        columns=tuple(name for name in rows.features if name != ISSUED),
        options=options,
        steps=default_steps(options),
        timezone=table.zone,
        drop_counters=not columns.features,
    )
    if options.horizon:
        setup = _with_panel(setup, job)
    written = TableFormat(
        columns,
        table.known_spelling(),
        job.screen.duplicates,
        tuple(table.columns),
        site_keys=keys,
        reshaping=reshaping,
        log=KeptLines() if options.step else None,
    )
    if options.horizon and not options.step:
        distinct = measured(rows, setup) if options.issued else rows
        remarks.on_left_out_zeros(distinct, options.group, table.zone, notify)
        if options.group:
            weeks = SiteWeeks.find(
                distinct.times[:, 0], distinct.features[options.group], table.zone
            )
            written = replace(written, weeks=weeks)
    model = replace(LiveModel.new(setup), table=written, bounds=job.bounds)
    return _to_learn(Reading(model, table, rows), job, notify)


def next_table(model: LiveModel, data: Data, job: JobOptions, notify: Notify) -> Reading:
    """For a model to learn from, with the columns named as it has them."""
    model = with_options(model, job, notify)
    remembered = {name: value for name, value in vars(model.table.columns).items() if value}
    columns, options = replace(job.columns, **remembered), model.setup.options
    _require_columns(columns, options)
    table = Table(data, _header_names(columns, options), job.spelling, model.table.earlier)
    if model.journal.last_time is not None and "offsets" not in model.table.spelling:
        table.earlier["offsets"] = _had_offsets(model, table)
    if options.issued:
        targets = model.table.reshaping.stacked or [columns.target]
        table = with_absent_columns(table, options, targets, model.needed_columns)
    table = model.table.reshaping.applied(table, columns, model.table.site_keys, learning=True)
    duplicates = job.screen.duplicates if "duplicates" in job.given else model.table.duplicates
    known = {
        name: text for name, text in model.text_columns.items() if _is_read(name, model.fit, table)
    }
    rows = _rows(table, columns, options, duplicates, known, model.table.labels, notify)
    issued = [ISSUED] if options.issued else []
    features = rows.features.set_axis([*known, *issued], axis=1)
    rows = replace(rows, features=features.reindex(columns=[*model.needed_columns, *issued]))
    _warn_of_new_columns(model, table, notify)
    model = _in_step_with(table, model)
    written = replace(model.table, columns=columns, duplicates=duplicates)
    return _to_learn(Reading(replace(model, table=written), table, rows), job, notify)


def table_to_predict(model: LiveModel, data: Data, job: JobOptions, notify: Notify) -> Reading:
    """Every row, in the table's order. One without a time or a site gets the time NaN.

    The rows of a time's runs become one, and the model holds their inputs.
    """
    _refuse_change("timezone", job.among(job.spelling), {"timezone": _given_zone(model)})
    options, categories = model.setup.options, model.current.pipeline.encoding.categories
    time = model.table.columns.time if options.reads_time else ()
    written = model.table
    names = [*(time or categories), *(written.site_keys if options.wide else ())]
    table = Table(data, names, job.spelling, written.earlier)
    if options.issued:
        table = with_absent_columns(table, options, (), categories)
    table = written.reshaping.applied(table, written.columns, written.site_keys, learning=False)
    kinds = model.kinds_in(model.current)
    columns = dict.fromkeys(categories, np.nan) | {
        name: table.values(name, kinds[name])
        for name in categories
        if name not in options.observed and _is_read(name, model.current, table)
    }
    sites = table.sites(options.group) if options.group else None
    if sites is not None:
        columns[options.group] = sites
    times = np.empty((len(table), 0))
    if time:
        issued = _issue_columns(table, options)
        times = issues.row_times(table, time, issued, sites)[:, None]
        if issued:
            columns[ISSUED] = issues.issue_times(table, issued, time, written.labels)
        if sites is not None:
            times[sites.isna()] = np.nan
        model = _in_step_with(table, model)
    table.report(notify)
    _warn_of_new_columns(model, table, notify)
    frame = pd.DataFrame(columns, range(len(table)))
    rows = Observations(frame, np.full(len(table), np.nan), times, table.lines)
    if options.step:
        rows = _steps(model).inputs(replace(rows, lines=np.arange(len(rows))))
        table = table.rearranged(rows.lines)
        rows = replace(rows, lines=table.lines)
    reading = _on_one_weekday(Reading(model, table, rows))
    return _without_runs(reading, notify) if options.issued else reading


def coming_rows(model: LiveModel, notify: Notify = ignore) -> Observations:
    """Those to predict without a table."""
    weeks = model.table.weeks
    return model.current.coming_rows(notify, staggered=bool(weeks and weeks.staggered))


def as_stamped(model: LiveModel, rows: Observations) -> Observations:
    """A model's rows, with each site's week on the site's own weekday."""
    if not model.table.weeks:
        return rows
    sites = rows.features[model.setup.group]
    times = model.table.weeks.as_stamped(rows.times[:, 0], sites, model.table.zone)
    return replace(rows, times=times[:, None])


def times_to_record(model: LiveModel, table: Table) -> np.ndarray:
    """Those of rows that a model predicts without them, as it counts them; no keys if it cannot."""
    time, group = model.table.columns.time, model.setup.group
    if not (time and all(map(table.matches, time))):
        return np.empty((len(table), 0))
    sites = table.sites(group) if group else None
    times = timing.time_keys(table, [table.find(name) for name in time], sites)
    if _counts_otherwise(table):
        raise InputError("their times are written in another form than the model's rows were")
    if sites is not None:
        times[sites.isna()] = np.nan
    return times


def with_options(model: LiveModel, job: JobOptions, notify: Notify) -> LiveModel:
    """With those of a job's options that can be changed. Any other must be as it has them."""
    _refuse_changes(model, job, notify)
    if "pretrained" in job.given and model.setup.options.horizon:
        current = model.setup.options.pretrained
        name = pretrained.pinned(job.forecast.pretrained, current)
        if name != current:
            model = model.with_expert(name)
            notify(f"The expert is now {name}." if name else "The expert is dropped.")
    return with_bounds(model, job)


def with_bounds(model: LiveModel, job: JobOptions) -> LiveModel:
    return replace(model, bounds=job.bounds) if "bounds" in job.given else model


def warn_of_unused_settings(setup: Setup, job: JobOptions, notify: Notify) -> None:
    for warning in unused_settings(
        job.settings, {setup.method: setup.spec} | _with_settings(setup)
    ):
        notify(warning)


def _with_panel(setup: Setup, job: JobOptions) -> Setup:
    """With what a new forecast model has, and one of release 2 lacks."""
    return replace(
        setup,
        experts=further_experts(setup.spec, setup.options.experts, job.settings),
        flexible=True,
        left_open=left_open(job.settings, job.overrides),
    )


def _with_settings(setup: Setup) -> dict[str, Spec]:
    return {spec.learner: spec for spec in setup.experts if not is_expert(spec)}


def _require_columns(columns: Columns, options: ForecastOptions) -> None:
    if not columns.target:
        raise InputError("--target is needed")
    if options.reads_time and not columns.time:
        raise InputError(f"--{'horizon' if options.horizon else 'context'} needs --time")


def _require_steps(options: ForecastOptions) -> None:
    if options.step and not options.aggregate:
        raise InputError(
            "--step needs --aggregate: mean for readings, sum for sales and counts, "
            "or state for values that hold until the next line"
        )
    if options.aggregate and not options.step:
        raise InputError("--aggregate needs --step, such as 1h or 1d")
    for name in ("step", "wide", "issued"):
        if getattr(options, name) and not options.horizon:
            raise InputError(f"--{name} needs --horizon")
    if options.issued and (options.step or options.wide):
        other = "step" if options.step else "wide"
        raise InputError(
            f"--issued needs a row for each time and run, so it cannot go with --{other}"
        )


def _refuse_dates(options: ForecastOptions, labels: StepLabels) -> None:
    """What needs a calendar cannot act on step numbers."""
    numbers = f"{labels.names[0]!r} holds step numbers and no dates"
    for name in ("step", "holidays", "context"):
        if getattr(options, name):
            raise InputError(f"{numbers}, so --{name} cannot act")
    if labels.unit == "step" and (options.horizon_span.seconds or options.gap_span.seconds):
        raise InputError(
            f"{numbers}. Count --horizon and --gap in steps, as in --horizon=7, "
            "or say what a step is, as in --period=hour"
        )


def _header_names(columns: Columns, options: ForecastOptions) -> list[str]:
    """Those that tell a table's header from its titles."""
    if options.wide:
        return [*columns.time, *listed(options.group)]
    return [columns.target, *listed(columns.target), *listed(options.issued)]


def _rows(
    table: Table,
    columns: Columns,
    options: ForecastOptions,
    duplicates: str,
    known: dict[str, bool | None] | None,
    labels: Labels | None,
    notify: Notify,
) -> Observations:
    group = table.find(options.group) if options.group else ""
    if options.aggregate in ("sum", "state"):  # a step without a line would give itself away
        table.left_out = dict.fromkeys(table.columns, OF_LINES) | dict(table.left_out)
    rows = labelled.labelled_rows(
        table,
        columns,
        notify,
        group,
        known=known,
        instants=options.reads_time,
        forecast=bool(options.horizon),
        late_inputs=known is not None,
        issued=_issue_columns(table, options),
        labels=labels,
    )
    if options.issued:
        return distinct_runs(rows, table, group, duplicates)
    if options.step:
        return rows
    return labelled.without_repeats(rows, table, group, duplicates, notify)


def _issue_columns(table: Table, options: ForecastOptions) -> list[str]:
    return [table.find(name) for name in names_in(options.issued, table)] if options.issued else []


def _without_runs(reading: Reading, notify: Notify) -> Reading:
    """With the runs of a table to predict in its model, and a row for each time and site."""
    model, table, rows = reading
    group, placed = model.setup.group, rows.only(np.isfinite(rows.times[:, 0]))
    runs = distinct_runs(placed, table, group, model.table.duplicates)
    model, first = model.with_runs(Runs.of(runs, model.setup, notify)), first_of_each(rows, group)
    rows = replace(rows, features=rows.features.drop(columns=ISSUED))
    return Reading(model, table.rearranged(first), rows.only(first))


def _steps(model: LiveModel) -> Resampling:
    options, written = model.setup.options, model.table
    step, labels = options.step_span, written.reshaping.labels
    return Resampling(
        step.seconds, step.months, options.aggregate, written.zone, options.group, labels
    )


def _to_learn(reading: Reading, job: JobOptions, notify: Notify) -> Reading:
    """On the model's own steps and weekdays."""
    model, table, rows = reading
    if model.table.log:
        log, rows = model.table.log.with_lines(
            rows, _steps(model), notify, accept=job.screen.accept
        )
        model = replace(model, table=replace(model.table, log=log))
    return _in_time_order(_on_one_weekday(Reading(model, table, rows)))


def _is_read(name: str, fit: Fit | None, table: Table) -> bool:
    """A table need not have a column that is not in use yet."""
    return not (fit and name in fit.pipeline.encoding.left_out) or bool(table.matches(name))


def _on_one_weekday(reading: Reading) -> Reading:
    model, table, rows = reading
    if not model.table.weeks:
        return reading
    stamps = rows.times[:, 0], rows.features[model.setup.group], table.zone
    weeks = model.table.weeks.having_seen(*stamps)
    rows = replace(rows, times=weeks.aligned(*stamps)[:, None])
    return Reading(replace(model, table=replace(model.table, weeks=weeks)), table, rows)


def _in_time_order(reading: Reading) -> Reading:
    model, _, rows = reading
    if not model.table.weeks:
        return reading
    order = np.lexsort([labelled.site_codes(rows.features, model.setup.group), rows.times[:, 0]])
    return reading._replace(rows=rows.only(order))


def _refuse_changes(model: LiveModel, job: JobOptions, notify: Notify) -> None:
    """An option that the model remembers may be given again, but not changed."""
    setup = model.setup
    inputs = tuple(name for name in setup.columns if name != setup.group)
    fixed: dict[str, Any] = {
        "method": setup.method,
        "seed": setup.seed,
        "warmup": setup.warmup or ModelOptions.warmup,
        "features": inputs,
        "timezone": _given_zone(model),
        **setup.spec.settings,
        **vars(setup.options),
        **{name: value for name, value in vars(model.table.columns).items() if value},
    }
    forecast = replace(setup.options, **job.among(job.forecast)).acting(notify)
    given = job.among(job.model) | job.settings | job.among(job.columns) | job.among(forecast)
    given |= job.among(job.spelling)
    if "group" in given and setup.group:  # the key of several targets need not be named
        keys, own = model.table.site_keys, model.table.reshaping.key
        if _words(listed(given["group"])) in (_words(keys), _words([k for k in keys if k != own])):
            del given["group"]
    for name in given:
        if name not in CHANGEABLE:
            _refuse_change(name, given, fixed)
    if overridden(setup.spec, setup.method, job.overrides) != setup.spec:
        raise InputError("this model's settings cannot be changed")


def _refuse_change(name: str, given: dict[str, Any], fixed: dict[str, Any]) -> None:
    if name not in given or fixed.get(name) is None:
        return
    new, old = _words(given[name]), _words(fixed[name])
    same = sorted(new) == sorted(old) if name in UNORDERED else new == old
    if not same:
        has = f"--{name}={','.join(old)}" if fixed[name] not in ("", (), False) else f"no --{name}"
        raise InputError(f"this model has {has}; it cannot be changed")


def _words(value: Any) -> list[str]:
    return [plain(str(part)) for part in (value if isinstance(value, tuple | list) else [value])]


def _given_zone(model: LiveModel) -> str | None:
    return model.table.spelling.get("timezone") or None


def _counts_otherwise(table: Table) -> bool:
    """Whether its times are counted in another way than those of the earlier tables."""
    before, now = table.earlier, table.known_spelling()
    return zone_of(before) != table.zone or bool(before.get("instants")) != bool(
        now.get("instants")
    )


def _in_step_with(table: Table, model: LiveModel) -> LiveModel:
    """With its times counted as this table's are. They differ when a time zone becomes known."""
    before, now = table.earlier, table.known_spelling()
    model = replace(model, table=replace(model.table, spelling={**model.table.spelling, **now}))
    had_instants = bool(before.get("instants"))
    if not _counts_otherwise(table):
        return model

    def converted(keys: np.ndarray) -> np.ndarray:
        seconds = None if had_instants else seconds_of(keys)
        seconds = keys[:, 0] if seconds is None else seconds
        if before.get("offsets"):
            return seconds
        return from_wall(seconds + utc_offsets(seconds, zone_of(before)), table.zone)

    if log := model.table.log:
        model = replace(model, table=replace(model.table, log=log.retimed(converted)))
    return model.retimed(converted, table.zone)


def _warn_of_new_columns(model: LiveModel, table: Table, notify: Notify) -> None:
    header, columns = model.table.header, model.table.columns
    if columns.features and not header:
        return  # release 1 did not note which columns the user had passed over
    known = set(map(plain, [*header, *model.setup.columns, columns.target, *columns.time]))
    new = [name for name in table.columns if plain(name) not in known]
    if new:
        names = ", ".join(map(repr, new[:5]))
        notify(DataWarning(f"the model has never had {names}, and does not use it"))


def _had_offsets(model: LiveModel, table: Table) -> bool:
    """Release 1 did not note it. The right reading starts where the model's times start or end."""
    written = timing.written(table, model.table.columns.time)
    learned = seconds_of(model.journal.every_time())
    if written.wall is None or learned is None or np.isnan(written.offsets).all():
        return False
    learned = np.unique(learned)
    ends = [learned[0], learned[-1] + np.diff(learned, prepend=np.nan)[-1]]
    as_utc = np.nanmin(written.wall - written.offsets) in ends
    as_local = np.nanmin(written.wall) in ends
    return as_utc or not (as_local or table.spelling.timezone)
