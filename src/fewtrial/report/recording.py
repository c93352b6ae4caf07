"""One episode as arrays: recorded on an environment, taken from stored experience, or run in the model."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from fewtrial.agents.base import Agent
from fewtrial.evaluation import play
from fewtrial.kernels.compiler.jit import Array
from fewtrial.loops import check_environment
from fewtrial.models.angles import Embedding
from fewtrial.options import optional_seed
from fewtrial.report.film import Film
from fewtrial.report.labels import signals_of
from fewtrial.signals import Signals

if TYPE_CHECKING:
    from fewtrial.agents.planner.agent import Planner


@dataclass(frozen=True)
class Recording:
    """`observations` has one row more than `actions`, since it begins with the start."""

    observations: Array
    actions: Array
    signals: Signals
    rewards: Array | None = None
    film: Film = field(default_factory=Film)

    @property
    def times(self) -> Array:
        """The time of each observation, in seconds if the period is known and otherwise in steps."""
        return np.arange(len(self.observations)) * (self.signals.period or 1)


def record(
    agent: Agent,
    env: gym.Env[Any, Any],
    *,
    seed: int | None = 10_000,
    max_steps: int | None = None,
    max_frames: int = 500,
) -> Recording:
    """Run one episode as `ft.evaluate` does. It is filmed if `env` has `render_mode="rgb_array"`."""
    check_environment(agent, env)
    signals = signals_of(agent, env)
    film = Film(env.metadata.get("render_fps") or 1 / (signals.period or 0.04), max_frames)
    filming = env.render_mode == "rgb_array"
    start, _ = env.reset(seed=optional_seed(seed))
    observations, actions, rewards = [agent.observations.flat(start)], [], []
    if filming:
        film.offer(env.render)
    for step in play(agent, env, start, max_steps):
        observations.append(agent.observations.flat(step.observation))
        actions.append(np.array(step.action, float).ravel())
        rewards.append(step.reward)
        if filming:
            film.offer(env.render)
    return Recording(np.array(observations), np.array(actions), signals, np.array(rewards), film)


def observation_from(agent: Agent, row: Array) -> Any:
    """A row of columns as an observation of the agent's space."""
    space = agent.observation_space
    return row.reshape(space.shape) if isinstance(space, gym.spaces.Box) else gym.spaces.unflatten(space, row)


def logged(agent: "Planner", steps: int) -> Recording:
    """The unbroken stretch of stored experience, of at most so many steps, in which the plant moves most."""
    experience, features = agent.experience, Embedding(agent.signals)
    before, after = (
        features.observations(experience.features),
        features.observations(experience.next_features),
    )
    if len(before) == 0:
        raise ValueError("This agent has no stored experience to show; give an environment")
    change = np.abs(features.difference(after, before))
    movement = np.r_[0, np.cumsum((change / (change.mean(axis=0) + 1e-300)).sum(axis=1) + 1e-9)]
    starts = np.arange(len(before))
    breaks = np.r_[1 + np.flatnonzero(~experience.continues(features.size)), len(before)]
    ends = np.minimum(starts + steps, breaks[np.searchsorted(breaks, starts, side="right")])
    worth = movement[ends] - movement[starts]
    if agent.model().dynamics.has_lags and experience.first.any():  # a prediction starts from rest
        worth[~experience.first] = -1
    rows = slice(first := int(worth.argmax()), ends[first])
    return Recording(np.vstack([before[first], after[rows]]), experience.actions[rows], agent.signals)


def imagined(agent: "Planner") -> Recording:
    """The policy at work in the Planner's own model, from where its experience began."""
    from fewtrial.agents.planner.rehearsal import rehearsed

    task, policy = agent.simulated()
    run = rehearsed(task, policy, agent.actions.integer, task.starts[:1], task.horizon + 1, noise=0.0)
    model, (features, codes) = task.model, (each[:, 0].T for each in run)
    path = model.embedding.unwrapped(model.observations(features))  # or a goal at pi would seem to jump
    return Recording(path[:, : agent.observations.size], model.codes.decode(codes[:-1]), agent.signals)
