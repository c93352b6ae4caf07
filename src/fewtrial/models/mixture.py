"""Where the data lies: a small Gaussian mixture over the measurements, by k-means.

It says how novel a state is. Its components' shares of a state, the gates, also switch local terms on.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewtrial.kernels.compiler.jit import Array

COMPONENTS = 6
_APART = 0.25  # the least squared distance between two components, for each column
_PRIOR = 0.25  # the variance of a component with a single state
_MOST_ROWS = 4000


def gaps(z: Array, means: Array) -> Array:
    """(rows, components): squared distances."""
    return (z**2).sum(axis=1)[:, None] - 2 * z @ means.T + (means**2).sum(axis=1)


@dataclass(frozen=True)
class Coverage:
    means: Array
    covariances: Array
    familiar: float  # the distance from the nearest component that nearly all the data is within

    @classmethod
    def fit(cls, z: Array, free: Array, rng: np.random.Generator) -> "Coverage":
        """No value of the `free` columns counts as novel."""
        size, z = z.shape[1], z[rng.permutation(len(z))[:_MOST_ROWS]] * ~free
        means = z[:1]
        while len(means) < COMPONENTS and (far := gaps(z, means).min(axis=1)).max() > _APART * size:
            means = np.vstack([means, z[far.argmax()]])  # the farthest state, so that rare regions get one
        for _ in range(3):
            nearest = gaps(z, means).argmin(axis=1)
            groups = [z[nearest == k] for k in np.unique(nearest)]
            means = np.array([each.mean(axis=0) for each in groups])
        scatters = [
            ((each - mean).T @ (each - mean) + _PRIOR * np.eye(size)) / (len(each) + 1)
            for each, mean in zip(groups, means, strict=True)
        ]
        shape = means, np.array(scatters) + np.diag(np.where(free, 1e6, 0.02))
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
