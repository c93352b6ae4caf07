"""The Planner agent: it stores steps, and from time to time composes a model, a task and a search."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fewtrial import archive, plain
from fewtrial.agents.base import Agent, Angles
from fewtrial.agents.memory import History, Memory, Reservoir
from fewtrial.agents.planner import aim, exploration, gated, schedule
from fewtrial.agents.planner.change import first_changed
from fewtrial.agents.planner.checks.judging import judge
from fewtrial.agents.planner.evidence import ControlEvidence, gathered
from fewtrial.agents.planner.experience import CAPACITY, KEPT, STRETCH, Experience, recorded_table
from fewtrial.agents.planner.exploration import Excitation
from fewtrial.agents.planner.improvement import Improvement, untrained
from fewtrial.agents.planner.loops.linearisation import open_loop
from fewtrial.agents.planner.loops.margins import Margins
from fewtrial.agents.planner.policy import Policy
from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.agents.planner.task import Task
from fewtrial.agents.planner.tracking import tracked_pairs
from fewtrial.agents.planner.verdict import Verdict
from fewtrial.kernels import tape
from fewtrial.kernels.agent import LENGTH, RETURN, STEPS
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import LANES, aligned
from fewtrial.kernels.planner import agent as planner
from fewtrial.kernels.planner.agent import BEGUN, IMPROVED_AT, LEVEL, NEXT_IMPROVEMENT, SEEN, STORED
from fewtrial.kernels.planner.policy import GATES, parameter_count
from fewtrial.kernels.random import generator
from fewtrial.models.angles import Embedding
from fewtrial.models.codes import ActionCodes
from fewtrial.models.equations import MAX_DELAY
from fewtrial.models.identification import MAX_FEATURES, identified
from fewtrial.models.model import Model, Trajectory
from fewtrial.models.soundness import check_model
from fewtrial.models.validation import ModelError, held_out_error
from fewtrial.options import one_of, real, whole
from fewtrial.signals import Signal, Signals
from fewtrial.threads import one_thread

MAX_PARAMETERS = 2000
MAX_SIMULATED = 10_000


class Learned(NamedTuple):
    """What is saved beside the arrays."""

    policy: Policy
    longest_hold: float
    model: Model | None  # of the last improvement
    tracked: tuple[tuple[int, ...], ...]  # pairs of columns, as the rewards have shown them
    since: int = 0  # the count of steps when the plant last changed
    simulated: Policy | None = None  # the best policy with a stand-in for the user's History, if there is one
    verdict: Verdict | None = None  # if one has been asked for


class Planner(Agent):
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

    state: planner.Plan
    _learner_kernels: ClassVar = {"choose": planner.choose, "learn": planner.learn}
    _scratch = ("limits", "scaling", "law", "nudged", "cells", "gates")
    _default_history = History(differences=2, actions=3, observations=0)

    def __init__(
        self,
        observation_space: Any,
        action_space: Any,
        *,
        goal: Sequence[float | None] | None = None,
        track: Mapping[int, int] | None = None,
        reward: Callable[[Array, Array], Array] | None = None,
        limits: aim.Limits | None = None,
        disturbances: Sequence[int] = (),
        termination: str | None = None,
        smoothness: float = 1.0,
        improves: str = "steps",
        memory: Memory | None = None,
        angles: Angles = (),
        signals: Signals | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(observation_space, action_space, seed, memory, angles)
        size, actions = self.layout.feature_size, self.actions
        if size > MAX_FEATURES:
            raise ValueError(f"The Planner takes up to {MAX_FEATURES} inputs, memory included, not {size}")
        turns, self.signals = self.signals.turns, signals or self.signals
        for j in range(self.observations.size):  # the features were laid out by `angles`, so those count
            self.signals = self.signals.changed([j], turn=turns.get(j))
        self._aim, self.signals, options = aim.declared(
            self.signals, goal, track, limits, disturbances, reward, termination, smoothness
        )
        self.options |= options
        if reward is not None:
            self.notes["reward_function"] = True
        # To follow a setpoint, whole-number actions count as levels, such as a relay's off and on.
        self._codes = ActionCodes.of(actions.low, actions.high, actions.categorical and not track)
        if (parameters := parameter_count(size, self._codes.size)) > MAX_PARAMETERS:
            raise ValueError(
                f"{size} inputs and {self.action_space} make a policy of {parameters:,} parameters; "
                f"the Planner's limit is {MAX_PARAMETERS:,}"
            )
        self._limited = "limits" in options and not self._codes.categorical
        excitation = np.zeros((3, actions.size + size))
        excitation[LEVEL, : actions.size] = (
            max(exploration.gentle(0, None), self._least_step) if self._limited else 1.0
        )
        self._saved = Learned(untrained(size, self._rest()), 0.0, None, ())
        self._examined: tuple[Any, Model] | None = None
        self.state = self._plan(
            self._saved._replace(
                longest_hold=(1.5 if self._limited else 15.0) * bool(track or self._limited)
            ),
            excitation=excitation,
            random=generator(self.seed),
            transitions=np.zeros((CAPACITY, planner.FEATURES + 2 * size + actions.size)),
            counts=np.array([0, 0, 0, 4 if self._limited else schedule.next_improvement(0), 0]),
        )
        self.improves = improves

    @property
    def improves(self) -> str:
        return self.options["improves"]

    @improves.setter
    def improves(self, when: str) -> None:
        self.options["improves"] = one_of("value of improves", when, ("steps", "episodes", "never"))
        counts = self.state.counts
        counts[NEXT_IMPROVEMENT] = max(counts[NEXT_IMPROVEMENT], counts[SEEN] + 1)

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
    def policy(self) -> tuple[Array, Array, Array]:
        """The features' centre and scale, and the best gated law's weights (rows, 1 + inputs). A regulator has no rows."""
        best = self.best_policy
        return *best.scaling.copy(), best.gated.reshape(-1, 1 + best.inputs)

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

    def advice(self) -> str | None:
        if self.steps < 500 or self.improves == "never":
            return None
        model = self._saved.model or self.model()
        if model.habit.spread.max() < 0.01 and not model.dynamics.has_lags:
            return "An action never varies, or is a fixed function of the state, so its effect cannot be learned."
        if model.dynamics.used_taps or self.task(model).rewards_actions:
            return None
        return f"The Planner sees no effect of any action within {MAX_DELAY} steps. Check the actuator, or choose a longer period."

    def add_experience(
        self,
        observations: Array,
        actions: Array,
        rewards: Array,
        next_observations: Array,
        terminated: Array,
        truncated: Array,
    ) -> None:
        """Store many recorded transitions, one to a row, without improving. They start a new episode."""
        table = recorded_table(self, observations, actions, rewards, next_observations, terminated, truncated)
        plan = self.state
        self._keep(np.vstack([plan.transitions[: plan.counts[STORED]], table]))
        plan.counts[SEEN] += len(table)
        plan.counts[NEXT_IMPROVEMENT] = schedule.next_improvement(plan.counts[SEEN], self._limited)
        self.journal.counts[STEPS] += len(table)

    def improve(self, effort: float = 1.0, model: Model | None = None) -> None:
        """Refit the model, or take this one of the same columns, and search it for a better policy, now.

        `effort` scales the length of the search.
        """
        self._require_steps(SETTINGS.fewest_steps)
        if model and (model.embedding.size, model.codes.size) != (
            Embedding(self.signals).size,
            self._codes.size,
        ):
            raise ValueError("That model has other columns than this Planner; setpoints count as columns")
        self._improve(real("effort", effort, 0.01, 1000), model)

    def postpone(self, steps: int) -> None:
        """Let the next improvement wait for so many more steps, which have been taken but not yet observed."""
        counts = self.state.counts
        counts[NEXT_IMPROVEMENT] = max(counts[NEXT_IMPROVEMENT], counts[SEEN] + steps)

    def model(self) -> Model:
        """The model of all the experience so far."""
        counts, last = self.state.counts, self._saved.model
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

    def task(self, model: Model) -> Task:
        """What the agent is after, in a model's coordinates."""
        return Task(
            model, self._aim, self._sound_experience(), self.journal.episodes[: self.episodes + 1, LENGTH]
        )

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
            with one_thread():
                kept = judge(self) if self.has_policy else Verdict.untrained(self.steps)
            self._saved = self._saved._replace(verdict=kept)
        return kept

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

    def _require_steps(self, fewest: int) -> None:
        if (stored := self.state.counts[STORED]) < fewest:
            raise ValueError(f"A model needs {fewest} steps of experience; there are {stored}")

    def _sound_experience(self) -> Experience:
        return self.experience.without_wild(Embedding(self.signals).size)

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

    def _on_safe_action(self) -> None:
        if self._limited and not self.has_policy:
            policy, kept = (
                untrained(self.layout.feature_size, self._rest()),
                ("excitation", "random", "transitions", "counts"),
            )
            self._replace_state(
                self._plan(
                    self._saved._replace(policy=policy), **{name: getattr(self.state, name) for name in kept}
                )
            )

    def _improve(self, effort: float | None, model: Model | None = None) -> None:
        """Without an `effort`, this is a scheduled improvement."""
        if self.notes.get("reward_function") and self._aim.reward is None:
            raise ValueError(
                "This Planner was built with a reward function; load it with ft.load(path, reward=...)"
            )
        counts, rng = self.state.counts, self._rng()
        seen, new = int(counts[SEEN]), int(counts[SEEN] - counts[IMPROVED_AT])
        with one_thread():
            since = self._saved.since if model else self._give_way(new)
            experience, age = self._sound_experience(), seen - since
            tracked = self._find_tracking(experience)
            if model is None or (isinstance(self.memory, Reservoir) and not self._aim.track):
                model = self._identified(
                    experience, "least" if self._limited and age < 30 else "quick", rng, not self._aim.track
                )
            stage = schedule.Stage(
                age,
                effort or schedule.effort(age),
                effort is None and age > SETTINGS.wary_from,
                bool(experience.terminated[-new:].any()),
            )
            improvement = Improvement(
                self.task(model),
                self._saved.policy,
                self.memory,
                self.actions.integer,
                self._rest(),
                stage,
                rng,
            )
            policy, excitation = improvement.result()
        if policy.cells > self._most_cells:
            raise ValueError(
                f"The plant's dead times make a policy of {policy.cells:,} numbers; choose a longer period"
            )
        simulated = improvement.simulated if isinstance(self.memory, History) else None
        self._adopt(
            Learned(policy, excitation.longest_hold, model, tracked, since, simulated), excitation, rng
        )
        self.signals = aim.with_known_setpoints(
            self._aim, self.signals, Embedding(self.signals).observations(experience.features)
        )
        counts[IMPROVED_AT], counts[NEXT_IMPROVEMENT] = (
            seen,
            since + schedule.next_improvement(age, self._limited),
        )

    def _give_way(self, new: int) -> int:
        """Drop the steps of a plant that has since changed. Returns the count of steps at the last such change."""
        model, experience = self._saved.model, self.experience
        first = None if model is None else first_changed(model, experience, new)
        if first is None:
            return self._saved.since
        # Where episodes begin and what terminates them is the task's, and still holds.
        kept = np.arange(len(experience.first)) >= first
        for marked in (experience.first, experience.terminated):
            kept[np.flatnonzero(marked)[-5:]] = True
        self._keep(self.state.transitions[: len(kept)][kept])
        return int(self.state.counts[SEEN]) - (len(kept) - first)

    def _find_tracking(self, experience: Experience) -> tuple[tuple[int, int], ...]:
        if {"goal", "track"} & set(self.options) or self._aim.reward or self._codes.categorical:
            return ()
        candidates = [j for j, each in enumerate(self.signals.observations) if each.role != "disturbance"]
        self._follow(tracked := tuple(tracked_pairs(experience, Embedding(self.signals), candidates).items()))
        return tracked

    def _follow(self, tracked: Any) -> None:
        self._aim, self.signals = aim.following(self._aim, self.signals, dict(tracked))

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
            gates=aligned((GATES, LANES), np.float32),
            longest_hold=float(learned.longest_hold),
            stamp=policy.stamp,
            integer=self.actions.integer,
            **kept,
        )

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.state.random.item(), self.state.counts.item(SEEN)])

    def _keep(self, table: Array) -> None:
        if len(table) >= CAPACITY:
            model, steps = self._saved.model, Experience.from_table(table, self.layout.feature_size)
            lagging = model is None or model.dynamics.hidden or model.dynamics.has_lags
            table = table[steps.kept(KEPT, STRETCH if lagging else 1, self._rng())]
        self.state.transitions[: len(table)], self.state.transitions[len(table) :] = table, 0
        self.state.counts[STORED] = len(table)

    def _grown(self) -> planner.Plan:
        if self.state.counts[STORED] == CAPACITY:
            self._keep(self.state.transitions)
        return self.state

    def _reflect(self) -> None:
        counts = self.state.counts
        if self.improves == "never" or (self.improves == "episodes" and counts[BEGUN]):
            return
        seen, returns = counts[SEEN], self.journal.episodes[: self.episodes, RETURN]
        news = not counts[BEGUN] and schedule.is_news(
            seen - counts[IMPROVED_AT], seen - self._saved.since, returns
        )
        if news or seen >= counts[NEXT_IMPROVEMENT]:
            self._improve(None)

    def _cut_episode(self) -> None:
        self.state.counts[BEGUN] = 0
        self._reflect()

    def _unlearn(self) -> None:
        super()._unlearn()
        self._follow(self.options.get("track", {}))
        self._saved, self._examined = (
            Learned(untrained(self.layout.feature_size, self._rest()), self.state.longest_hold, None, ()),
            None,
        )

    @classmethod
    def _built(cls, *both_spaces: Any, **options: Any) -> "Planner":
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
        if learned.tracked:
            self._aim = replace(
                self._aim, track={self.signals.column(j): self.signals.column(k) for j, k in learned.tracked}
            )
        kept = {name: getattr(self.state, name) for name in ("excitation", "random", "transitions", "counts")}
        self._replace_state(self._plan(learned, **kept))

    def _check_loaded(self) -> None:
        plan, context = self.state, self._controller.context
        archive.require_range("the count of transitions", plan.counts[STORED], 0, CAPACITY - 1)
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
