"""`ft.Planner`, and what a user can ask of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fewtrial.agents.memory import Reservoir
from fewtrial.agents.planner import gated
from fewtrial.agents.planner.checks.judging import judge
from fewtrial.agents.planner.evidence import ControlEvidence, gathered
from fewtrial.agents.planner.learner import NO_REWARD_FUNCTION, Learner
from fewtrial.agents.planner.loops.linearisation import open_loop
from fewtrial.agents.planner.loops.margins import Margins
from fewtrial.agents.planner.policy import Policy
from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.agents.planner.task import Task
from fewtrial.agents.planner.verdict import Verdict
from fewtrial.archive import PathLike
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.planner import agent as planner
from fewtrial.kernels.planner.agent import IMPROVED_AT, SEEN
from fewtrial.models.angles import Embedding
from fewtrial.models.equations import MAX_DELAY
from fewtrial.models.identification import identified
from fewtrial.models.model import Model, Trajectory
from fewtrial.models.validation import ModelError, held_out_error
from fewtrial.options import whole
from fewtrial.threads import one_thread

MAX_SIMULATED = 10_000


class Planner(Learner):
    """Learns a model of the plant from its steps, and improves a small policy inside that model.

    Columns are those of the observation, counted from 0. `goal`, `track` and `reward` each take the place of the
    observed rewards.

    Args:
        goal: The observation to reach and hold, with None for columns that do not matter.
        track: For each column that is to follow a setpoint, the column that holds it, such as {0: 1}.
        reward: A function of observations (n, columns) and actions (n, entries) that returns n rewards. It is
            not saved.
        limits: (low, high) for columns that must stay within them, with None for no limit.
        disturbances: Columns that act on the plant, but that no action moves.
        termination: What one means, if the rewards do not show it: "failure", "success" or "time limit".
        smoothness: How much the actuator's travel counts against the error. More is calmer.
        improves: When the policy is improved: every so many "steps", only between "episodes", or "never"
            unless `improve` is called. It can be changed later.
        memory: `History` or `Reservoir`, in place of the lags that the Planner would find by itself.
        angles: The observation columns that wrap at 2 pi, or each one's whole turn, such as {0: 360}.
        signals: Names and units for the columns, and the period. Options may then give columns by name.
        seed: Fixes all of the agent's randomness.
    """

    @property
    def policy(self) -> tuple[Array, Array, Array]:
        """The features' centre and scale, and the best gated law (rows, 1 + inputs). Other policies have no rows."""
        best = self.best_policy
        rows = best.gated.reshape(-1, 1 + best.inputs)
        return best.scaling[0].copy(), best.scaling[1].copy(), rows[:0] if best.kind == "network" else rows

    def advice(self) -> str | None:
        if self.steps < 500 or self.improves == "never" or self._saved.grown:
            return None
        model = self._saved.model or self.model()
        if model.habit.spread.max() < 0.01 and not model.dynamics.has_lags:
            return "An action never varies, or is a fixed function of the state, so its effect cannot be learned."
        if model.dynamics.used_taps or self.task(model).rewards_actions:
            return None
        return (
            f"The Planner sees no effect of any action within {MAX_DELAY} steps. Check the actuator, or choose "
            "a longer period."
        )

    def model(self) -> Model:
        """The model of all the experience so far."""
        counts, last = self.state.counts, self._saved.model
        if last is not None and self._saved.grown:
            return replace(last, signals=self.signals)
        if (
            last is not None
            and last.evidence is not None
            and counts[IMPROVED_AT] == counts[SEEN]
            and not isinstance(self.memory, Reservoir)
        ):
            return replace(last, signals=self.signals)
        if self._examined is None or self._examined[0] != (counts[SEEN], self._aim.track):
            self._require_steps(SETTINGS.fewest_steps)
            model = self._identified(self._sound_experience(), "thorough", np.random.default_rng(self.seed))
            self._examined = (counts[SEEN], self._aim.track), model
        return replace(self._examined[1], signals=self.signals)

    def simulated(self) -> tuple[Task, Policy]:
        """The task in the latest model, and the best policy as a simulation of that model takes it."""
        policy, model = self.best_policy, self.model()
        if isinstance(self.memory, Reservoir) and policy.kind == "gated":
            model = self._identified(
                self._sound_experience(), "quick", np.random.default_rng(self.seed), searched=True
            )
        elif self.memory and policy.kind == "gated":
            stand_in = gated.Inputs(model, policy.scaling, self.memory).wiring(simulated=True)
            policy = (self._saved.simulated or stand_in.policy("gated", 1, policy.gated.T)).variants(
                [planner.BEST]
            )
        return self.task(model), policy

    def verdict(self) -> Verdict:
        """Whether the best policy can be relied on, by the models that the data leaves plausible and by the trials."""
        kept = self._saved.verdict
        if kept is None or kept.steps != self.steps:
            if not self.has_policy:
                untrained = f"The policy has never been improved in its {self.steps} steps. Train it further."
                return Verdict.unjudged(untrained, self.steps)
            if self._lacks_reward:
                return Verdict.unjudged(NO_REWARD_FUNCTION, self.steps)
            with one_thread():
                kept = judge(self, self._saved.grown)
            self._saved = self._saved._replace(verdict=kept)
        return kept

    def save(self, path: PathLike) -> None:
        """Write one file, atomically, from which `ft.load` resumes bit for bit.

        It cannot hold a reward function, so it holds the verdict that depends on one.
        """
        try:
            if self._aim.reward:
                self.verdict()
        finally:
            super().save(path)

    def margins(self) -> Margins:
        """How far the plant may be from the model at the operating point, before the loop becomes unstable."""
        if not self.has_policy:
            raise ValueError("This Planner has no policy yet; train it first")
        with one_thread():
            return open_loop(*self.simulated()).margins()

    def evidence(self) -> ControlEvidence:
        """Responses to a step and a load, travel and margins in the plausible models, beside those of the best PID."""
        if not self.has_policy:
            raise ValueError("This Planner has no policy yet; train it first")
        with one_thread():
            return gathered(self)

    def simulate(self, observation: Any, actions: Sequence[Any]) -> Trajectory:
        """The model's prediction of the observations that follow from these actions, with its uncertainty."""
        if not 0 < len(actions) <= MAX_SIMULATED:
            raise ValueError(f"simulate takes 1 to {MAX_SIMULATED:,} actions, not {len(actions)}")
        rows = np.zeros((len(actions) + 1, self.actions.size)) + self.actions.low
        for action, row in zip(actions, rows, strict=False):
            self.actions.write(action, row)
        return self.model().simulate(self.observations.flat(observation)[None], rows)

    def model_error(self, steps: int = 10) -> ModelError:
        """How wrong a model is, 1 to `steps` steps ahead, on stored experience that it was not fitted to."""
        self._require_steps(SETTINGS.fewest_steps)
        record = self._sound_experience().record(Embedding(self.signals).size)
        return held_out_error(
            lambda part: identified(
                self.signals, self._codes, part, np.random.default_rng(self.seed), "quick"
            ),
            record,
            whole("steps", steps, 1, 1000),
        )
