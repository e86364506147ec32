"""The names under which a learner's state is stored.

A stored name outlives the code. Where a field is called otherwise, or is renamed, `NAMES` says so;
any other change to a state needs a new revision and a step in `migrations`.
"""

from typing import Any

import jax
import numpy as np

from clearjax.core.errors import DamagedFile
from clearjax.core.rows import Tree, masked_rows
from clearjax.learners.analytic.learner import AnalyticFit, AnalyticState
from clearjax.learners.base import Learner
from clearjax.learners.calibrated import CalibratedState, Intervals
from clearjax.learners.calibration import Calibration
from clearjax.learners.clear.gate import GateState
from clearjax.learners.clear.learner import ClearState
from clearjax.methods import Spec
from clearjax.storage import migrations
from clearjax.storage.checkpoint import Checkpoint

# An empty name drops a level that only the code needs.
NAMES: dict[type, dict[str, str]] = {
    CalibratedState: {"model": ""},
    Intervals: {"margins": ""},
    Calibration: {"corrections": "margins"},
    ClearState: {"row": "rows_taken", "gates": "gate"},
    GateState: {"novel": "novelty", "familiar": "familiarity"},
    AnalyticState: {"row": "rows_taken", "inputs": "", "fit": ""},
    AnalyticFit: {
        "strength": "ridge_strength",
        "lowest": "lowest_target",
        "highest": "highest_target",
    },
}


def named(tree: Any, prefix: str) -> dict[str, Any]:
    """Each leaf under its stored name, in the order of the tree's leaves."""
    children, _ = jax.tree.flatten_with_path(tree, is_leaf=lambda node: node is not tree)
    paths = [path for path, _ in children]
    if paths == [()]:  # the tree is itself a leaf
        return {prefix: tree}
    arrays: dict[str, Any] = {}
    for path, child in children:
        field = jax.tree_util.keystr(path, simple=True)
        name = NAMES.get(type(tree), {}).get(field, field)
        arrays |= named(child, f"{prefix}/{name}".rstrip("/"))
    return arrays


def restore(stored: Checkpoint, prefix: str, like: Tree) -> Tree:
    """The arrays under `prefix`, with the structure, shapes and types of `like`."""
    expected = named(like, prefix)
    present = {name for name in stored.arrays if name.partition("/")[0] == prefix}
    for name in sorted(expected.keys() | present):
        array, wanted = stored.arrays.get(name), expected.get(name)
        if array is None or wanted is None:
            raise DamagedFile(stored.path, f"{name} is {'missing' if array is None else 'extra'}")
        if (array.shape, array.dtype) != (wanted.shape, wanted.dtype):
            raise DamagedFile(stored.path, f"{name} has another shape or type")
    return jax.tree.unflatten(jax.tree.structure(like), map(stored.arrays.get, expected))


def restore_state(stored: Checkpoint, spec: Spec, like: Tree) -> Tree:
    """A state that the learner of `spec` stored, as today's revision of it has it."""
    arrays = migrations.with_schedules(migrations.state(stored, spec), named(like, "state"))
    return restore(stored._replace(arrays=arrays), "state", like)


def state_shapes(learner: Learner, features: int, outputs: int) -> Any:
    """The learner's state with shapes and types in place of arrays; nothing is computed."""
    x = np.zeros((2, learner.columns(features)), np.float32)
    y = np.zeros((2, outputs), np.float32)
    key, rows = np.zeros(2, np.uint32), masked_rows(x, y, x)
    if learner.on_host:  # its fields need not be arrays
        return jax.eval_shape(learner.warm_up, key, rows)
    # With the learner as an argument, JAX traces once for all models of this shape.
    return jax.eval_shape(type(learner).warm_up, learner, key, rows)
