"""From segments of rows at any rate to steps of one control period."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.segments import JITTER, Segments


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

    @classmethod
    def join(cls, parts: Sequence["Steps"]) -> "Steps":
        offsets = np.cumsum([0, *(part.position[-1] + 2 for part in parts[:-1])])
        moved = [part._replace(position=part.position + by) for part, by in zip(parts, offsets, strict=True)]
        return cls(*map(np.concatenate, zip(*moved, strict=True)))


def unwrap_angles(log: Segments, names: Sequence[str], angles: Sequence[int], source: str) -> list[str]:
    """Make each angle continuous, in place, and object to columns that wrap otherwise than declared."""
    cautions = []
    for j, name in enumerate(names):
        change = np.diff(log.state[:, j])
        turns = np.rint(change / (2 * np.pi))
        jumps = np.abs(np.delete(change, log.last[:-1]))
        if j in angles:
            if np.any(np.abs(jumps - 360) < 20) or np.sum(np.cos(jumps) < -0.4) > 0.02 * len(jumps):
                raise ValueError(f"{source}: the angle {name!r} jumps too far to be in radians; convert it")
            log.state[1:, j] -= 2 * np.pi * np.cumsum(turns)
        elif np.any(np.abs(jumps - 2 * np.pi) < 0.5) and not np.any(
            (jumps > 2) & (np.abs(jumps - 2 * np.pi) > 2)
        ):
            cautions.append(f"{source}: {name!r} jumps by 2 pi. If it is an angle, name it as one")
    return cautions


def resample(raw: Segments, log: Segments, period: float) -> Steps | None:
    """Every whole period that fits within a segment of `log`, which is `raw` after smoothing.

    An action holds from its row until the next.
    """
    grid, segment = _grid(log, period)
    begin = np.flatnonzero(segment[1:] == segment[:-1])
    if len(begin) == 0:
        return None
    end, owner = begin + 1, segment[begin]
    opens, closes = np.r_[True, np.diff(owner) > 0], np.r_[np.diff(owner) > 0, True]
    states = np.column_stack([np.interp(grid, log.time, column) for column in log.state.T])
    slack = 1e-3 * log.interval
    row = np.searchsorted(log.time, grid + slack, side="right") - 1

    def mean(held: Array) -> Array:
        """Over each step, of a value that is `held[i]` from row i to row i + 1."""
        area = np.interp(grid, log.time, np.r_[0, np.cumsum((held - held[0]) * np.diff(log.time))])
        within_row = row[end] - row[begin] + (grid[end] > log.time[row[end]] + slack) <= 1
        return np.where(within_row, held[row[begin]], held[0] + np.diff(area)[begin] / np.diff(grid)[begin])

    return Steps(
        state=states[begin],
        action=np.column_stack([mean(column[:-1]) for column in log.action.T]),
        following=states[end],
        reward=np.zeros(len(begin)) if log.reward is None else mean(log.reward[1:]),
        failed=closes & log.fails[owner],
        begins_episode=opens & log.begins_episode[owner],
        position=begin,
        rows=row[end] - row[begin] + closes,
        logged=np.hstack([raw.state[row[begin]], raw.action[row[begin]]]),
    )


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
