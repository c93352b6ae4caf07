"""Finding the observation columns that are angles in radians, although nobody has said so."""

import numpy as np

from fewtrial.agents.planner.experience import Experience
from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.angles import wrapped
from fewtrial.models.coordinates import Coordinates

_WAVES = (0.3, 0.6, 1.6)  # to a turn: those that an angle's single wave must fit better than
_GAIN = 0.65  # the share of a column's misfit that a better fit leaves at most
_ROWS = 1000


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
    """Those features that run on past a turn, and on which the plant depends with a period of just one turn."""
    rows = slice(None, None, 1 + len(codes) // _ROWS)
    changes = (experience.next_features - experience.features)[rows]
    levels = np.c_[experience.features[rows] + changes / 2, codes[rows]]
    wide = [j for j in columns if np.ptp(np.quantile(levels[:, j], [0.05, 0.95])) > 1.2 * np.pi]
    if not wide or len(levels) < 15 * levels.shape[1]:
        return []
    z = (levels - levels.mean(axis=0)) / (levels.std(axis=0) + 1e-300)
    targets = np.c_[changes, np.where(experience.terminated, 0, experience.rewards)[rows]]
    # Only a position can be an angle, and a position has a velocity. A sine is none, though it drives a velocity.
    rates = np.delete(z, np.flatnonzero(Coordinates.fit(experience.features[rows], []).in_angle), axis=1)
    positions = [
        j for j in columns if np.abs(changes[:, j] @ rates).max() > 0.85 * len(z) * changes[:, j].std()
    ]

    def misfits(j: int, wave: float, joint: int | None, *more: Array) -> Array:
        others, phases = np.c_[np.ones(len(z)), np.delete(z, j, axis=1)], [wave * levels[:, [j]]]
        phases += [] if joint is None else [phases[0] + levels[:, [joint]]]  # of the next link in an arm
        design = np.column_stack(
            [others, *(others * f(each) for each in phases for f in (np.cos, np.sin)), *more]
        )
        gram = design.T @ design + 1e-6 * np.eye(design.shape[1])
        left = targets - design @ np.linalg.solve(gram, design.T @ targets)
        return left.std(axis=0) + 0.01 * targets.std(axis=0) + 1e-300

    def is_angle(j: int, joint: int | None) -> bool:
        right, wrong = misfits(j, 1.0, joint), np.min([misfits(j, wave, joint) for wave in _WAVES], axis=0)
        # What also depends on the number of turns, as a winch does, would be lost in a cosine and a sine.
        return any(right < _GAIN * wrong) and all(
            misfits(j, 1.0, joint, z[:, j], z[:, j] ** 2) > _GAIN * right
        )

    return [
        j
        for j in wide
        if j in positions and any(is_angle(j, k) for k in (None, *{j - 1, j + 1}.intersection(positions)))
    ]
