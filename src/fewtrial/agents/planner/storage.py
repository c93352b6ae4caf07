"""What a Planner keeps: its steps, its policy as the kernels take it, and all that goes into its file."""

from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from fewtrial import archive, plain
from fewtrial.agents.base import Agent
from fewtrial.agents.memory import History
from fewtrial.agents.planner import aim
from fewtrial.agents.planner.experience import CAPACITY, KEPT, LATEST, STRETCH, Experience
from fewtrial.agents.planner.growth.growing import Grown
from fewtrial.agents.planner.growth.settings import SETTINGS
from fewtrial.agents.planner.policy import Policy
from fewtrial.agents.planner.verdict import Verdict
from fewtrial.kernels import tape
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import LANES, aligned
from fewtrial.kernels.planner import agent as planner
from fewtrial.kernels.planner.agent import SEEN, STORED
from fewtrial.kernels.planner.policy import UNITS
from fewtrial.models.codes import ActionCodes
from fewtrial.models.equations import MAX_DELAY
from fewtrial.models.model import Model
from fewtrial.models.soundness import check_model


class Learned(NamedTuple):
    """What is saved beside the arrays."""

    policy: Policy
    longest_hold: float
    model: Model | None  # of the last improvement
    tracked: tuple[tuple[int, ...], ...]  # pairs of columns, as the rewards have shown them
    since: int = 0  # the count of steps when the plant last changed
    simulated: Policy | None = None  # the best policy with a stand-in for the user's History, if there is one
    verdict: Verdict | None = None  # if one has been asked for
    grown: Grown | None = None


class Keeper(Agent):
    _aim: aim.Aim
    _codes: ActionCodes
    _saved: Learned
    state: planner.Plan
    _learner_kernels: ClassVar = {"choose": planner.choose, "learn": planner.learn}
    _scratch = ("limits", "scaling", "law", "nudged", "cells", "gates")
    _default_history = History(differences=2, actions=3, observations=0)

    @property
    def experience(self) -> Experience:
        """A copy of the stored transitions."""
        return Experience.from_table(
            self.state.transitions[: self.state.counts[STORED]].copy(), self.layout.feature_size
        )

    @property
    def best_policy(self) -> Policy:
        return self._saved.policy.variants([planner.BEST])

    @property
    def codes(self) -> ActionCodes:
        return self._codes

    @property
    def has_policy(self) -> bool:
        return self._saved.policy.kind != "none"

    @property
    def remembers(self) -> bool:
        return super().remembers or self._saved.policy.has_state

    @property
    def tape_size(self) -> int:
        return tape.RING + tape.LENGTH * (self.layout.feature_size + self.actions.size) + self._most_cells

    @property
    def _most_cells(self) -> int:
        features, entries = self.layout.feature_size, min(self.actions.size, 8)
        return 200 + 24 * features + (MAX_DELAY + 20) * (2 * entries + min(features, 4))

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"instances": int(self.state.counts[STORED])}

    def _plan(self, learned: Learned, **kept: Array) -> planner.Plan:
        """The kernels' state for a policy."""
        self._saved, policy = learned, learned.policy
        cells = aligned((policy.cells, LANES), np.float32)
        cells[0] = 1
        return planner.Plan(
            limits=np.stack([self.actions.low, self.actions.high]),
            scaling=np.ascontiguousarray(policy.scaling),
            law=policy.law(self._codes, self.actions.integer),
            nudged=np.ascontiguousarray(policy.nudged),
            cells=cells,
            gates=aligned((2 * UNITS, LANES), np.float32),
            longest_hold=float(learned.longest_hold),
            stamp=policy.stamp,
            integer=self.actions.integer,
            **kept,
        )

    def _learning_state(self) -> planner.Table:
        return planner.Table(self.state.transitions, self.state.counts)

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.state.random.item(), self.state.counts.item(SEEN)])

    def _keep(self, table: Array) -> None:
        if len(table) >= (capacity := len(self.state.transitions)):
            model, latest = self._saved.model, int(LATEST * capacity)
            steps = Experience.from_table(table[:-latest], self.layout.feature_size)
            lagging = model is None or model.dynamics.hidden or model.dynamics.has_lags
            kept = steps.kept(int(KEPT * capacity) - latest, STRETCH if lagging else 1, self._rng())
            table = np.vstack([table[:-latest][kept], table[-latest:]])
        self.state.transitions[: len(table)], self.state.transitions[len(table) :] = table, 0
        self.state.counts[STORED] = len(table)

    def _grown(self) -> planner.Plan:
        if self.state.counts[STORED] == len(self.state.transitions):
            self._keep(self.state.transitions)
        return self.state

    def _resize_for(self, stored: archive.Arrays) -> None:
        archive.require_range("the table's length", len(stored["transitions"]), CAPACITY, SETTINGS.capacity)
        self._enlarge(len(stored["transitions"]))

    def _enlarge(self, capacity: int) -> None:
        if more := capacity - len(table := self.state.transitions):
            self._replace_state(self.state._replace(transitions=np.pad(table, ((0, more), (0, 0)))))

    @classmethod
    def _built(cls, *both_spaces: Any, **options: Any) -> Self:
        for name in {"track", "limits"} & set(options):  # JSON's keys are text
            options[name] = {int(j): value for j, value in options[name].items()}
        return super()._built(*both_spaces, **options)

    def _learned(self) -> dict[str, Any]:
        return {"learned": plain.to_plain(self._saved)}

    def _restore(self, metadata: dict[str, Any]) -> None:
        learned, size = plain.from_plain(Learned, metadata["learned"]), self.layout.feature_size
        for policy in filter(None, (learned.policy, learned.simulated)):
            policy.check(size, self._codes.size, self._most_cells, self._codes.categorical)
        archive.require_range("the last change", learned.since, 0, self.state.counts[SEEN])
        archive.require_range("the longest hold", learned.longest_hold, 0, 2**62)
        if learned.model is not None:
            check_model(learned.model)
            if learned.model.embedding.size > size or learned.model.codes.size != self._codes.size:
                raise ValueError("its model does not match its spaces")
        if learned.grown:
            if (
                learned.model is None
                or learned.model.flexible is None
                or learned.model.embedding.size != size
            ):
                raise ValueError("its networks lack their model")
            learned.grown.check(size, self._codes.size, self.state.counts[SEEN])
        if learned.tracked:
            self._aim = replace(
                self._aim, track={self.signals.column(j): self.signals.column(k) for j, k in learned.tracked}
            )
        kept = {name: getattr(self.state, name) for name in ("excitation", "random", "transitions", "counts")}
        self._replace_state(self._plan(learned, **kept))

    def _check_loaded(self) -> None:
        plan, context = self.state, self._controller.context
        archive.require_range("the count of transitions", plan.counts[STORED], 0, len(plan.transitions) - 1)
        archive.require_range(
            "a count of steps",
            np.r_[plan.counts, context.trail[context.tape_start :][: tape.STAMP]],
            0,
            2**62,
        )
        archive.require_range(
            "the noise",
            plan.excitation[: 1 + self._codes.categorical],
            0,
            1 if self._codes.categorical else 1e9,
        )
        archive.require_range("a stored value", plan.transitions, -1e100, 1e100)
        archive.require_range("the noise", plan.excitation, -1e100, 1e100)
