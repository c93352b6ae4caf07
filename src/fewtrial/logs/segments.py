"""Cutting a log into unbroken runs of rows."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.ndimage import median_filter

from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.reading import Log

JITTER = 1.75  # an interval may be this many times the usual one. A lost row makes it twice as long.
_WILD = 10.0  # times the range of a column's other values
_SLOWEST = 2.6  # periods between rows. Beyond that, resampling would invent most of the data.


@dataclass
class Tally:
    """Rows left out and breaks found, by cause, and what the user should be told."""

    left_out: Counter[str] = field(default_factory=Counter)
    breaks: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)


@dataclass
class Segments:
    """The usable rows of a log. `time` rises throughout, as if each break had lasted two intervals."""

    time: Array
    state: Array
    action: Array
    reward: Array | None
    first: Array  # the first row of each segment
    last: Array
    begins_episode: Array  # for each segment
    fails: Array  # for each segment: is its last row a failure?
    interval: float  # the usual time between rows


def split(log: Log, period: float, tally: Tally) -> Segments | None:
    """Break a log at empty cells, gaps, restarts of the clock, new episodes and failures."""
    time = np.arange(len(log.state)) * period if log.time is None else log.time
    whole: Any = np.isfinite(log.state).all(axis=1) & np.isfinite(log.action).all(axis=1)
    for column in (time, log.reward, log.failure):
        if column is not None:
            whole &= np.isfinite(column)
    rows = np.flatnonzero(whole)
    tally.left_out["empty or unreadable"] += len(time) - len(rows)
    wild = np.any([_spikes(column[rows]) for column in (*log.state.T, *log.action.T)], axis=0)
    tally.left_out["push or glitch"] += int(wild.sum())
    whole[rows[wild]] = False
    rows = rows[~wild]
    holes = np.cumsum(~whole)
    failed = np.zeros(len(time), bool) if log.failure is None else log.failure != 0

    # Some logs name an episode only on its first row, so an empty cell is a label like any other.
    episode = None if log.episode is None else np.nan_to_num(log.episode, nan=-0.5)

    def changes(column: Array | None) -> Array:
        return np.zeros(len(rows[1:]), bool) if column is None else np.diff(column[rows]) != 0

    for cause in ("repeated time", "after a failure"):
        if cause == "repeated time":
            unwanted = ~(changes(time) | changes(episode) | changes(failed))
        else:
            unwanted = failed[rows[1:]] & failed[rows[:-1]]
        tally.left_out[cause] += int(unwanted.sum())
        rows = np.delete(rows, 1 + np.flatnonzero(unwanted))
    if len(rows) < 2:
        return None

    elapsed = np.diff(time[rows])
    fresh = changes(episode) | failed[rows[:-1]]
    if fresh.all():
        tally.left_out["shorter than a period"] += len(rows)
        return None
    usual = _usual_interval(log.name, elapsed[~fresh], period)
    broken = np.zeros(len(elapsed), bool)
    for cause, where in {
        "new episode": fresh,
        "clock restart": elapsed <= 0,
        "bad cell": changes(holes),
        "gap": elapsed > max(JITTER * usual, period / 2),
    }.items():
        tally.breaks[cause] += int((where & ~broken).sum())
        broken |= where
    after = 1 + np.flatnonzero(broken)
    first, last = np.r_[0, after], np.r_[after - 1, len(rows) - 1]
    begins_episode = np.r_[not log.continues, (fresh | (elapsed <= 0))[broken]]
    usual = usual if broken.all() else float(elapsed[~broken].mean())
    elapsed[broken] = 2 * usual
    reward = None if log.reward is None else log.reward[rows]
    columns = (np.r_[0, np.cumsum(elapsed)], log.state[rows], log.action[rows], reward)
    return Segments(*columns, first, last, begins_episode, failed[rows[last]], usual)


def _spikes(column: Array) -> Array:
    """Lone values far beyond all the rest, such as a sensor's error code. Smoothing would spread them."""
    if len(column) < 5:
        return np.zeros(len(column), bool)
    steady = median_filter(column, 5, mode="mirror")
    return np.abs(column - steady) > (_WILD * np.ptp(steady) or 1e30)


def _usual_interval(name: str, elapsed: Array, period: float) -> float:
    usual = float(np.median(elapsed))
    if usual <= 0:
        raise ValueError(f"{name}: time runs backwards from row to row; put the oldest row first")
    if usual > _SLOWEST * period:
        raise ValueError(
            f"{name}: its times are {usual:g} s apart, too far for a period of {period:g} s. If its clock "
            "does not count seconds, give the time unit (ms, us or ns); otherwise choose a longer period"
        )
    return usual
