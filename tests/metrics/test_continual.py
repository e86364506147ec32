import numpy as np

from clearjax import metrics


def test_forgetting_ratio():
    ratios = metrics.forgetting_ratio(np.array([2, 3, 0, 0]), np.array([3, 2, 1, 0]))
    np.testing.assert_array_equal(ratios, [0.5, 0, np.nan, np.nan])


def test_backward_transfer_is_negative_when_old_blocks_get_worse():
    errors = np.array([[1, 9, 9, 9], [2, 3, 9, 9], [4, 4, 1, 9]])
    assert metrics.backward_transfer(errors) == ((1 - 4) + (3 - 4)) / 2
