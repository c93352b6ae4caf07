"""What each kind of agent keeps, over its features: stored instances, and a mixture's components."""

from typing import TypeGuard

import numpy as np

from fewtrial.agents.base import Agent
from fewtrial.agents.ibrl3 import IBRL3
from fewtrial.agents.igmnq import IGMNQ
from fewtrial.agents.memory import History
from fewtrial.agents.planner.agent import Planner
from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.angles import Embedding


def has_model(agent: Agent) -> TypeGuard[Planner]:
    return isinstance(agent, Planner) and len(agent.experience.rewards) >= SETTINGS.fewest_steps


def instances(agent: Agent) -> Array:
    """(count, features). Empty for an agent that stores none."""
    if isinstance(agent, IBRL3):
        return agent.instances()[0]
    if isinstance(agent, Planner):
        return agent.experience.features
    return np.zeros((0, agent.layout.feature_size))


def components(agent: Agent) -> list[tuple[Array, Array]]:
    """The mean and covariance of each component. A Planner's leave out the features of its memory."""
    if has_model(agent):
        model = agent.model()
        coverage, scale = model.dynamics.frame.coverage, model.coordinates.scale
        means, covariances = (
            model.coordinates.restore(coverage.means),
            coverage.covariances * np.outer(scale, scale),
        )
    elif isinstance(agent, IGMNQ):
        size, (means, covariances) = agent.layout.feature_size, agent.components()
        means, covariances = means[:, :size], covariances[:, :size, :size]
    else:
        return []
    return list(zip(means, covariances, strict=True))


def change(agent: Agent, features: Array) -> Array:
    """The first observation's change in a step, as the agent's memory has it. NaN if that has none."""
    memory, embedded = agent.memory, Embedding(agent.signals).size
    if features.shape[1] == embedded or (isinstance(memory, History) and not memory.differences):
        return np.full(len(features), np.nan)
    earlier = memory.observations or 0 if isinstance(memory, History) else 0
    return features[:, embedded * (1 + earlier)]
