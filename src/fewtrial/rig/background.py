"""The slow work of a run, learning and writing the log, each on a thread of its own."""

import copy
import queue
import threading
import time
from collections.abc import Callable
from typing import Any

from fewtrial import archive
from fewtrial.agents.base import Agent
from fewtrial.agents.controller import Controller
from fewtrial.agents.planner.agent import Planner
from fewtrial.rig.checkpoint import Checkpoint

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

    def __init__(
        self, agent: Agent, checkpoint: Checkpoint | None, until: Callable[[Any], Any] | None = None
    ) -> None:
        self._agent, self._checkpoint, self._until = agent, checkpoint, until
        self.satisfied = False  # whether `until` has said so
        self._given = self._observed = 0
        self._publish()
        super().__init__()

    def teach(self, *step: Any) -> None:
        """Queue the arguments of `Agent.observe`."""
        self._given += 1
        self.submit(self._observe, *step)

    def _observe(self, observation: Any, *rest: Any) -> None:
        agent, before = self._agent, self._agent.state
        agent.act(observation)  # moves exploration on, as the loop's copy has done
        agent.observe(observation, *rest)
        self._observed += 1
        improved = agent.state is not before
        if improved and isinstance(agent, Planner):
            # Improving again on steps that are already old would leave the loop ever further ahead of its policy.
            agent.postpone(self._given - self._observed)
        if improved or time.perf_counter() >= self._publish_after:
            self._publish()
        if self._until is not None and not self.satisfied:
            self.satisfied = bool(self._until(agent))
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
        controller.warns = False  # of setpoints that it is there to learn
        controller.compile()
        self.controller = controller
        self._publish_after = started + (time.perf_counter() - started) / _PUBLISHING_SHARE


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
