"""The smoothing filter that logs and models share."""

import numpy as np

from fewtrial.kernels.compiler.jit import Array


def parabola(half: int) -> Array:
    """Savitzky and Golay's weights, which smooth without delay and keep a cubic as it is."""
    weights = 3 * half**2 + 3 * half - 1 - 5 * np.arange(-half, half + 1.0) ** 2
    return weights / weights.sum()
