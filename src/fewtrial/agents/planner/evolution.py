"""CMA-ES (Hansen and Ostermeier) with mirrored samples, one generation to a vector of lanes."""

import numpy as np

from fewtrial.kernels.jit import Array
from fewtrial.kernels.lanes import LANES

_RANKS = np.log((LANES + 1) / 2) - np.log(np.arange(1, LANES // 2 + 1))
_WEIGHTS = _RANKS / _RANKS.sum()
_PARENTS = 1 / (_WEIGHTS @ _WEIGHTS)
HASTE = 3.0
BALANCE = 0.95
ELITE = 16


class Evolution:
    """A Gaussian over parameters that moves towards the samples which score best."""

    def __init__(self, mean: Array, step: float, rng: np.random.Generator) -> None:
        global _WEIGHTS, _PARENTS
        r = np.log(ELITE + 0.5) - np.log(np.arange(1, ELITE + 1)); _WEIGHTS = r / r.sum(); _PARENTS = 1 / (_WEIGHTS @ _WEIGHTS)
        size = len(mean)
        self.mean, self.step, self._rng = mean.copy(), step, rng
        self._covariance, self._root = np.eye(size), np.eye(size)
        self._path, self._generation = np.zeros(size), 0
        self._path_rate = (_PARENTS + 2) / (size + _PARENTS + 5)
        self._shape_rate = min(0.3, HASTE * 2 * (_PARENTS - 1) / ((size + 2) ** 2 + _PARENTS))
        self._refresh = 1 + size // 20

    def ask(self) -> Array:
        """(lanes, parameters) to be scored."""
        half = self._rng.standard_normal((LANES // 2, len(self.mean)))
        self._white = np.vstack([half, -half])
        self._offsets = self._white @ self._root.T
        return self.mean + self.step * self._offsets

    def tell(self, scores: Array) -> None:
        best = np.argsort(-scores, kind="stable")[: len(_WEIGHTS)]
        offsets, rate = self._offsets[best], self._path_rate
        self.mean = self.mean + self.step * (_WEIGHTS @ offsets)
        self._path = (1 - rate) * self._path + np.sqrt(rate * (2 - rate) * _PARENTS) * (
            _WEIGHTS @ self._white[best]
        )
        self.step *= np.exp(rate / (1 + rate) * (np.sqrt(self._path @ self._path / len(self.mean)) - BALANCE))
        self._covariance += self._shape_rate * ((offsets.T * _WEIGHTS) @ offsets - self._covariance)
        self._generation += 1
        if self._generation % self._refresh == 0:
            self._root = np.linalg.cholesky(self._covariance)
