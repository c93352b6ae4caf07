"""Unit-free coordinates for the model, found from the data: scales, and the cosines and sines of angles."""

from dataclasses import dataclass

import numpy as np

from fewtrial.kernels.compiler.jit import Array


@dataclass(frozen=True)
class Coordinates:
    """z = (features - centre) / scale. A cosine and sine, in whatever units, land on the unit circle."""

    centre: Array
    scale: Array
    channels: Array  # (count, 2): a column and -1, or the two columns of an angle

    @classmethod
    def fit(cls, features: Array, known_angles: list[tuple[int, int]]) -> "Coordinates":
        centre = features[0] + (features - features[0]).mean(axis=0)
        spread = (features - centre).std(axis=0)
        scale = np.where(spread > 0, spread, np.maximum(np.abs(centre), 1.0))
        # Zero is usually where an equation is symmetric, and needs the fewest terms.
        centre[np.abs(centre) < spread] = 0.0
        circles = list(known_angles)
        centre[np.ravel(circles).astype(int)], scale[np.ravel(circles).astype(int)] = 0.0, 1.0
        free = [j for j in np.flatnonzero(spread > 0).tolist() if j not in np.ravel(circles)]
        for i, j, middle, radii in _circles(
            (features[:: 1 + len(features) // 8000] - centre)[:, free] / scale[free]
        ):
            pair = [free[i], free[j]]
            centre[pair] += middle * scale[pair]
            scale[pair] *= radii
            circles.append((pair[0], pair[1]))
        plain = [(j, -1) for j in range(len(centre)) if j not in np.ravel(circles)]
        return cls(centre, scale, np.array(circles + plain, np.int64))

    @property
    def in_angle(self) -> Array:
        return np.isin(np.arange(len(self.centre)), self.channels[self.channels[:, 1] >= 0])

    def standardise(self, features: Array) -> Array:
        return (features - self.centre) / self.scale

    def restore(self, z: Array) -> Array:
        """The features that standardise to `z`."""
        return z * self.scale + self.centre


def differences(channels: Array, a: Array, b: Array) -> Array:
    """a - b for standardised features, by channel. For an angle it is the short way round, in radians."""
    i, j = channels.T
    result = a[..., i] - b[..., i]
    turning, i, j = j >= 0, i[j >= 0], j[j >= 0]
    result[..., turning] = np.angle((a[..., i] + 1j * a[..., j]) * (b[..., i] - 1j * b[..., j]))
    return result


def _circles(z: Array) -> list[tuple[int, int, Array, Array]]:
    """Pairs of standardised columns that lie on an upright ellipse, with its middle and radii."""
    rows, size = z.shape
    if rows < 20 or size < 2:
        return []
    # The least eigenvector of the covariance of (x, y, x^2, y^2) is the conic that fits best.
    i, j = np.triu_indices(size, 1)
    powers = np.hstack([z, z * z])
    pick = np.stack([i, j, size + i, size + j], axis=1)
    covariance = np.cov(powers, rowvar=False)[pick[:, :, None], pick[:, None, :]]
    misfits, conics = np.linalg.eigh(covariance)
    found: list[tuple[int, int, Array, Array]] = []
    for p in np.argsort(misfits[:, 0])[:size]:
        linear, square = conics[p, :2, 0], conics[p, 2:, 0]
        taken = any({i[p], j[p]} & {a, b} for a, b, _, _ in found)
        # A second conic that fits means a line or a few points, not an ellipse.
        if taken or square.prod() <= 1e-12 or misfits[p, 1] < 1e-6:
            continue
        moves = np.count_nonzero(np.diff(z[:, [i[p], j[p]]], axis=0), axis=0)
        if moves.min() < moves.max() / 20:  # such as a setpoint and what follows it
            continue
        middle = -linear / (2 * square)
        offsets = z[:, [i[p], j[p]]] - middle
        radii = np.sqrt((offsets**2 @ square).mean() / square)
        points = offsets / radii @ [1, 1j]
        sectors = len(np.unique(np.floor(np.angle(points) * 6 / np.pi)))
        # An arc proves a circle only if it is exact. With noise, the data must go well round.
        if misfits[p, 0] < 1e-7 * misfits[p, 1] or (
            sectors >= 6 and rows >= 100 and np.abs(points).std() < 0.035
        ):
            found.append((i[p], j[p], middle, radii))
    return found
