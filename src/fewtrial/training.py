"""`ft.train`: budgets, callbacks, the target return, the log of episodes, checkpoints and progress."""

import math
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym

from fewtrial import archive
from fewtrial.agents.base import Agent
from fewtrial.agents.screening import warn_if_broken
from fewtrial.kernels.compiler.jit import Array, on_compile
from fewtrial.kernels.journal import RETURN
from fewtrial.loops import check_environment, fastest_loop
from fewtrial.options import optional_seed, real, whole

# Python sees Ctrl-C only between kernels, so a batch of steps is sized to take about this long.
_BATCH_SECONDS = 0.05
_JUDGED_FROM = 1000  # steps in one call, beside which a verdict costs little


class Episode(NamedTuple):
    """A finished episode. `number` and `total_steps` count over the agent's whole life."""

    number: int
    total_steps: int
    length: int
    total_reward: float
    terminated: bool


Callback = Callable[[Agent, Episode], bool | None]


@dataclass(frozen=True)
class TrainingReport:
    """What one call of `train` did. An episode that the budget cut short counts only in `steps`."""

    steps: int
    returns: Array
    lengths: Array
    terminated: Array
    cpu_seconds: float
    stopped_by: str  # "steps", "episodes", "target" or "callback"


def train(
    agent: Agent,
    env: gym.Env[Any, Any],
    steps: int | None = None,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    target_return: float | None = None,
    target_window: int = 1,
    callbacks: Callback | Sequence[Callback] = (),
    log: archive.PathLike | None = None,
    checkpoint: archive.PathLike | None = None,
    checkpoint_every: int | None = None,
    progress: bool = False,
) -> TrainingReport:
    """Let an agent learn on an environment, from the start of a new episode.

    After 1,000 steps or more, a Planner whose verdict fails gives its reasons as warnings.

    Args:
        steps: Exactly how many steps to take, unless something else stops training first.
        episodes: How many episodes to finish. Give this, `steps`, or both.
        seed: For the environment's first reset. The agent has a seed of its own.
        target_return: Stop once the mean return of the last `target_window` episodes reaches this.
        callbacks: Called with the agent and each finished `Episode`. Returning True stops training.
        log: A CSV file to which each episode is appended. One with other columns is refused.
        checkpoint: Where to save the agent when training ends, also by an error or Ctrl-C.
        checkpoint_every: Save there every so many steps as well.
        progress: Show a progress bar on standard error.
    """
    check_environment(agent, env)
    if steps is None and episodes is None:
        raise ValueError("Give train a budget: steps=..., episodes=..., or both")
    if checkpoint_every is not None and checkpoint is None:
        raise ValueError("checkpoint_every needs checkpoint=, the file to save to")
    hooks = [callbacks] if callable(callbacks) else list(callbacks)
    if not all(map(callable, hooks)):
        raise TypeError("callbacks must be functions of the agent and the episode")
    first_step, first_episode, first_broken = agent.steps, agent.episodes, agent.broken_readings
    budget, episode_budget = _limit("steps", steps, 0), _limit("episodes", episodes, 0)
    interval = _limit("checkpoint_every", checkpoint_every, 1)
    target = math.inf if target_return is None else real("target_return", target_return)
    window = whole("target_window", target_window, 1)
    loop = fastest_loop(agent, env, optional_seed(seed))
    started, batch, stopped_by = time.process_time(), 64, ""

    with ExitStack() as stack:
        if checkpoint is not None:
            archive.check_writable(checkpoint)
        if log is not None:
            hooks.insert(0, stack.enter_context(_episode_log(log)))
        show = stack.enter_context(_progress_bar(agent, steps, episodes)) if progress else None
        pause_return = -math.inf if hooks or window > 1 else target
        try:
            while not stopped_by:
                taken, finished = agent.steps - first_step, agent.episodes - first_episode
                if taken == budget or finished == episode_budget:
                    stopped_by = "steps" if taken == budget else "episodes"
                    break
                clock, before = time.perf_counter(), agent.steps
                allowed = min(batch, budget - taken, interval - taken % interval)
                loop.advance(allowed, episode_budget - finished, pause_return)
                rate = (agent.steps - before) / max(time.perf_counter() - clock, 1e-6)
                batch = max(1, min(8 * batch, int(rate * _BATCH_SECONDS)))
                if agent.episodes > first_episode + finished:
                    stopped_by = _after_episode(agent, hooks, first_episode, target, window)
                if checkpoint is not None and (agent.steps - first_step) % interval == 0:
                    agent.save(checkpoint)
                if show:
                    show()
            agent.reset()  # closes an episode that the budget cut short, so that it is learned from
            reasons = _reasons_against(agent) if agent.steps - first_step >= _JUDGED_FROM else []
        finally:
            # An earlier file is not given up for an agent that failed before it had learned anything.
            if checkpoint is not None and (stopped_by or agent.steps > first_step):
                agent.save(checkpoint)

    agent.warn_if_unsuited()
    for reason in reasons:
        warnings.warn(reason, stacklevel=2)
    warn_if_broken(agent.broken_readings - first_broken, agent.last_broken)
    returns, lengths, ended = (
        each[first_episode:] for each in (agent.returns, agent.lengths, agent.terminations)
    )
    return TrainingReport(
        agent.steps - first_step, returns, lengths, ended, time.process_time() - started, stopped_by
    )


def _reasons_against(agent: Any) -> list[str]:
    return agent.verdict().reasons if hasattr(agent, "verdict") and agent.has_policy else []


def _limit(name: str, value: int | None, least: int) -> int:
    return sys.maxsize if value is None else min(whole(name, value, least), sys.maxsize)


def _after_episode(
    agent: Agent, callbacks: Sequence[Callback], first: int, target: float, window: int
) -> str:
    """Run the callbacks on the episode that has just ended. Returns the reason to stop, if there is one."""
    count, records = agent.episodes, agent.journal.episodes
    total, length, terminated = records[count - 1].tolist()
    episode = Episode(count, agent.steps, int(length), total, bool(terminated))
    stop = [callback(agent, episode) for callback in callbacks]
    if count - first >= window and records[count - window : count, RETURN].sum() >= target * window:
        return "target"
    return "callback" if any(stop) else ""


@contextmanager
def _episode_log(path: archive.PathLike) -> Iterator[Callback]:
    with closing(archive.CsvLog(path, ["episode", "total_steps", "length", "return", "terminated"])) as log:
        yield lambda _, episode: log.write(episode)


@contextmanager
def _progress_bar(agent: Agent, steps: int | None, episodes: int | None) -> Iterator[Callable[[], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    def done() -> int:
        return agent.episodes if steps is None else agent.steps

    first, announced = done(), False
    bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True))
    task = bar.add_task("Training", total=episodes if steps is None else steps)

    def announce() -> None:
        nonlocal announced
        if not announced:
            bar.console.print("Compiling for this machine. Later runs start at once.")
        announced = True

    def show() -> None:
        last = agent.journal.episodes[agent.episodes - 1, RETURN]
        label = f"Episode {agent.episodes}: return {last:.4g}" if agent.episodes else "Training"
        bar.update(task, completed=done() - first, description=label)

    with bar, on_compile(announce):
        yield show
