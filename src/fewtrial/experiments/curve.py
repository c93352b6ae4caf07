"""How learning is measured: the return without exploring, at checkpoints of one unbroken training run."""

import itertools
import math
import sys
import time
from collections.abc import Sequence
from typing import Any

import gymnasium as gym

from fewtrial.agents.base import Agent
from fewtrial.evaluation import evaluate
from fewtrial.loops import check_environment, fastest_loop
from fewtrial.options import optional_seed, whole

_LADDER = (200, 300, 500, 700, 1000, 1500)
_STEPS_BETWEEN_INTERRUPTS = 20_000


def checkpoints_up_to(steps: int) -> list[int]:
    """200, 300, 500, 700, 1,000, 1,500, 2,000, 3,000 and so on below `steps`, and then `steps` itself."""
    ladder = (rung * 10**power for power in itertools.count() for rung in _LADDER)
    return [*itertools.takewhile(lambda rung: rung < steps, ladder), steps]


def learning_curve(
    agent: Agent,
    env: gym.Env[Any, Any],
    evaluation_env: gym.Env[Any, Any],
    checkpoints: Sequence[int],
    *,
    seed: int | None = None,
    episodes: int = 20,
    stop_at: float | None = None,
) -> list[dict[str, float]]:
    """Train up to each checkpoint in turn, and evaluate there on reset seeds from 10,000.

    A checkpoint does not end the episode that it falls in, and evaluation is neither counted nor timed.
    The last checkpoint sees the agent just as `ft.train` with that many steps leaves it.

    Args:
        evaluation_env: A second copy of `env`.
        episodes: How many episodes each evaluation has.
        stop_at: Stop at the first checkpoint whose mean return reaches this.

    Returns:
        For each checkpoint: "steps", "episodes" and "cpu_seconds" of training so far, and "mean_return".
    """
    check_environment(agent, env)
    if evaluation_env.unwrapped is env.unwrapped:
        raise ValueError("evaluation_env must be a second environment, or evaluating would disturb training")
    marks = sorted({whole("Each checkpoint", mark, 1) for mark in checkpoints})
    loop = fastest_loop(agent, env, optional_seed(seed))
    first_step, first_episode, seconds = agent.steps, agent.episodes, 0.0
    curve: list[dict[str, float]] = []
    for mark in marks:
        started = time.thread_time()  # not the process's time: a Dask worker runs several jobs in threads
        while remaining := first_step + mark - agent.steps:
            loop.advance(min(remaining, _STEPS_BETWEEN_INTERRUPTS), sys.maxsize, math.inf)
        if mark == marks[-1]:
            agent.reset()
        seconds += time.thread_time() - started
        mean = evaluate(agent, evaluation_env, episodes).mean
        finished = agent.episodes - first_episode
        curve.append({"steps": mark, "episodes": finished, "cpu_seconds": seconds, "mean_return": mean})
        if stop_at is not None and mean >= stop_at:
            break
    return curve


def first_reaching(curve: Sequence[dict[str, float]], threshold: float) -> dict[str, float] | None:
    """The checkpoint at which a run counts as solved, if there is one."""
    return next((point for point in curve if point["mean_return"] >= threshold), None)
