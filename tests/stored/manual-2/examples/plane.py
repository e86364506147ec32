"""A data set that comes from the seed, and a measure."""

import numpy as np

import clearjax


def turning_plane(seed):
    x = np.random.default_rng(seed).normal(size=(12_000, 7))
    angle = np.linspace(0, np.pi / 2, len(x))
    return x, np.cos(angle) * x[:, 0] + np.sin(angle) * x[:, 1]


def largest_error(target, prediction):
    return np.abs(target - prediction).max()


clearjax.register_dataset("plane", turning_plane)
clearjax.register_metric("largest_error", largest_error)
