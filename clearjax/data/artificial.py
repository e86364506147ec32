"""The artificial periodic stream: seven dimensions, each a daily plus a yearly part."""

import numpy as np

from clearjax.data.stream import Phases, Stream

DIMENSIONS = 7
PERIODS = np.array([24, 8760])


def artificial_stream(phases: Phases, seed: int) -> Stream:
    """Each part is Gaussian with mean 0.5 s and variance 0.0025 s, s = |sin(πt/T + φ)|."""
    random = np.random.default_rng(seed)
    offsets = random.uniform(0, np.pi, (DIMENSIONS, len(PERIODS)))
    level = np.abs(np.sin(np.pi * np.arange(phases.total)[:, None, None] / PERIODS + offsets))
    x = random.normal(0.5 * level, np.sqrt(0.0025 * level)).sum(axis=-1)
    names = tuple(f"x{index}" for index in range(DIMENSIONS))
    return Stream(x, np.zeros((phases.total, 0)), phases, names, arrives_scaled=True)
