"""What a model is fitted to: unbroken runs of rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fewtrial.kernels.compiler.jit import Array


@dataclass(frozen=True)
class Record:
    """Rows of measurements, each with the inputs that were applied from then until the next row.

    The inputs of a run's last row mean nothing.
    """

    measured: Array
    inputs: Array
    bounds: Array  # (runs + 1,): where each run begins

    @classmethod
    def of_steps(cls, before: Array, inputs: Array, after: Array, follows: Array) -> "Record":
        """From transitions. `follows` says of each but the first whether it continues the one before."""
        ends = np.r_[1 + np.flatnonzero(~follows), len(before)]
        measured, inputs = (
            np.insert(before, ends, after[ends - 1], 0),
            np.insert(inputs, ends, inputs[ends - 1], 0),
        )
        return cls(measured, inputs, np.r_[0, ends + np.arange(1, len(ends) + 1)])

    def __len__(self) -> int:
        return len(self.measured)

    @cached_property
    def age(self) -> Array:
        """For each row, how many of its run come before it."""
        return np.arange(len(self)) - np.repeat(self.bounds[:-1], np.diff(self.bounds))

    @cached_property
    def left(self) -> Array:
        """For each row, how many of its run come after it."""
        return np.repeat(self.bounds[1:], np.diff(self.bounds)) - 1 - np.arange(len(self))

    @cached_property
    def steps(self) -> Array:
        """The rows that another follows."""
        return np.flatnonzero(self.left)

    def earlier(self, values: Array, delays: Array | int) -> Array:
        """For each row, `values` so many rows before, or else at the start of its run."""
        rows, age = np.arange(len(self)), self.age
        return values[(rows - np.minimum(np.asarray(delays)[..., None], age)).T]

    def take(self, wanted: Array) -> "Record":
        """The rows where `wanted` is true. Runs break where rows are left out."""
        rows = np.flatnonzero(wanted)
        first = (self.age[rows] == 0) | (np.diff(rows, prepend=-2) > 1)
        return Record(self.measured[rows], self.inputs[rows], np.r_[np.flatnonzero(first), len(rows)])

    def excerpt(self, most: int, stretch: int) -> "Record":
        """About `most` rows, in stretches of the given length."""
        return self if len(self) <= most else self.take(varied(self.measured, most, stretch))


def crowds(states: Array, rng: np.random.Generator) -> Array:
    """For each state, how many share its cell in a randomly shifted grid of 8 cells a side."""
    spread, size = np.ptp(states, axis=0), states.shape[1]
    cells = np.floor((states - states.min(axis=0)) * (8 / np.where(spread > 0, spread, 1)) + rng.random(size))
    _, cell, counts = np.unique(cells @ rng.random(size), return_inverse=True, return_counts=True)
    return counts[cell]


def varied(
    states: Array, most: int, stretch: int, marks: tuple[Array, ...] = (), seed: Any = 0, breaks: Any = ()
) -> Array:
    """Which rows to keep, at most `most` of them, in whole stretches, which also end before the rows `breaks`.

    A stretch's chance falls with the crowd around its states, so standstills go first. The rows of each of
    `marks`, such as terminations, count as a small crowd of their own.
    """
    rng = np.random.default_rng(seed)
    every = 1 + stretch // 500  # a long stretch is judged by a sample of its rows
    rarity = np.repeat(1.0 / crowds(states[::every], rng), every)[: len(states)]
    for marked in marks:
        rarity[marked] = 64 / max(marked.sum(), 1)
    starts = np.union1d(np.arange(0, len(states), stretch), breaks).astype(int)
    sizes = np.diff(starts, append=len(states))
    order = np.argsort(rng.exponential(sizes / np.add.reduceat(rarity, starts)))
    kept = np.zeros(len(starts), bool)
    kept[order[np.cumsum(sizes[order]) <= most]] = True
    return np.repeat(kept, sizes)


def wild_rows(record: Record) -> Array:
    """Rows with a reading, alone or in a burst of up to three, far beyond the range of all the others."""
    # A column that jumps about from row to row has a wider range than its median shows.
    low, high = np.quantile(record.measured[:: 1 + len(record) // 20_000], [0.1, 0.9], axis=0)

    def wild(low: Array, high: Array) -> Array:
        return (
            (np.maximum(low - record.measured, record.measured - high) > 5 * (high - low)) & (high > low)
        ).any(axis=1)

    if len(record) < 12 or not wild(low, np.nextafter(high, np.inf)).any():
        return np.zeros(len(record), bool)
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(record.measured, ((3, 3), (0, 0)), "reflect"), 7, axis=0
    )
    steady = np.sort(windows)[..., 3]
    return wild(np.minimum(low, steady.min(axis=0)), np.maximum(high, steady.max(axis=0)))
