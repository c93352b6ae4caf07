"""Keeps an agent that was trained on rewards from learning on a rig that has none."""

from typing import Any

import gymnasium as gym

from fewtrial.agents.base import Agent
from fewtrial.agents.igmnq import IGMNQ
from fewtrial.agents.planner.agent import Planner
from fewtrial.loops import wrappers
from fewtrial.rig.plant import NO_REWARD, Rig
from fewtrial.rig.wrappers import is_custom

_ZEROS_BEFORE_REFUSING = 20


class RewardCheck:
    """Raises a ValueError before the agent can learn that everything is worth 0."""

    def __init__(self, agent: Agent, env: gym.Env[Any, Any], rig: Rig) -> None:
        self._rig, self._zeros = rig, 0
        self._may_be_added = any(map(is_custom, wrappers(env)))
        self._needed = isinstance(agent, IGMNQ) and agent.steps > 0
        self._zero_is_suspect = False
        if isinstance(agent, Planner) and not _knows_its_aim(agent):
            rewards = agent.experience.rewards
            self._needed = bool(rewards.any())
            # Sparse rewards look like none, so only an agent that has never met a 0 can tell.
            self._zero_is_suspect = self._needed and bool(rewards.all())

    def check_reading(self) -> None:
        if self._rig._sensed_reward is NO_REWARD and not self._may_be_added:
            self._refuse("sends no reward")

    def trusts(self, reward: Any) -> bool:
        """Whether a step may be learned from, given its reward as the outermost wrapper returned it."""
        self.check_reading()
        if reward is NO_REWARD:
            self._refuse("sends no reward")
        self._zero_is_suspect &= bool(reward == 0)
        self._zeros += self._zero_is_suspect
        if self._zero_is_suspect and self._zeros >= _ZEROS_BEFORE_REFUSING:
            self._refuse(f"gave a reward of exactly 0 at each of {self._zeros} steps")
        return not self._zero_is_suspect

    def _refuse(self, fault: str) -> None:
        if self._needed:
            raise ValueError(
                f"The rig {fault}, but this agent was trained on rewards and would learn that everything is "
                "worth 0. Send the reward with each reading, or run without learning"
            )


def _knows_its_aim(agent: Planner) -> bool:
    return "goal" in agent.options or "track" in agent.options or bool(agent.notes.get("reward_function"))
