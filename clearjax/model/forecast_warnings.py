"""What a model with a horizon has to say about the rows that it is asked to forecast."""

import numpy as np

from clearjax.core.notices import Notify
from clearjax.features.clock import Span
from clearjax.features.known import Query
from clearjax.model.fit import LACKING
from clearjax.model.schedule import Schedule
from clearjax.tables.labelled import Observations, warn_of_rows
from clearjax.tables.zones import as_text


def warn_of_weak_rows(
    rows: Observations,
    schedule: Schedule,
    query: Query,
    notify: Notify,
    *,
    origins: np.ndarray,
    ends: np.ndarray,
    lacking: np.ndarray,
    unseen: np.ndarray,
) -> None:
    """For each row: the slots after its site's last target and after its site's horizon, whether it
    lacks an input, and whether its site is new.
    """
    clock = schedule.clock
    beyond = query.slots >= ends
    last = as_text(clock.instants(origins[[beyond.argmax()]] - 1), clock.timezone)[0]
    off = f"are off the model's step of {Span(clock.step)}, and get the nearest one's forecast"
    past = "are not after the last target learned, so are no true forecasts"
    stale = f"lie beyond the horizon of {schedule.span}, since the history ends at {last}"
    if schedule.span.steps:  # numbered steps have no dates
        distance = (query.slots - origins)[beyond.argmax()] + 1
        stale = (
            f"lie beyond the horizon of {schedule.span} steps, "
            f"since the history ends {distance:,} steps before the first of them"
        )
    new = (
        "are of a site that has no history yet, and get a typical site's forecast for their inputs"
    )
    faults = {
        off: ~clock.slots(rows.times[:, 0])[1],
        past: query.slots < origins,
        f"{stale}. Their forecasts are weaker": beyond,
        LACKING: lacking,
        new: unseen,
    }
    for fault, where in faults.items():
        warn_of_rows(where, rows.lines, fault, notify)
