"""Which steps are not worth learning from: standstills, pushes from outside, and sheer surplus."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d
from scipy.spatial import KDTree

from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.resampling import Steps

STILL_STEPS = 25  # this many steps of a standstill are kept, since they show a balance of forces
PUSH = 6.0  # standard deviations
CHUNK = 20  # successive steps that are kept or dropped together
_NEIGHBOURS = 10
_APART = 8  # steps; nearer ones may belong to the same event


def standstills(steps: Steps) -> Array:
    """Steps before which neither state nor action has moved by more than its noise, for STILL_STEPS."""
    still = np.ones(len(steps.state), bool)
    some = slice(None, None, 1 + len(still) // 100_000)
    for column in steps.logged.T:
        span = np.ptp(np.quantile(column[some], [0.0005, 0.9995]))
        noise = 0.6 * np.median(np.abs(np.diff(column, 2)[some])) if len(column) > 2 else 0.0
        window = {"size": STILL_STEPS + 1, "origin": STILL_STEPS // 2}  # it ends at the step
        moved = maximum_filter1d(column, **window) - minimum_filter1d(column, **window)
        still &= moved <= np.clip(8 * noise, 0.001 * span, 0.2 * span)
    still[:STILL_STEPS] = False
    return still & ~steps.failed


def standardised(values: Array, angles: Sequence[int], like: Array | None = None) -> Array:
    """Rows free of the units of `like` (by default, themselves). Each angle becomes a cosine and a sine."""
    like = values if like is None else like
    spread = like.std(axis=0)
    plain = np.delete((values - like.mean(axis=0)) / np.where(spread > 0, spread, 1), angles, axis=1)
    return np.hstack([plain, np.cos(values[:, angles]), np.sin(values[:, angles])])


def neighbours(points: Array, position: Array, queries: Array, count: int) -> Array:
    """For each queried row, the nearest rows that were recorded at other times: (queries, count)."""
    asked = min(len(points), count + 2 * _APART + 1)
    found = KDTree(points).query(points[queries], asked, eps=0.5)[1]
    same_time = np.abs(position[found] - position[queries, None]) <= _APART
    return np.take_along_axis(found, np.argsort(same_time, axis=1, kind="stable")[:, :count], axis=1)


def pushes(steps: Steps, angles: Sequence[int]) -> Array:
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


def surplus(steps: Steps, angles: Sequence[int], most: int) -> Array:
    """All but about `most` steps. Chunks from the states that were visited most often go first."""
    count, rng = len(steps.state), np.random.default_rng(0)
    if count <= most:
        return np.zeros(count, bool)
    cell = np.zeros(count, np.int64)
    for j, column in enumerate(steps.state.T):
        column = column % (2 * np.pi) if j in angles else column
        low, high = np.quantile(column[:: 1 + count // 100_000], [0.001, 0.999])
        level = np.clip((column - low) * (8 / ((high - low) or 1)), -1, 8).astype(np.int64)
        cell = (cell * 10 + level + 1) % 1_000_003
    cell[steps.failed] = 1_000_003
    cell[steps.begins_episode] = 1_000_004
    rarity = 1 / np.bincount(cell)[cell]
    opens = np.r_[True, np.diff(steps.position) > 1] | (steps.position % CHUNK == 0)
    starts = np.flatnonzero(opens)
    sizes = np.diff(starts, append=count)
    order = np.argsort(rng.exponential(sizes / np.add.reduceat(rarity, starts)))
    dropped = np.ones(len(starts), bool)
    dropped[order[np.cumsum(sizes[order]) <= most]] = False
    return np.repeat(dropped, sizes)
