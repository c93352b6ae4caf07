"""Cutting a log into unbroken runs of rows."""

from dataclasses import dataclass

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.reading.sources import Log
from fewtrial.logs.tally import Tally

JITTER = 1.75  # an interval may be this many times the usual one. A lost row makes it twice as long.
_SLOWEST = 2.6  # periods between rows. Beyond that, resampling would invent most of the data.


@dataclass
class Rows:
    """The usable rows of a log, and the breaks between them that hold at any period."""

    name: str
    state: Array
    action: Array
    reward: Array | None
    failed: Array
    elapsed: Array  # from each row to the next, as are the two below
    broken: Array
    begins_episode: Array
    usual: float  # the median of `elapsed`

    @property
    def interval(self) -> float:
        """The mean time between rows, gaps aside. A coarse clock biases the median."""
        regular = ~self.broken & (self.elapsed <= JITTER * self.usual)
        return float(self.elapsed.mean(where=regular)) if regular.any() else self.usual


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


def usable(log: Log, sound: Array, tally: Tally) -> Rows | None:
    """Break a log at rows that are not `sound`, restarts of the clock, new episodes and failures."""
    rows, time = np.flatnonzero(sound), log.time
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
    elapsed, fresh = np.diff(time[rows]), changes(episode) | failed[rows[:-1]]
    if fresh.all():
        return None
    if (usual := float(np.median(elapsed[~fresh]))) <= 0:
        raise ValueError(f"{log.name}: time runs backwards from row to row; put the oldest row first")
    broken = np.zeros(len(elapsed), bool)
    causes = {"new episode": fresh, "clock restart": elapsed <= 0, "bad cell": changes(np.cumsum(~sound))}
    for cause, where in causes.items():
        tally.breaks[cause] += int((where & ~broken).sum())
        broken |= where
    kept = slice(None) if len(rows) == len(time) else rows
    reward = None if log.reward is None else log.reward[kept]
    columns = (log.state[kept], log.action[kept], reward, failed[kept])
    return Rows(log.name, *columns, elapsed, broken, fresh | (elapsed <= 0), usual)


def split(log: Rows, period: float, tally: Tally) -> Segments:
    """Break a log also at the gaps that are too long for this period."""
    if log.usual > _SLOWEST * period:
        raise ValueError(
            f"{log.name}: its times are {log.usual:g} s apart, too far for a period of {period:g} s. If its "
            "clock does not count seconds, give the time unit, such as ms; otherwise choose a longer period"
        )
    gaps = ~log.broken & (log.elapsed > max(JITTER * log.usual, period / 2))
    tally.breaks["gap"] += int(gaps.sum())
    broken = log.broken | gaps
    after = 1 + np.flatnonzero(broken)
    first, last = np.r_[0, after], np.r_[after - 1, len(broken)]
    interval = log.usual if broken.all() else float(log.elapsed.mean(where=~broken))
    time = np.r_[0, np.cumsum(np.where(broken, 2 * interval, log.elapsed))]
    begins_episode = np.r_[True, log.begins_episode[broken]]
    return Segments(
        time, log.state, log.action, log.reward, first, last, begins_episode, log.failed[last], interval
    )
