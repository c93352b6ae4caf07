"""Levenberg and Marquardt's method, for residuals that are computed in all lanes at once."""

from collections.abc import Callable

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import DOUBLE_LANES

# Parameters (count, lanes) to residuals (rows, lanes).
Residuals = Callable[[Array], Array]
_DAMPINGS = np.r_[np.logspace(-9, 2, DOUBLE_LANES - 4), 1e-7, 1e-7, 1e-7, 1e-4]
_STRIDES = np.r_[np.ones(DOUBLE_LANES - 4), 0.5, 0.2, 2.0, 3.0]


def jacobian(residuals: Residuals, values: Array, nudges: Array) -> Array:
    """(parameters + 1, rows): the slopes by finite differences, and then the residuals themselves."""
    parts, width = [], DOUBLE_LANES - 1
    for first in range(0, max(len(values), 1), width):
        which = np.arange(first, min(first + width, len(values)))
        lanes = np.repeat(values[:, None], DOUBLE_LANES, axis=1)
        lanes[which, np.arange(len(which))] += nudges[which]
        result = residuals(lanes).T
        parts.append((result[: len(which)] - result[-1]) / nudges[which, None])
    return np.vstack([*parts, result[-1]])


def steps(gram: Array) -> Array:
    """(parameters, lanes): steps from bold to timid, given the Gram matrix of `jacobian`."""
    sizes = np.sqrt(gram.diagonal()[:-1]) + 1e-150
    spreads, axes = np.linalg.eigh(gram[:-1, :-1] / np.outer(sizes, sizes))
    along = (axes.T @ (gram[:-1, -1] / sizes))[:, None] / (np.abs(spreads)[:, None] + _DAMPINGS)
    return -(axes @ along) / sizes[:, None] * _STRIDES


def covariance_root(gram: Array, variance: float) -> Array:
    """R such that R R' is the covariance of the parameters, if each residual has this variance."""
    sizes = np.sqrt(gram.diagonal()) + 1e-150
    spreads, axes = np.linalg.eigh(gram / np.outer(sizes, sizes))
    return axes * np.sqrt(variance / np.maximum(spreads, 1e-10)) / sizes[:, None]
