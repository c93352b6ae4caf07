"""An agent's policy together with the memory of one episode."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fewtrial.kernels.agent import Context
from fewtrial.kernels.compiler.jit import Array, bind
from fewtrial.spaces import require_finite

if TYPE_CHECKING:
    from fewtrial.agents.base import Agent


class Controller:
    """Acts with an agent's current policy, but has an episode memory of its own and never learns.

    Get one from `Agent.controller`. It does not disturb an episode that the agent is in the middle of.
    """

    def __init__(self, agent: "Agent") -> None:
        size, action_size, layout = agent.observations.size, agent.actions.size, agent.layout
        sizes = (1 + size + action_size + layout.past_size, size, action_size, layout.feature_size)
        self.context = Context(*map(np.zeros, sizes))
        self._agent = agent
        self._bound_state: Any = None
        self._call: Callable[[bool], bool] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_bound_state": None, "_call": None}

    def compile(self) -> None:
        """Compile now, so that the first `act` is as quick as the rest."""
        agent = self._agent
        self._call = bind(agent.kernels["act"], self.context, agent.layout.state, agent.state, rest=(True,))
        self._bound_state = agent.state

    def reset(self) -> None:
        """Begin an episode."""
        self.context.trail.fill(0.0)

    def act(self, observation: Any, explore: bool = False) -> Any:
        """The action for this observation, which also moves the memory on by a step."""
        agent, context = self._agent, self.context
        if self._bound_state is not agent.state:
            self.compile()
        agent.observations.write(observation, context.observation)
        if not self._call(explore):  # type: ignore[misc]
            require_finite(agent.observations.names, context.observation)
        return agent.actions.read(context.action)

    def applied(self, action: Array) -> None:
        """Have the memory take this vector in place of the action that `act` has just proposed."""
        self.context.trail[1 + len(self.context.observation) :][: len(action)] = action
