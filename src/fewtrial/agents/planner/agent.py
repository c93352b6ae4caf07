"""The Planner agent: when to improve, and what the user can ask of it."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, ClassVar

import numpy as np
from threadpoolctl import ThreadpoolController

from fewtrial import archive
from fewtrial.agents.base import Agent, Angles
from fewtrial.agents.memory import History, Memory
from fewtrial.agents.planner import schedule
from fewtrial.agents.planner.experience import CAPACITY, ActionCodes, Experience, thinned
from fewtrial.agents.planner.features import FeatureMap
from fewtrial.agents.planner.model import Model
from fewtrial.agents.planner.questions import ModelError, Trajectory, held_out_error, simulate
from fewtrial.agents.planner.schedule import FEWEST_STEPS
from fewtrial.agents.planner.search import improved
from fewtrial.kernels.agent import LENGTH, RETURN, STEPS
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import LANES, aligned
from fewtrial.kernels.planner import agent as planner
from fewtrial.kernels.planner.agent import BEGUN, BEST, EXPLORER, IMPROVED_AT, NEXT_IMPROVEMENT, SEEN, STORED
from fewtrial.kernels.planner.policy import GATES, parameter_count
from fewtrial.kernels.random import generator
from fewtrial.options import one_of, real, whole

MAX_FEATURES = 64
MAX_PARAMETERS = 2000

_thread_pools = cache(ThreadpoolController)


class Planner(Agent):
    """Learns a model of the plant from its steps, and improves a small policy inside that model.

    Args:
        goal: The observation to reach and hold, with None for columns that do not matter. It takes the place
            of the observed rewards.
        reward: A function of observations (n, columns) and actions (n, entries) that returns n rewards. It
            takes the place of the observed rewards, and is not saved.
        improves: When the policy is improved: every so many "steps", only between "episodes", or "never"
            unless `improve` is called. It can be changed later.
        memory: `History` or `Reservoir`, where the state is partly hidden or actions are delayed.
        angles: The observation columns that wrap at 2 pi, or each one's whole turn, such as `{0: 360}`.
        seed: Fixes all of the agent's randomness.
    """

    state: planner.Plan
    _learner_kernels: ClassVar = {"choose": planner.choose, "learn": planner.learn}
    _scratch = ("limits", "categories", "z", "gates", "codes")
    _default_history = History(differences=2, actions=3, observations=0)

    def __init__(
        self,
        observation_space: Any,
        action_space: Any,
        *,
        goal: Sequence[float | None] | None = None,
        reward: Callable[[Array, Array], Array] | None = None,
        improves: str = "steps",
        memory: Memory | None = None,
        angles: Angles = (),
        seed: int | None = None,
    ) -> None:
        super().__init__(observation_space, action_space, seed, memory, angles)
        size = self.layout.feature_size
        if size > MAX_FEATURES:
            raise ValueError(f"The Planner takes up to {MAX_FEATURES} inputs, memory included, not {size}")
        if reward is not None and not callable(reward):
            raise TypeError(f"reward must be a function of observations and actions, not {reward!r}")
        if reward is not None and goal is not None:
            raise ValueError("Give the Planner a goal or a reward function, not both")
        self._codes, self.feature_map = ActionCodes(self.actions), FeatureMap(self)
        self._goal = None if goal is None else self.feature_map.goal(goal)
        if goal is not None:
            self.options["goal"] = [
                None if value is None or np.isnan(value) else float(value) for value in goal
            ]
        self._reward = reward
        if reward is not None:
            self.notes["reward_function"] = True
        parameters = parameter_count(size, self._codes.size)
        if parameters > MAX_PARAMETERS:
            raise ValueError(
                f"{size} inputs and {self.action_space} make a policy of {parameters:,} parameters; "
                f"the Planner's limit is {MAX_PARAMETERS:,}"
            )
        self.state = planner.Plan(
            limits=np.stack([self.actions.low, self.actions.high]),
            categories=self._codes.categories,
            scaling=np.stack([np.zeros(size), np.ones(size)]),
            weights=aligned((parameters, LANES), np.float32),
            noise=np.r_[1.0, np.zeros(self.actions.size)],
            random=generator(self.seed),
            transitions=np.zeros((CAPACITY, planner.FEATURES + 2 * size + self.actions.size)),
            counts=np.array([0, 0, 0, schedule.next_improvement(0), 0]),
            z=aligned((size, LANES), np.float32),
            gates=aligned((GATES, LANES), np.float32),
            codes=aligned((self._codes.size, LANES), np.float32),
            integer=self.actions.integer,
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
            self.state.transitions[: self.state.counts[STORED]].copy(), len(self.state.z)
        )

    @property
    def policy(self) -> tuple[Array, Array, Array]:
        """The best policy's centre, scale and weights (rows, 1 + features), as kernels/planner/policy.py uses them."""
        centre, scale = self.state.scaling.copy()
        return centre, scale, self.state.weights[:, BEST].astype(float).reshape(-1, len(centre) + 1)

    @property
    def has_policy(self) -> bool:
        return bool(self.state.counts[IMPROVED_AT])

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"instances": int(self.state.counts[STORED])}

    def advice(self) -> str | None:
        if self.steps < 500 or self.improves == "never":
            return None
        model = self.model()
        if model.action_surprise(model.states, model.codes.encode(model.experience.actions) + 1).min() > 100:
            return "An action never varies, or is a fixed function of the state, so its effect cannot be learned."
        if self.memory or model.follows_actions:
            return None
        return (
            "The Planner sees no effect of an action on the next observation. If the plant has a delay or "
            "hidden state, give it memory=ft.History()."
        )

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
        table = self.feature_map.table(
            observations, actions, rewards, next_observations, terminated, truncated
        )
        plan, added = self.state, len(table)
        table = np.vstack([plan.transitions[: plan.counts[STORED]], table])
        self._keep(table if len(table) < CAPACITY else thinned(table, len(plan.z), self._rng()))
        plan.counts[SEEN] += added
        plan.counts[NEXT_IMPROVEMENT] = schedule.next_improvement(plan.counts[SEEN])
        self.journal.counts[STEPS] += added

    def improve(self, effort: float = 1.0) -> None:
        """Refit the model and search it for a better policy, now. `effort` scales the length of the search."""
        self._improve(real("effort", effort, 0.01, 1000), wary=False)

    def model(self) -> Model:
        """The model of all the experience so far."""
        return self._fit(self.experience, np.random.default_rng(self.seed))

    def simulate(self, observation: Any, actions: Sequence[Any]) -> Trajectory:
        """The model's prediction of the observations that follow from these actions, with its uncertainty."""
        return simulate(self.model(), self.feature_map, observation, actions)

    def model_error(self, steps: int = 10) -> ModelError:
        """How wrong a model is, 1 to `steps` steps ahead, on stored experience that it was not fitted to."""
        fit = partial(self._fit, rng=np.random.default_rng(self.seed))
        return held_out_error(fit, self.experience, self.feature_map, whole("steps", steps, 1, 1000))

    def _fit(self, experience: Experience, rng: np.random.Generator) -> Model:
        if len(experience.rewards) < FEWEST_STEPS:
            raise ValueError(
                f"A model needs {FEWEST_STEPS} steps of experience; there are {len(experience.rewards)}"
            )
        reward = self._reward and partial(self.feature_map.reward, self._reward)
        return Model(experience, self._codes, self.feature_map.circles, self._goal, reward, rng)

    def _improve(self, effort: float, wary: bool) -> None:
        if self.notes.get("reward_function") and self._reward is None:
            raise ValueError(
                "This Planner was built with a reward function; load it with ft.load(path, reward=...)"
            )
        plan, rng = self.state, self._rng()
        # The matrices are small: further threads would only spin, and change the rounding.
        with _thread_pools().limit(limits=1):
            model = self._fit(self.experience, rng)
            horizon = schedule.horizon(self.journal.episodes[: self.episodes + 1, LENGTH])
            best, explorer = self._policies_in(model)
            policies = improved(model, horizon, best, explorer, effort, wary, rng)
        seen = plan.counts[SEEN]
        weights = plan.weights.copy()
        weights[:, BEST], weights[:, EXPLORER] = policies
        # One assignment, so that an interrupt cannot leave a policy with another's scaling.
        self._replace_state(
            plan._replace(
                scaling=np.stack([model.coordinates.centre, model.coordinates.scale]),
                weights=weights,
                noise=np.r_[schedule.noise(seen, self.actions.categorical), plan.noise[1:]],
                random=rng.integers(2**64, size=1, dtype=np.uint64),
            )
        )
        plan.counts[IMPROVED_AT], plan.counts[NEXT_IMPROVEMENT] = seen, schedule.next_improvement(seen)

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.state.random.item(), self.state.counts.item(SEEN)])

    def _policies_in(self, model: Model) -> Array:
        """The best and the exploring policy, rewritten for a new model's coordinates."""
        centre, scale = self.state.scaling
        forms = self.state.weights[:, [BEST, EXPLORER]].T.astype(float).reshape(2, -1, len(centre) + 1)
        forms[..., 0] += forms[..., 1:] @ ((model.coordinates.centre - centre) / scale)
        forms[..., 1:] *= model.coordinates.scale / scale
        return np.clip(forms, -1e4, 1e4).reshape(2, -1)

    def _keep(self, table: Array) -> None:
        self.state.transitions[: len(table)], self.state.transitions[len(table) :] = table, 0
        self.state.counts[STORED] = len(table)

    def _grown(self) -> planner.Plan:
        plan = self.state
        if plan.counts[STORED] == CAPACITY:
            self._keep(thinned(plan.transitions, len(plan.z), self._rng()))
        return plan

    def _reflect(self) -> None:
        counts = self.state.counts
        if self.improves == "never" or (self.improves == "episodes" and counts[BEGUN]):
            return
        seen, returns = counts[SEEN], self.journal.episodes[: self.episodes, RETURN]
        news = not counts[BEGUN] and schedule.is_news(seen - counts[IMPROVED_AT], seen, returns)
        if news or seen >= counts[NEXT_IMPROVEMENT]:
            self._improve(schedule.effort(seen), wary=seen > schedule.WARY_FROM)

    def _cut_episode(self) -> None:
        self.state.counts[BEGUN] = 0
        self._reflect()

    def _check_loaded(self) -> None:
        plan = self.state
        archive.require_range("the count of transitions", plan.counts[STORED], 0, CAPACITY - 1)
        archive.require_range("a count of steps", plan.counts, 0, 2**62)
        archive.require_range("the noise", plan.noise if self.actions.categorical else plan.noise[0], 0, 1)
        archive.require_range("a column's scale", plan.scaling[1], 5e-324, np.inf)
        archive.require_range("a stored value", plan.transitions, -1e100, 1e100)
        if not all(
            np.isfinite(array).all() for array in (plan.scaling, plan.weights, plan.transitions, plan.noise)
        ):
            raise ValueError("it holds an infinite value")
