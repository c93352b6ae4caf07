"""CMA-ES (Hansen and Ostermeier) with mirrored samples.

It keeps the rank-mu update of the covariance and the cumulative control of the step. Runs are short, so
the covariance learns three times faster than usual.
"""

import numpy as np

from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.kernels.compiler.jit import Array

_SIZE = SETTINGS.population
_RANKS = np.log(_SIZE / 4 + 0.5) - np.log(np.arange(1, _SIZE // 4 + 1))
_WEIGHTS = _RANKS / _RANKS.sum()
_PARENTS = 1 / (_WEIGHTS @ _WEIGHTS)
_NEUTRAL_PATH = 0.95  # mirrored samples partly cancel, so a path without selection is shorter than 1


class Evolution:
    """A Gaussian over parameters that moves towards the samples which score best."""

    def __init__(self, mean: Array, step: float, rng: np.random.Generator) -> None:
        size = len(mean)
        self.mean, self._step, self._rng = mean, step, rng
        self._covariance, self._root = np.eye(size), np.eye(size)
        self._path, self._generation = np.zeros(size), 0
        self._path_rate = (_PARENTS + 2) / (size + _PARENTS + 5)
        self._shape_rate = min(0.3, 6 * (_PARENTS - 1) / ((size + 2) ** 2 + _PARENTS))
        self._refresh = 1 + size // 10

    def ask(self) -> Array:
        """(population, parameters) to be scored."""
        half = self._rng.standard_normal((_SIZE // 2, len(self.mean)))
        self._white = np.concatenate([half, -half])
        self._offsets = self._white @ self._root.T
        return self.mean + self._step * self._offsets

    def tell(self, scores: Array) -> None:
        best = (-scores).argsort(kind="stable")[: len(_WEIGHTS)]
        offsets, rate = self._offsets[best], self._path_rate
        self.mean = self.mean + self._step * (_WEIGHTS @ offsets)
        self._path *= 1 - rate
        self._path += (rate * (2 - rate) * _PARENTS) ** 0.5 * (_WEIGHTS @ self._white[best])
        length = (self._path @ self._path / len(self.mean)) ** 0.5
        self._step = min(self._step * np.exp(rate / (1 + rate) * (length - _NEUTRAL_PATH)), 1e3)
        self._covariance += self._shape_rate * ((offsets.T * _WEIGHTS) @ offsets - self._covariance)
        self._generation += 1
        if self._generation % self._refresh == 0:
            # The mean variance moves into the step, so that a long run cannot underflow.
            size = self._covariance.trace() / len(self.mean)
            self._covariance = self._covariance / size + 1e-9 * np.eye(len(self.mean))
            self._root, self._step = np.linalg.cholesky(self._covariance), self._step * size**0.5
