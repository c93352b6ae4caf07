"""What an agent keeps, in the columns of its observations: stored instances, and a mixture's components."""

from typing import Any

import numpy as np

from fewtrial.agents.base import Agent
from fewtrial.agents.ibrl3 import IBRL3
from fewtrial.agents.memory import History
from fewtrial.agents.planner.agent import FEWEST_STEPS, Planner
from fewtrial.agents.planner.features import FeatureMap
from fewtrial.kernels.jit import Array


def has_model(agent: Agent) -> bool:
    return isinstance(agent, Planner) and len(agent.experience.rewards) >= FEWEST_STEPS


def instances(agent: Agent) -> Array:
    """(count, columns), as `_columns` gives them. Empty for an agent that stores none."""
    if isinstance(agent, IBRL3):
        return _columns(agent, agent.instances()[0])
    stored = (
        agent.experience.features if isinstance(agent, Planner) else np.zeros((0, agent.layout.feature_size))
    )
    return _columns(agent, stored)


def components(agent: Agent) -> list[tuple[Array, Array]]:
    """The mean and covariance of each component. An angle's spread is linearised at its mean."""
    found = []
    for mean, covariance in zip(*_mixture(agent), strict=True):
        step = 1e-3 * np.sqrt(np.diag(covariance))
        centre, moved = _columns(agent, mean[None])[0], _columns(agent, mean + np.diag(step))
        change = moved - centre
        change[:, agent.angles] = (change[:, agent.angles] + np.pi) % (2 * np.pi) - np.pi
        slope = change.T / step
        found.append((centre, slope @ covariance @ slope.T))
    return found


def _mixture(agent: Any) -> tuple[Any, Any]:
    """Means and covariances over the agent's features."""
    if has_model(agent):
        model = agent.model()
        centre, scale = model.coordinates.centre, model.coordinates.scale
        return centre + scale * model.means, model.covariances * np.outer(scale, scale)
    return (), ()


def _columns(agent: Agent, features: Array) -> Array:
    """Observations, and after them the first column's latest change, which is NaN if the agent keeps none."""
    memory, embedded = agent.memory, agent.observations.size + len(agent.angles)
    change = np.full(len(features), np.nan)
    if isinstance(memory, History):
        if memory.differences:
            change = features[:, embedded * (1 + (memory.observations or 0))]
    elif memory is not None:
        change = features[:, embedded]
    return np.column_stack([FeatureMap(agent).observations(features), change])
