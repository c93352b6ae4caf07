"""Rows whose values cannot be the plant's: a dead sensor's marker, and spikes of a row or two.

Odd values are common in good logs too: a test steps and pulses its inputs, and a quick plant follows at once.
So an odd input is kept if the state answers it, and an odd state if an input accounts for it.
"""

import numpy as np
from scipy.ndimage import maximum_filter1d

from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.cleaning import markers, spikes
from fewtrial.logs.reading.sources import Log
from fewtrial.logs.tally import Tally

_HUGE = 1e30  # an instrument's overload, or a float's limit


def sound_rows(log: Log, tally: Tally) -> Array:
    """For each row, whether it is whole and free of glitches."""
    sound = np.ones(len(log.state), bool)
    for column in (*log.state.T, *log.action.T, log.time, log.reward, log.failure):
        if column is not None:
            sound &= np.abs(column) < _HUGE
    tally.left_out["in damaged lines"] += log.damaged
    tally.left_out["empty or unreadable"] += int(np.sum(~sound)) - log.damaged
    count = len(log.signals.columns("measured"))
    for cause in ("dead sensor", "push or glitch"):
        if sound.sum() < 10:
            break
        rows = slice(None) if sound.all() else sound
        columns = [column[rows] for column in (*log.state.T, *log.action.T)]
        if cause == "dead sensor":
            bad = markers.find(columns[:count], columns[count:])
        else:
            bad = spikes.find(columns[:count], columns[count:], log.signals.turns, _restarts(log, rows))
        del columns
        tally.left_out[cause] += int(bad.sum())
        sound[np.flatnonzero(sound)[bad]] = False
    return sound


def _restarts(log: Log, rows: Array | slice) -> Array:
    """The rows at which the state may jump, because a failure, an episode or the recording ends or begins."""
    elapsed = np.diff(log.time[rows])
    after = (elapsed < 0) | (elapsed > 10 * np.quantile(elapsed[:100_000], 0.9))
    if log.episode is not None:
        after |= np.diff(np.nan_to_num(log.episode[rows])) != 0
    if log.failure is not None:
        after |= log.failure[rows][:-1] != 0
    return maximum_filter1d(np.r_[after, log.failure is not None], 4)
