"""Finding the observation columns that are angles in radians, although nobody has said so."""

import numpy as np

from fewtrial.agents.planner.experience import Experience
from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.angles import wrapped
from fewtrial.models.coordinates import Coordinates
from fewtrial.models.regression import Basis, fit_sparse

_GAIN = 0.6  # of some column's misfit, that may be left once a cosine and a sine stand in for an angle
_LOSS = 1.2  # and how much larger any other may become
_ROWS = 600


def wrapping(experience: Experience, columns: list[int]) -> list[int]:
    """Those features that stay within one turn and move in small steps, but for jumps of a turn."""
    before, after = experience.features[:, columns], experience.next_features[:, columns]
    changes = after - before
    jumps = np.abs(changes) > np.pi
    if not jumps.any():
        return []
    steps = np.abs(wrapped(changes))
    usual = np.where(jumps, 0, steps).max(axis=0)
    low, high = np.minimum(before, after).min(axis=0), np.maximum(before, after).max(axis=0)
    inside = (high - low <= 2 * np.pi + 1e-6) & (np.abs(wrapped(low, np.pi)) <= 2 * usual + 1e-6)
    smooth = (usual < 1.5) & (steps.max(axis=0) <= 1.5 * usual) & (np.mean(steps > 0, axis=0) > 0.5)
    return np.array(columns)[jumps.any(axis=0) & inside & smooth].tolist()


def turning(experience: Experience, codes: Array, columns: list[int]) -> list[int]:
    """Those features that run on past a turn, and whose cosine and sine explain the plant and the reward better."""
    rows = slice(None, None, 1 + len(codes) // _ROWS)
    before, changes = experience.features[rows], (experience.next_features - experience.features)[rows]
    with np.errstate(all="ignore"):
        both = np.corrcoef(changes[:, columns], before + changes / 2, rowvar=False)[
            : len(columns), len(columns) :
        ]
    # Only a position can be an angle, and a position has a velocity.
    wide = [
        j
        for j, row in zip(columns, np.abs(both), strict=True)
        if np.ptp(before[:, j]) > 1.5 * np.pi and np.any(row > 0.95)
    ]
    targets = np.c_[changes, np.where(experience.terminated, 0, experience.rewards)[rows]]

    def misfits(angles: list[int]) -> Array:
        plain = np.delete(before, angles, axis=1)
        z = Coordinates.fit(plain, []).standardise(plain)
        basis = Basis(np.c_[z, np.cos(before[:, angles]), np.sin(before[:, angles]), codes[rows]].T)
        sizes = [
            np.abs(fit_sparse(basis, each, np.ones(len(each)), 4).residuals).mean() for each in targets.T
        ]
        return sizes + 0.02 * targets.std(axis=0) + 1e-300

    found, least = [], misfits([]) if wide else np.zeros(0)
    for j in sorted(wide, key=lambda j: -np.ptp(before[:, j])):
        shares = (sizes := misfits([*found, j])) / least
        if shares.min() < _GAIN and shares.max() < _LOSS:
            found, least = [*found, j], sizes
    return found
