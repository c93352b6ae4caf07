"""Compiling, before a run, all that learning may need. Compiling in a run would stall the control loop."""

import copy
import warnings
from functools import cache

import numpy as np
from gymnasium.spaces import Box

from fewtrial.agents.base import Agent
from fewtrial.agents.planner.agent import Planner

_STEPS = 24
_LOOP_STEPS = 60  # enough for a process model to be tried


def rehearse(agent: Agent) -> None:
    """Take a copy of the agent through made-up steps. A reward function, which may read hardware, sees none."""
    agent.compile()
    reward = agent._aim.reward if isinstance(agent, Planner) else None
    twin = copy.deepcopy(agent, {id(reward): None} if reward else {})
    space, rng = twin.observation_space, np.random.default_rng(0)
    action = agent.actions.read(agent.actions.low)
    with warnings.catch_warnings(action="ignore"):
        if isinstance(twin, Planner):
            twin.improves = "never"
            _rehearse_improving()
        for step in range(_STEPS):
            pair = rng.normal(size=(2, *space.shape)) if isinstance(space, Box) else [space.sample()] * 2
            Agent.observe(twin, pair[0], action, rng.normal(), pair[1], step == _STEPS // 2)
        Agent.reset(twin)


@cache
def _rehearse_improving() -> None:
    """The models and policies to come depend on the data. Their kernels do not, so a made-up loop serves."""
    for track in ({0: 1}, None):  # a regulator, and a gated law
        made_up_loop(track)


def made_up_loop(track: dict[int, int] | None) -> Planner:
    rng = np.random.default_rng(0)
    actions = np.repeat(rng.uniform(-1, 1, _LOOP_STEPS // 3), 3)
    t = np.arange(_LOOP_STEPS)
    response = np.r_[0, 0.1 * t * 0.7**t]  # of two lags
    levels = np.convolve(response, actions)[: _LOOP_STEPS + 1] + rng.normal(0, 0.01, _LOOP_STEPS + 1)
    seen, never = np.c_[levels, np.zeros_like(levels)], np.zeros(_LOOP_STEPS)
    planner = Planner(Box(-9, 9, (2,)), Box(-1, 1, (1,)), track=track, seed=0)
    planner.add_experience(seen[:-1], actions, levels[1:], seen[1:], never, never)
    planner.improve(0.01)
    return planner
