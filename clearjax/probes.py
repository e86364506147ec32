"""Probes: numbers that are read from a learner's state along its stream."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from clearjax.core.conformance import shaped
from clearjax.core.foreign import RowByRow
from clearjax.core.notices import Notify, ResultsWarning, warn_or_log
from clearjax.core.rows import Rows
from clearjax.core.user_code import describe, fingerprint
from clearjax.learners.base import Learner
from clearjax.learners.composed import innermost, innermost_state
from clearjax.learners.host import HostModel
from clearjax.nets.activity import NETWORK_PROBES, network_probes

if TYPE_CHECKING:
    from clearjax.runtime.group import Group

Readings = dict[str, float]  # by probe

PROBES: dict[str, Callable[..., Any]] = {}  # the user's
KEYS = ("method", "seed", "stream", "row", "mse", "without")  # the other columns of curves
FEWEST_READINGS, MOST_READINGS = 10, 100
MOST_PROBED = 1000  # rows that a probe gets
SPACING = 1000  # rows between readings, as far as those limits allow


def hashes() -> dict[str, str]:
    """That of the code of each of the user's probes."""
    return {name: fingerprint(function) for name, function in PROBES.items()}


def reading_rows(rows: int) -> list[int]:
    """After how many of a stream's rows each reading comes: evenly, the last one at its end."""
    count = min(rows, int(np.clip(rows // SPACING, FEWEST_READINGS, MOST_READINGS)))
    return [rows * reading // count for reading in range(1, count + 1)]


def rows_per_batch(learner: Learner) -> int:
    """The rows that it learns together, and that no reading may therefore cut in two."""
    own = innermost(learner)
    return own.rows_per_fit if isinstance(own, HostModel) else 1


def apply_to(learner: Learner) -> bool:
    """Whether any probe may have something to read from this learner."""
    return bool(PROBES) or _has_network(learner)


def read(
    group: "Group", state: Any, rows: Sequence[Rows], notify: Notify = warn_or_log
) -> list[Readings]:
    """For each lane, the value of every probe that applies to its learner.

    `rows` are each lane's latest learned ones. Each number of rows is compiled for anew.
    """
    pairs = zip(read_ours(group, state, rows), read_users(group, state, rows, notify), strict=True)
    return [joined(ours, users) for ours, users in pairs]


def joined(ours: Readings, users: Readings) -> Readings:
    """Both, where a name of ours yields to a user's probe, even one that gave nothing."""
    return {name: ours[name] for name in NETWORK_PROBES if name in ours.keys() - PROBES} | users


def read_ours(group: "Group", state: Any, rows: Sequence[Rows]) -> list[Readings]:
    """The built-in probes. Learners with the same network share one program for them."""
    if not _has_network(group.learners[0]):
        return [{} for _ in group.learners]
    learner = group.stacked_learners
    network = innermost(learner).probed_network(innermost_state(learner, state))
    found = group.lanes.map(network_probes, network, group.stack_rows(rows), trains=True)
    return [_floats(lane) for lane in group.unstack(found)]


def read_users(group: "Group", state: Any, rows: Sequence[Rows], notify: Notify) -> list[Readings]:
    """A probe is often written for one learner, so one that fails on another costs no results."""
    readings: list[Readings] = [{} for _ in group.learners]
    for name, function in PROBES.items():
        probe = group.stack([_Probe(name, function)] * len(readings))
        try:
            # In turn, as a probe may well factor a matrix, and batches of those can deadlock.
            found = group.apply(_probed, state, group.stack_rows(rows), probe, trains=True)
        except (RuntimeError, MemoryError):
            raise  # the machine's fault, not the probe's
        except Exception as error:
            kind = type(_users_learner(group.learners[0])).__name__
            notify(ResultsWarning(f"The probe {name} is left empty for {kind}: {describe(error)}"))
            continue
        for own, lane in zip(readings, group.unstack(found), strict=True):
            own |= _floats(lane)
    return readings


class _Probe(struct.PyTreeNode):
    """A probe as an argument, by which its program is told from another's."""

    name: str = struct.field(pytree_node=False)
    function: Callable[..., Any] = struct.field(pytree_node=False)


def _probed(learner: Learner, state: Any, rows: Rows, probe: _Probe) -> dict[str, Array]:
    state = innermost_state(learner, state)
    if isinstance(state, RowByRow):
        state = state.model
    value = probe.function(_users_learner(learner), state, rows)
    if value is None:
        return {}
    shaped((), value, probe.function, "None or a number")
    return {probe.name: value if learner.on_host else jnp.asarray(value, jnp.float32)}


def _users_learner(learner: Learner) -> object:
    own = innermost(learner)
    return own.model if isinstance(own, HostModel) else own


def _has_network(learner: Learner) -> bool:
    return type(innermost(learner)).probed_network is not Learner.probed_network


def _floats(values: dict[str, Any]) -> Readings:
    return {name: float(value) for name, value in values.items()}
