"""Quick signs that a plant has dead time or hidden state, which say what is worth fitting."""

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.record import Record
from fewtrial.models.sparse import Regression, Structure

UNEXPLAINED = 0.1  # the share of a channel's motion that may be left without looking further
_COASTS = 0.3  # the squared change of the changes, over the squared changes
_DELAY_GAIN = 0.7  # a delay is tried if it leaves less than this share of the squared error


def is_exact(regression: Regression) -> bool:
    """Are the residuals so small that nothing can be missing?"""
    residuals, changes = (
        each[regression.usable][:, regression.frame.sensed]
        for each in (regression.residuals, regression.changes)
    )
    return bool(np.all((residuals**2).mean(axis=0) <= (UNEXPLAINED / 4) ** 2 * changes.var(axis=0) + 1e-24))


def unexplained(regression: Regression, keen: bool = False) -> list[int]:
    """The channels whose residuals add up over several steps, as a sensor's noise does not.

    Under feedback, a curve of the action can pass for a hidden velocity. `keen` looks past that.
    """
    if is_exact(regression):
        return []
    residuals, found = (
        regression.residuals[:, regression.frame.sensed],
        np.zeros(len(regression.frame.sensed), bool),
    )
    single = (residuals[regression.usable] ** 2).mean(axis=0)
    changes = regression.changes[:, regression.frame.sensed]
    for steps in (4, 16, 64):
        pooling = regression.pooling(np.ones(steps), steps // 4)
        if pooling.shape[0] >= 8:
            left, motion = ((steps * (pooling @ each)) ** 2 for each in (residuals, changes))
            found |= left.mean(axis=0) > 2 * single + (UNEXPLAINED / (3 if keen else 1)) ** 2 * motion.mean(
                axis=0
            )
    return regression.frame.sensed[found].tolist()


def swinging(regression: Regression) -> list[int]:
    """The channels that coast, if an angle does so whose velocity no column shows.

    Along a few swings, many terms can mimic the rates that such a mechanism needs, and leave nothing unexplained.
    """
    frame, changes = regression.frame, regression.changes[regression.usable]
    changes = (changes[1::2] + changes[:-1:2])[:, frame.sensed]
    coasting = frame.sensed[(np.diff(changes, axis=0) ** 2).sum(axis=0) < _COASTS * (changes**2).sum(axis=0)]
    angles = {c for c in coasting.tolist() if frame.channels[c, 1] >= 0}
    return coasting.tolist() if angles and angles - velocities(regression) else []


def moves(record: Record) -> float:
    """About how often the inputs crossed their range, at a pace that a plant can feel: 1 for a single step."""
    blocks = np.array([each.mean(axis=0) for each in np.array_split(record.inputs, min(len(record), 128))])
    travel = np.abs(np.diff(blocks, axis=0)).sum(axis=0) / (
        np.ptp(record.inputs, axis=0) / 4 + 0.75 * np.ptp(blocks, axis=0) + 1e-12
    )
    return float(max(travel.max(initial=0), 1.0))


def velocities(regression: Regression) -> set[int]:
    """The channels that are another's velocity, and those others. Neither needs a hidden rate."""
    frame, pooling = regression.frame, regression.pooling(np.ones(3))
    plain = [c for c in frame.sensed if frame.channels[c, 1] < 0]
    if pooling.shape[0] < 8 or not plain:
        return set()
    levels = regression.states[:, frame.channels[plain, 0]] + regression.changes[:, plain] / 2
    with np.errstate(all="ignore"):
        both = np.corrcoef(pooling @ regression.changes[:, frame.sensed], pooling @ levels, rowvar=False)
    pairs = [
        (frame.sensed[i], plain[k])
        for i, k in np.argwhere(np.abs(both[: len(frame.sensed), len(frame.sensed) :]) > 0.85)
    ]
    return {int(c) for pair in pairs if pair[0] != pair[1] for c in pair}


def best_delays(regression: Regression, channels: list[int], longest: int) -> tuple[int, ...]:
    """Each input's dead time, by linear regression on these channels. Empty if none would help."""
    record, rated = regression.record, bool(regression.structure.rates)
    pooling = (
        regression.rate_pooling() if rated else regression.pooling(np.ones(4 if len(record) > 100 else 1))
    )
    pooling = pooling[:: 1 + pooling.shape[0] // 3000]
    if pooling.shape[0] < 3 * (regression.states.shape[1] + record.inputs.shape[1]):
        return ()
    targets, own = (
        pooling @ regression.changes[:, channels],
        pooling @ np.c_[np.ones(len(record)), regression.states],
    )
    lagged = [pooling @ record.earlier(u, np.arange(longest + 1)) for u in record.inputs.T]
    delays, gain = [0] * len(lagged), 1.0
    for k, candidates in enumerate(lagged):
        known = np.column_stack([own, *(lagged[j][:, d] for j, d in enumerate(delays) if j != k)])
        axes = np.linalg.qr(known)[0]
        left, new = targets - axes @ (axes.T @ targets), candidates - axes @ (axes.T @ candidates)
        errors = (left**2).sum(axis=0) - (new.T @ left) ** 2 / ((new**2).sum(axis=0)[:, None] + 1e-9)
        delays[k] = int(np.log(np.maximum(errors, 1e-300)).sum(axis=1).argmin())
        gain = min(gain, float((errors[delays[k]] / (errors[0] + 1e-300)).min()))
    return tuple(delays) if rated or gain < _DELAY_GAIN else ()


def widths(regression: Regression, channels: list[int]) -> list[int]:
    """How far to smooth: around the least width at which the channels' bends stand out from their noise."""
    record, noise = regression.record, np.array([regression.noise(c) for c in channels])
    levels = np.cumsum(regression.changes[:, channels], axis=0)
    options = [w for w in (0, 2, 4, 8, 16, 32, 64) if 12 * w < np.diff(record.bounds).max()]
    for i, width in enumerate(options):
        step = max(width, 1)
        rows = np.flatnonzero((record.age >= step) & (record.left > step))
        bends: Array = levels[rows + step] - 2 * levels[rows] + levels[rows - step]
        if len(rows) and np.all((bends**2).mean(axis=0) > 2000 * noise / step):
            return options[max(i - 1, 0) : i + 2]
    return options[-2:]


def rate_structures(regression: Regression, channels: list[int], longest: int) -> list[Structure]:
    structures, given = [], len(regression.frame.channels)
    for width in widths(regression, channels):
        rated = Regression(regression.frame, regression.record, Structure((), tuple(channels), width))
        if rated.rate_pooling().shape[0] >= 20:
            delays = best_delays(rated, list(range(given, given + len(channels))), longest)
            structures.append(Structure(delays, tuple(channels), width))
    return structures
