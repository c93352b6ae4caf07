"""The self-test's vectors: one short episode, with the actions that the Python agent takes in it."""

import copy

import numpy as np
from gymnasium.spaces import Box

from fewtrial.agents.base import Agent
from fewtrial.agents.controller import Controller
from fewtrial.export.syntax import single
from fewtrial.export.tables import is_constant
from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.angles import Embedding
from fewtrial.rig.limits import action_limits, breached_column, observation_limits
from fewtrial.spaces import Observations

STEPS = 8
TOLERANCE = 0.01  # of each action's range
_CANDIDATES, _TWINS, _NUDGE = 24, 6, 1e-5


def episode(agent: Agent, features: Array, categorical: Array, safe: Array) -> tuple[Array, Array]:
    """Flat observations (steps, columns) near rows of `features`, and their actions (steps, entries).

    C rounds otherwise than Python, so a step is chosen where twins that see slightly different values
    agree. Among those, it is the one whose action is least like the earlier ones.
    """
    rng, flat = np.random.default_rng(0), copy.copy(agent)
    flat.observations = Observations(Box(-np.inf, np.inf, (agent.observations.size,), np.float64))
    seen = Embedding(agent.signals).observations(features)
    nudge = _NUDGE * seen.std(axis=0) * ~(categorical | is_constant(seen))
    span = np.maximum(agent.actions.high - agent.actions.low, 1e-300)
    twins = [Controller(flat) for _ in range(_TWINS)]
    limits, bounds = action_limits(agent), observation_limits(agent)

    def act(controller: Controller, trail: Array, observation: Array) -> Array:
        controller.context.trail[:], controller.warns = trail, False
        action = np.clip(np.ravel(controller.act(observation)).astype(float), *limits)
        if controller.broken_for:
            return safe
        controller.applied(action := action if breached_column(bounds, observation) is None else safe)
        return action

    observations: list[Array] = []
    actions: list[Array] = []
    for _ in range(STEPS):
        trails, options = [twin.context.trail.copy() for twin in twins], []
        for row in seen[rng.integers(len(seen), size=_CANDIDATES)]:
            if observations and agent.remembers:  # a memory expects small changes
                row = np.where(
                    categorical, row, observations[-1] + rng.random() ** 4 * (row - observations[-1])
                )
            row = np.where(nudge > 0, single(row), row)
            views = row + nudge * np.vstack([np.zeros(len(row)), rng.normal(size=(_TWINS - 1, len(row)))])
            taken = np.array([act(*each) for each in zip(twins, trails, views, strict=True)])
            doubt = np.max(np.abs(taken - taken[0]) / span)
            doubt = np.inf if any(twin.broken_for for twin in twins) else doubt
            novelty = min((np.max(np.abs(taken[0] - earlier) / span) for earlier in actions), default=0)
            options.append((-max(doubt, TOLERANCE / 4), novelty, views, taken[0]))
        *_, views, action = max(options, key=lambda option: option[:2])
        for each in zip(twins, trails, views, strict=True):
            act(*each)
        observations.append(views[0])
        actions.append(action)
    return np.array(observations), np.array(actions)
