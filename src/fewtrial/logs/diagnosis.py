"""What the logs can teach: the effect of each action, and the way to the goal."""

from collections.abc import Sequence

import numpy as np

from fewtrial.kernels.jit import Array
from fewtrial.logs.cleaning import neighbours, standardised
from fewtrial.logs.resampling import Steps

_QUERIES = 2000
_EXPLAINED = 0.02  # of the action's standard deviation
_NEAR = 0.5  # standard deviations


def require_excitation(steps: Steps, angles: Sequence[int], names: Sequence[str]) -> None:
    """Refuse logs in which an action's effect cannot be told apart from that of everything else."""
    size = steps.state.shape[1]
    for i, name in enumerate(names):
        action = steps.logged[:, size + i]
        if np.ptp(action) == 0:
            cause = f"never varies: it is always {action[0]:g}"
        elif _is_determined(action, np.delete(steps.logged, size + i, axis=1), angles, steps.position):
            cause = "is a fixed function of the state" + " and the other actions" * (len(names) > 1)
        else:
            continue
        raise ValueError(
            f"The action {name!r} {cause}, so its effect cannot be learned from these logs. "
            "Record again with some random noise added to the action"
        )


def _is_determined(action: Array, others: Array, angles: Sequence[int], position: Array) -> bool:
    """Do steps at other times, from nearly the same state, foretell the action?"""
    x, action = standardised(others, angles), (action - action.mean()) / action.std()
    count = 2 * x.shape[1] + 6
    if len(x) < 4 * count:
        return False
    # A linear law shows exactly, however thinly many dimensions are covered.
    design = np.column_stack(
        [np.ones(len(x)), x, np.sin(others[:, angles]), (others[:, angles] + np.pi) % (2 * np.pi)]
    )
    free = (action > action.min()) & (action < action.max())
    if free.sum() >= 4 * count and np.std(action[free]) > 0.05:
        left = action[free] - design[free] @ np.linalg.lstsq(design[free], action[free], rcond=1e-9)[0]
        everywhere = np.clip(
            design @ np.linalg.lstsq(design[free], action[free], rcond=1e-9)[0], action.min(), action.max()
        )
        if max(left.std(), (action - everywhere).std()) < _EXPLAINED:
            return True
    queries = np.arange(0, len(x), 1 + len(x) // _QUERIES)
    near = neighbours(x, position, queries, count)
    local = np.concatenate([np.ones((*near.shape, 1)), x[near] - x[queries, None]], axis=2)
    fitted = np.linalg.pinv(local, rcond=1e-7) @ action[near, None]
    error = np.abs(fitted[:, 0, 0] - action[queries])
    # A switching law is foretold badly at its borders, but there the neighbours disagree among themselves.
    settled = np.abs((local @ fitted)[..., 0] - action[near]).max(axis=1) < 2 * _EXPLAINED
    changes = np.sum(np.abs(np.diff(action)) > _EXPLAINED)
    return bool(changes >= 30 and settled.mean() > 0.6 and np.mean(error[settled] > 5 * _EXPLAINED) < 0.005)


def goal_warning(steps: Steps, angles: Sequence[int], names: Sequence[str], goal: Array) -> str | None:
    """How the goal lies outside what the logs cover, or None. `goal` is NaN where a column is free."""
    given = np.flatnonzero(np.isfinite(goal))
    states, goal = np.vstack([steps.state, steps.following])[:, given], goal[given]
    turning = [k for k, j in enumerate(given) if j in angles]
    distances = np.linalg.norm(
        standardised(states, turning) - standardised(goal[None], turning, states), axis=1
    )
    nearest = states[distances.argmin()].copy()
    nearest[turning] = goal[turning] + (nearest[turning] - goal[turning] + np.pi) % (2 * np.pi) - np.pi
    low, high = states.min(axis=0), states.max(axis=0)
    beyond = np.delete(np.abs(goal - np.clip(goal, low, high)) > 0.05 * (high - low), turning)
    if distances.min() <= _NEAR and not beyond.any():
        return None
    place = ", ".join(f"{names[j]}={value:.4g}" for j, value in zip(given, nearest, strict=True))
    return f"The goal lies outside what the logs cover, so the model must guess there. The nearest state is {place}"
