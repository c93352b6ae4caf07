"""The measure of the IBRL3 paper's tables: trials until the pole stays up."""

import math
import sys
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from fewtrial.agents.base import Agent
from fewtrial.kernels.journal import TERMINATED
from fewtrial.loops import fastest_loop

MAX_TRIALS = 10_000


def trials_to_balance(
    agent: Agent,
    env: gym.Env[Any, Any],
    seed: int,
    max_trials: int = MAX_TRIALS,
    after_failure: Callable[[], None] | None = None,
) -> tuple[int, bool]:
    """Train a new agent until a trial reaches the time limit. Returns the trials, that one included, and
    whether it came within `max_trials`.
    """
    loop = fastest_loop(agent, env, seed)
    for trial in range(1, max_trials + 1):
        while agent.episodes < trial:
            loop.advance(sys.maxsize, 1, math.inf)
        if not agent.journal.episodes[trial - 1, TERMINATED]:
            return trial, True
        if after_failure:
            after_failure()
    return max_trials, False
