"""Cutting a log into unbroken runs of rows."""

from dataclasses import dataclass

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.reading.clock import SLOWEST
from fewtrial.logs.reading.sources import Log
from fewtrial.logs.tally import Tally

JITTER = 1.75  # an interval may be this many times the usual one. A lost row makes it twice as long.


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
    rows, time = np.flatnonzero(sound), _spread(log, tally)
    failed = np.zeros(len(time), bool) if log.failure is None else log.failure != 0
    # Some logs name an episode only on its first row, so an empty cell is a label like any other.
    episode = None if log.episode is None else np.nan_to_num(log.episode, nan=-0.5)

    def changes(column: Array | None) -> Array:
        return np.zeros(len(rows[1:]), bool) if column is None else np.diff(column[rows]) != 0

    # Of rows with one time the last counts, since its action is the one that holds.
    repeated = np.flatnonzero(~(changes(time) | changes(episode) | changes(failed)))
    # But a step test may begin with two rows at time 0, and only the first shows the action before the step.
    rest = len(repeated) > 0 and repeated[0] == 0 and np.any(log.action[rows[0]] != log.action[rows[1]])
    tally.left_out["repeated time"] += len(repeated[int(rest) :])
    rows = np.delete(rows, repeated[int(rest) :])
    after = 1 + np.flatnonzero(failed[rows[1:]] & failed[rows[:-1]])
    tally.left_out["after a failure"] += len(after)
    rows = np.delete(rows, after)
    elapsed, fresh = np.diff(time[rows]), changes(episode) | failed[rows[:-1]]
    if not np.any(elapsed[~fresh]):
        return None
    if np.sum(elapsed[~fresh] < 0) > max(2, len(elapsed) / 3):
        raise ValueError(
            f"{log.name}: time runs forwards and backwards from row to row; sort the rows by time"
        )
    usual = float(np.median(np.abs(elapsed[~fresh & (elapsed != 0)])))
    if rest:
        elapsed[0] = usual
    broken = np.zeros(len(elapsed), bool)
    # A line of noise between two rows that follow on time has cost nothing.
    lost = changes(np.cumsum(~sound)) & (elapsed > 1.5 * usual)
    causes = {"new episode": fresh, "clock restart": elapsed <= 0, "bad cell": lost}
    for cause, where in causes.items():
        tally.breaks[cause] += int((where & ~broken).sum())
        broken |= where
    kept = slice(None) if len(rows) == len(time) else rows
    reward = None if log.reward is None else log.reward[kept]
    columns = (log.state[kept], log.action[kept], reward, failed[kept])
    return Rows(log.name, *columns, elapsed, broken, fresh | (elapsed <= 0), usual)


def _spread(log: Log, tally: Tally) -> Array:
    """The times, with those rows spread evenly that share the ticks of a coarse clock."""
    rows = np.flatnonzero(np.isfinite(log.time))
    same = np.diff(log.time[rows]) == 0
    if same.sum() <= len(same) / 10:
        return log.time
    differs = np.any([np.diff(column[rows]) != 0 for column in log.state.T], axis=0)
    first = np.flatnonzero(np.r_[True, ~same])
    if len(first) < 4 or differs[same].mean() <= differs[~same].mean() / 2:  # rows that were written twice
        return log.time
    counts, ticks = np.diff(first, append=len(rows)), np.diff(log.time[rows[first]], append=np.inf)
    regular = (ticks > 0) & (ticks <= JITTER * np.median(ticks))
    if not regular.any():
        return log.time
    # A run begins and ends within a tick. Its rows there keep the usual pace, next to the rest of the run.
    opens = np.r_[True, ~regular[:-1]] & regular
    pace = np.where(regular & ~opens, ticks / counts, np.median((ticks / counts)[regular]))
    pace = np.where(regular, np.minimum(pace, ticks / counts), pace)
    lead = np.where(opens, ticks - pace * counts, 0)
    time = log.time.copy()
    time[rows] += np.repeat(lead, counts) + (np.arange(len(rows)) - np.repeat(first, counts)) * np.repeat(
        pace, counts
    )
    tally.warnings.append(
        f"{log.name}: its clock ticks only every {np.median(ticks):.3g} s, so the rows of each tick "
        "are taken to be evenly spaced"
    )
    return time


def split(log: Rows, period: float, tally: Tally) -> Segments:
    """Break a log also at the gaps that are too long for this period."""
    if log.usual > SLOWEST * period:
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
