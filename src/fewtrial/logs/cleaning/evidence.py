"""Whether odd rows of one column show in the others."""

import numpy as np
from scipy.ndimage import maximum_filter1d

from fewtrial.kernels.compiler.jit import Array

_WAITS = (1, 3, 8, 32)  # rows, for plants that answer sooner or later


def some(values: Array) -> Array:
    """Enough of them for a quantile. They are drawn at random, since a stride may beat with the signal."""
    return (
        values
        if len(values) <= 100_000
        else values[np.random.default_rng(0).integers(len(values), size=100_000)]
    )


def following(events: Array, rows: int) -> Array:
    """The events, and the `rows` after each."""
    return maximum_filter1d(events, rows + 1, mode="constant", origin=rows // 2)


def answered(events: Array, states: list[Array]) -> bool:
    """After most events, does some state move farther than it does at other times?"""
    for wait in _WAITS:
        starts = np.flatnonzero(events[:-wait])
        near = following(np.r_[events[wait:], np.zeros(wait, bool)][: len(events)] | events, 4 * wait)
        others = some(np.flatnonzero(~near[:-wait]))
        if len(starts) and len(others) >= 10:
            for state in states:
                after, usual = (np.abs(state[rows + wait] - state[rows]) for rows in (starts, others))
                if np.median(after) > 1.5 * np.quantile(usual, 0.995):
                    return True
    return False


def goes_with(rows: Array, columns: list[Array]) -> bool:
    """Is some column at a level of its own in these rows, or half a run of them later? That is, do they correlate?"""
    half = int(rows.sum()) // (2 * int(np.sum(rows[1:] & ~rows[:-1]) + rows[0]))
    picked = some(np.arange(len(rows) - half))
    pairs = ((rows[picked], column[picked + later]) for column in columns for later in (0, half))
    return any(
        np.ptp(b) > 0 and a.any() and not a.all() and abs(np.corrcoef(a, b)[0, 1]) > 0.5 for a, b in pairs
    )
