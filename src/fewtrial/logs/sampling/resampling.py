"""From segments of rows at any rate to steps of one control period."""

from typing import NamedTuple

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.sampling.segments import JITTER, Segments


class Steps(NamedTuple):
    """Transitions, oldest first. Angles are unwrapped within a run."""

    state: Array
    action: Array  # its mean over the period
    following: Array
    reward: Array
    failed: Array
    begins_episode: Array
    position: Array  # rises by 1 from a step to the next one of the same run, and by more across a break
    rows: Array  # how many rows of the log each step stands for
    logged: Array  # the state and action of the row on which the step began, untouched

    def take(self, which: Array) -> "Steps":
        return Steps(*(column[which] for column in self))

    def runs(self) -> list[slice]:
        """The unbroken runs, in which each step begins where the one before it ended."""
        starts = [0, *(1 + np.flatnonzero(np.diff(self.position) > 1)).tolist()]
        return list(map(slice, starts, [*starts[1:], len(self.position)]))

    @classmethod
    def join(cls, parts: list["Steps"]) -> "Steps":
        """One after another. This empties `parts`, so that only one column is ever in memory twice."""
        if len(parts) == 1:
            return parts.pop()
        offset = 0
        for position in (part.position for part in parts if len(part.position)):
            position += offset
            offset = position[-1] + 2
        columns = list(zip(*parts, strict=True))
        parts.clear()
        return cls(*(np.concatenate(columns.pop(0)) for _ in cls._fields))


def resample(raw: Segments, log: Segments, period: float) -> Steps:
    """Every whole period that fits within a segment of `log`, which is `raw` after smoothing.

    An action holds from its row until the next.
    """
    grid, segment = _grid(log, period)
    inner = segment[1:] == segment[:-1]
    begin = np.flatnonzero(inner)
    opens, closes = np.r_[True, ~inner][begin], np.r_[~inner, True][1:][begin]
    failed, begins_episode = closes & log.fails[segment[begin]], opens & log.begins_episode[segment[begin]]
    del segment
    slack = 1e-3 * log.interval
    row = (np.searchsorted(log.time, grid + slack, side="right") - 1).astype(np.int32)
    start, rows = row[begin], np.diff(row)[begin]
    within_row = rows + (grid > log.time[row] + slack)[1:][begin] <= 1

    def mean(held: Array) -> Array:
        """Over each step, of a value that is `held[i]` from row i to row i + 1."""
        if within_row.all():
            return held[start]
        area = np.interp(grid, log.time, np.r_[0, np.cumsum((held - held[0]) * np.diff(log.time))])
        return np.where(within_row, held[start], held[0] + np.diff(area)[begin] / np.diff(grid)[begin])

    action = np.array([mean(column[:-1]) for column in log.action.T]).T
    reward = np.zeros(len(begin)) if log.reward is None else mean(log.reward[1:])
    # Column by column, since temporary copies of whole tables would double the memory of a long log.
    size = log.state.shape[1]
    state, following, logged = (
        np.empty((width, len(begin))).T for width in (size, size, size + action.shape[1])
    )
    for j, column in enumerate(log.state.T):
        values = np.interp(grid, log.time, column)
        state[:, j], following[:, j] = values[:-1][inner], values[1:][inner]
    for j, column in enumerate((*raw.state.T, *raw.action.T)):
        logged[:, j] = column[start]
    return Steps(state, action, following, reward, failed, begins_episode, begin, rows + closes, logged)


def _grid(log: Segments, period: float) -> tuple[Array, Array]:
    """The times at which steps begin and end, and the segment of each.

    Where a period is a whole number of rows, steps begin on rows, however the two clocks drift: in between,
    they would blend actions that were applied one after the other. A segment that fails is measured from its
    end, so that its last step reaches the failure.
    """
    stride = max(1, round(period / log.interval))
    intervals = np.delete(np.diff(log.time), log.last[:-1]) / log.interval
    even = len(intervals) == 0 or (intervals.std() < 0.3 and intervals.max() < JITTER)
    on_rows = even and abs(stride * log.interval / period - 1) < 0.02
    first, last = (log.first, log.last) if on_rows else (log.time[log.first], log.time[log.last])
    spacing = stride if on_rows else period
    counts = np.floor((last - first) / spacing + 1e-6).astype(int)
    origin = np.where(log.fails, last - counts * spacing, first)
    segment = np.repeat(np.arange(len(counts)), counts + 1)
    index = np.arange(len(segment)) - (np.cumsum(counts + 1) - counts - 1)[segment]
    grid = origin[segment] + index * spacing
    return log.time[grid] if on_rows else np.clip(grid, first[segment], last[segment]), segment
