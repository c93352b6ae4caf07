"""From segments of rows at any rate to steps of one control period."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.sampling.segments import JITTER, Segments

_IN_STEP = 0.7  # the share of an action's changes that shows the beat of whatever set it
_HELD = 5  # periods for which the action of a step test holds, at least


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
    logged_state: Array  # of the row on which the step began, untouched
    logged_action: Array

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
    grid, segment, on_rows = _grid(raw, log, period)
    inner = segment[1:] == segment[:-1]
    position = np.flatnonzero(inner)
    begin, end = _evenly(position), _evenly(position + 1)
    opens, closes = np.r_[True, ~inner][begin], np.r_[~inner, True][end]
    failed, begins_episode = closes & log.fails[segment[begin]], opens & log.begins_episode[segment[begin]]
    del segment
    if on_rows:
        row, grid, overhang = grid, log.time[_evenly(grid)], np.zeros(1, bool)
        states = log.state[_evenly(row)]
    else:
        slack = 1e-3 * log.interval
        row = np.searchsorted(log.time, grid + slack, side="right") - 1
        overhang = (grid > log.time[row] + slack)[end]
        states = np.empty((log.state.shape[1], len(grid))).T
        for values, column in zip(states.T, log.state.T, strict=True):
            values[:] = np.interp(grid, log.time, column)
    start, rows = _evenly(row[begin]), row[end] - row[begin]
    within_row = rows <= 1 - overhang

    def mean(held: Array) -> Array:
        """Over each step, of values that are `held[i]` from row i to row i + 1."""
        if within_row.all():
            return held[start]
        if held.ndim > 1:  # column by column, since copies of whole tables would double a long log's memory
            return np.array([mean(column) for column in held.T]).T
        area = np.interp(grid, log.time, np.r_[0, np.cumsum((held - held[0]) * np.diff(log.time))])
        return np.where(within_row, held[start], held[0] + np.diff(area)[begin] / np.diff(grid)[begin])

    action, reward = (
        mean(log.action[:-1]),
        np.zeros(len(rows)) if log.reward is None else mean(log.reward[1:]),
    )
    rows += closes
    return Steps(
        states[begin],
        action,
        states[end],
        reward,
        failed,
        begins_episode,
        position,
        rows,
        raw.state[start],
        raw.action[start],
    )


def _evenly(rows: Array) -> Array | slice:
    """Rising rows as a slice if they are evenly spaced, so that a long, unbroken log is not copied."""
    if len(rows) < 2 or (step := rows[1] - rows[0]) < 1 or rows[-1] - rows[0] != step * (len(rows) - 1):
        return rows
    return slice(rows[0], rows[-1] + 1, step) if np.all(np.diff(rows) == step) else rows


def _grid(raw: Segments, log: Segments, period: float) -> tuple[Array, Array, bool]:
    """The times or rows at which steps begin and end, the segment of each, and whether they are rows.

    Where a period is a whole number of rows, steps begin on rows, however the two clocks drift, and on those
    rows where the action changes: in between, they would blend actions that were applied one after the other.
    A segment that fails is measured from its end, so that its last step reaches the failure.
    """
    stride = max(1, round(period / log.interval))
    intervals = np.delete(np.diff(log.time), log.last[:-1]) / log.interval
    even = len(intervals) == 0 or (intervals.std() < 0.3 and intervals.max() < JITTER)
    on_rows = even and abs(stride * log.interval / period - 1) < 0.02
    first, last = (log.first, log.last) if on_rows else (log.time[log.first], log.time[log.last])
    spacing = stride if on_rows else period
    origin = first + _phases(raw, stride) if on_rows and stride > 1 else first.copy()
    for k, row in _opening_steps(raw, period):
        origin[k] = (row if on_rows else log.time[row]) - spacing
    counts = np.floor((last - np.where(log.fails, first, origin)) / spacing + 1e-6).astype(int).clip(0)
    origin = np.where(log.fails, last - counts * spacing, origin)
    segment = np.repeat(np.arange(len(counts)), counts + 1)
    starts, grid = np.cumsum(counts + 1) - counts - 1, np.arange(len(segment), dtype=origin.dtype)
    grid -= np.repeat(starts, counts + 1)
    grid *= spacing
    grid += np.repeat(origin, counts + 1)
    for ends in (starts, starts + counts):
        grid[ends] = np.clip(grid[ends], first, last)
    return grid, segment, on_rows


def _phases(log: Segments, stride: int) -> Array:
    """For each segment, the row of its first `stride` that is in step with most changes of the action; or 0."""
    change = sum(np.abs(np.diff(column)) / (np.ptp(column) or 1) for column in log.action.T)
    change = np.r_[0, change]
    change[log.first] = 0
    rows = np.flatnonzero(change)
    segment = np.searchsorted(log.first, rows, side="right") - 1
    by_phase = csr_array(
        (change[rows], (segment, (rows - log.first[segment]) % stride)), (len(log.first), stride)
    )
    clear = by_phase.max(axis=1).toarray() > _IN_STEP * by_phase.sum(axis=1)
    return np.where(clear, by_phase.argmax(axis=1), 0)


def _opening_steps(log: Segments, period: float) -> Iterator[tuple[int, int]]:
    """Each segment that opens a test with a step from rest within its first period, and the step's row.

    Averaged over a period, such a step would all but vanish. The rows before it stand for a whole period.
    """
    for k in np.flatnonzero(
        log.begins_episode & (log.time[log.last] - log.time[log.first] > _HELD * period)
    ).tolist():
        first = log.first[k]
        within, end = np.searchsorted(log.time, log.time[first] + np.array([0.999, _HELD]) * period)
        action, state = log.action[first:end], log.state[first:end]
        jumps = np.abs(np.diff(action, axis=0))
        if not jumps.any():
            continue
        row, entry = np.unravel_index(jumps.argmax(), jumps.shape)
        row += 1
        if first + row >= within or np.ptp(action[row:, entry]) > 0.2 * jumps.max():
            continue
        # At rest, it moved no more than its noise before the step, or far less than it did after.
        change = np.abs(np.diff(state, axis=0))
        noise = np.quantile(np.abs(np.diff(state, 2, axis=0)), 0.9, axis=0)
        if np.all(np.ptp(state[: row + 1], axis=0) <= np.maximum(2 * noise, 0.1 * change.max(axis=0))):
            yield k, first + row
