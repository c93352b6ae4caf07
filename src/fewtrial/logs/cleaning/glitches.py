"""Rows whose values cannot be the plant's."""

import numpy as np
from scipy.ndimage import median_filter

from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.reading.sources import Log
from fewtrial.logs.tally import Tally

_WILD = 10.0  # times the range of a column's other values


def sound_rows(log: Log, tally: Tally) -> Array:
    """For each row, whether it is whole and free of glitches."""
    sound = np.ones(len(log.state), bool)
    for column in (*log.state.T, *log.action.T, log.time, log.reward, log.failure):
        if column is not None:
            sound &= np.isfinite(column)
    rows = np.flatnonzero(sound)
    tally.left_out["empty or unreadable"] += len(sound) - len(rows)
    wild = np.any([_spikes(column[rows]) for column in (*log.state.T, *log.action.T)], axis=0)
    tally.left_out["push or glitch"] += int(wild.sum())
    sound[rows[wild]] = False
    return sound


def _spikes(column: Array) -> Array:
    """Lone values far beyond all the rest, such as a sensor's error code. Smoothing would spread them."""
    if len(column) < 5:
        return np.zeros(len(column), bool)
    steady = median_filter(column, 5, mode="mirror")
    return np.abs(column - steady) > (_WILD * np.ptp(steady) or 1e30)
