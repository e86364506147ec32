import numpy as np

from clearjax.metrics.scaled import scaled_means


def test_windows_count_alike_and_those_without_a_scale_are_left_out():
    loss = np.array([1.0, 3, 8, 5, 5, 100, 6, 7])
    scales = np.array([2.0, 2, 2, 0, np.nan, 3, 3, 0])
    windows, groups = np.array([0, 0, 1, 2, 3, 4, 4, 5]), np.array([0, 0, 0, 0, 0, 1, 1, 2])
    found = scaled_means({"loss": loss}, scales, windows, groups, mask=loss < 100)
    np.testing.assert_array_equal(found.means["loss"], [(2 / 2 + 8 / 2) / 2, 6 / 3, np.nan])
    assert found.windows.tolist() == [2, 1, 0] and found.left_out.tolist() == [2, 0, 1]
