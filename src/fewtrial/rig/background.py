"""The slow work of a run, learning and writing the log, each on a thread of its own."""

import copy
import queue
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from fewtrial import archive
from fewtrial.agents.base import Agent
from fewtrial.agents.controller import Controller
from fewtrial.agents.planner.agent import Planner
from fewtrial.rig.checkpoint import Checkpoint

_REHEARSAL_STEPS = 24
_IDLE_SECONDS = 0.5
_PUBLISHING_SHARE = 0.05  # of the learner's time, at most, goes into copying the policy


class Worker:
    """Does jobs in order on its own thread. After an error it does no more, and keeps the error."""

    def __init__(self) -> None:
        self.error: BaseException | None = None
        self._jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._done, self._abandoned = threading.Event(), False
        threading.Thread(target=self._work, name=type(self).__name__, daemon=True).start()

    def submit(self, job: Callable[..., Any], *arguments: Any) -> None:
        self._jobs.put((job, arguments))

    def finish(self, last: Callable[[], None] = lambda: None) -> None:
        """Wait until every job is done or, after a Ctrl-C, only the present one.

        `last` runs even after that or an error, and on the worker's thread, where no Ctrl-C can cut it short.
        """
        self._last = last
        self._jobs.put(None)
        try:
            self._done.wait()
        finally:
            self._abandoned = True
            self._done.wait()

    def _work(self) -> None:
        for job, arguments in iter(self._next_job, None):
            if not (self._abandoned or self.error):
                self._attempt(job, *arguments)
        self._attempt(self._last)
        self._done.set()

    def _attempt(self, job: Callable[..., Any], *arguments: Any) -> None:
        try:
            job(*arguments)
        except BaseException as error:
            self.error = self.error or error

    def _next_job(self) -> Any:
        try:
            return self._jobs.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            return self._upkeep, ()

    def _upkeep(self) -> None:
        """What to do now and then, even while no job comes."""


class Learner(Worker):
    """Feeds steps to the agent, and publishes copies of its policy for the control loop to act with.

    The loop never touches the agent itself, so it never waits for it or sees it half changed.
    """

    def __init__(self, agent: Agent, checkpoint: Checkpoint | None) -> None:
        self._agent, self._checkpoint = agent, checkpoint
        self._publish()
        super().__init__()

    def observe(self, observation: Any, *rest: Any) -> None:
        self._agent.act(observation)  # moves exploration on, as the loop's copy has done
        self._agent.observe(observation, *rest)
        if time.perf_counter() >= self._publish_after:
            self._publish()
        self._upkeep()

    def _upkeep(self) -> None:
        if self._checkpoint is not None:
            self._checkpoint.save_if_due()

    def cut(self) -> None:
        """End the agent's episode: the next step does not follow from the last."""
        self._agent.reset()
        self._publish()
        self._upkeep()

    def _publish(self) -> None:
        started = time.perf_counter()
        twin = copy.copy(self._agent)
        twin.state, twin.layout = copy.deepcopy((twin.state, twin.layout))
        controller = Controller(twin)
        controller.compile()
        self.controller = controller
        self._publish_after = started + (time.perf_counter() - started) / _PUBLISHING_SHARE


def rehearse(agent: Agent) -> None:
    """Take a copy of the agent through all that learning does, so that nothing is left to compile."""
    agent.compile()
    reward = getattr(agent, "_reward", None)
    # The user's reward function may belong to hardware, and must not see made-up steps.
    twin = copy.deepcopy(agent, {id(reward): None} if reward else {})
    if isinstance(twin, Planner):
        twin.improves = "never"
        twin._reward = reward and (lambda rows, _: rows[:, 0])
    space, rng = twin.observation_space, np.random.default_rng(0)
    action = agent.actions.read(agent.actions.low)
    with warnings.catch_warnings(action="ignore"):
        for step in range(_REHEARSAL_STEPS):
            pair = rng.normal(size=(2, *space.shape)) if isinstance(space, Box) else [space.sample()] * 2
            Agent.observe(twin, pair[0], action, rng.normal(), pair[1], step == _REHEARSAL_STEPS // 2)
        if isinstance(twin, Planner):
            Planner.improve(twin, 0.01)
        Agent.reset(twin)


class Recorder(Worker):
    """Appends rows to a CSV file that `ft.fit` reads."""

    def __init__(self, path: archive.PathLike, names: list[str]) -> None:
        # A spreadsheet would run a name that begins like a formula.
        names = [f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name for name in names]
        self._log = archive.CsvLog(path, ["time", "episode", *names, "reward", "failure"])
        super().__init__()

    def write(
        self, seconds: float, episode: int, state: Any, action: Any, reward: float, failed: bool
    ) -> None:
        self._log.write([f"{seconds:.6f}", episode, *state.tolist(), *action.tolist(), reward, int(failed)])

    def close(self) -> None:
        self.finish(self._log.close)
