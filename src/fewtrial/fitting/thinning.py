"""Which steps are not worth learning from: standstills, pushes from outside, and sheer surplus."""

from collections.abc import Mapping

import numpy as np
from scipy.spatial import KDTree

from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.record import FEWEST_STEPS
from fewtrial.logs.sampling.resampling import Steps
from fewtrial.logs.tally import Tally
from fewtrial.models.record import varied

Turns = Mapping[int, float]  # a whole turn for each state column that is an angle

STILL_STEPS = 25  # this many steps of a standstill are kept, since they show a balance of forces
_FEWEST_BLOCKS = 8  # of STILL_STEPS. In less time, a slow rise may not clear its noise.
_AGREE = 1.2  # times the noise: four standard deviations of the difference of two blocks' means
PUSH = 6.0  # standard deviations
_NEIGHBOURS = 10
_APART = 8  # steps; nearer ones may belong to the same event
MOST_STEPS = 1_000_000  # that a model is fitted to
EXAMINED = 20_000  # steps, for the checks that search for neighbours
_MIXED = 0.2  # the share of a step for which a discrete action may have had the next value


def varied_steps(steps: Steps, most: int) -> Array:
    """Which steps to keep, at most so many, in long stretches. The states that were visited most often go first."""
    if len(steps.state) <= most:
        return np.ones(len(steps.state), bool)
    return varied(steps.state, most, most // 16, (steps.failed,))


def cleaned(steps: Steps, angles: Turns, tally: Tally) -> Steps:
    """Without standstills and pushes. A long record is left to outweigh its pushes."""
    steps = without(steps, standstills(steps), "standstill", tally)
    return (
        steps
        if len(steps.state) > EXAMINED
        else without(steps, pushes(steps, angles), "push or glitch", tally)
    )


def unmixed(steps: Steps, tally: Tally) -> Steps:
    """The steps through which a discrete action held, with that action in place of its mean."""
    held = steps.logged_action
    mixed = (np.abs(steps.action - held) > _MIXED).any(axis=1)
    if np.sum(~mixed) < FEWEST_STEPS:
        raise ValueError("The discrete action changes within nearly every period; choose a shorter period")
    return without(steps._replace(action=held), mixed, "action changed within the step", tally)


def without(steps: Steps, unwanted: Array, cause: str, tally: Tally) -> Steps:
    tally.left_out[cause] += int(steps.rows[unwanted].sum())
    return steps.take(~unwanted) if unwanted.any() else steps


def standstills(steps: Steps) -> Array:
    """Steps around which nothing moves by more than its noise, once that has lasted STILL_STEPS.

    A slow rise hides in the noise of a few steps. So means of STILL_STEPS steps are compared, which are five
    times quieter, and those of a whole standstill must agree.
    """
    blocks = len(steps.state) // STILL_STEPS
    still = np.zeros(len(steps.state), bool)
    if blocks < 3:
        return still
    calm, levels = np.ones(blocks, bool), []
    for column in (*steps.logged_state.T, *steps.logged_action.T):
        table = column[: blocks * STILL_STEPS].reshape(blocks, STILL_STEPS)
        some = table[:: 1 + blocks // 4000]
        span, noise = np.ptp(np.quantile(some, [0.0005, 0.9995])), 0.6 * np.median(np.abs(np.diff(some, 2)))
        calm &= np.ptp(table, axis=1) <= np.clip(8 * noise, 0.001 * span, 0.2 * span)
        levels.append(table.mean(axis=1) / (max(noise, 0.001 * span) or 1))
    level, first = np.array(levels).T, 0
    for block in range(1, blocks + 1):
        if (
            block == blocks
            or not (calm[first] and calm[block])
            or np.abs(level[block] - level[first]).max() > _AGREE
        ):
            if block - first >= _FEWEST_BLOCKS:
                still[(first + 1) * STILL_STEPS : block * STILL_STEPS] = True
            first = block
    return still & ~steps.failed


def standardised(values: Array, angles: Turns, like: Array | None = None) -> Array:
    """Rows free of the units of `like` (by default, themselves). Each angle becomes a cosine and a sine."""
    like = values if like is None else like
    spread = like.std(axis=0)
    plain = np.delete((values - like.mean(axis=0)) / np.where(spread > 0, spread, 1), list(angles), axis=1)
    return np.hstack([plain, np.cos(radians(values, angles)), np.sin(radians(values, angles))])


def radians(values: Array, angles: Turns) -> Array:
    """The columns that are angles, in radians."""
    return values[:, list(angles)] * (2 * np.pi / np.array([*angles.values()]))


def neighbours(points: Array, position: Array, queries: Array, count: int) -> Array:
    """For each queried row, the nearest rows that were recorded at other times: (queries, count)."""
    asked = min(len(points), count + 2 * _APART + 1)
    found = KDTree(points).query(points[queries], asked, eps=0.5)[1]
    same_time = np.abs(position[found] - position[queries, None]) <= _APART
    return np.take_along_axis(found, np.argsort(same_time, axis=1, kind="stable")[:, :count], axis=1)


def pushes(steps: Steps, angles: Turns) -> Array:
    """Steps whose change is far from a smooth trend, and also from what similar steps did at other times.

    The second test keeps what is abrupt but belongs to the plant, such as dry friction or an end stop.
    """
    x = standardised(np.hstack([steps.state, steps.action]), angles)
    pushed = np.zeros(len(x), bool)
    if len(x) < 10 * (x.shape[1] + 1):
        return pushed
    design = np.column_stack([np.ones(len(x)), x])
    i, j = np.triu_indices(x.shape[1])
    if len(i) <= min(120, len(x) / 15):
        design = np.hstack([design, x[:, i] * x[:, j]])
    near = neighbours(x, steps.position, np.arange(len(x)), _NEIGHBOURS)
    for change in (steps.following - steps.state).T:
        residual, scale = _robust_residual(design, change)
        usual = np.median(residual[near], axis=1)
        local = 1.5 * np.median(np.abs(residual[near] - usual[:, None]), axis=1)
        surprise = np.minimum(np.abs(residual), np.abs(residual - usual))
        pushed |= surprise > PUSH * np.maximum(local, scale)
    return pushed & ~steps.failed


def _robust_residual(design: Array, target: Array) -> tuple[Array, float]:
    """What a least-absolute-deviations fit leaves, and a spread of it that ignores the worst twentieth."""
    floor = 0.05 * np.quantile(np.abs(target - np.median(target)), 0.9) + 1e-9 * np.abs(target).max() + 1e-300
    residual = target - np.median(target)
    for _ in range(10):
        weighted = design.T * (floor / np.maximum(np.abs(residual), floor))
        residual = target - design @ np.linalg.lstsq(weighted @ design, weighted @ target, rcond=1e-10)[0]
    return residual, max(float(np.quantile(np.abs(residual), 0.95)) / 2, floor)
