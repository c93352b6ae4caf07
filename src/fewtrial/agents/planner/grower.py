"""How a Planner outgrows its first form: it finds angles that it was not told of, and it grows networks."""

from dataclasses import replace
from typing import Any

import numpy as np

from fewtrial.agents.planner import angles
from fewtrial.agents.planner.composer import Composer
from fewtrial.agents.planner.exploration import Excitation
from fewtrial.agents.planner.growth import growing
from fewtrial.agents.planner.improvement import untrained
from fewtrial.agents.planner.policy import Policy
from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.agents.planner.storage import Learned
from fewtrial.kernels.journal import EARLY_STEPS
from fewtrial.kernels.planner import agent as planner
from fewtrial.kernels.planner.agent import BEGUN, IMPROVED_AT, NEXT_IMPROVEMENT, SEEN
from fewtrial.kernels.planner.policy import parameter_count
from fewtrial.models.angles import Embedding
from fewtrial.models.identification import MAX_FEATURES
from fewtrial.models.model import Model
from fewtrial.threads import one_thread

MAX_PARAMETERS = 2000


class Grower(Composer):
    _examined: tuple[Any, Model] | None  # the last thorough model, and what it was of

    def _growing(self, new: int, scheduled: bool, rng: np.random.Generator) -> Model | None:
        """The model with its flexible part, if the Planner has grown or is to do so now."""
        model, age = self._saved.model, int(self.state.counts[SEEN]) - self._saved.since
        if self._saved.grown is None:
            able = (
                scheduled
                and growing.is_due(self._saved.policy, age)
                and not (self.memory or "limits" in self.options)
            )
            if model is None or not able:
                return None
            return growing.with_networks(self.task(model, whole=True), self._saved.policy, new, age, rng)
        assert model and model.flexible
        experience, flexible = self._sound_experience(), model.flexible
        if new:
            flexible = flexible.compared(
                model, experience.take(slice(-new - 200, None)).record(model.embedding.size), new
            )
        if len(experience.rewards) >= 3 * model.steps:
            before, model = model, self._identified(experience, "quick", rng)
            if not np.array_equal(before.coordinates.channels, model.coordinates.channels):
                flexible = replace(flexible, errors=np.zeros((3, 0)))
        return replace(model, flexible=flexible)

    def _improve_grown(self, model: Model, effort: float, rng: np.random.Generator) -> None:
        counts, saved = self.state.counts, self._saved
        seen = int(counts[SEEN])
        self._enlarge(growing.SETTINGS.capacity)
        task = self.task(model, whole=True)
        self._adopt_grown(*growing.improved(task, saved.grown, saved.policy, seen, effort, rng), rng)
        counts[IMPROVED_AT], counts[NEXT_IMPROVEMENT] = seen, growing.next_improvement(seen)
        self._take_turns()

    def _take_turns(self) -> None:
        """Between exploring and testing, once an episode has ended or has gone on for long."""
        (policy, _, model, *_, grown), counts = self._saved, self.state.counts
        least = growing.SETTINGS.longest_turn if counts[BEGUN] else growing.SETTINGS.turn
        if model and grown and counts[SEEN] - grown.trials.began >= least:
            with one_thread():
                turn = growing.next_turn(self.task(model, whole=True), grown, policy, int(counts[SEEN]))
            self._adopt_grown(model, *turn, self._rng())

    def _adopt_grown(
        self, model: Model, grown: growing.Grown, policy: Policy, rng: np.random.Generator
    ) -> None:
        noise = Excitation(grown.noise(rng) / (2 if self._codes.categorical else 1))
        self._adopt(Learned(policy, 0.0, model, (), self._saved.since, grown=grown), noise, rng)

    def _find_angles(self, new: int) -> bool:
        """Take any columns that have shown themselves to be angles as such, and forget the policy if there are."""
        seen = int(self.state.counts[SEEN])
        # A reward function expects the angles as they come, and a review of the early steps needs them so.
        if (
            not EARLY_STEPS < seen <= SETTINGS.angles_until
            or self.memory
            or self._aim.reward
            or self._aim.track
        ):
            return False
        embedding, experience = Embedding(self.signals), self._sound_experience()
        plain = {
            int(embedding.column[j]): j
            for j, each in enumerate(self.signals.observations)
            if each.role == "measured" and not each.turn and each.low is None and each.high is None
        }
        found = angles.wrapping(experience, list(plain))
        if not found and any(seen - new < step <= seen for step in SETTINGS.angle_looks):
            # A goal several turns away is not the same as one nearby.
            free = [i for i, j in plain.items() if j not in self._aim.targets]
            found = angles.turning(experience, self._codes.encode(experience.actions), free) if free else []
        features = self.layout.feature_size + len(found)
        if (
            not found
            or features > MAX_FEATURES
            or parameter_count(features, self._codes.size) > MAX_PARAMETERS
        ):
            return False
        table, stored, before = self.state.transitions, self.experience, embedding
        self._take_as_angles([plain[i] for i in found])
        after = Embedding(self.signals)
        parts = [
            after.features(before.observations(each)) for each in (stored.features, stored.next_features)
        ]
        rows = np.column_stack(
            [table[: len(parts[0]), : planner.FEATURES], parts[0], stored.actions, parts[1]]
        )
        self._replace_state(
            self._plan(
                self._saved._replace(
                    policy=untrained(features, self._rest()), model=None, verdict=None, grown=None
                ),
                transitions=np.pad(rows, ((0, len(table) - len(rows)), (0, 0))),
                excitation=np.pad(self.state.excitation, ((0, 0), (0, len(found)))),
                random=self.state.random,
                counts=self.state.counts,
            )
        )
        self._examined = None
        return True
