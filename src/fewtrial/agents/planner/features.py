"""Between the user's observations and the features that the Planner stores and models."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fewtrial.agents.base import Agent
from fewtrial.agents.hindsight import Steps
from fewtrial.agents.planner.model import Model
from fewtrial.kernels import agent as core
from fewtrial.kernels.compiler.jit import Array, specialise
from fewtrial.spaces import numbers, require_finite


def wrapped(angles: Array, turn: Array | float = 2 * np.pi) -> Array:
    """The same angles, within half a turn of zero."""
    return (angles + turn / 2) % turn - turn / 2


class FeatureMap:
    """Features begin with the observation, each angle as its cosine and sine; a memory's columns follow."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self.is_angle = agent.radians > 0
        self._radians = np.where(self.is_angle, agent.radians, 1.0)
        self.turns = 2 * np.pi / self._radians  # of the columns that are angles
        self._column = np.cumsum(1 + self.is_angle) - 1 - self.is_angle
        self.circles = [(int(j), int(j) + 1) for j in self._column[self.is_angle]]

    def observations(self, features: Array) -> Array:
        """The observations (..., columns) that these features stand for, with angles within half a turn."""
        values = features[..., self._column]
        for j in np.flatnonzero(self.is_angle):
            values[..., j] = np.arctan2(features[..., self._column[j] + 1], values[..., j]) / self._radians[j]
        return values

    def difference(self, a: Array, b: Array) -> Array:
        """a - b for observations, the short way round for angles."""
        return np.where(self.is_angle, wrapped(a - b, self.turns), a - b)

    def unwrapped(self, path: Array) -> Array:
        """Successive observations (steps, columns), with angles that run on past a whole turn."""
        path = path.copy()
        for j in np.flatnonzero(self.is_angle):
            path[:, j] = np.unwrap(path[:, j], period=self.turns[j])
        return path

    def goal(self, goal: Sequence[float | None]) -> Array:
        """A goal as features, with NaN for those that do not matter."""
        values = numbers(goal, self.is_angle.shape, "goal") * self._radians
        if np.isnan(values).all() or np.isinf(values).any():
            raise ValueError(
                f"goal needs a finite value for at least one column, and None for the rest: {goal}"
            )
        features = np.full(self._agent.layout.feature_size, np.nan)
        features[self._column] = np.where(self.is_angle, np.cos(values), values)
        features[self._column[self.is_angle] + 1] = np.sin(values[self.is_angle])
        return features

    def reward(
        self, function: Callable[[Array, Array], Array], model: Model, z: Array, codes: Array
    ) -> Array:
        """The user's reward for states and action codes of the model."""
        observations = self.observations(model.coordinates.restore(z))
        rewards = np.asarray(function(observations, model.codes.decode(codes)), float)
        if rewards.shape not in ((len(z),), (len(z), 1)):
            raise ValueError(f"reward must return one number a row, shape ({len(z)},), not {rewards.shape}")
        if not np.isfinite(rewards).all():
            row = np.isfinite(rewards.ravel()).argmin()
            raise ValueError(f"reward returned {rewards[row]} for the observation {observations[row]}")
        return rewards.ravel()

    def actions(self, actions: Sequence[Any]) -> Array:
        """A sequence of actions as finite rows."""
        rows = np.zeros((len(actions), self._agent.actions.size))
        for action, row in zip(actions, rows, strict=True):
            self._agent.actions.write(action, row)
            require_finite(self._agent.actions.names, row)
        return rows

    def at_start(self, observation: Any) -> Array:
        """The features of an episode's first observation."""
        controller = self._agent.controller(screened=False)
        controller.act(observation)
        return controller.context.features

    def table(
        self, observations: Any, actions: Any, rewards: Any, following: Any, terminated: Any, truncated: Any
    ) -> Array:
        """Recorded transitions as rows of the Planner's table, passed through the memory in order."""
        agent, rows = self._agent, len(rewards)
        parts = []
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
        first = np.r_[True, terminated | (numbers(truncated, (rows,), "truncated") != 0)][:rows]
        agent.survey(Steps(parts[0], parts[1], parts[3][:, 0], parts[2], terminated))
        before, after = np.zeros((2, rows, agent.layout.feature_size))
        past = np.zeros(agent.layout.past_size)
        replay = specialise(core.replay, **(agent.memory or agent._default_history).kernels)
        replay(agent.layout.state, past, *parts[:3], first, before, after)
        return np.column_stack([parts[3], terminated, first, before, parts[1], after])
