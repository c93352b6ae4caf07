"""The control loop: sense, act, guard and send, once a period."""

import copy
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym

from fewtrial.agents.base import Agent
from fewtrial.kernels.screen import PATIENCE
from fewtrial.rig.background import Learner, Recorder
from fewtrial.rig.clock import Clock
from fewtrial.rig.limits import breached_column, observation_limits
from fewtrial.rig.plant import Rig
from fewtrial.rig.rewards import RewardCheck
from fewtrial.rig.safety import Guard
from fewtrial.rig.wrappers import unwrapped_action
from fewtrial.spaces import numbers, require_finite


class _Stopped(BaseException):
    """Leaves a rig's step early. The safe action must not wait on sensors, which may be what has failed."""


class ControlLoop:
    """One run. `drive` is the body of the control thread; the supervisor reads the attributes.

    Attributes:
        expected_by: When the present step will have reached its next tick. Infinite between episodes.
        error: What ended the run, if anything went wrong.
        unsafe: Why the safe action could not be sent, if it could not.
    """

    def __init__(self, agent: Agent, env: gym.Env[Any, Any], period: float, guard: Guard) -> None:
        self.agent, self.env, self.guard = agent, env, guard
        self.clock = Clock(period)
        self.learner: Learner | None = None
        self.recorder: Recorder | None = None
        self.rewards: RewardCheck | None = None
        self.steps = self.unlearned = self.breaches = 0
        self._limits = observation_limits(agent)
        self.returns: list[float] = []
        self.lengths: list[int] = []
        self.expected_by = self.started = self.ended = math.inf
        self.error: BaseException | None = None
        self.unsafe: BaseException | None = None
        self._rig = env.unwrapped if isinstance(env.unwrapped, Rig) else None
        self._controller = agent.controller()
        self._controller.compile()
        self._is_safe, self._trusted, self._was_cut = False, True, False
        self._rig_safe_action: Any = None
        self._failed_at: float | None = None
        self._earlier_trips = self._rig.watchdog_trips if self._rig else 0

    @property
    def watchdog_trips(self) -> int:
        return self._rig.watchdog_trips - self._earlier_trips if self._rig else 0

    @property
    def broken(self) -> tuple[int, str | None]:
        """How many readings were broken, and the last of them."""
        return self._controller.broken_readings, self._controller.last_broken

    def drive(self, steps: float, episodes: float, episode_steps: float, seed: int | None) -> None:
        try:
            with self._in_charge_of_rig():
                while self.steps < steps and len(self.returns) < episodes and not self.clock.stopped:
                    self._episode(steps, episode_steps, seed)
                    seed = None
        except _Stopped:
            pass
        except BaseException as error:
            self.error = self.error or error
        finally:
            self.ended = time.perf_counter()
            if not self._is_safe:
                self.try_to_make_safe()

    @contextmanager
    def _in_charge_of_rig(self) -> Iterator[None]:
        """Put this run's clock and interlock on the rig itself, where no wrapper can get around them."""
        attributes = {} if self._rig is None else vars(self._rig)
        ours = {"wait": self._wait, "step": self._interlocked_step, "period": self.clock.period}
        theirs = {name: attributes[name] for name in ours if name in attributes}
        attributes.update(ours)
        try:
            yield
        finally:
            if attributes.get("wait") == self._wait:  # a later run may have taken over from a stuck one
                for name in ours:
                    del attributes[name]
                attributes.update(theirs)

    def _interlocked_step(self, action: Any) -> Any:
        rig: Any = self._rig
        if self.clock.stopped:
            raise _Stopped
        if self._failed_at == rig._sensed_at and rig.sense()[2]:
            raise ValueError("The rig reports failure, so it is not driven, though a wrapper tried to go on.")
        outcome = type(rig).step(rig, action)
        if outcome[2]:
            self._failed_at = rig._sensed_at
            self._make_safe()  # now, since a wrapper may take its time or hide the failure
        return outcome

    def try_to_make_safe(self) -> None:
        try:
            self._make_safe()
        except BaseException as error:
            self.unsafe = error

    def _make_safe(self) -> None:
        """Give the safe action to the plant itself, converted as its wrappers would convert it."""
        self.expected_by = time.perf_counter()
        action = self.guard.safe_action()
        if self._rig is None:
            self.env.unwrapped.step(unwrapped_action(self.env, action))
        else:
            self._rig.actuate(copy.deepcopy(self._safe_action_of_rig()))

    def _safe_action_of_rig(self) -> Any:
        if self._rig_safe_action is None:
            self._rig_safe_action = unwrapped_action(self.env, self.agent.actions.read(self.guard.safe))
        return self._rig_safe_action

    def _wait(self) -> None:
        self.expected_by = time.perf_counter() + self.clock.period
        self.clock.wait()
        self.expected_by = self.clock.woke
        if self.clock.stopped and self._rig is not None:
            raise _Stopped

    def _episode(self, steps: float, episode_steps: float, seed: int | None) -> None:
        self.expected_by = math.inf
        self._is_safe = False  # a reset may move the plant
        observation = copy.deepcopy(self.env.reset(seed=seed)[0])
        if self._controller.is_stuck(observation):  # it would pass for a cold start
            raise self._dead_sensor()
        self._controller.reset()
        if self._rig is not None:
            self._safe_action_of_rig()  # before any action, so that no wrapper can stand in its way later
        if self.rewards is not None:
            self.rewards.check_reading()
        self.clock.resume()
        self.started, self.expected_by = min(self.started, self.clock.tick), self.clock.tick
        state, reward, total, length = self._checked(observation), 0.0, 0.0, 0
        terminated = truncated = False
        while not (terminated or truncated) and self.steps < steps:
            action = self._choose(observation)
            if self.clock.stopped:
                return
            self._record(state, action, reward, False)
            following, state, reward, terminated, truncated = self._step(action)
            self.steps, length, total = self.steps + 1, length + 1, total + reward
            truncated |= length >= episode_steps
            self._teach(observation, action, reward, following, terminated, truncated)
            observation = following
        self._record(state, self.guard.safe, reward, terminated)
        if terminated or truncated:
            self.returns.append(total)
            self.lengths.append(length)
        self._rest()
        self._propose(observation, False)  # a broken reading may be what ended the episode

    def _rest(self) -> None:
        if not self._is_safe:
            self._make_safe()
            self._is_safe = True

    def _choose(self, observation: Any) -> Any:
        for worker in (self.learner, self.recorder):
            if worker is not None and worker.error is not None:
                raise worker.error
        if self.learner is not None and self.learner.satisfied:
            self.clock.stopped = True
        if self.learner is not None and (latest := self.learner.controller) is not self._controller:
            latest.take_over(self._controller)
            self._controller = latest
        proposal = self._propose(observation, self.learner is not None)
        if self._controller.broken_for:
            self.guard.safe_action()  # past the hook, which would be misled too, and past the rate limit
            return self.guard.safe
        if breached_column(self._limits, self._controller.context.observation) is None:
            action = self.guard.apply(observation, proposal)
        else:
            self.guard.safe_action()
            self.breaches, action = self.breaches + 1, self.guard.safe
        self._controller.applied(action)
        return action

    def _propose(self, observation: Any, explore: bool) -> Any:
        self._controller.supervised = True
        proposal = self._controller.act(observation, explore)
        if self._controller.broken_for > PATIENCE:
            raise self._dead_sensor()
        return proposal

    def _dead_sensor(self) -> ValueError:
        return ValueError(
            f"A sensor stays broken: {self._controller.last_broken}. "
            "If the plant can really do that, call agent.trust(column)."
        )

    def _step(self, action: Any) -> tuple[Any, Any, float, bool, bool]:
        following, reward, terminated, truncated, _ = self.env.step(self.agent.actions.read(action))
        following = copy.deepcopy(following)  # a plant may overwrite the array that it handed out
        self._trusted = self.rewards is None or self.rewards.trusts(reward)
        reward = numbers(reward, (), "reward").item()
        require_finite(["reward"], [reward])  # type: ignore[arg-type]
        state = self._checked(following)
        if self._rig is None:
            if terminated:
                self._rest()  # a failure does not wait for the tick
            self._wait()
        return following, state, reward, bool(terminated), bool(truncated)

    def _checked(self, observation: Any) -> Any:
        state = self.agent.observations.flat(observation)
        require_finite(self.agent.observations.names, state)
        return state

    def _teach(self, observation: Any, action: Any, *outcome: Any) -> None:
        if self.learner is None:
            return
        failed = outcome[2]
        # After a cut, the agent would take a broken reading for a cold start.
        trusted = self._trusted and not (self._was_cut and self._controller.broken_for)
        # On a rig, a step of the wrong length shows other dynamics. A failure is too dear to throw away.
        self._was_cut = not (trusted and (self._rig is None or self.clock.on_time or failed))
        if not self._was_cut:
            self.learner.teach(observation, self.agent.actions.read(action), *outcome)
        else:
            self.unlearned += 1
            self.learner.submit(self.learner.cut)

    def _record(self, state: Any, action: Any, reward: float, failed: bool) -> None:
        if self.recorder is not None:
            row = (self.clock.woke - self.started, len(self.returns) + 1, state, action, reward, failed)
            self.recorder.submit(self.recorder.write, *row)
