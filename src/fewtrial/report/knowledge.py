"""What each kind of agent keeps, over its features: stored instances, and a mixture's components."""

from collections.abc import Iterator
from typing import TypeGuard

import numpy as np

from fewtrial.agents.base import Agent
from fewtrial.agents.ibrl3 import IBRL3
from fewtrial.agents.igmnq import IGMNQ
from fewtrial.agents.memory import History
from fewtrial.agents.planner.agent import Planner
from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.mixture import state as mixture_state


def has_model(agent: Agent) -> TypeGuard[Planner]:
    return isinstance(agent, Planner) and len(agent.experience.rewards) >= SETTINGS.fewest_steps


def instances(agent: Agent) -> Array:
    """(count, features). Empty for an agent that stores none."""
    if isinstance(agent, IBRL3):
        return agent.instances()[0]
    if isinstance(agent, Planner):
        return agent.experience.features
    return np.zeros((0, agent.layout.feature_size))


def components(agent: Agent) -> Iterator[tuple[Array, Array]]:
    """The mean and covariance of each component."""
    if has_model(agent):
        model = agent.model()
        centre, scale = model.coordinates.centre, model.coordinates.scale
        yield from zip(centre + scale * model.means, model.covariances * np.outer(scale, scale), strict=True)
    elif isinstance(agent, IGMNQ):
        size = agent.layout.feature_size  # the action and the value follow
        for each in mixture_state.unstack(agent.state.mixtures):
            means, covariances = mixture_state.means(each), mixture_state.covariances(each)
            yield from zip(means[:, :size], covariances[:, :size, :size], strict=True)


def change(agent: Agent, features: Array) -> Array:
    """The first observation's change in a step, as the agent's memory has it. NaN if that has none."""
    memory, embedded = agent.memory, agent.observations.size + len(agent.angles)
    if memory is None or (isinstance(memory, History) and not memory.differences):
        return np.full(len(features), np.nan)
    earlier = memory.observations or 0 if isinstance(memory, History) else 0
    return features[:, embedded * (1 + earlier)]
