"""From a Planner's stored steps to a model and a task, and from a new policy to the kernels."""

from dataclasses import replace

import numpy as np

from fewtrial.agents.memory import Reservoir
from fewtrial.agents.planner import terminations
from fewtrial.agents.planner.experience import Experience
from fewtrial.agents.planner.exploration import Excitation
from fewtrial.agents.planner.storage import Keeper, Learned
from fewtrial.agents.planner.task import Task
from fewtrial.kernels.agent import LENGTH
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.planner import agent as planner
from fewtrial.kernels.planner.agent import LEVEL, STORED
from fewtrial.models.angles import Embedding
from fewtrial.models.identification import identified
from fewtrial.models.model import Model
from fewtrial.signals import Signal


class Composer(Keeper):
    _limited: bool  # whether exploring must keep within limits

    def task(self, model: Model, experience: Experience | None = None, whole: bool = False) -> Task:
        """What the agent is after, in a model's coordinates."""
        lengths = self.journal.episodes[: self.episodes + 1, LENGTH]
        return Task(model, self._aim, experience or self._sound_experience(), lengths, whole)

    def _require_steps(self, fewest: int) -> None:
        if (stored := self.state.counts[STORED]) < fewest:
            raise ValueError(f"A model needs {fewest} steps of experience; there are {stored}")

    def _sound_experience(self) -> Experience:
        experience, longest = self.experience, self.journal.episodes[: self.episodes + 1, LENGTH].max()
        rows = experience.sound(Embedding(self.signals).size)
        lengths = np.abs(self.state.transitions[: len(experience.first), planner.TERMINATED])[rows]
        return terminations.understood(
            experience.take(rows), lengths, max(longest, lengths.max(initial=0)), self._aim.termination
        )

    def _identified(
        self, experience: Experience, effort: str, rng: np.random.Generator, searched: bool = False
    ) -> Model:
        """For the search, a reservoir's features count as measurements, since no rule shifts them."""
        signals, size = self.signals, Embedding(self.signals).size
        if searched and isinstance(self.memory, Reservoir):
            further = tuple(Signal(f"reservoir[{j}]") for j in range(self.layout.feature_size - size))
            signals, size = (
                replace(signals, observations=signals.observations + further),
                self.layout.feature_size,
            )
        return identified(signals, self._codes, experience.record(size), rng, effort, bool(self._aim.track))

    @property
    def _least_step(self) -> float:
        """The least noise that can change a whole-number action."""
        return float(self.actions.integer * 0.75 / self._codes.half_range.min())

    def _rest(self) -> Array:
        """The codes that exploring starts from: the middle, or under limits the safe action."""
        safe = np.clip(self._safe_action or 0, self.actions.low, self.actions.high)
        return self._codes.encode(safe) if self._limited else np.zeros(self._codes.size)

    def _adopt(self, learned: Learned, excitation: Excitation, rng: np.random.Generator) -> None:
        noise, entries = self.state.excitation.copy(), self.actions.size
        noise[LEVEL, :entries], noise[LEVEL, entries:][: len(excitation.setpoints)] = (
            max(
                excitation.actions,
                self._least_step * (excitation.longest_hold > 0 and not any(excitation.setpoints)),
            ),
            excitation.setpoints,
        )
        kept = {name: getattr(self.state, name) for name in ("transitions", "counts")}
        self._replace_state(
            self._plan(learned, excitation=noise, random=rng.integers(2**64, size=1, dtype=np.uint64), **kept)
        )
