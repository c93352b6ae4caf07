"""Averaging sensor noise out of a log that has several rows to a period.

A parabola is fitted around each row (Savitzky and Golay's filter), which delays nothing. States, actions and
times all pass through the same filter: linear dynamics then hold for the result exactly as for the original,
whereas smoothing only the noisy columns would make an action seem weaker and slower than it is.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fewtrial.filters import parabola
from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.sampling.segments import Segments

SMOOTHING = 0.5  # periods to each side of a row. Any more, and successive steps would share their noise.
_FEWEST_ROWS = 3.5  # to a period. With fewer, noise cannot be told from the effect of the actions.
_QUIET = 0.02  # noise below this share of a column's change in one period is left alone
_EXAMINED = 1_000_000  # rows times the filter's half width, to judge it by
_DIRECT = 50  # the half width up to which a plain convolution is the quicker
_DISTORTION = 0.2  # the share of a column's spread that may go with the noise. Only nonlinear terms suffer.


def smooth(log: Segments, period: float, angles: Mapping[int, float], width: float) -> Segments:
    """The log filtered over `width` periods to each side, if it is noisy and that spares its motion."""
    rows = period / log.interval
    stride, half = round(rows), max(2, round(width * rows))
    if rows < _FEWEST_ROWS or not width or not (inside := _inside(log, max(stride, half))).any():
        return log
    at = np.flatnonzero(inside)[:: 1 + inside.sum() // 100_000]
    x = log.state
    # Third differences of white noise have 20 times its variance.
    noise = _spread(x[at + 2] - 3 * x[at + 1] + 3 * x[at] - x[at - 1]) / np.sqrt(20)
    change, size = _spread(x[at + stride] - x[at]), _spread(x[at] - np.median(x[at], axis=0))
    size[list(angles)] = np.minimum(size[list(angles)], np.array([*angles.values()]) / (2 * np.pi))
    some = at[:: 1 + len(at) * half // _EXAMINED]
    removed = _spread(x[some] - parabola(half) @ x[some[:, None] + np.arange(-half, half + 1)])
    if np.all(noise <= _QUIET * change) or np.any(removed > np.hypot(1.3 * noise, _DISTORTION * size)):
        return log
    time, state, action = log.time.copy(), log.state.copy(order="F"), log.action.copy(order="F")
    for column in (time, *state.T, *action.T):
        column -= _removed(log, column, half)
    return replace(log, time=np.maximum.accumulate(time), state=state, action=action)


def _spread(rows: Array) -> Array:
    """Each column's root mean square, with the wildest values, which may be glitches, reined in."""
    squares = rows**2
    return np.sqrt(np.minimum(squares, np.quantile(squares, 0.99, axis=0)).mean(axis=0))


def _inside(log: Segments, half: int) -> Array:
    """The rows that have `half` others of their segment on each side."""
    lengths = log.last - log.first + 1
    middle = np.maximum(lengths - 2 * half, 0)
    before = np.minimum(lengths, half)
    counts = np.c_[before, middle, lengths - before - middle]
    return np.repeat(np.tile([False, True, False], len(lengths)), counts.ravel())


def _removed(log: Segments, values: Array, half: int) -> Array:
    """What the filter takes from each value. Rows near a break are left as they are."""
    from scipy.signal import oaconvolve

    offsets = values - values[0]
    offsets -= (oaconvolve if half > _DIRECT else np.convolve)(offsets, parabola(half), mode="same")
    offsets *= _inside(log, half)
    return offsets
