"""The Planner's instances: a bounded table of transitions that keeps the rare ones."""

from typing import NamedTuple

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.planner.agent import FEATURES, FIRST, REWARD, TERMINATED
from fewtrial.spaces import Actions

CAPACITY = 3072
KEPT = 2048  # when the table is full


class Experience(NamedTuple):
    """Transitions, oldest first, in the user's units. `features` are observations, unless there is a memory."""

    features: Array
    actions: Array
    rewards: Array
    next_features: Array
    terminated: Array
    first: Array  # whether the transition began an episode

    @classmethod
    def from_table(cls, table: Array, features: int) -> "Experience":
        before, action, after = np.split(table[:, FEATURES:], [features, -features], axis=1)
        return cls(before, action, table[:, REWARD], after, table[:, TERMINATED] > 0, table[:, FIRST] > 0)

    def take(self, rows: Array | slice) -> "Experience":
        return Experience(*(column[rows] for column in self))

    def continues(self) -> Array:
        """For each transition but the first: did it follow straight on from the one before?"""
        return (self.features[1:] == self.next_features[:-1]).all(axis=1) & ~self.first[1:]


def crowds(states: Array, rng: np.random.Generator) -> Array:
    """For each state, how many share its cell in a randomly shifted grid of 8 cells a side."""
    spread, size = np.ptp(states, axis=0), states.shape[1]
    cells = np.floor((states - states.min(axis=0)) * (8 / np.where(spread > 0, spread, 1)) + rng.random(size))
    _, cell, counts = np.unique(cells @ rng.random(size), return_inverse=True, return_counts=True)
    return counts[cell]


def thinned(table: Array, features: int, rng: np.random.Generator) -> Array:
    """KEPT rows, in order. A row's chance falls with the crowd around it, so standstills go first."""
    crowding = crowds(table[:, FEATURES : FEATURES + features], rng).astype(float)
    for column in (FIRST, TERMINATED):
        marked = table[:, column] > 0
        crowding[marked] = marked.sum() / 64
    return table[np.sort(np.argpartition(rng.exponential(crowding), KEPT)[:KEPT])]


class ActionCodes:
    """Actions as the model and the policy see them: see kernels/planner/policy.py."""

    def __init__(self, actions: Actions) -> None:
        self._low, self._span = actions.low, actions.high - actions.low
        self.categories = (self._span + 1 if actions.categorical else 0 * self._span).astype(np.int64)
        counts = np.where(self.categories, self.categories - 1, 1)
        self.size = int(counts.sum())
        if self.size > 64:
            raise ValueError(f"{actions.space} has too many actions for the Planner; the limit is 64")
        self._categorical = actions.categorical
        self._entry = np.repeat(np.arange(actions.size), counts)
        self._category = np.concatenate([np.arange(1, count + 1) for count in counts])

    def encode(self, actions: Array) -> Array:
        offsets = actions - self._low
        if self._categorical:
            return (offsets[:, self._entry] == self._category).astype(float)
        return 2 * offsets / np.where(self._span > 0, self._span, 1) - 1

    def decode(self, codes: Array) -> Array:
        if self._categorical:
            return self._low + (codes * self._category) @ np.eye(len(self._low))[self._entry]
        return self._low + (codes + 1) * (self._span / 2)
