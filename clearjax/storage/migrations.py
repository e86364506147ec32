"""Brings what earlier releases stored up to date. Old algorithms are not kept."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from clearjax.core.errors import NewerFormat
from clearjax.core.rows import rounded_width
from clearjax.methods import METHODS, Method, Spec, settings_for
from clearjax.settings import Settings
from clearjax.storage.checkpoint import Checkpoint

Arrays = dict[str, np.ndarray]

# Format 1 named each array by its path in the pytree. These rewrites apply in order.
_CLEAR_1 = {
    "row$": "rows_taken",
    r"gates/(\w+)/novel": r"gate/\1/novelty",
    r"gates/(\w+)/familiar": r"gate/\1/familiarity",
    "gates": "gate",
}
_FORMAT_1 = {
    "analytic": {
        "(inputs|fit)/": "",
        "row$": "rows_taken",
        "strength": "ridge_strength",
        "(lowest|highest)": r"\1_target",
        "companion/moments/0/mu": "companion/first_moment",
        "companion/moments/0/nu": "companion/second_moment",
        "pending/0": "pending/x",
        "pending/1": "pending/y",
    },
    "linear": {"fit/0": "fit/x", "fit/1": "fit/slopes", "fit/2": "fit/intercept"},
}


def state(stored: Checkpoint, spec: Spec) -> Arrays:
    """The arrays that the learner of `spec` stored, as its current revision has them."""
    method = METHODS.get(spec.learner)
    current = method.revision if isinstance(method, Method) else spec.revision
    if spec.revision > current:
        raise NewerFormat(stored.path, f"revision {spec.revision} of {spec.learner}")
    arrays = dict(stored.arrays)
    if stored.format == 1:
        arrays = _renamed_from_format_1(arrays, spec.learner)
    for revision in range(spec.revision, current):
        if (spec.learner, revision) in STEPS:
            arrays = STEPS[spec.learner, revision](arrays)
    return arrays


def with_schedules(arrays: Arrays, expected: Iterable[str]) -> Arrays:
    """Release 2 kept no schedule of an optimiser. Each goes on from the steps of its head."""
    if any(name.startswith("state/schedules/") for name in arrays):
        return arrays
    added = {}
    for name in expected:
        match = re.match(r"state/schedules/(\w+)/", name)
        if match and f"state/counts/{match[1]}/steps" in arrays:
            added[name] = arrays[f"state/counts/{match[1]}/steps"]
    return arrays | added


def _renamed_from_format_1(arrays: Arrays, learner: str) -> Arrays:
    arrays.pop("state/model/fit/companion/moments/0/count", None)  # it equals the steps
    rules = {"model/": "", "calibration/": "intervals/"} | _FORMAT_1.get(learner, _CLEAR_1)
    for old, new in rules.items():
        arrays = {re.sub(f"^state/{old}", f"state/{new}", name): arrays[name] for name in arrays}
    return arrays


def spec_1(method: str, settings: Mapping[str, Any]) -> Spec:
    """A method as release 1 recorded it: with every method's settings, and no revision."""
    learner = "analytic" if method == "recommended" else method
    own = (settings_for(learner) if learner in METHODS else Settings).names()
    return Spec(learner, 1, {name: settings[name] for name in own if name in settings})


def _tickets_to_reservoir(arrays: Arrays) -> Arrays:
    """A replay memory as a `Reservoir`.

    Revision 1 kept the rows with the lowest exponential tickets. The highest of those tells how
    many rows it had seen.
    """
    for memory in [name.removesuffix("/ticket") for name in arrays if name.endswith("/ticket")]:
        tickets = arrays.pop(f"{memory}/ticket").astype(float)
        held = int(np.sum(tickets < 1e29))
        seen = held / -np.expm1(-tickets.max()) if held == len(tickets) else held
        arrays[f"{memory}/seen"] = np.array(round(seen), np.int32)
        arrays[f"{memory}/y"] = arrays.pop(f"{memory}/labels")
    return arrays


def _padded_inputs(arrays: Arrays) -> Arrays:
    """`analytic` with its inputs padded to `rounded_width`. Zeros change no prediction."""
    features = len(arrays["state/emphasis"])
    extra = rounded_width(features) - features
    hidden = 64  # the width of the companion's first layer in revision 1

    def insert(names: str, at: int, value: float = 0, axis: int = 0, count: int = extra) -> None:
        for name in (f"state/{name}" for name in names.split()):
            arrays[name] = np.insert(arrays[name], [at] * count, value, axis)

    insert("x/centre emphasis basis/directions", features)
    insert("x/spread", features, 1)
    insert("reservoir/x pending/x", features, axis=1)
    insert("basis/group", 1 + features, 1)
    insert("ridge_strength", 1 + features, arrays["state/ridge_strength"][1])
    insert("coefficients", 1 + features)
    for axis in (0, 1):
        insert("lasting_sums/value lasting_sums/lost recent_sums", 1 + features, axis=axis)
    for name in ("weights", "averaged", "first_moment", "second_moment"):
        insert(f"companion/{name}", features * hidden, count=extra * hidden)
    return arrays | {"state/basis/trending": np.zeros(features + extra, bool)}


# From a learner's revision to the next. One that left the state as it was needs no entry.
STEPS: dict[tuple[str, int], Callable[[Arrays], Arrays]] = {
    ("analytic", 1): _padded_inputs,
    ("replay", 1): _tickets_to_reservoir,
    ("der", 1): _tickets_to_reservoir,
}
