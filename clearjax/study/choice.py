"""The measures that a study is shown by: its protocol's, or those that `--metrics` names."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify, ResultsWarning
from clearjax.metrics.directions import GOALS, LOWER, Goal, users_goals
from clearjax.protocols.base import SERIES, Measures
from clearjax.study.options import Showing
from clearjax.study.record import Record, protocol_of
from clearjax.study.results import Results, key_columns, scored_rows, with_seconds


def measures_of(record: Record) -> Measures:
    """The protocol's, with the chosen ones as the main and tested ones."""
    measures, chosen = protocol_of(record).measures, tuple(record.get("metrics", ()))
    return measures._replace(main=chosen, tested=chosen) if chosen else measures


def is_users(record: Record, metric: str) -> bool:
    return metric in record.get("measures", {})


def goal_of(record: Record, metric: str) -> Goal:
    """A user's measure has the goal that the folder recorded, so that no plug-in is needed."""
    goals = record.get("goals", {}) if is_users(record, metric) else GOALS
    return goals.get(metric, LOWER)


def chosen_again(results: Results, options: Mapping[str, Any]) -> Results:
    """The same results, to be shown as the options say, and otherwise as their run did."""
    record, showing = results.record, Showing.pick(options)
    if results.rows:
        held = _held(results)
        if absent := _absent(showing.metrics, held):
            raise InputError(f"--metrics: {absent}; choose from {', '.join(held)}")
    given = {name: value for name, value in vars(showing).items() if name in options}
    goals = record["goals"] | users_goals()  # a plug-in that is loaded may have corrected one
    return results._replace(record=record | given | {"goals": goals})


def without_absent_metrics(results: Results, notify: Notify) -> Results:
    """Whether a measure applies to any of the methods is known only once they have run."""
    if not (results.rows and results.record["metrics"]):
        return results
    held, chosen = _held(results), results.record["metrics"]
    if absent := _absent(chosen, held):
        notify(ResultsWarning(f"--metrics: {absent}, so it is left out."))
    return results._replace(record=results.record | {"metrics": [m for m in chosen if m in held]})


def _held(results: Results) -> list[str]:
    others = {*key_columns(results.record), SERIES}
    rows = scored_rows(with_seconds(results))
    return list(dict.fromkeys(name for row in rows for name in row if name not in others))


def _absent(metrics: Sequence[str], held: Collection[str]) -> str:
    names = [repr(name) for name in metrics if name not in held]
    return f"no method here has {' or '.join(names)}" if names else ""
