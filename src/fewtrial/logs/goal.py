"""Do the logs cover the goal, and does the fitted policy reach and hold it in the model?"""

from collections.abc import Sequence

import numpy as np

from fewtrial.agents.planner.agent import Planner
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import LANES
from fewtrial.logs.sampling.resampling import Steps
from fewtrial.logs.thinning import Turns, standardised

IMAGINED_STEPS, _SETTLED_STEPS = 1000, 250
_NEAR = 0.5  # standard deviations
_HELD, _HELD_ANGLE = 0.2, 0.2  # of a column's standard deviation in the logs; radians


def coverage_warning(steps: Steps, angles: Turns, names: Sequence[str], goal: Array) -> str | None:
    """How the goal lies outside what the logs cover, or None. `goal` is NaN where a column is free."""
    given = np.flatnonzero(np.isfinite(goal)).tolist()
    states, goal = np.vstack([steps.state, steps.following])[:, given], goal[given]
    turning = {k: angles[j] for k, j in enumerate(given) if j in angles}
    distances = np.linalg.norm(
        standardised(states, turning) - standardised(goal[None], turning, states), axis=1
    )
    nearest = states[distances.argmin()].copy()
    for k, turn in turning.items():
        nearest[k] -= turn * np.rint((nearest[k] - goal[k]) / turn)
    low, high = states.min(axis=0), states.max(axis=0)
    beyond = np.delete(np.abs(goal - np.clip(goal, low, high)) > 0.05 * (high - low), list(turning))
    if distances.min() <= _NEAR and not beyond.any():
        return None
    place = ", ".join(f"{names[j]}={value:.4g}" for j, value in zip(given, nearest, strict=True))
    return f"The goal lies outside what the logs cover, so the model must guess. They come nearest at {place}"


def settled_error(agent: Planner, goal: Array) -> Array:
    """For each column, the farthest that the policy is from the goal once it has had time to settle.

    It runs in the model without noise, from states at which the logs begin, and the median run counts.
    A run that fails is infinitely far. The result is NaN where `goal` is.
    """
    model = agent.model().quietened(0, 0)
    starts = model.starts[np.linspace(0, len(model.starts) - 1, LANES).round().astype(int)]
    policies = np.tile(agent.policy[2].ravel(), (LANES, 1))
    record = np.empty((model.size + model.codes.size + 1, IMAGINED_STEPS * LANES), np.float32)
    model.roll_out(policies, starts.T[None], np.zeros((1, 2), np.int64), IMAGINED_STEPS, record)
    settled = record.T.reshape(IMAGINED_STEPS, LANES, -1)[-_SETTLED_STEPS:-1]
    features = model.coordinates.restore(settled[..., : model.size])
    misses = np.abs(agent.feature_map.difference(agent.feature_map.observations(features), goal)).max(axis=0)
    misses[settled[-1, :, -1] < 0.5] += np.inf
    return np.sort(misses, axis=0)[LANES // 2]


def holding_warning(steps: Steps, angles: Turns, names: Sequence[str], error: Array) -> str | None:
    """How the policy misses the goal, given its `settled_error`, or None."""
    allowed = _HELD * steps.state.std(axis=0)
    for j, turn in angles.items():
        allowed[j] = min(allowed[j], _HELD_ANGLE * turn / (2 * np.pi))
    missed = np.flatnonzero(error > allowed).tolist()
    if not missed:
        return None
    how = ", ".join(f"{names[j]} is up to {error[j]:.3g} away" for j in missed)
    return (
        "Even in its own model, the controller does not reach and hold the goal: "
        f"{'the plant fails' if np.isinf(error).any() else f'in the end {how}'}. The plant may be unable to "
        "rest there within the limits. Otherwise try another seed, more effort or a longer period"
    )
