"""What a method did along its stream: its updates, their losses, and the size of its state."""

import pickle
from typing import Any, NamedTuple

import jax
import numpy as np

from clearjax.learners.base import LOSSES, Counts
from clearjax.protocols.base import Row
from clearjax.runtime.group import Arrays, Group


class WorkDone(NamedTuple):
    """One lane's counts by head, and its state's size."""

    counts: dict[str, Counts]
    state_bytes: int

    def of(self, head: str) -> Row:
        counts = self.counts[head]._asdict() if head in self.counts else {}
        row = {name: int(count) for name, count in counts.items()}
        return row | {"state_bytes": self.state_bytes}


def work_done(group: Group, state: Any) -> list[WorkDone]:
    """For each lane, without fetching the state."""
    if group.learners[0].on_host:
        return [
            WorkDone(getattr(own, "counts", {}), sum(map(_bytes, jax.tree.leaves(own))))
            for own in state
        ]
    size = sum(leaf.nbytes for leaf in jax.tree.leaves(state)) // group.lanes.width
    return [WorkDone(counts, size) for counts in group.unstack(getattr(state, "counts", {}))]


def losses_of_updates(trace: Arrays, warmup: int) -> list[Row]:
    heads = [name.partition("/")[0] for name in trace if name.endswith(f"/{LOSSES[0]}")]
    return [
        {"row": warmup + int(row), "head": head}
        | {kind: float(trace[f"{head}/{kind}"][row]) for kind in LOSSES}
        for head in heads
        for row in np.flatnonzero(trace[f"{head}/updated"])
    ]


def _bytes(leaf: Any) -> int:
    """A model that runs on the host counts by the length of its pickle, if it has one."""
    try:
        return leaf.nbytes if hasattr(leaf, "nbytes") else len(pickle.dumps(leaf))
    except (pickle.PicklingError, AttributeError, TypeError, RecursionError):
        return 0
