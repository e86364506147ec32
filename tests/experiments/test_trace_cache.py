import os
import shutil

import jax
import numpy as np
import pytest

from clearjax.core.rows import make_rows
from clearjax.learners.references import Mean
from clearjax.runtime import group as parallel
from clearjax.runtime import traced
from tests.support import drifting, in_new_process, same_bits, tiny_learner


def lanes(*trees):
    return jax.device_put(jax.tree.map(lambda leaf: np.stack([leaf] * 2), trees))


def arguments(learner=None, rows=20):
    return lanes(learner or Mean(), np.zeros(2, np.uint32), make_rows(*drifting(rows)))


def warm_up(folder, given):
    """As a new process would. `Mean`'s state is the mean target."""
    return traced.program(folder, parallel._warm_up, given)(*jax.tree.leaves(given))


@pytest.fixture
def tracings(monkeypatch):
    seen, fit = [], Mean.fit
    monkeypatch.setattr(Mean, "fit", lambda self, rows: seen.append(rows) or fit(self, rows))
    return seen


def test_a_program_is_traced_once_and_keeps_its_meaning(tmp_path, tracings):
    first, second = warm_up(tmp_path, arguments()), warm_up(tmp_path, arguments())
    assert len(tracings) == 1
    assert same_bits(first, second)
    np.testing.assert_allclose(second.fit, np.full((2, 1), drifting(20)[1].mean()), rtol=1e-5)
    assert second.counts["predictor"].steps.tolist() == [0, 0]


def test_other_shapes_settings_versions_or_source_are_traced_again(tmp_path, tracings, monkeypatch):
    source = shutil.copytree(traced.SOURCE / "learners", tmp_path / "source")
    monkeypatch.setattr(traced, "SOURCE", source)
    counts = []

    def note(given):
        warm_up(tmp_path / "cache", given)
        counts.append(len(tracings))

    note(arguments())
    note(arguments(rows=21))
    with jax.default_matmul_precision("highest"):
        note(arguments())
    monkeypatch.setattr(traced.optax, "__version__", "99")
    note(arguments())
    (edited := source / "analytic" / "blend.py").write_text("PRIOR_ROWS = 61")
    os.utime(edited, (0, 0))  # before this process began
    note(arguments())
    note(arguments())
    assert counts == [1, 2, 3, 4, 5, 5]


def test_nothing_is_stored_after_an_edit_that_this_process_has_not_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(traced, "SOURCE", tmp_path)
    (tmp_path / "edited.py").touch()
    warm_up(tmp_path, arguments())
    assert [path.name for path in tmp_path.iterdir()] == ["edited.py"]


def test_a_users_own_experiment_keeps_no_traces(tmp_path):
    (tmp_path / "experiments").mkdir()
    program = "from experiments._cli.backend import *; configure(); print(compiling.trace_folder)"
    (tmp_path / "experiments" / "own.py").write_text(program)
    done = in_new_process("-m", "experiments.own", PYTHONPATH=str(tmp_path))
    assert done.stdout.strip() == "None"


def test_static_fields_tell_programs_apart(tmp_path):
    for delay in (0, 3):
        learner = tiny_learner("mean").replace(label_delay=delay)
        given = arguments(learner)
        program = traced.program(tmp_path, parallel._warm_up, given)
        state = jax.eval_shape(program, *jax.tree.leaves(given))
        assert state.calibration.issued.shape == (2, delay + 1, 4)


def test_learners_that_predict_alike_give_one_program(tmp_path):
    def program(method):
        learner, rows = tiny_learner(method), make_rows(*drifting(20))
        state = jax.eval_shape(learner.warm_up, jax.random.key(0), rows)
        given = lanes(learner, jax.tree.map(lambda s: np.zeros(s.shape, s.dtype), state), rows.x)
        flat = traced.program(tmp_path, parallel._predict, given)
        return jax.jit(flat).lower(*jax.tree.leaves(given)).as_text()

    assert program("a") == program("baseline") != program("mean")
    assert program("a") == program("b")


def test_a_program_is_the_same_when_new_stored_or_never_stored(tmp_path):
    given = arguments(tiny_learner("linear"))
    programs = [
        traced.program(folder, parallel._warm_up, given) for folder in [None, *[tmp_path] * 2]
    ]
    assert len({jax.jit(p).lower(*jax.tree.leaves(given)).as_text() for p in programs}) == 1


def test_a_users_own_learner_is_never_stored(tmp_path):
    class Own(Mean):
        def fit(self, rows):
            return rows.y[0] * 0 + answer

    for answer in (1, 2):
        assert warm_up(tmp_path, arguments(Own())).fit.tolist() == [[answer]] * 2
    assert not list(tmp_path.iterdir())


def test_a_program_that_cannot_be_stored_still_runs(tmp_path, monkeypatch):
    def on_host(self, rows):
        return jax.pure_callback(np.max, rows.y[0, 0], rows.y, vmap_method="sequential")

    monkeypatch.setattr(Mean, "fit", on_host)
    assert warm_up(tmp_path, arguments()).fit.tolist() == [drifting(20)[1].max()] * 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("damage", [lambda b: b[:100], lambda b: b[:-1] + b"?", lambda b: b""])
def test_a_damaged_entry_is_replaced(tmp_path, tracings, damage):
    sound = warm_up(tmp_path, arguments())
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert all(same_bits(sound, warm_up(tmp_path, arguments())) for _ in range(2))
    assert len(tracings) == 2


def test_a_folder_that_cannot_be_written_stops_nothing(tmp_path):
    (tmp_path / "file").touch()
    state = warm_up(tmp_path / "file" / "cache", arguments())
    np.testing.assert_allclose(state.fit[0], drifting(20)[1].mean(), rtol=1e-5)


def test_only_the_newest_entries_are_kept(tmp_path, tracings, monkeypatch):
    monkeypatch.setattr(traced, "MOST_ENTRIES", 2)
    for rows in (20, 21, 22, 22, 21):
        warm_up(tmp_path, arguments(rows=rows))
    assert (len(list(tmp_path.iterdir())), len(tracings)) == (2, 3)
