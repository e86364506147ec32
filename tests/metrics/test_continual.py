import numpy as np

from clearjax import metrics


def test_forgetting_ratio():
    ratios = metrics.forgetting_ratio(np.array([2, 3, 0, 0]), np.array([3, 2, 1, 0]))
    np.testing.assert_array_equal(ratios, [0.5, 0, np.nan, np.nan])


def test_backward_transfer_is_negative_when_old_blocks_get_worse():
    errors = np.array([[1, 9, 9, 9], [2, 3, 9, 9], [4, 4, 1, 9]])
    assert metrics.backward_transfer(errors) == ((1 - 4) + (3 - 4)) / 2


def test_the_measures_of_tasks_on_a_matrix_worked_by_hand():
    errors = np.array([[2, 0.5, 7, 9], [1, 3, 6, 8], [4, 5, 2, 4], [6, 4, 1, 3]])
    assert metrics.average_error(errors) == (6 + 4 + 1 + 3) / 4
    np.testing.assert_allclose(metrics.backward_transfer(errors), (-4 - 1 + 1) / 3, rtol=1e-6)
    forward = metrics.forward_transfer(errors, untrained=[99, 10, 5, 6])
    np.testing.assert_allclose(forward, (9.5 - 1 + 2) / 3, rtol=1e-6)
    # The first task was best after the second, and the 0.5 came before its task did.
    np.testing.assert_allclose(metrics.task_forgetting(errors), (5 + 1 - 1) / 3, rtol=1e-6)
