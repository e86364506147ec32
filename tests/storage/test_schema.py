import json
import re
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
import pytest

from clearjax import ContinualRegressor, InputError
from clearjax.core.errors import DamagedFile
from clearjax.learners.base import Learner
from clearjax.methods import ALIASES, METHODS, Method
from clearjax.storage import checkpoint, migrations, schema
from tests.support import STORED, drifting, tiny_learner

X, Y = drifting()
PINNED = json.loads((STORED / "layouts.json").read_text())


def layout(method):
    arrays = schema.named(schema.state_shapes(tiny_learner(method), 7, 1), "state")
    return {name: f"{array.dtype}{list(array.shape)}" for name, array in arrays.items()}


@pytest.mark.parametrize("method", [name for name in METHODS if name not in (*ALIASES, "networks")])
def test_a_state_changes_only_with_its_revision(method):
    """After a change: raise the revision, add a migration, and pin the new layout."""
    key, now = f"{method} {METHODS[method].revision}", layout(method)
    assert key in PINNED, f"add to layouts.json: {json.dumps(key)}: {json.dumps(now)}"
    assert now == PINNED[key]
    assert [name for name in now if re.search(r"/\d", name)] == []


def test_a_layout_that_changed_has_a_migration():
    changed = []
    for key, arrays in PINNED.items():
        method, revision = key.split()
        if PINNED.get(f"{method} {int(revision) + 1}", arrays) != arrays:
            changed.append((method, int(revision)))
    assert ("analytic", 1) in changed
    assert [step for step in changed if step not in migrations.STEPS] == []


def test_another_shape_or_name_is_refused(tmp_path):
    checkpoint.save(tmp_path / "state.npz", {"state/weights": np.zeros(6)})
    stored = checkpoint.load(tmp_path / "state.npz")
    with pytest.raises(DamagedFile, match="weights has another shape"):
        schema.restore(stored, "state", {"weights": np.zeros(7)})
    with pytest.raises(DamagedFile, match="state/bias is missing"):
        schema.restore(stored, "state", {"weights": np.zeros(6), "bias": np.zeros(1)})


class Level(NamedTuple):
    level: jax.Array


class ScaledLevel(NamedTuple):
    level: jax.Array
    gain: jax.Array


class First(Learner):
    def warm_up(self, key, rows):
        return Level(rows.y[0])

    def predict(self, state, x):
        return {"predictor": state.level + 0 * x[:, :1]}


class Second(Learner):
    def warm_up(self, key, rows):
        return ScaledLevel(rows.y[0], rows.y[0, 0])

    def predict(self, state, x):
        return {"predictor": state.gain * state.level + 0 * x[:, :1]}


@pytest.mark.filterwarnings("ignore:The code of level has changed")
def test_a_state_gains_a_field_with_one_small_migration(tmp_path, monkeypatch):
    monkeypatch.setitem(METHODS, "level", Method(First()))
    (old := ContinualRegressor("level", warmup=100).fit(X, Y[:, 0])).save(tmp_path / "old")
    expected = old.predict(X).tolist()

    def add_gain(arrays):
        return arrays | {"state/gain": np.float32(1)}

    monkeypatch.setitem(METHODS, "level", Method(Second(), revision=2))
    monkeypatch.setitem(migrations.STEPS, ("level", 1), add_gain)
    new = ContinualRegressor.load(tmp_path / "old")
    assert new.predict(X).tolist() == expected

    new.save(tmp_path / "new")
    monkeypatch.setitem(METHODS, "level", replace(METHODS["level"], revision=1))
    with pytest.raises(InputError, match="has revision 2 of level; upgrade clearjax"):
        ContinualRegressor.load(tmp_path / "new")


def test_a_replay_memory_of_revision_1_knows_how_many_rows_it_stands_for():
    tickets = np.sort(np.random.default_rng(0).exponential(size=5000))[:1000]
    arrays = {"m/ticket": tickets, "m/labels": tickets, "n/ticket": [1, 1e30], "n/labels": [0, 0]}
    migrated = migrations.STEPS["replay", 1]({n: np.float32(a) for n, a in arrays.items()})
    assert (migrated["m/seen"], migrated["n/seen"]) == (pytest.approx(5000, rel=0.1), 1)


def test_the_shapes_of_a_state_are_traced_once_for_each_size():
    tracings = []

    class Sums(Learner):
        gain: float = 1.0

        def warm_up(self, key, rows):
            tracings.append(rows)
            return self.gain * rows.x.sum(axis=0)

    asked = [(Sums(1.0), 3), (Sums(2.0), 3), (Sums(1.0), 4)]
    shapes = [schema.state_shapes(learner, features, 1).shape for learner, features in asked]
    assert shapes == [(3,), (3,), (4,)]
    assert len(tracings) == 2
