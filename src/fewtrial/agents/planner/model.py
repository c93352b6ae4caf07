"""The Planner's model of a plant: a Gaussian mixture over the states, and sparse laws built on it.

The mixture says how unfamiliar a state is. Its components also gate local laws, which compete with global
products of state and action to explain the dynamics and the reward.
"""

import copy
from collections.abc import Callable

import numpy as np

from fewtrial.agents.planner.coordinates import Coordinates
from fewtrial.agents.planner.experience import ActionCodes, Experience
from fewtrial.agents.planner.outcomes import Reward, fit_bonus, fit_ending, fit_reward, worth_of_endings
from fewtrial.agents.planner.regression import Basis, Fit, Term, fit_sparse
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import LANES, aligned
from fewtrial.kernels.mixture import state as mixture_state
from fewtrial.kernels.mixture.learning import learn_rows
from fewtrial.kernels.planner import rollout
from fewtrial.kernels.planner.policy import GATES, parameter_count

# Rewards for a model's standardised states and action codes, one to a row.
RewardOfStates = Callable[["Model", Array, Array], Array]

COMPONENTS = 6
MEMBERS = 16
MARGIN = 0.3  # how far the model's box reaches beyond the data, as a share of its range
SHOCKS = 1024
POOLED = 4  # steps
SMOOTH = 0.1  # a correlation of successive residuals above which they are not mostly noise


