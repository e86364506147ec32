import shutil

import jax
import numpy as np
import pytest

from clearjax.core.rows import make_rows
from clearjax.learners.references import Mean
from clearjax.runtime import compiling, group
from clearjax.runtime.lanes import _batched
from experiments._cli import trace_cache
from tests.support import drifting, in_new_process, same_bits, tiny_learner

WARM_UP, PREDICT = (_batched(function, False) for function in (group._warm_up, group._predict))


def lanes(*trees):
    return jax.device_put(jax.tree.map(lambda leaf: np.stack([leaf] * 2), trees))


def arguments(learner=None, rows=20):
    return lanes(learner or Mean(), np.zeros(2, np.uint32), make_rows(*drifting(rows)))


def program(function, given):
    return trace_cache._program(trace_cache._source_digest(), function, given)


def warm_up(given):
    """As a new process would. `Mean`'s state is the mean target."""
    return program(WARM_UP, given)(*jax.tree.leaves(given))


@pytest.fixture(autouse=True)
def folder(tmp_path):
    jax.block_until_ready(jax.numpy.ones(1) + 1)  # JAX's own cache stays where it is
    before = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    yield tmp_path / "traced"
    jax.config.update("jax_compilation_cache_dir", before)


@pytest.fixture
def tracings(monkeypatch):
    seen, fit = [], Mean.fit
    monkeypatch.setattr(Mean, "fit", lambda self, rows: seen.append(rows) or fit(self, rows))
    return seen


@pytest.fixture
def source(tmp_path, monkeypatch):
    copy = shutil.copytree(trace_cache.SOURCE / "learners", tmp_path / "source")
    monkeypatch.setattr(trace_cache, "SOURCE", copy)
    return copy


def test_a_program_is_traced_once_and_keeps_its_meaning(tracings):
    first, second = warm_up(arguments()), warm_up(arguments())
    assert len(tracings) == 1
    assert same_bits(first, second)
    np.testing.assert_allclose(second.fit, np.full((2, 1), drifting(20)[1].mean()), rtol=1e-5)
    assert second.counts["predictor"].steps.tolist() == [0, 0]


def test_other_shapes_settings_versions_or_source_are_traced_again(tracings, source, monkeypatch):
    counts = []

    def note(given):
        warm_up(given)
        counts.append(len(tracings))

    note(arguments())
    note(arguments(rows=21))
    with jax.default_matmul_precision("highest"):
        note(arguments())
    monkeypatch.setattr(trace_cache.optax, "__version__", "99")
    note(arguments())
    (source / "analytic" / "blend.py").write_text("PRIOR_ROWS = 61")
    note(arguments())
    note(arguments())
    assert counts == [1, 2, 3, 4, 5, 5]


def test_nothing_is_stored_after_an_edit_that_this_process_has_not_loaded(folder, source):
    loaded = trace_cache._source_digest()
    (source / "edited.py").write_text("1")
    trace_cache._program(loaded, WARM_UP, arguments())
    assert not folder.exists()


def test_a_program_that_calls_a_command_keeps_no_traces():
    code = "from experiments import run; from clearjax.runtime.compiling import *;"
    code += "run.main(['--seeds=0']); print(tracer is on_leaves)"
    assert in_new_process("-c", code).stdout.strip() == "True"


def test_static_fields_tell_programs_apart():
    for delay in (0, 3):
        learner = tiny_learner("mean")
        given = arguments(learner.replace(conformal=learner.conformal.replace(label_delay=delay)))
        state = jax.eval_shape(program(WARM_UP, given), *jax.tree.leaves(given))
        assert state.intervals.issued.shape == (2, delay + 1, 4)


def test_learners_that_predict_alike_give_one_program():
    def text(method):
        learner, rows = tiny_learner(method), make_rows(*drifting(20))
        state = jax.eval_shape(learner.warm_up, jax.random.key(0), rows)
        given = lanes(learner, jax.tree.map(lambda s: np.zeros(s.shape, s.dtype), state), rows.x)
        return jax.jit(program(PREDICT, given)).lower(*jax.tree.leaves(given)).as_text()

    assert text("b") == text("a") == text("baseline") != text("mean")


def test_a_program_gives_the_librarys_bits_when_new_or_stored():
    given = arguments(tiny_learner("linear"))
    programs = [compiling.on_leaves(WARM_UP, given), *(program(WARM_UP, given) for _ in range(2))]
    plain, *others = (jax.jit(each)(*jax.tree.leaves(given)) for each in programs)
    assert same_bits(others, [plain, plain])


def test_a_users_own_learner_is_never_stored(folder):
    class Own(Mean):
        def fit(self, rows):
            return rows.y[0] * 0 + answer

    for answer in (1, 2):
        assert warm_up(arguments(Own())).fit.tolist() == [[answer]] * 2
    assert not folder.exists()


@pytest.mark.parametrize("damage", [lambda b: b[:100], lambda b: b[:-1] + b"?", lambda b: b""])
def test_a_damaged_entry_is_replaced(folder, tracings, damage):
    sound = warm_up(arguments())
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert all(same_bits(sound, warm_up(arguments())) for _ in range(2))
    assert len(tracings) == 2


def test_a_folder_that_cannot_be_written_stops_nothing(folder):
    folder.touch()
    np.testing.assert_allclose(warm_up(arguments()).fit[0], drifting(20)[1].mean(), rtol=1e-5)


def test_only_the_newest_entries_are_kept(folder, tracings, monkeypatch):
    monkeypatch.setattr(trace_cache, "MOST_ENTRIES", 2)
    for rows in (20, 21, 22, 22, 21):
        warm_up(arguments(rows=rows))
    assert (len(list(folder.iterdir())), len(tracings)) == (2, 3)
