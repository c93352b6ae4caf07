"""`ft.evaluate`: run the best known policy without changing the agent."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from fewtrial.agents.base import Agent
from fewtrial.agents.screening import warn_if_broken
from fewtrial.kernels.compiler.jit import Array
from fewtrial.loops import check_environment, wrappers
from fewtrial.options import optional_seed, whole
from fewtrial.spaces import numbers, require_finite

DEFAULT_CAP = 10_000


@dataclass(frozen=True)
class Score:
    """The return and the length of each episode."""

    returns: Array
    lengths: Array

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def std(self) -> float:
        return float(self.returns.std())


class Step(NamedTuple):
    """One step of an episode. The environment may reuse `observation`; copy it to keep it."""

    action: Any
    observation: Any  # after the action
    reward: float


def play(
    agent: Agent, env: gym.Env[Any, Any], observation: Any, max_steps: int | None = None
) -> Iterator[Step]:
    """Follow the best known policy from the observation that `env.reset` gave, until the episode ends.

    Without `max_steps`, an episode ends at the environment's time limit, or after 10,000 steps if it has none.
    """
    if max_steps is None:
        max_steps = _time_limit(env)
    controller = agent.controller()
    for _ in range(DEFAULT_CAP if max_steps is None else whole("max_steps", max_steps, 1)):
        action = controller.act(observation)
        observation, reward, terminated, truncated, _ = env.step(action)
        yield Step(
            action, observation, reward if type(reward) is float else numbers(reward, (), "reward").item()
        )
        if terminated or truncated:
            break
    else:
        if max_steps is None:
            message = f"An episode was cut at {DEFAULT_CAP:,} steps; set max_steps or a time limit"
            warnings.warn(message, stacklevel=1)
    warn_if_broken(controller.broken_readings, controller.last_broken)


def _time_limit(env: gym.Env[Any, Any]) -> int | None:
    # An environment that was not made from the registry has no spec, whatever wraps it.
    limits = [each._max_episode_steps for each in wrappers(env) if isinstance(each, gym.wrappers.TimeLimit)]
    return min(limits, default=getattr(env.spec, "max_episode_steps", None))


def evaluate(
    agent: Agent,
    env: gym.Env[Any, Any],
    episodes: int = 20,
    *,
    seed: int | None = 10_000,
    max_steps: int | None = None,
) -> Score:
    """Score an agent without exploring or learning. Episode i is reset with `seed + i`.

    Args:
        max_steps: Where to cut an episode. The default is the environment's time limit, or else 10,000.
    """
    check_environment(agent, env)
    seed = optional_seed(seed)
    returns, lengths = np.zeros(whole("episodes", episodes, 1)), np.zeros(episodes, int)
    for i in range(episodes):
        observation, _ = env.reset(seed=None if seed is None else seed + i)
        rewards = [step.reward for step in play(agent, env, observation, max_steps)]
        returns[i], lengths[i] = sum(rewards), len(rewards)
        require_finite(["reward"], returns[i : i + 1])
    return Score(returns, lengths)
