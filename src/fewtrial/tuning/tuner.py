"""Exploring, judging and confirming, in turn.

One Planner explores, under limits that may be the tuner's own. From time to time its steps go to a new one, with
the user's limits, which is judged. So the agent that passes is the very one that is confirmed and saved.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from fewtrial.agents.planner.agent import Planner
from fewtrial.agents.planner.loops.operating_point import OperatingPoint
from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.kernels.compiler.jit import Array
from fewtrial.rig.outcome import RunReport
from fewtrial.rig.running import run
from fewtrial.tuning.confirmation import Confirmation, StepTest
from fewtrial.tuning.plant import WithSetpoints
from fewtrial.tuning.setpoints import Tour, uncovered

_FIRST_LOOK, _FEWEST_STEPS = 60, 150  # from which setpoints are chosen, and from which a verdict is believed
_GROWTH = 1.2  # of the record, from one verdict to the next
_EFFORT = 2.0
_WIDER = 1.02  # times the readings' range two verdicts ago. With less, the plant goes no farther.
_FAR = 1e15  # a limit that only makes exploring start gently
_ROOM = 0.5  # of the span of rest and the setpoints: the limit for exploring, where the user gave none
_UNBOUNDED_DRIVE = 0.5  # of the actions' range, where nothing says how far the plant may go


class Tuner:
    """`options` go to each `ft.run`.

    Attributes:
        agent: The latest that was judged.
        ends: (tracked, 2): the setpoints that it is for.
        reasons: Why it cannot be accepted, if anything is known against it.
    """

    def __init__(self, plant: WithSetpoints, agent_path: Path, options: dict[str, Any]) -> None:
        self._plant, self._path, self._options = plant, agent_path, options
        self._specification = specification = plant.specification
        self._open = [j for j in specification.tracked if np.isinf(specification.limits[j]).all()]
        limits = specification.limits.copy()
        limits[self._open] = -_FAR, _FAR
        self._explorer, self._tour = specification.planner(limits), Tour(plant)
        self._signals = self._explorer.signals
        self._due, self._phase = _FIRST_LOOK, ""
        self._passed = self._bounded = False
        self.agent: Planner | None = None
        self.ends, self._spans = specification.setpoints, [np.zeros(len(specification.tracked))] * 2
        self.reasons: list[str] = []
        self.confirmation: Confirmation | None = None
        self.runs: list[RunReport] = []
        self.say: Callable[[str], None] = lambda line: None

    @property
    def succeeded(self) -> bool:
        return self.confirmation is not None and not self.reasons

    def status(self) -> str:
        (observation, action), signals = self._plant.latest, self._signals
        if not (self._phase and len(observation)):
            return ""
        values = zip(signals.observations + signals.actions, (*observation, *action), strict=True)
        readings = ", ".join(f"{each.name} {value:.4g} {each.unit}".rstrip() for each, value in values)
        return f"{self._phase}, step {self._plant.steps:,}: {readings}"

    def tune(self, steps: int) -> None:
        """Until a controller is confirmed or `steps` are used up. A confirmation that has begun runs to its end."""
        while self._plant.steps < steps and not self.succeeded:
            self._explore(steps - self._plant.steps)
            if not len(self._explorer.experience.first):
                raise ValueError("No step came on time, so none was learned from. Choose a longer period")
            if not self._passed:
                self._judge()
            if self.agent is not None and not self.reasons:
                self._confirm(self.agent)

    def keep(self) -> None:
        """After an interruption, save an agent of all the steps so far."""
        if len(self._explorer.experience.first) and not self._passed:
            self._save(self._candidate()[0])

    def _run(self, phase: str, agent: Planner, **options: Any) -> RunReport:
        self._phase, safe = phase, self._specification.safe
        try:
            self.runs.append(run(agent, self._plant, safe_action=safe, **options, **self._options))
        except BaseException as error:
            self.runs += [error.report] if hasattr(error, "report") else []
            raise
        finally:
            self._phase = ""
        return self.runs[-1]

    def _explore(self, steps: int) -> None:
        specification, self._passed, self.confirmation = self._specification, False, None
        self._plant.schedule, self._plant.kept, self._bounded = self._tour, None, False
        self._explorer.signals = self._signals
        limits = specification.drive(_UNBOUNDED_DRIVE) if specification.is_unbounded else None
        self._run("Exploring", self._explorer, learn=True, steps=steps, limits=limits, until=self._has_passed)

    def _has_passed(self, explorer: Any) -> bool:
        """Called on the learner's thread, after each step."""
        if not self._bounded:
            self._bound_exploring()
        if explorer.steps >= self._due:
            before = self._plant.steps
            self._judge()
            # However fast the plant, the explorer gets half of the thread's time.
            self._due = max(math.ceil(_GROWTH * explorer.steps), 2 * self._plant.steps - before)
        return self._passed

    def _bound_exploring(self) -> None:
        """Keep near the setpoints. The run does not know these limits, so they never cut the action off."""
        self._bounded = True
        for j, ends in zip(self._specification.tracked, self._specification.setpoints, strict=True):
            if j in self._open and np.isfinite(ends).all():
                span = np.r_[ends, self._plant.rest[j]]
                low, high = span.min() - _ROOM * np.ptp(span), span.max() + _ROOM * np.ptp(span)
                self._explorer.signals = self._explorer.signals.changed([j], low=low, high=high)

    def _candidate(self) -> tuple[Planner, Array]:
        """An agent of all the steps so far, and the range of each tracked column in them."""
        specification, experience = self._specification, self._explorer.experience
        seen = np.quantile(experience.features[:, specification.tracked], [0.005, 0.995], axis=0).T
        # A verdict must cover each setpoint that was asked for, and nobody asked for the tuner's own probes.
        for k in np.flatnonzero(specification.chosen):
            for rows in (experience.features, experience.next_features):
                rows[:, specification.readings + k] = np.clip(rows[:, specification.readings + k], *seen[k])
        agent = specification.planner(specification.limits, experience)
        if agent.steps >= SETTINGS.fewest_steps:
            agent.improve(_EFFORT, agent.model())
        return agent, seen

    def _save(self, agent: Planner) -> None:
        self.agent = agent
        agent.save(self._path)

    def _judge(self) -> None:
        (agent, seen), chosen = self._candidate(), self._specification.chosen
        self.reasons = list(agent.verdict().reasons)
        self._save(agent)
        if agent.has_policy:
            self._tour.adapt(OperatingPoint(agent.simulated()[0]), seen)
        wanted, spans = self._tour.wanted, np.ptp(seen, axis=1)
        self.ends = np.where(chosen[:, None], np.clip(wanted, seen[:, :1], seen[:, 1:]), wanted)
        short = uncovered(wanted, seen).any(axis=1)
        for k in np.flatnonzero((short & ~chosen) | (np.ptp(self.ends, axis=1) == 0)):
            name = self._signals.observations[self._specification.tracked[k]].name
            self.reasons.append(
                f"So far {name} has only been from {seen[k, 0]:.4g} to {seen[k, 1]:.4g}. Allow a larger budget, "
                "or ask for setpoints within its reach."
            )
        widening, self._spans = (short & (spans > _WIDER * self._spans[0])).any(), [self._spans[1], spans]
        self._passed = not (self.reasons or widening) and agent.steps >= _FEWEST_STEPS
        news = (
            "the verdict passes" if self._passed else "widening the range" if widening else "gathering more"
        )
        news = self.reasons[0].partition(". ")[0].rstrip(".") if self.reasons else news.capitalize()
        self.say(f"After {agent.steps:,} steps: {news}.")

    def _confirm(self, agent: Planner) -> None:
        test = StepTest(agent, self._specification.tracked, self.ends)
        self.say(f"Confirming with setpoint steps, for {test.steps * self._specification.period:,.3g} s.")
        kept: list[tuple[Any, ...]] = []
        self._plant.schedule, self._plant.kept = test.schedule(), kept
        report = self._run("Confirming", agent, steps=test.steps, episodes=1)
        steps = [np.array(column) for column in zip(*kept, strict=True)]
        confirmation = test.judged(steps[0], bool(steps[4].any()), report.breaches)
        # The saved verdict takes in this trial, with the policy as it was tried.
        agent.improves = "never"
        for step in kept:
            agent.observe(*step)
        agent.reset()
        agent.improves = "steps"
        self.confirmation, self.reasons = confirmation, confirmation.reasons + agent.verdict().reasons
        self._save(agent)
        if self.reasons:
            self.say(f"Not accepted. {self.reasons[0]}")
            self._explorer.add_experience(*steps)
            self._due = math.ceil(_GROWTH * self._explorer.steps)
