import numpy as np
import pytest

from clearjax.features.scaling import Scaling


def test_a_large_offset_is_removed_before_the_cast():
    x = 1e9 + np.array([[-1.0], [1.0]])
    assert Scaling.fit(x, x).x.apply(x).tolist() == [[-1], [1]]


@pytest.mark.parametrize("value", [14.62, np.float32(14.62), 0.0])
def test_rounding_noise_is_not_a_scale(value):
    warmup = np.full((1000, 1), value)
    warmup[::2] = np.nextafter(value, type(value)(20)) if value else 0
    warmup = warmup.astype(float)
    scale = Scaling.fit(warmup, warmup).x
    assert np.abs(scale.apply(warmup)).max() < 1e-6
    assert scale.apply(np.array([[15.0]])) == 0
    later, scaled = scale.learning(float(value) + np.array([[1.0], [-4.0], [1.0]]))
    np.testing.assert_allclose(scaled[:, 0], [2, -2, 0.5], atol=1e-5)
    assert later.apply(np.array([[5000.0]])) == 2
