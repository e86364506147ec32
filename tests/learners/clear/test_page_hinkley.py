import jax
import numpy as np

from clearjax.learners.clear.gate import Gate
from clearjax.learners.clear.page_hinkley import PageHinkley


def first_alarm(sizes, delta, level, rows):
    """The textbook's form: the running sum against its minimum."""
    means = (0.8 * rows + np.cumsum(sizes)) / (rows + np.arange(1, len(sizes) + 1))
    sums = np.append(0, np.cumsum(sizes - means - delta))
    alarms = (sums - np.minimum.accumulate(sums))[1:] > level
    return np.flatnonzero(alarms & (np.arange(1, len(sizes) + 1) >= rows))[0]


def test_the_gate_opens_where_the_test_does_and_not_before_a_change():
    sizes = np.abs(np.random.default_rng(0).normal(size=2000)) * np.repeat([1, 2], 1000)
    gate = Gate(detector=PageHinkley(0.1, 20.0, 500)).sized()
    errors, mask = np.float32((3 * sizes) ** 2), np.ones(2000, bool)
    opens, _ = jax.jit(gate.open_after)(gate.start(9.0, 1, 1), errors, mask)
    assert 1000 < np.argmax(opens) == first_alarm(sizes, 0.1, 20, 500) < 1060
