"""The contract that every agent keeps: `reset`, `act`, `observe`, `predict` and `save`."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

import fewtrial
from fewtrial import archive, spaces
from fewtrial.agents import hindsight, saving, screening
from fewtrial.agents.columns import Angles, Columns
from fewtrial.agents.controller import Controller
from fewtrial.agents.journal import Journaled, blank_journal
from fewtrial.agents.memory import History, Memory
from fewtrial.kernels import agent as core
from fewtrial.kernels.compiler.jit import Array, bind, specialise
from fewtrial.kernels.journal import (
    CUT,
    DUE,
    EARLY,
    EARLY_STEPS,
    OPEN,
    REFLECT,
    REVIEW,
)
from fewtrial.options import optional_seed

_EPISODES_BEFORE_ADVICE = 5


def enlarged(array: Array, length: int, axis: int = 0) -> Array:
    """A copy of `array` that is `length` long along one axis, padded with zeros."""
    shape = list(array.shape)
    shape[axis] = length
    larger = np.zeros(shape, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


class Agent(Columns, Journaled, ABC):
    """A learner, with its spaces, memory and record of episodes.

    A subclass supplies two kernels and the `state` that they work on; docs/architecture.md has the steps.

    Attributes:
        options: The keyword options that the agent was built with, seed included, as plain data.
        notes: Plain data of the user's own that is saved with the agent.
    """

    state: Any  # a NamedTuple of arrays. Kernels change it in place; Python replaces it whole to grow it.
    _learner_kernels: ClassVar[dict[str, Callable[..., Any]]]  # choose and learn: see kernels/agent.py
    _scratch: ClassVar[tuple[str, ...]] = ()  # fields of `state` that are not saved
    _default_history: ClassVar[History] = History(differences=1, actions=0, observations=0)

    def __init__(
        self,
        observation_space: Any,
        action_space: Any,
        seed: int | None,
        memory: Memory | None = None,
        angles: Angles = (),
    ) -> None:
        super().__init__(observation_space, action_space, angles)
        seed = optional_seed(seed)
        self.seed = int(np.random.SeedSequence().generate_state(1)[0]) if seed is None else seed
        if memory is not None and not isinstance(memory, Memory):
            raise TypeError(f"memory must be ft.History(...) or ft.Reservoir(...), not {memory!r}")
        self.memory = memory.with_defaults(self._default_history) if isinstance(memory, History) else memory
        self.options: dict[str, Any] = {"seed": self.seed}
        if self.memory:
            self.options["memory"] = self.memory.to_json()
        self._lay_out()
        self.notes: dict[str, Any] = {}
        self.journal = blank_journal(self.observations.size, self.actions.size, self.layout.lags)
        self._controller, self._predictor = Controller(self), Controller(self)
        self._next = (np.zeros(self.observations.size), np.zeros(self.layout.feature_size))

    def reset(self) -> None:
        """Begin an episode. An episode that is still open counts as truncated."""
        self._begin_episode()

    def _begin_episode(self) -> None:
        self.attend()
        self._cut_trial()
        self.journal.episodes[self.episodes] = 0
        self._controller.reset()

    def act(self, observation: Any, explore: bool = True) -> Any:
        """The action to apply. With `explore=False` it is the best known one, and nothing is learned."""
        return self._controller.act(observation, explore)

    def observe(
        self,
        observation: Any,
        action: Any,
        reward: float,
        next_observation: Any,
        terminated: bool,
        truncated: bool = False,
    ) -> None:
        """Learn from one step. `action` is the one really applied; it need not come from `act`."""
        self.attend()
        context = self._controller.context
        self.observations.write(observation, context.observation)
        self.observations.write(next_observation, self._next[0])
        self.actions.write(action, context.action)
        if type(reward) is not float:
            reward = spaces.numbers(reward, (), "reward").item()
        if not self._observe(reward, bool(terminated), bool(truncated)):
            self.refuse_step(reward)
        self.attend()
        if truncated and self.episodes == _EPISODES_BEFORE_ADVICE:
            self.warn_if_unsuited()

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Any, Any]:
        """Actions for one observation or a batch, as Stable-Baselines3's tools expect.

        Returns `(action, state)`. An agent with memory needs that state back in the next call.
        """
        batch = self.observations.unbatch(observation)
        context, remembers = self._predictor.context, self.remembers
        trail = context.trail if remembers else context.trail[: context.tape_start]  # the tape is long
        if batch is None and not remembers:
            trail.fill(0)
            return self._predictor.act(observation, not deterministic), None
        rows = [observation] if batch is None else batch
        trails = np.zeros((len(rows), len(trail)))
        if state is not None and remembers:
            kept = state[0][:, : len(trail)]  # it changes length if the agent has since found an angle
            trails[:, : kept.shape[1]] = kept
            if episode_start is not None:
                trails[np.ravel(episode_start).astype(bool)] = 0
        actions = []
        for row, kept in zip(rows, trails, strict=True):
            trail[:] = kept
            actions.append(self._predictor.act(row, not deterministic))
            kept[:] = trail
        return actions[0] if batch is None else np.array(actions), (trails,) if remembers else None

    def controller(self, screened: bool = True) -> Controller:
        """The best known policy, with an episode memory of its own. Unless `screened`, no reading counts as broken."""
        return Controller(self, screened)

    def compile(self) -> None:
        """Compile now what `act` and `observe` need, so that their first calls are as quick as the rest."""
        self._controller.compile()
        self._observe  # noqa: B018
        hindsight.judgement(self.screen)

    @property
    def remembers(self) -> bool:
        """Whether the best action depends on earlier steps of the episode."""
        return self.memory is not None

    @property
    def tape_size(self) -> int:
        """The numbers that the learner keeps for each episode: see kernels/tape.py."""
        return 0

    @property
    def has_policy(self) -> bool:
        """Whether learning has shaped the best action yet. Until then it is arbitrary."""
        return self.steps > 0

    def summary(self) -> dict[str, Any]:
        """How much the agent has seen and how large it has grown."""
        return {"steps": self.steps, "episodes": self.episodes}

    def advice(self) -> str | None:
        """Why this agent cannot learn the task that it has seen, if that is plain."""
        return None

    def __repr__(self) -> str:
        options = self.options | ({"memory": self.memory} if self.memory else {})
        settings = ", ".join(f"{name}={value!r}" for name, value in options.items())
        sizes = ", ".join(f"{value} {name}" for name, value in self.summary().items())
        return f"<{type(self).__name__}({settings}): {sizes}>"

    # Broken readings

    @property
    def broken_readings(self) -> int:
        """How many readings and rewards given to `act` and `observe` were broken, and so were not learned from."""
        return self._controller.broken_readings

    @property
    def last_broken(self) -> str | None:
        """The last of them, in words."""
        return self._controller.last_broken

    def survey(self, steps: hindsight.Steps) -> None:
        """Show the screen recorded steps that the learner gets by another way than `observe`."""
        hindsight.survey(self.screen, steps)
        self.journal.counts[EARLY] = EARLY_STEPS  # the early steps are no longer all that was learned

    # Saving

    def save(self, path: archive.PathLike) -> None:
        """Write one file, atomically, from which `ft.load` resumes bit for bit."""
        saving.save(self, path)

    @classmethod
    def _public_class(cls) -> Any:
        """A user's subclass is saved as the public class that it extends."""
        return next(each for each in cls.__mro__ if each.__name__ in fewtrial.__all__)

    @classmethod
    def from_archive(cls, metadata: dict[str, Any], arrays: archive.Arrays, **code: Any) -> Self:
        """Rebuild a saved agent. `code` holds the options that are never saved."""
        both = (spaces.from_json(metadata[role]) for role in ("observation_space", "action_space"))
        agent = cls._built(*both, **metadata["options"], **code)
        saving.restore(agent, metadata, arrays)
        return agent

    @classmethod
    def _built(cls, *both_spaces: Any, **options: Any) -> Self:
        """A new agent, from options as plain data."""
        if "memory" in options:
            options["memory"] = Memory.from_json(options["memory"])
        if isinstance(options.get("angles"), dict):  # JSON's keys are text
            options["angles"] = {int(j): turn for j, turn in options["angles"].items()}
        return cls(*both_spaces, **options)

    # What the training loops call

    @property
    def kernels(self) -> dict[str, Any]:
        """This agent's kernels, by the names that the templates in kernels/agent.py use."""
        parts = (self.memory or History).kernels | self._learner_kernels
        return parts | {"act": specialise(core.act, **parts), "observe": specialise(core.observe, **parts)}

    @property
    def kernel_arguments(self) -> tuple[Any, ...]:
        """The leading arguments of the kernels `observe` and `run`. They hold until `attend` acts."""
        return (self._controller.context, self.layout.state, self.state, self.journal, *self._next)

    def attend(self) -> None:
        """Do the work that a kernel has left for Python.

        The request stays in the journal until it is met, so an interrupt cannot make a kernel overrun.
        """
        if due := self.journal.counts.item(DUE):
            self._make_room()
            if due & REVIEW and hindsight.review(self):
                return
            if due & CUT:
                self._cut_trial()
            if due & REFLECT:
                self._reflect()
            self.journal.counts[DUE] = 0

    def _cut_trial(self) -> None:
        if self.journal.counts.item(OPEN):
            self._cut_episode()
            self.journal.counts[OPEN] = 0

    def _take_as_angles(self, columns: list[int]) -> None:
        """Lay the features out anew, with these columns as angles in radians. The learner must follow suit."""
        self.radians[columns], self.angles = 1.0, sorted(self.angles + columns)
        self.signals = self.signals.changed(columns, turn=math.tau)
        self._lay_out()
        self._next = (self._next[0], np.zeros(self.layout.feature_size))
        for controller in (self._controller, self._predictor):
            controller.follow_layout()

    def _lay_out(self) -> None:
        self.layout = (self.memory or History()).allocate(self.radians.copy(), self.actions, self.seed)
        if turns := self.signals.turns:
            self.options["angles"] = self.angles if set(turns.values()) == {math.tau} else turns

    def _unlearn(self) -> None:
        """Put the learner, the memory and the screen back to how they were built."""
        new = self._public_class()._built(self.observation_space, self.action_space, **self.options)
        archive.fill(archive.flatten(self.layout.state), archive.flatten(new.layout.state))
        self._replace_state(new.state)
        screening.clear(self.screen)
        self._controller.reset()

    def warn_if_unsuited(self) -> None:
        if advice := self.advice():
            warnings.warn(advice, stacklevel=3)

    def refuse_step(self, reward: float = np.nan) -> None:
        """Name the value for which a kernel turned a step down."""
        context = self._controller.context
        spaces.require_finite(self.observations.names, context.observation)
        spaces.require_finite(self.actions.names, context.action)
        spaces.require_finite(self.observations.names, self._next[0], "next ")
        raise ValueError(f"reward is {reward}; it must be a finite number")

    @cached_property
    def _observe(self) -> Callable[[float, bool, bool], bool]:
        context, memory, _, *others = self.kernel_arguments
        return bind(
            self.kernels["observe"], context, memory, self._learning_state(), *others, rest=(0.0, True, True)
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_observe"}

    def _make_room(self) -> None:
        journal, state = self.journal, self._grown()
        if self.episodes >= len(journal.episodes) - 1:
            journal = journal._replace(episodes=enlarged(journal.episodes, 2 * len(journal.episodes)))
        if state is not self.state or journal is not self.journal:
            self._replace_state(state)
            self.journal = journal

    def _replace_state(self, state: Any) -> None:
        self.__dict__.pop("_observe", None)
        self.state = state

    # What a subclass fills in

    def _grown(self) -> Any:
        """`state`, or a larger copy of it if the next step might not fit."""
        return self.state

    def _learning_state(self) -> Any:
        """The part of `state` that the `learn` kernel needs."""
        return self.state

    def _reflect(self) -> None:
        """Any other work that the `learn` kernel has asked for."""

    def _learned(self) -> dict[str, Any]:
        """What has been learned outside `state`, as plain data to save."""
        return {}

    def _restore(self, metadata: dict[str, Any]) -> None:
        """Take that back from a file."""

    def _resize_for(self, stored: archive.Arrays) -> None:
        """Give `state` the capacity of the arrays about to be loaded into it, which are named by field."""

    @abstractmethod
    def _cut_episode(self) -> None:
        """End the open episode as if its last step had been truncated."""

    @abstractmethod
    def _check_loaded(self) -> None:
        """Raise a ValueError if a loaded count or index could send a kernel out of bounds."""
