"""The slow work of a run, learning and writing the log, each on a thread of its own."""

import copy
import csv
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

_REHEARSAL_STEPS = 24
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

    def finish(self) -> None:
        """Wait until every job is done or, after a Ctrl-C, only the present one."""
        self._jobs.put(None)
        try:
            self._done.wait()
        finally:
            self._abandoned = True
            self._done.wait()

    def _work(self) -> None:
        try:
            for job, arguments in iter(self._jobs.get, None):
                if not self._abandoned:
                    job(*arguments)
        except BaseException as error:
            self.error = error
        self._done.set()


class Learner(Worker):
    """Feeds steps to the agent, and publishes copies of its policy for the control loop to act with.

    The loop never touches the agent itself, so it never waits for it or sees it half changed.
    """

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._publish()
        super().__init__()

    def observe(self, observation: Any, *rest: Any) -> None:
        self._agent.act(observation)  # moves exploration on, as the loop's copy has done
        self._agent.observe(observation, *rest)
        if time.perf_counter() >= self._publish_after:
            self._publish()

    def cut(self) -> None:
        """End the agent's episode: the next step does not follow from the last."""
        self._agent.reset()
        self._publish()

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
        header = ["time", "episode", *names, "reward", "failure"]
        self._file = open(path, "a+", newline="", encoding="utf-8", errors="replace", buffering=1)  # noqa: SIM115
        self._writer = csv.writer(self._file)
        try:
            if self._file.tell() == 0:
                self._writer.writerow(header)
            else:
                self._file.seek(0)
                if next(csv.reader(self._file)) != header:
                    raise ValueError(f"{path} already holds other columns than {header}; name a new log")
                self._file.write("\r\n")  # an earlier run may have been cut off in the middle of a row
        except BaseException:
            self._file.close()
            raise
        super().__init__()

    def write(
        self, seconds: float, episode: int, state: Any, action: Any, reward: float, failed: bool
    ) -> None:
        self._writer.writerow(
            [f"{seconds:.6f}", episode, *state.tolist(), *action.tolist(), reward, int(failed)]
        )

    def finish(self) -> None:
        self.submit(self._file.close)
        super().finish()
