"""How a Planner learns: it stores steps, and from time to time composes a model, a task and a search."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fewtrial.agents.base import Angles
from fewtrial.agents.memory import History, Memory, Reservoir
from fewtrial.agents.planner import aim, exploration, schedule
from fewtrial.agents.planner.change import first_changed
from fewtrial.agents.planner.experience import CAPACITY, Experience, recorded_table
from fewtrial.agents.planner.grower import MAX_PARAMETERS, Grower
from fewtrial.agents.planner.improvement import Improvement, untrained
from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.agents.planner.storage import Learned
from fewtrial.agents.planner.tracking import tracked_pairs
from fewtrial.kernels.agent import LENGTH, RETURN, STEPS
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.planner import agent as planner
from fewtrial.kernels.planner.agent import BEGUN, IMPROVED_AT, LEVEL, NEXT_IMPROVEMENT, SEEN, STORED
from fewtrial.kernels.planner.policy import parameter_count
from fewtrial.kernels.random import generator
from fewtrial.models.angles import Embedding
from fewtrial.models.codes import ActionCodes
from fewtrial.models.identification import MAX_FEATURES
from fewtrial.models.model import Model
from fewtrial.options import one_of, real
from fewtrial.signals import Signals
from fewtrial.threads import one_thread

NO_REWARD_FUNCTION = "This Planner was built with a reward function; load it with ft.load(path, reward=...)"


class Learner(Grower):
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
        if not isinstance(signals, Signals | None):
            raise TypeError(f"signals must be an ft.Signals, not {signals!r:.80}")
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
        self._examined = None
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

    def _whole_returns(self, since: int) -> Array:
        """Of the episodes after that step which were not cut short."""
        lengths = self.lengths
        whole = self.terminations | (lengths == lengths.max(initial=0))
        return self.returns[whole & (np.cumsum(lengths) - lengths >= since)]

    @property
    def _parameters(self) -> int:
        """Of a gated law on the features."""
        return parameter_count(self.layout.feature_size, self._codes.size)

    @property
    def _lacks_reward(self) -> bool:
        """A file cannot hold the user's function."""
        return bool(self.notes.get("reward_function")) and self._aim.reward is None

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
        if self._lacks_reward:
            raise ValueError(NO_REWARD_FUNCTION)
        counts, rng = self.state.counts, self._rng()
        seen, new = int(counts[SEEN]), int(counts[SEEN] - counts[IMPROVED_AT])
        with one_thread():
            if effort is None and self._find_angles(new):
                new = 0
            if self._saved.grown and model and not model.flexible:
                raise ValueError(
                    "This Planner has grown networks, so it can only search a model that has them too"
                )
            if grown := (self._saved.grown and model) if model else self._growing(new, effort is None, rng):
                return self._improve_grown(grown, effort or 1.0, rng)
            since = self._saved.since if model else self._give_way(new)
            experience, age = self._sound_experience(), seen - since
            tracked = self._find_tracking(experience)
            if model is None or (isinstance(self.memory, Reservoir) and not self._aim.track):
                model = self._identified(
                    experience, "least" if self._limited and age < 30 else "quick", rng, not self._aim.track
                )
            task = self.task(model, experience)
            stage = schedule.Stage(
                age,
                effort or schedule.effort(age, self._parameters, self._aim.reward is not None),
                effort is None and age > SETTINGS.wary_from,
                task.failed_within(new),
                not self._aim.is_declared and schedule.is_setback(self._whole_returns(since)),
            )
            improvement = Improvement(
                task,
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

    def _reflect(self) -> None:
        counts = self.state.counts
        if not counts[BEGUN] and counts[STORED]:
            lengths = self.journal.episodes[:, LENGTH]
            last = self.state.transitions[counts[STORED] - 1]
            sign = 1 if last[planner.TERMINATED] > 0 else -1
            last[planner.TERMINATED] = sign * max(lengths[self.episodes] or lengths[self.episodes - 1], 1)
        if self.improves == "never" or (self.improves == "episodes" and counts[BEGUN]):
            return
        seen, returns = counts[SEEN], self.journal.episodes[: self.episodes, RETURN]
        news = not (counts[BEGUN] or self._saved.grown) and schedule.is_news(
            seen - counts[IMPROVED_AT], seen - self._saved.since, returns
        )
        if news or seen >= counts[NEXT_IMPROVEMENT]:
            self._improve(None)
        else:
            self._take_turns()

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
