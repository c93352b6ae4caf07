"""Where the data lies: a small Gaussian mixture over the measurements.

It says how novel a state is. Its components' shares of a state, the gates, also switch local terms on.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.mixture import state as mixture_state
from fewtrial.kernels.mixture.learning import learn_rows

COMPONENTS = 6
_MOST_ROWS = 4000


@dataclass(frozen=True)
class Coverage:
    means: Array
    covariances: Array
    familiar: float  # the distance from the nearest component that nearly all the data is within

    @classmethod
    def fit(cls, z: Array, free: Array, rng: np.random.Generator) -> "Coverage":
        """No value of the `free` columns counts as novel."""
        size, z = z.shape[1], z[rng.permutation(len(z))[:_MOST_ROWS]] * ~free
        threshold = mixture_state.chi_squared(size, 0.01)
        mixture = mixture_state.allocate(
            size, COMPONENTS, threshold=threshold, width=0.5, scales=np.ones(size)
        )
        learn_rows(mixture, z)
        shape = (
            mixture_state.means(mixture),
            mixture_state.covariances(mixture) + np.diag(np.where(free, 1e6, 0.02)),
        )
        return cls(*shape, float(np.quantile(cls(*shape, 1.0).novelty(z), 0.95)) or 1.0)

    @cached_property
    def whiteners(self) -> Array:
        return np.linalg.inv(np.linalg.cholesky(self.covariances)) / np.sqrt(self.means.shape[1])

    def _distances(self, z: Array) -> Array:
        offsets = z[:, : self.means.shape[1]] - self.means[:, None]
        return ((offsets @ self.whiteners.transpose(0, 2, 1)) ** 2).sum(axis=2).T

    def novelty(self, z: Array) -> Array:
        """For each state, its distance from the data: about 1 at the edge."""
        return np.sqrt(self._distances(z).min(axis=1)) / self.familiar

    def gates(self, z: Array) -> Array:
        closeness = (1 + self._distances(z)) ** -2.0
        return closeness / closeness.sum(axis=1, keepdims=True)
