"""The Planner's stored steps: a bounded table of transitions that keeps the rare ones."""

from typing import Any, NamedTuple

import numpy as np

from fewtrial.agents.base import Agent
from fewtrial.agents.hindsight import Steps
from fewtrial.agents.planner.outcomes import bonus_steps
from fewtrial.kernels import agent as core
from fewtrial.kernels.compiler.jit import Array, specialise
from fewtrial.kernels.planner.agent import FEATURES, FIRST, REWARD, TERMINATED
from fewtrial.models.record import Record, varied, wild_rows
from fewtrial.spaces import numbers, require_finite

CAPACITY = 8192
KEPT = 3 / 4  # of a full table
LATEST = 1 / 8  # of it, that stay as they are
STRETCH = 256  # steps that are kept or dropped together, if the plant has lags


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

    def continues(self, features: int | None = None) -> Array:
        """For each transition but the first: did it follow straight on from the one before?"""
        return (self.features[1:, :features] == self.next_features[:-1, :features]).all(axis=1) & ~self.first[
            1:
        ]

    def record(self, features: int) -> Record:
        """The first so many features, as a model takes them. The record's `steps` are these transitions."""
        return Record.of_steps(
            self.features[:, :features],
            self.actions,
            self.next_features[:, :features],
            self.continues(features),
        )

    def sound(self, features: int) -> Array | slice:
        """The transitions that neither begin nor end in a wild reading."""
        record = self.record(features)
        wild = wild_rows(record)
        return ~(wild[record.steps] | wild[record.steps + 1]) if wild.any() else slice(None)

    def kept(self, most: int, stretch: int, seed: Any) -> Array:
        """Which transitions to keep, at most `most`. Starts, terminations, bonuses and rare states go last."""
        return varied(
            self.features,
            most,
            stretch,
            (self.first, self.terminated, bonus_steps(self.rewards, self.terminated)),
            seed,
            1 + np.flatnonzero(~self.continues()),
        )


def recorded_table(
    agent: Agent,
    observations: Any,
    actions: Any,
    rewards: Any,
    following: Any,
    terminated: Any,
    truncated: Any,
) -> Array:
    """Recorded transitions as rows of the table, passed through the agent's memory in order."""
    rows, parts = len(rewards), []
    for name, values, names in (
        ("observations", observations, agent.observations.names),
        ("actions", actions, agent.actions.names),
        ("next_observations", following, agent.observations.names),
        ("rewards", rewards, ["reward"]),
    ):
        shape = (rows,) if len(names) == 1 and np.ndim(values) == 1 else (rows, len(names))
        part = numbers(values, shape, name).reshape(rows, len(names))
        require_finite(names, np.abs(part).max(axis=0, initial=0))
        parts.append(np.clip(part, -core.LARGEST, core.LARGEST, order="C"))
    terminated = numbers(terminated, (rows,), "terminated") != 0
    last = terminated | (numbers(truncated, (rows,), "truncated") != 0)
    first, endings = np.r_[True, last][:rows], np.where(terminated, 1.0, -1.0) * last
    endings[last] *= np.diff(np.flatnonzero(last), prepend=-1)  # the episodes' lengths
    agent.survey(Steps(parts[0], parts[1], parts[3][:, 0], parts[2], terminated))
    before, after = np.zeros((2, rows, agent.layout.feature_size))
    replay = specialise(core.replay, **(agent.memory or agent._default_history).kernels)
    replay(agent.layout.state, np.zeros(agent.layout.past_size), *parts[:3], first, before, after)
    return np.column_stack([parts[3], endings, first, before, parts[1], after])
