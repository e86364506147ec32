import numpy as np
import pytest

from clearjax.methods import StreamShape, clear
from clearjax.settings import Settings
from clearjax.storage import schema
from tests.learners.clear.reference_gate import HEADS, ReferenceGate
from tests.support import TINY, UPDATE, WARMUP, drifting, fed, same_bits, warmed
from tests.support import tiny_learner as calibrated

X, Y = drifting()


def tiny_learner(*arguments, **settings):
    return calibrated(*arguments, **settings).learner


def checked_against_reference(learner, lockstep=False):
    """Runs two seeds side by side, compares each with the plain loop, and returns the traces."""
    group, warm = warmed([learner] * 2, [1, 2], X, Y, lockstep)
    final, traces = fed(group, warm, X, Y)
    for start, end, trace in zip(group.unstack(warm), group.unstack(final), traces, strict=True):
        reference = ReferenceGate(learner, start, X[:WARMUP], Y[:WARMUP])
        for row in range(UPDATE):
            reference.take(row, X[WARMUP + row], Y[WARMUP + row])
        for name, expected in reference.log.items():
            np.testing.assert_allclose(trace[name], expected, rtol=2e-3, atol=1e-5, err_msg=name)
        for head in HEADS:
            gate = end.gates[head]
            held = gate.novel.examples(), gate.familiar.examples()
            for actual, expected in zip(held, reference.buffers(head), strict=True):
                np.testing.assert_array_equal(actual.x, expected.x)
                np.testing.assert_array_equal(actual.y, expected.y)
                np.testing.assert_allclose(actual.weight, expected.weight, rtol=1e-6)
            np.testing.assert_allclose(end.weights[head], reference.weights[head], atol=1e-4)
            assert end.counts[head].updates == sum(reference.log[f"{head}/updated"])
    return traces


@pytest.mark.parametrize(("method", "lockstep"), [("c", False), ("c", True)])
def test_seeds_that_update_at_different_rows(method, lockstep):
    first, second = checked_against_reference(tiny_learner(method), lockstep)
    for head in HEADS:
        assert first[f"{head}/updated"].sum() >= 2
        assert (first[f"{head}/updated"] != second[f"{head}/updated"]).any()


def test_both_buffers_filling_on_one_row():
    trace, _ = checked_against_reference(tiny_learner("c", threshold_factor=0))
    for head in HEADS:
        assert np.flatnonzero(trace[f"{head}/updated"]).tolist() == list(range(39, UPDATE, 40))


def test_no_update_at_all():
    for trace in checked_against_reference(tiny_learner("c", threshold_factor=1e6)):
        assert not any(trace[f"{head}/updated"].any() for head in HEADS)


def final_weights(method, **settings):
    group, warm = warmed([calibrated(method, **settings)], [1], X, Y)
    state = group.unstack(fed(group, warm, X, Y)[0])[0].model
    return np.concatenate(list(state.weights.values()))


def test_ewc_without_strength_is_fine_tuning_and_with_it_is_not():
    plain = final_weights("b")
    unanchored = final_weights("c", ewc_lambda_autoencoder=0, ewc_lambda_predictor=0)
    np.testing.assert_allclose(unanchored, plain, atol=1e-5)
    assert np.abs(final_weights("c") - plain).max() > 0.05


@pytest.mark.parametrize("learning_rate", [1e3, 1e30])
@pytest.mark.parametrize("lockstep", [False, True])
def test_a_diverging_seed_keeps_its_weights_and_spares_its_neighbour(learning_rate, lockstep):
    calm = tiny_learner("c")
    wild = tiny_learner("c", learning_rate=learning_rate)
    group, warm = warmed([calm, calm], [1, 2], X, Y, lockstep)
    undisturbed = group.unstack(fed(group, warm, X, Y)[0])
    mixed = group.unstack(fed(type(group)([wild, calm], group.lanes), warm, X, Y)[0])
    assert same_bits(mixed[0].weights, group.unstack(warm)[0].weights)
    assert all(count.diverged == count.updates > 0 for count in mixed[0].counts.values())
    assert same_bits(mixed[1], undisturbed[1])


def test_blocks_of_another_shape_change_no_bit():
    group, warm = warmed([tiny_learner("c")] * 2, [1, 2], X, Y)
    one_by_one = fed(group, warm, X, Y, cuts=UPDATE, size=1)
    assert same_bits(one_by_one, fed(group, warm, X, Y))


def test_the_periodic_gate_on_both_buffers_and_the_raw_inputs():
    choices = {
        "gate": "periodic",
        "gate_period": 32,
        "train_on": "both",
        "predictor_input": "inputs",
    }
    group, warm = warmed([tiny_learner("b", max_epochs=1, batch_size=1, **choices)], [1], X, Y)
    final, (trace,) = fed(group, warm, X, Y)
    for head in HEADS:
        assert np.flatnonzero(trace[f"{head}/updated"]).tolist() == list(range(31, UPDATE, 32))
        assert np.diff(trace[f"{head}/steps"]).max() == 32 - round(0.2 * 32)
    assert final.weights["predictor"].shape[1] == (7 + 1) * 5 + (5 + 1)


@pytest.mark.parametrize("pair", [("si", "b"), ("si", "replay")])
def test_any_strategy_goes_on_either_head(pair):
    for first, second in (pair, pair[::-1]):
        strategies = [tiny_learner(name).strategies[0] for name in (first, second)]
        learner = clear(lambda _, s=strategies: s[0], lambda _, s=strategies: s[1])
        mixed = schema.state_shapes(learner(Settings(**TINY), StreamShape(7, 1)), 7, 1)
        for head, name in zip(HEADS, (first, second), strict=True):
            assert mixed.memory[head] == schema.state_shapes(tiny_learner(name), 7, 1).memory[head]
