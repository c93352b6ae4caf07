"""`ft.run`: check the settings, compile, drive the plant, and report."""

import copy
import math
import os
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import gymnasium as gym
import numpy as np

from fewtrial import archive
from fewtrial.agents.base import Agent
from fewtrial.loops import check_environment
from fewtrial.options import optional_seed, real, whole
from fewtrial.plants.base import CompiledPlant
from fewtrial.report.labels import has_names, signals_of
from fewtrial.rig.background import Learner, Recorder
from fewtrial.rig.checkpoint import Checkpoint
from fewtrial.rig.limits import action_limits, observation_limits
from fewtrial.rig.loop import ControlLoop
from fewtrial.rig.outcome import RunReport, conclude
from fewtrial.rig.plant import Rig
from fewtrial.rig.rehearsal import rehearse
from fewtrial.rig.rewards import RewardCheck
from fewtrial.rig.safety import Guard, Override
from fewtrial.rig.supervisor import supervise
from fewtrial.signals import Signals, labels


def run(
    agent: Agent,
    plant: gym.Env[Any, Any],
    *,
    safe_action: Any,
    period: float | None = None,
    steps: int | None = None,
    seconds: float | None = None,
    episodes: int | None = None,
    episode_steps: int | None = None,
    learn: bool = False,
    until: Callable[[Any], Any] | None = None,
    limits: tuple[Any, Any] | None = None,
    rate_limit: Any = None,
    override: Override | None = None,
    timeout: float = 0.5,
    log: archive.PathLike | None = None,
    checkpoint: archive.PathLike | None = None,
    seed: int | None = None,
) -> RunReport:
    """Drive a plant at a fixed period, until `steps`, `seconds` or `episodes` are up, or else until Ctrl-C.

    The safe action is sent while a reading is beyond the agent's limits, at the end of each episode and on
    every way out. An error is then raised again, Ctrl-C as KeyboardInterrupt and SIGTERM as SystemExit, with
    the `RunReport` as its attribute `report`.

    Args:
        plant: An `ft.Rig`, such as `ft.SerialPlant`, or any Gymnasium environment.
        safe_action: What leaves the plant at rest, such as zero torque.
        period: Seconds between actions. By default, the one that the agent learned at, or the rig's.
        episode_steps: End an episode after so many steps.
        learn: Explore and learn, on another thread. Otherwise only control.
        until: Called with the agent after each step that it learns from. Returning True ends the run. It runs on
            the learner's thread, so it may be slow.
        limits: (low, high), to narrow the action space. They stay with the agent, for later runs and for
            `export_c`, until a run is given others.
        rate_limit: The most that the action may change in a second.
        override: Called with the observation and the proposed action. Returns another action, or None.
        timeout: Seconds for which a step may stall before the plant counts as silent.
        log: A CSV file, which `ft.fit` reads, to append each step to.
        checkpoint: Where to save the agent as it learns, and when the run ends in whatever way. A file that
            is there already is kept beside it.
        seed: For the plant's first reset.
    """
    check_environment(agent, plant)
    if until is not None and not (learn and callable(until)):
        raise TypeError("until takes a function of the agent, and needs learn=True")
    period = _period(agent, plant, period)
    counts = {"steps": steps, "episodes": episodes, "episode_steps": episode_steps}
    budgets = [math.inf if count is None else whole(name, count, 1) for name, count in counts.items()]
    seconds = math.inf if seconds is None else real("seconds", seconds, 0)
    timeout, seed = real("timeout", timeout, 0.001, 3600), optional_seed(seed)
    kept_limits = action_limits(agent) if limits is None and not agent.actions.categorical else limits
    guard = Guard(agent.actions, period, safe_action, kept_limits, rate_limit, override)
    loop = ControlLoop(agent, plant, period, guard)
    saver = None if checkpoint is None else Checkpoint(agent, checkpoint)
    _compile_plant(plant.unwrapped)
    signals, first_step = agent.signals, agent.steps

    def save_if_used() -> None:
        """A run that came to nothing leaves the agent's signals, and any file at the checkpoint, alone."""
        if not (agent.steps > first_step if learn else loop.steps):
            agent.signals = signals
            if checkpoint is None or loop.error or os.path.exists(checkpoint):
                return
        if saver is not None:
            saver.save_at_end()

    try:
        with ExitStack() as stack:
            if log is not None:
                loop.recorder = Recorder(log, _column_names(agent, plant))
                stack.callback(loop.recorder.close)
            if learn:
                if isinstance(plant.unwrapped, Rig):
                    loop.rewards = RewardCheck(agent, plant, plant.unwrapped)
                if observation_limits(agent) and agent.safe_action is None:  # exploring sets out from it
                    agent.safe_action = agent.actions.read(guard.safe)
                agent.reset()
                rehearse(agent)
                loop.learner = Learner(agent, saver, until)
                stack.callback(loop.learner.finish, save_if_used)
                stack.callback(loop.learner.submit, agent.reset)
                agent.signals = _with_period(agent, plant, period)
            else:
                stack.callback(save_if_used)
            if limits is not None:
                agent.signals = agent.signals.with_action_limits(guard.low, guard.high)
            supervise(loop, lambda: loop.drive(budgets[0], budgets[1], budgets[2], seed), timeout, seconds)
    except (KeyboardInterrupt, SystemExit) as interrupt:
        if loop.ended == math.inf:  # nothing was run
            raise
        loop.error = loop.error or interrupt
    return conclude(loop, saver)


def _with_period(agent: Agent, plant: gym.Env[Any, Any], period: float) -> Signals:
    """The signals of an agent that learns in this run. A simulation's own step counts, however it is paced."""
    simulated = None if isinstance(plant.unwrapped, Rig) else signals_of(agent, plant).period
    return agent.signals.at_period(agent.signals.period or simulated or period)


def _period(agent: Agent, plant: gym.Env[Any, Any], period: float | None) -> float:
    fitted, is_rig = agent.signals.period, isinstance(plant.unwrapped, Rig)
    if period is None:
        period = fitted or (getattr(plant.unwrapped, "period", None) if is_rig else None)
    if period is None:
        raise ValueError("Give the period: the seconds between two actions")
    period = real("period", period, 1e-4, 86_400)
    if fitted and not math.isclose(period, fitted, rel_tol=0.05):
        message = f"The agent learned at a period of {fitted:g} s, not {period:g} s"
        if is_rig:
            raise ValueError(f"{message}; it would misjudge the plant")
        warnings.warn(message, stacklevel=3)
    return period


def _compile_plant(plant: gym.Env[Any, Any]) -> None:
    if isinstance(plant, CompiledPlant):
        state, observation = copy.deepcopy(plant.plant), np.zeros(plant.observation_space.shape or ())
        plant.kernels["start"](state, observation)
        plant.kernels["step"](state, np.zeros(math.prod(plant.action_space.shape or ())), observation)


def _column_names(agent: Agent, plant: gym.Env[Any, Any]) -> list[str]:
    """A fitted agent keeps the names of its logs, so that old and new logs can be fitted together."""
    signals = signals_of(agent, None if has_names(agent) else plant)
    return labels(signals.observations + signals.actions)
