"""Two ways to step an agent against an environment, with the same result: in Python, or all compiled."""

import copy
import sys
from collections.abc import Iterator
from typing import Any, cast

import gymnasium as gym
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from fewtrial.agents.base import Agent
from fewtrial.kernels import agent as core
from fewtrial.kernels.compiler.jit import bind, specialise
from fewtrial.kernels.journal import LENGTH
from fewtrial.plants.base import CompiledPlant
from fewtrial.spaces import Actions, Observations


def check_environment(agent: Agent, env: Any) -> None:
    """Refuse an environment that this agent cannot drive, before any step is taken."""
    if not isinstance(agent, Agent):
        raise TypeError(f"Expected an agent, such as ft.Planner(...), not {type(agent).__name__}")
    if hasattr(env, "num_envs"):
        raise TypeError("A vector environment is not supported; pass a single one, from gymnasium.make")
    if not isinstance(env, gym.Env):
        raise TypeError(f"Expected a Gymnasium environment, from gymnasium.make, not {env!r:.80}")
    columns = Observations(env.observation_space).names
    if sorted(columns) != sorted(agent.observations.names):
        raise ValueError(
            f"The agent was built for observations of {agent.observation_space}, "
            f"but the environment gives {env.observation_space}"
        )
    ours, theirs = agent.actions, Actions(env.action_space)
    slack = 1e-6 * (theirs.high - theirs.low)  # limits may have been rounded to single precision
    if (
        ours.space.shape != theirs.space.shape
        or ours.categorical != theirs.categorical
        or any(ours.low < theirs.low - slack)
        or any(ours.high > theirs.high + slack)
    ):
        raise ValueError(f"The agent's actions are {ours.space}, but the environment takes {theirs.space}")


def wrappers(env: gym.Env[Any, Any]) -> Iterator[gym.Wrapper[Any, Any, Any, Any]]:
    """The wrappers around an environment, from the outside in."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


class StepLoop:
    """The loop that a user would write."""

    def __init__(self, agent: Agent, env: gym.Env[Any, Any], seed: int | None) -> None:
        self.agent, self.env, self._seed = agent, env, seed
        self._observation: Any = None  # None between episodes

    def _begin_episode(self) -> None:
        self.agent.reset()
        self._observation, _ = self.env.reset(seed=self._seed)
        self._seed = None

    def advance(self, steps: int, episodes: int, pause_return: float) -> None:
        """Take at most `steps` steps. May stop sooner, and does after `episodes` or such a return."""
        agent, env = self.agent, self.env
        if self._observation is None:
            self._begin_episode()
        # A copy, because an environment may overwrite the array that it handed out.
        observation = _copied(self._observation)
        for _ in range(steps):
            action = agent.act(observation)
            following, reward, terminated, truncated, _ = env.step(_copied(action))
            agent.observe(observation, action, reward, following, terminated, truncated)  # type: ignore[arg-type]
            if terminated or truncated:
                self._observation = None
                return
            observation = _copied(following)
        self._observation = observation


class CompiledLoop(StepLoop):
    """The same loop inside one kernel, for a built-in plant."""

    def __init__(self, agent: Agent, env: gym.Env[Any, Any], seed: int | None, time_limit: int) -> None:
        super().__init__(agent, env, seed)
        self._plant = cast(CompiledPlant, env.unwrapped)
        self._time_limit = time_limit
        self._run = specialise(core.run, **agent.kernels, **self._plant.kernels)

    def advance(self, steps: int, episodes: int, pause_return: float) -> None:
        agent = self.agent
        if self._observation is None:
            self._begin_episode()
            agent.kernel_arguments[-2][:] = self._observation
        limits = (self._time_limit, steps, episodes, float(pause_return))
        if not bind(self._run, *agent.kernel_arguments, self._plant.plant, *limits)():
            agent.refuse_step()
        if not agent.journal.episodes[agent.episodes, LENGTH]:
            self._observation = None
        agent.attend()


def _copied(value: Any) -> Any:
    if hasattr(value, "dtype"):
        return value.copy()
    return value if isinstance(value, int | float) else copy.deepcopy(value)


def _overrides(instance: Any, base: type, *methods: str) -> bool:
    return any(
        getattr(getattr(instance, name), "__func__", None) is not getattr(base, name) for name in methods
    )


def fastest_loop(agent: Agent, env: gym.Env[Any, Any], seed: int | None) -> StepLoop:
    """The compiled loop if it would skip nobody's Python code; otherwise the step-by-step one."""
    layer: Any = env
    time_limit = sys.maxsize
    while type(layer) in (TimeLimit, OrderEnforcing, PassiveEnvChecker):
        if _overrides(layer, type(layer), "reset", "step"):
            break
        if type(layer) is TimeLimit:
            time_limit = min(time_limit, layer._max_episode_steps)
        layer = layer.env
    if (
        isinstance(layer, CompiledPlant)
        and not _overrides(layer, CompiledPlant, "reset", "step")
        and not _overrides(agent, Agent, "reset", "act", "observe")
        and agent.action_space == layer.action_space
    ):
        return CompiledLoop(agent, env, seed, time_limit)
    return StepLoop(agent, env, seed)
