"""The Planner's model of a plant: a Gaussian mixture over the states, and sparse laws built on it.

The mixture says how unfamiliar a state is. Its components also gate local laws, which compete with global
products of state and action to explain the dynamics and the reward.
"""

from typing import Any

import numpy as np

from fewtrial.agents.planner.coordinates import Coordinates, hard_stops
from fewtrial.agents.planner.experience import ActionCodes, Experience
from fewtrial.agents.planner.regression import Basis, Fit, Term, fit_boundary, fit_sparse
from fewtrial.kernels import mixture_state, rollout
from fewtrial.kernels.jit import Array
from fewtrial.kernels.lanes import LANES, aligned
from fewtrial.kernels.mixture import learn_rows
from fewtrial.kernels.policy import GATES, REACH

COMPONENTS = 6
MEMBERS = 16
MARGIN = 0.3  # how far the model's box reaches beyond the data, as a share of its range
SHOCKS = 1024
LOCAL = False
LINKS = True
NOISE = 0.3
POSTERIOR = 1.0


class Model:
    """Fitted afresh from the experience at each improvement, so it never needs saving.

    Args:
        circles: The pairs of features that are known to be an angle's cosine and sine.
        goal: A value for each feature, NaN where it does not matter. It replaces the observed rewards.
        fit_reward: False if rewards will come from elsewhere.
    """

    def __init__(
        self,
        experience: Experience,
        codes: ActionCodes,
        circles: list[tuple[int, int]],
        goal: Array | None,
        fit_reward: bool,
        rng: np.random.Generator,
    ) -> None:
        self.codes, self.experience = codes, experience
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
        self._variables = len(basis.variables)
        if not LOCAL:
            basis = Basis(basis.variables[: basis.first_gate])
        columns = self._columns(z, following, goal)

        free = (following > columns[rollout.FLOOR]) & (following < columns[rollout.CEILING])
        moved = self.coordinates.channels[:, 0]
        self.dynamics = [
            fit_sparse(basis, change, free[:, j]) for change, j in zip(changes.T, moved, strict=True)
        ]
        shocks, columns[rollout.SENSOR] = self._noise(rng)
        self.reward, link, reward_range = self._fit_reward(basis, fit_reward)
        self.ending, final_reward, final_range = self._fit_ending(following)
        if goal is not None:
            link, self.step_rewards = rollout.TO_GOAL, np.array([0.0, 1.0])
        products, bounds, rows, coefficients = self._program([self.reward, self.ending, final_reward], rng)
        self.world = rollout.World(
            codes.categories,
            self.coordinates.channels,
            *_single(columns, half_turns, self.means, self._whiteners),
            products,
            bounds,
            rows,
            *_single(coefficients, shocks, np.r_[reward_range, final_range]),
            float(np.sqrt(np.quantile(distances, 0.95))),
            link,
        )
        heights = (
            1 + len(basis.variables) + (not LOCAL) * len(self.means) + len(products) + self.size,
            self.size,
            GATES,
            codes.size,
            len(bounds) - 1,
        )
        self.workspace = rollout.Workspace(*(aligned((height, LANES), np.float32, 1.0) for height in heights))

    def _fit_mixture(self, z: Array, rng: np.random.Generator) -> None:
        mixture = mixture_state.allocate(self.size, COMPONENTS, width=0.5, scales=np.ones(self.size))
        learn_rows(mixture, z[rng.permutation(len(z))])
        self.means, self.shares = mixture_state.means(mixture), mixture_state.weights(mixture)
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
        half_turns = np.linalg.solve(design.T @ design + 0.1 * np.eye(design.shape[1]), design.T @ changes[:, : len(i)]) / 2
        points = (inputs[:, i] + 1j * inputs[:, j]) * np.exp(1j * design @ half_turns)
        return half_turns.T, np.ascontiguousarray(points).view(float)

    def _columns(self, z: Array, following: Array, goal: Array | None) -> Array:
        columns, circle = np.zeros((8, self.size)), self.coordinates.on_circle
        low, high = np.minimum(z, following).min(axis=0), np.maximum(z, following).max(axis=0)
        columns[rollout.LOW] = np.where(circle, -1, low - MARGIN * (high - low))
        columns[rollout.HIGH] = np.where(circle, 1, high + MARGIN * (high - low))
        stops = np.where(circle, [[-np.inf], [np.inf]], hard_stops(following))
        columns[[rollout.FLOOR, rollout.CEILING]] = np.clip(stops, -REACH, REACH)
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
        return NOISE * np.hstack([process, rng.standard_normal((SHOCKS, self.size))]), by_column[:-1]

    def _fit_reward(self, basis: Basis, wanted: bool) -> tuple[Fit, int, Array]:
        """The reward of a step that does not end the episode: its fit, its link and its range."""
        going = ~self.experience.terminated
        rewards = self.experience.rewards
        self.step_rewards = seen = rewards[going] if going.any() else np.zeros(1)
        if not wanted:
            return Fit.constant(0.0), 0, np.zeros(2)
        low, high = seen.min(), seen.max()
        span = high - low
        fit = fit_sparse(basis, rewards, going)
        options = [(np.abs(fit.residuals).sum(), fit, rollout.PLAIN, [low - span, high + span])]
        if LINKS and options[0][0] > 0.005 * span * len(seen):
            # Costs that are distances, and rewards that are bells, are simple only under another link.
            top = max(high, 0.0)
            links: dict[int, Any] = {rollout.ROOT: ((top - rewards) ** 2, lambda s: top - np.sqrt(np.abs(s)), 1 / (top - rewards + 0.1 * span))}
            if low >= 0:
                links[rollout.EXPONENTIAL] = (np.log(np.maximum(rewards, 1e-100)), np.exp, np.sqrt(np.abs(rewards)))
            for link, (target, back, weights) in links.items():
                fit = fit_sparse(basis, target, weights * going)
                error = np.abs(back(np.minimum(target - fit.residuals, 50 if link == rollout.EXPONENTIAL else np.inf)) - rewards) @ going
                options.append((1.25 * error, fit, link, [low - span, top if link == rollout.ROOT else high + span]))
        _, fit, link, limits = min(options, key=lambda option: option[0])
        return fit, link, np.array(limits)

    def _fit_ending(self, following: Array) -> tuple[Fit, Fit, Array]:
        """Where episodes end, the reward that they end with, and its range."""
        ended = self.experience.terminated
        self.final_rewards = self.experience.rewards[ended]
        if not ended.any() or ended.all():
            return Fit.constant(-100.0), Fit.constant(0.0), np.zeros(2)
        boundary = fit_boundary(Basis(following.T), ended, range(self.size))
        final = fit_sparse(Basis(following[ended].T), self.final_rewards, ended[ended])
        return boundary, final, np.array([self.final_rewards.min(), self.final_rewards.max()])

    def _program(self, leading: list[Fit], rng: np.random.Generator) -> tuple[Array, Array, Array, Array]:
        """The fits as the products, bounds, rows and coefficients of kernels/rollout.py."""
        variables = self._variables
        places: dict[Term, int] = {(): 0} | {(j,): 1 + j for j in range(variables)}
        products: list[tuple[int, int]] = []

        def place(term: Term) -> int:
            if term not in places:
                products.append((place(term[:-1]), place(term[-1:])))
                places[term] = len(places)
            return places[term]

        fits = leading + self.dynamics
        rows = np.array([place(term) for fit in fits for term in fit.terms])
        bounds = np.cumsum([0, *(len(fit.terms) for fit in fits)])
        linear = (rows >= 1) & (rows <= self.size) & (np.arange(len(rows)) >= bounds[len(leading)])
        rows[linear] += len(places) - 1
        draws = np.hstack([rng.standard_normal((MEMBERS, len(fit.terms))) @ fit.root.T for fit in fits])
        draws[0] = 0
        coefficients = np.concatenate([fit.coefficients for fit in fits]) + POSTERIOR * draws
        return np.array(products, np.int64).reshape(-1, 2), bounds, rows, coefficients

    @property
    def has_something_to_seek(self) -> bool:
        """Whether anything seen so far makes one state better than another."""
        by_state = any(
            j < self.size or j >= self.size + self.codes.size for t in self.reward.terms for j in t
        )
        return by_state or len(self.final_rewards) > 0 or self.world.link == rollout.TO_GOAL

    def roll_out(
        self,
        policies: Array,
        starts: Array,
        draws: Array,
        horizon: int,
        record: Array | None = None,
        script: Array | None = None,
    ) -> Array:
        """The rows of `rollout.roll_out`'s result, as means over the starts. `policies` is (lanes, parameters)."""
        weights, result = aligned(policies.shape[::-1], np.float32), np.zeros((6, LANES), np.float32)
        weights[:] = policies.T
        nothing = result[:0]
        if starts.ndim == 2:
            starts = np.repeat(starts.astype(np.float32)[:, :, None], LANES, axis=2)
        script, starts = _single(nothing if script is None else script, starts)
        record = nothing if record is None else record
        rollout.roll_out(self.world, self.workspace, weights, script, starts, draws, horizon, result, record)
        return result / len(starts)


def _single(*arrays: Array) -> list[Array]:
    return [np.ascontiguousarray(array, np.float32) for array in arrays]
