"""Between observations, whose angles wrap, and features, in which each angle is a cosine and a sine."""

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.signals import Signals


def wrapped(angles: Array, turn: Array | float = 2 * np.pi) -> Array:
    """The same angles, within half a turn of zero."""
    return (angles + turn / 2) % turn - turn / 2


class Embedding:
    """Features begin with the observation. Any that follow, such as a memory's, are ignored.

    Attributes:
        column: The feature of each observation column; for an angle, its cosine, which its sine follows.
        radians: In one unit of each observation column; 1 if it is no angle.
    """

    def __init__(self, signals: Signals) -> None:
        self.is_angle = np.array([each.turn is not None for each in signals.observations])
        self.radians = 2 * np.pi / np.array([each.turn or 2 * np.pi for each in signals.observations])
        self.column = np.cumsum(1 + self.is_angle) - 1 - self.is_angle
        self.size = int(len(self.column) + self.is_angle.sum())
        self.pairs = [(int(j), int(j) + 1) for j in self.column[self.is_angle]]

    def features(self, observations: Array) -> Array:
        features = np.repeat(np.asarray(observations, float), 1 + self.is_angle, axis=-1)
        for j, radians in zip(self.column[self.is_angle], self.radians[self.is_angle], strict=True):
            angle = features[..., j] * radians
            features[..., j], features[..., j + 1] = np.cos(angle), np.sin(angle)
        return features

    def observations(self, features: Array) -> Array:
        """The observations (..., columns) that these features stand for, with angles within half a turn."""
        values = features[..., self.column]
        for j in np.flatnonzero(self.is_angle):
            values[..., j] = np.arctan2(features[..., self.column[j] + 1], values[..., j]) / self.radians[j]
        return values

    def difference(self, a: Array, b: Array) -> Array:
        """a - b for observations, the short way round for angles."""
        return np.where(self.is_angle, wrapped(a - b, 2 * np.pi / self.radians), a - b)

    def unwrapped(self, observations: Array) -> Array:
        """Rows of observations whose angles run on past a turn, without jumps."""
        steps = self.difference(observations[1:], observations[:-1])
        running = np.cumsum(np.vstack([observations[:1], steps]), axis=0)
        return np.where(self.is_angle, running, observations)
