"""A new entry in BUILT_IN is tested here without a new file."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.linear_model import SGDRegressor

import clearjax
from clearjax.methods import ALIASES, BUILT_IN, specify
from clearjax.testing import check_method
from tests.support import TINY


@pytest.mark.parametrize("method", [name for name in BUILT_IN if name not in ALIASES])
def test_a_built_in_method_keeps_the_contract(method):
    own = specify(method, {}).settings
    check_method(method, **{name: value for name, value in TINY.items() if name in own})


def test_a_model_of_scikit_learn_keeps_it():
    check_method(SGDRegressor(), rows_per_fit=20)


class Level(clearjax.Learner):
    """The last target, with one fault."""

    fault: str = "none"

    def warm_up(self, key, rows):
        return rows.y[0]

    def learn(self, state, rows):
        def step(level, row):
            y, real = row
            new = jnp.where(real | (self.fault == "mask"), 0.99 * level + y, level)
            return new, new if self.fault == "leak" else level

        last, levels = jax.lax.scan(step, state, (rows.y, rows.mask))
        last = {"blocks": last + 1, "shape": jnp.append(last, 0), "idle": state}.get(
            self.fault, last
        )
        return last, {"prediction": levels}

    def predict(self, state, x):
        return {"predictor": jnp.full((len(x), 1), jnp.nan if self.fault == "nan" else state[0])}


def test_a_sound_learner_passes():
    check_method(Level())


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("mask", "a masked row"),
        ("leak", "its own label"),
        ("blocks", "other blocks"),
        ("idle", "never changes"),
        ("nan", "not finite"),
        ("shape", r"test_contract.py, line \d+: Level.learn must keep .* float32\[2\] in place"),
    ],
)
def test_each_fault_is_named(fault, message):
    with pytest.raises(AssertionError, match=message):
        check_method(Level(fault))


def test_randomness_from_outside_the_seed_is_named():
    class Noisy:
        def partial_fit(self, x, y):
            self.level = np.random.default_rng().normal()

        def predict(self, x):
            return np.full(len(x), self.level)

    with pytest.raises(AssertionError, match="same seed gives other results"):
        check_method(Noisy())
