"""Spikes: a row or two far from their neighbours, after which a column goes on as if nothing had been."""

from collections.abc import Mapping

import numpy as np
from scipy.ndimage import median_filter

from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.cleaning.evidence import answered, following, some

_TALL = 0.25  # of a column's range, at least
_WILD = 10.0  # ranges. An input that happened to jump nearby does not account for that.
_PROMPT = 8  # rows within which a state may jump because an input did


def find(states: list[Array], inputs: list[Array], angles: Mapping[int, float], restarts: Array) -> Array:
    """The rows in which some column has a spike."""
    bad, excused = np.zeros(len(restarts), bool), restarts.copy()
    pulses = []
    for column in inputs:
        steady, span, rough = _steady(column)
        margin = max(_TALL * span, min(2.5 * rough, _WILD * span))
        # Within the usual range a pulse is a test, and so it is where there is nothing but pulses.
        beyond = ((column > steady.max() + margin) | (column < steady.min() - margin)) & (span > 0)
        # A test begins and ends at rest, which is at zero or on the way there.
        for edge in (slice(2), slice(-2, None)):
            beyond[edge] &= (column[edge] < min(steady.min(), 0)) | (column[edge] > max(steady.max(), 0))
        pulses.append(beyond)
        change = np.abs(np.diff(column, prepend=column[0]))
        excused |= following(change > max(3 * np.quantile(some(change), 0.9), 2.5 * rough), _PROMPT)
    excused &= ~np.any(pulses, axis=0)  # no state answers within the row
    for j, column in enumerate(states):
        bad |= _in_state(column, excused, angles.get(j))
    # A line of noise spoils several cells, and its state is no answer to its input.
    calm = (
        states
        if not (bad.any() and np.any(pulses))
        else [np.where(bad, median_filter(each, 5), each) for each in states]
    )
    for beyond, column in zip(pulses, inputs, strict=True):
        for side in (column > column[~beyond][0], column < column[~beyond][0]) if beyond.any() else ():
            if (which := beyond & side).any() and not answered(which, calm):
                bad |= which
    return bad


def _steady(column: Array) -> tuple[Array, float, float]:
    """A column without its spikes; the range of that; and how far the column's values commonly stray from it."""
    steady = median_filter(column, 5, mode="mirror")
    return steady, float(np.ptp(steady)), float(np.quantile(np.abs(some(column) - some(steady)), 0.97))


def _in_state(column: Array, excused: Array, turn: float | None) -> Array:
    steady, span, rough = _steady(column)
    height = np.abs(column - steady)
    if turn:  # an angle flickers by a whole turn where it wraps
        height = np.minimum(height, np.abs(height - turn))
    bad = height > (_WILD * span or np.inf)
    # Even the wildest are real if they keep to the excused rows more than chance would.
    if (count := int(np.sum(bad & excused))) > 0.8 * bad.sum() and excused.mean() ** count < 0.02:
        bad &= ~excused
    rows = np.flatnonzero((height > max(_TALL * span, 6 * rough)) & ~excused)
    if len(rows) == 0 or span == 0:
        return bad
    # The peak of a real jump stands beside a change of level. A coarse sensor flickers by one count.
    level = np.abs(steady[np.minimum(rows + 2, len(column) - 1)] - steady[np.maximum(rows - 2, 0)])
    change = np.abs(np.diff(column))
    lone = height[rows] > np.maximum(2 * level, 3 * change[change > 0].min())
    # At either end there is no return to see, so a value within the usual range may be one side of a step.
    inside = np.abs(column[rows] - (steady.min() + steady.max()) / 2) < (0.5 + _TALL) * span
    lone &= ~(inside & ((rows < 2) | (rows >= len(column) - 2)))
    bad[rows[lone]] = True
    return bad