class Model:
    """Fitted afresh from the experience at each improvement, so it never needs saving.

    Args:
        circles: The pairs of features that are known to be an angle's cosine and sine.
        goal: A value for each feature, NaN where it does not matter. Closeness to it is then the reward.
        reward: The user's reward function, if there is one.
    """

    def __init__(
        self,
        experience: Experience,
        codes: ActionCodes,
        circles: list[tuple[int, int]],
        goal: Array | None,
        reward: RewardOfStates | None,
        rng: np.random.Generator,
    ) -> None:
        if experience.terminated.all():  # episodes of one step: the reward is all there is to learn
            experience = experience._replace(terminated=~experience.terminated)
        self.codes, self.experience, self.reward_function = codes, experience, reward
        self.coordinates = Coordinates.fit(
            np.vstack([experience.features, experience.next_features]), circles
        )
        self.states = z = self.coordinates.standardise(experience.features)
        following = self.coordinates.standardise(experience.next_features)
        self.size = z.shape[1]
        self.starts = z[experience.first] if experience.first.any() else z[:1]
        self._fit_mixture(np.vstack([z, following[experience.terminated]]), rng)
        gates, distances = self.gates(z)
        changes = self.coordinates.changes(z, following)
        inputs = np.hstack([z, codes.encode(experience.actions)])
        half_turns, halfway = self._halfway(inputs, changes)
        basis = Basis(np.hstack([inputs, halfway, gates]).T, gates.shape[1])

        columns = self._columns(z, following, goal)
        self.dynamics = [
            fit_sparse(basis, change, np.ones(len(z)), self._pooling(inputs, change, own))
            for change, own in zip(changes.T, self.coordinates.channels, strict=True)
        ]
        shocks, columns[rollout.SENSOR] = self._noise(rng)
        bonus, jump, final = self._fit_outcomes(basis, following, columns)

        fits = [self.reward.fit, bonus, self.ending, final.fit, *self.dynamics]
        variables = len(basis.variables)
        products, bounds, rows = _program(fits, self.size, variables)
        draws = np.hstack([rng.standard_normal((MEMBERS, len(fit.terms))) @ fit.root.T for fit in fits])
        draws[0] = 0
        gated = any(j >= variables - len(self.means) for fit in fits for term in fit.terms for j in term)
        self.world = rollout.World(
            categories=codes.categories,
            channels=self.coordinates.channels,
            columns=_single(columns),
            half_turns=_single(half_turns),
            means=_single(self.means),
            whiteners=_single(self._whiteners),
            products=products,
            bounds=bounds,
            rows=rows,
            coefficients=_single(np.concatenate([fit.coefficients for fit in fits]) + draws),
            shocks=_single(shocks),
            reward_range=_single(np.r_[self.reward.limits, final.limits]),
            bonus=jump,
            familiar=float(np.sqrt(np.quantile(distances, 0.95))),
            link=self.reward.link,
            gate_every=1 if gated else 4,
        )
        heights = (1 + variables + len(products) + self.size, self.size, GATES, codes.size, len(fits))
        self._workspace = rollout.Workspace(
            *(aligned((height, LANES), np.float32, 1.0) for height in heights)
        )
        self._weights = aligned((parameter_count(self.size, codes.size), LANES), np.float32)

    def _fit_outcomes(self, basis: Basis, following: Array, columns: Array) -> tuple[Fit, float, Reward]:
        """Fit the rewards that count, and the ending. Returns the bonus, its size, and the final reward."""
        observed, ended = self.experience.rewards, self.experience.terminated
        bonus, jump = Fit.constant(0.0), 0.0
        if columns[rollout.GOAL_WEIGHT].any():
            distances, at_first = (
                np.linalg.norm((z - columns[rollout.GOAL]) * columns[rollout.GOAL_WEIGHT], axis=1)
                for z in (following, self.starts)
            )
            self.reward, self.rewards = Reward.none(rollout.TO_GOAL), 1 / (1 + distances)
            self.final_rewards = worth_of_endings(
                self.rewards, distances < at_first.mean() / 4, observed, ended
            )
        elif self.reward_function:
            codes = self.codes.encode(self.experience.actions)
            self.reward, self.rewards = Reward.none(), self.reward_function(self, following, codes)
            by_state = self.reward_function(self, following, np.resize(codes[0], codes.shape))
            self.final_rewards = worth_of_endings(by_state, True, observed, ended)
        else:
            bonus, jump, smooth = fit_bonus(basis, following, observed, ~ended)
            self.reward, self.rewards = fit_reward(basis, smooth, ~ended), observed
            self.final_rewards = observed[ended]
        self.ending, final = fit_ending(following, ended, self.final_rewards)
        return bonus, jump, final

    def _fit_mixture(self, z: Array, rng: np.random.Generator) -> None:
        mixture = mixture_state.allocate(
            self.size,
            COMPONENTS,
            threshold=mixture_state.chi_squared(self.size, 0.01),
            width=0.5,
            scales=np.ones(self.size),
        )
        learn_rows(mixture, z[rng.permutation(len(z))])
        self.means = mixture_state.means(mixture)
        self.covariances = mixture_state.covariances(mixture) + 0.02 * np.eye(self.size)
        self._whiteners = np.linalg.inv(np.linalg.cholesky(self.covariances)) / np.sqrt(self.size)

    def gates(self, z: Array) -> tuple[Array, Array]:
        """Each component's share of each state, and the states' distances from their nearest component."""
        distances = (((z - self.means[:, None]) @ self._whiteners.transpose(0, 2, 1)) ** 2).sum(axis=2).T
        closeness = (1 + distances) ** -2.0
        return closeness / closeness.sum(axis=1, keepdims=True), distances.min(axis=1)

    def _halfway(self, inputs: Array, changes: Array) -> tuple[Array, Array]:
        """A linear guess at half of each circle's turn, and the cosines and sines that it leads to.

        Forces act throughout a step, so on a fast plant these explain it with fewer terms than its start does.
        """
        i, j = self.coordinates.channels[self.coordinates.channels[:, 1] >= 0].T
        design = np.c_[np.ones(len(inputs)), inputs]
        gram = design.T @ design + 0.1 * np.eye(design.shape[1])
        half_turns = np.linalg.solve(gram, design.T @ changes[:, : len(i)]) / 2
        points = (inputs[:, i] + 1j * inputs[:, j]) * np.exp(1j * design @ half_turns)
        return half_turns.T, np.ascontiguousarray(points).view(float)

    def _pooling(self, inputs: Array, change: Array, own: Array) -> Array | None:
        """If a channel's changes are mostly noise: for each step, the first of those to pool it with.

        Fitted singly, a sensor's noise looks like a force that pulls the column back. Over a few steps it cancels.
        """
        design = np.c_[np.ones(len(inputs)), np.delete(inputs, own[own >= 0], axis=1)]
        left = change - design @ np.linalg.solve(
            design.T @ design + 1e-6 * np.eye(design.shape[1]), design.T @ change
        )
        left = np.clip(left, -2 * left.std(), 2 * left.std())
        continues, steps = self.experience.continues(), np.arange(len(change))
        if (left[1:] * left[:-1]) @ continues >= SMOOTH * (left[1:] ** 2 @ continues):
            return None
        return np.maximum(steps - POOLED + 1, np.maximum.accumulate(steps * np.r_[False, ~continues]))

    def _columns(self, z: Array, following: Array, goal: Array | None) -> Array:
        columns, circle = np.zeros((rollout.SENSOR + 1, self.size)), self.coordinates.on_circle
        low, high = np.minimum(z, following).min(axis=0), np.maximum(z, following).max(axis=0)
        columns[rollout.LOW] = np.where(circle, -1, low - MARGIN * (high - low))
        columns[rollout.HIGH] = np.where(circle, 1, high + MARGIN * (high - low))
        columns[rollout.HOME] = self.starts.mean(axis=0)
        if goal is not None:
            columns[rollout.GOAL] = np.nan_to_num(self.coordinates.standardise(goal))
            columns[rollout.GOAL_WEIGHT] = np.isfinite(goal) * np.where(circle, 2.0, 0.5)
        return columns

    def _noise(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Shocks drawn from the residuals, and each column's sensor noise.

        A sensor's error enters two successive changes with opposite signs, which tells it from process noise.
        """
        residuals = np.array([fit.residuals for fit in self.dynamics]).T
        limit = 4.5 * np.median(np.abs(residuals), axis=0)
        residuals = np.clip(residuals, -limit, limit)
        variance, pairs = (residuals**2).mean(axis=0) + 1e-30, self.experience.continues()
        echo = (residuals[1:] * residuals[:-1])[pairs].sum(axis=0) / max(pairs.sum(), 1)
        sensor = np.clip(-echo, 0, variance / 2)
        process = residuals[rng.integers(len(residuals), size=SHOCKS)] * np.sqrt(1 - 2 * sensor / variance)
        by_column = np.zeros(self.size + 1)  # the last takes the -1 of a channel that is no circle
        by_column[self.coordinates.channels] = np.sqrt(sensor)[:, None]
        return np.hstack([process, rng.standard_normal((SHOCKS, self.size))]), by_column[:-1]

    def quietened(self, process: float, sensor: float, least: float = 0.0) -> "Model":
        """The same model, with its two kinds of noise scaled, and no sensor's below `least` beforehand."""
        twin, shares = copy.copy(self), np.repeat([process, sensor], [len(self.dynamics), self.size])
        columns = self.world.columns.copy()
        columns[rollout.SENSOR] = np.maximum(columns[rollout.SENSOR], least)
        twin.world = self.world._replace(columns=columns, shocks=_single(self.world.shocks * shares))
        return twin

    @property
    def has_something_to_seek(self) -> bool:
        """Whether anything seen so far makes one state better than another."""
        actions = range(self.size, self.size + self.codes.size)
        by_state = any(j not in actions for term in self.reward.fit.terms for j in term)
        by_event = self.world.bonus > 0 or bool(self.experience.terminated.any())
        return by_state or by_event or self.reward.link == rollout.TO_GOAL or self.reward_function is not None

    @property
    def follows_actions(self) -> bool:
        """Whether the action has a part in the dynamics or the reward."""
        actions = range(self.size, self.size + self.codes.size)
        return any(
            j in actions for fit in (self.reward.fit, *self.dynamics) for term in fit.terms for j in term
        )

    def action_surprise(self, z: Array, codes: Array) -> Array:
        """How far each action is from those that were tried in such a state. About 1 at their edge."""
        design, tried = (
            np.c_[np.ones(len(self.states)), self.states],
            self.codes.encode(self.experience.actions),
        )
        habit = np.linalg.lstsq(design, tried)[0]
        spread = np.abs(tried - design @ habit).max(axis=0) + 1e-3
        return (np.abs(codes - np.c_[np.ones(len(z)), z] @ habit) / spread).max(axis=1, initial=0)

    def roll_out(
        self,
        policies: Array | None,
        starts: Array,
        draws: Array,
        horizon: int,
        record: Array | None = None,
        script: Array | None = None,
    ) -> Array:
        """The rows of `rollout.roll_out`'s result, as means over the starts.

        `policies` is (lanes, parameters), or None with a script. Starts of (count, columns) serve all lanes.
        """
        if policies is not None:
            self._weights[:] = policies.T
        if starts.ndim == 2:
            starts = starts[:, :, None].repeat(LANES, axis=2)
        result = np.zeros((rollout.RESULTS, LANES), np.float32)
        script, record = (result[:0] if each is None else _single(each) for each in (script, record))
        arguments = (self._weights, script, _single(starts), draws, horizon, result, record)
        rollout.roll_out(self.world, self._workspace, *arguments)
        return result / len(starts)


def _program(fits: list[Fit], size: int, variables: int) -> tuple[Array, Array, Array]:
    """The fits as the products, bounds and rows of kernels/planner/rollout.py."""
    places: dict[Term, int] = {(): 0} | {(j,): 1 + j for j in range(variables)}
    products: list[tuple[int, int]] = []

    def place(term: Term) -> int:
        if term not in places:
            products.append((place(term[:-1]), place(term[-1:])))
            places[term] = len(places)
        return places[term]

    rows = np.array([place(term) for fit in fits for term in fit.terms])
    bounds = np.cumsum([0, *(len(fit.terms) for fit in fits)])
    linear_dynamics = (rows >= 1) & (rows <= size) & (np.arange(len(rows)) >= bounds[rollout.CHANGES])
    rows[linear_dynamics] += len(places) - 1
    # Unsigned, so that the kernel does not test them for counting from the end.
    return np.array(products, np.uint32).reshape(-1, 2), bounds.astype(np.uint32), rows.astype(np.uint32)


def _single(array: Array) -> Array:
    return np.ascontiguousarray(array, np.float32)
