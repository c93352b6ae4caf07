"""`ft.run`: check the settings, compile, drive the plant, and report."""

import copy
import math
import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from fewtrial import archive
from fewtrial.agents.base import Agent
from fewtrial.kernels.compiler.jit import Array
from fewtrial.loops import check_environment
from fewtrial.options import optional_seed, real, whole
from fewtrial.plants.base import CompiledPlant
from fewtrial.report.labels import has_names, signals_of
from fewtrial.rig.background import Learner, Recorder, rehearse
from fewtrial.rig.loop import ControlLoop
from fewtrial.rig.plant import Rig
from fewtrial.rig.safety import Guard, Override
from fewtrial.rig.supervisor import supervise
from fewtrial.signals import labels


@dataclass(frozen=True)
class RunReport:
    """What one call of `run` did. Latency runs from a tick until the action has been sent, in seconds."""

    steps: int
    seconds: float
    period: float
    missed_deadlines: int
    latency_median: float
    latency_p99: float
    latency_max: float
    overridden: int  # actions that the hook changed
    limited: int  # actions that a limit changed
    unlearned: int  # steps on a rig that were too long or too short to learn from
    returns: Array  # of the finished episodes
    lengths: Array
    safe_action_sent: bool

    def __str__(self) -> str:
        latencies = (1e3 * each for each in (self.latency_median, self.latency_p99, self.latency_max))
        lines = [
            f"Ran {self.steps:,} steps of {self.period:g} s in {self.seconds:.1f} s, "
            f"and missed {self.missed_deadlines:,} deadlines.",
            "Latency: median {:.2f} ms, 99% within {:.2f} ms, longest {:.2f} ms.".format(*latencies),
            f"Actions overridden: {self.overridden:,}. Limited: {self.limited:,}.",
        ]
        if len(self.returns):
            lines.append(f"Episodes finished: {len(self.returns):,}. Last return: {self.returns[-1]:.5g}.")
        lines.append(f"The safe action {'was sent' if self.safe_action_sent else 'may NOT have arrived'}.")
        return "\n".join(lines)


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
    limits: tuple[Any, Any] | None = None,
    rate_limit: Any = None,
    override: Override | None = None,
    timeout: float = 0.5,
    log: archive.PathLike | None = None,
    checkpoint: archive.PathLike | None = None,
    seed: int | None = None,
) -> RunReport:
    """Drive a plant at a fixed period, until `steps`, `seconds` or `episodes` are up, or else until Ctrl-C.

    The safe action is sent at the end of each episode and on every way out. An error is then raised again,
    Ctrl-C as KeyboardInterrupt and SIGTERM as SystemExit, with the `RunReport` as its attribute `report`.

    Args:
        plant: An `ft.Rig`, such as `ft.SerialPlant`, or any Gymnasium environment.
        safe_action: What leaves the plant at rest, such as zero torque.
        period: Seconds between actions. By default, the one that the agent learned at, or the rig's.
        episode_steps: End an episode after so many steps.
        learn: Explore and learn, on another thread. Otherwise only control, and leave the agent as it is.
        limits: (low, high), to narrow the action space.
        rate_limit: The most that the action may change in a second.
        override: Called with the observation and the proposed action. Returns another action, or None.
        timeout: Seconds for which a step may stall before the plant counts as silent.
        log: A CSV file, which `ft.fit` reads, to append each step to.
        checkpoint: Where to save the agent when the run ends, in whatever way.
        seed: For the plant's first reset.
    """
    check_environment(agent, plant)
    period = _period(agent, plant, period)
    counts = {"steps": steps, "episodes": episodes, "episode_steps": episode_steps}
    budgets = [math.inf if count is None else whole(name, count, 1) for name, count in counts.items()]
    seconds = math.inf if seconds is None else real("seconds", seconds, 0)
    timeout, seed = real("timeout", timeout, 0.001, 3600), optional_seed(seed)
    loop = ControlLoop(
        agent, plant, period, Guard(agent.actions, period, safe_action, limits, rate_limit, override)
    )
    if checkpoint is not None:
        archive.check_writable(checkpoint)
    _compile_plant(plant.unwrapped)

    with ExitStack() as stack:
        if log is not None:
            loop.recorder = Recorder(log, _column_names(agent, plant))
            stack.callback(loop.recorder.finish)
        if checkpoint is not None:
            stack.callback(agent.save, checkpoint)
        if learn:
            agent.reset()
            rehearse(agent)
            loop.learner = Learner(agent)
            stack.callback(loop.learner.finish)
            stack.callback(loop.learner.submit, agent.reset)
        supervise(loop, lambda: loop.drive(budgets[0], budgets[1], budgets[2], seed), timeout, seconds)
    return _conclude(loop)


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


def _conclude(loop: ControlLoop) -> RunReport:
    """The report, or else the error that ended the run, with the report attached."""
    clock = loop.clock
    report = RunReport(
        steps=loop.steps,
        seconds=max(0.0, loop.ended - loop.started),
        period=clock.period,
        missed_deadlines=clock.missed,
        latency_median=clock.latency(0.5),
        latency_p99=clock.latency(0.99),
        latency_max=clock.longest,
        overridden=loop.guard.overridden,
        limited=loop.guard.limited,
        unlearned=loop.unlearned,
        returns=np.array(loop.returns),
        lengths=np.array(loop.lengths, int),
        safe_action_sent=loop.unsafe is None,
    )
    errors = (loop.error, *(worker.error for worker in (loop.learner, loop.recorder) if worker), loop.unsafe)
    error = next((each for each in errors if each is not None), None)
    if error is None:
        return report
    if loop.unsafe is not None:
        error.add_note(f"The safe action may NOT have reached the plant: {loop.unsafe}")
    vars(error)["report"] = report
    raise error
