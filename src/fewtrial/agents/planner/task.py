"""What is worth having, in a model's coordinates: rewards, terminations, limits, starts and the horizon.

Each is as the user declared it, or else inferred here from the steps so far.
"""

from functools import cached_property

import numpy as np

from fewtrial.agents.planner import outcomes, terminations
from fewtrial.agents.planner.aim import Aim
from fewtrial.agents.planner.experience import Experience
from fewtrial.agents.planner.outcomes import Reward
from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.agents.planner.simulation import Terms
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.planner import scoring
from fewtrial.models.coordinates import differences
from fewtrial.models.linear import Slopes
from fewtrial.models.model import Model
from fewtrial.models.regression import Basis, Fit


class Task:
    """`lengths` are those of the episodes so far, the open one last. Unless `whole`, it keeps only some steps.

    Attributes:
        states: For each step, the model's state and the inputs before it, as a start of a simulation.
    """

    def __init__(
        self, model: Model, aim: Aim, experience: Experience, lengths: Array, whole: bool = False
    ) -> None:
        self.model, self.aim, self.lengths = model, aim, lengths
        self.record = record = model.standardised(experience.record(model.embedding.size))
        states, rows = model.states(record), record.steps
        before = record.earlier(record.inputs, 1)
        before[record.bounds[:-1]] = (
            Slopes.typical(model.dynamics).resting(record.measured[record.bounds[:-1]])[
                :, model.dynamics.size :
            ]
            if model.dynamics.has_lags
            else 0
        )
        if len(rows) > SETTINGS.task_rows and not whole:
            kept = experience.kept(SETTINGS.task_rows, 1, len(rows))
            experience, rows = experience.take(kept), rows[kept]
        self.experience, self._following, self._inputs = experience, states[rows + 1], record.inputs[rows]
        self.states = np.hstack([states[rows], before[rows]])
        self.starts = self.states[experience.first] if experience.first.any() else self.states[:1]

    @cached_property
    def goal(self) -> tuple[Array, Array]:
        """In standardised features, and the weight of each; 0 where it does not matter."""
        model, values = self.model, np.full(len(self.model.signals.observations), np.nan)
        values[list(self.aim.targets)] = list(self.aim.targets.values())
        goal = model.coordinates.standardise(model.embedding.features(values))
        return np.nan_to_num(goal), np.isfinite(goal) * np.where(model.coordinates.in_angle, 2.0, 0.5)

    def distances(self, states: Array) -> Array:
        """From the goal."""
        goal, weights = self.goal
        return np.linalg.norm((states[..., : len(goal)] - goal) * weights, axis=-1)

    @cached_property
    def limits(self) -> Array:
        """(2, features), standardised; infinite where there is none."""
        model = self.model
        # A setpoint's low and high say only what has been tried.
        signals = model.signals.changed(model.signals.columns("setpoint"), low=None, high=None)
        ends = np.array([each.limits for each in signals.observations]).T
        return model.coordinates.standardise(np.repeat(ends, 1 + model.embedding.is_angle, axis=1))

    @cached_property
    def horizon(self) -> int:
        """Steps to imagine: twice the longest episode, so that a policy must also hold what it reaches.

        The bounds grow with the steps that the plant's quicker states need to cross their range, and twice as fast
        where there is something to hold and nothing terminates.
        """
        equations = self.model.dynamics
        channels = equations.channels[[*equations.frame.sensed, *equations.hidden_channels("rate")]]
        motion = np.sqrt((differences(channels, self._following, self.states) ** 2).mean(axis=0))
        paces = (self.states[:, channels[:, 0]].std(axis=0) / np.maximum(motion, 1e-9))[motion > 0]
        pace = np.quantile(paces, 0.25) if len(paces) else 0.0
        pace *= 2 if not self.experience.terminated.any() and self.has_something_to_seek else 1
        least, most = SETTINGS.longest_horizons
        least *= (
            2 if self.bonuses else 1
        )  # or passing through a bonus again and again would earn as much as staying
        longest = np.clip(SETTINGS.horizon_paces * pace + 4 * equations.longest_delay, least, most)
        return int(
            longest if len(self.lengths) == 1 else np.clip(2 * self.lengths.max(), 0.4 * longest, longest)
        )

    def user_rewards(self, features: Array, codes: Array) -> Array:
        """The user's reward function, for rows of standardised features and of action codes."""
        assert self.aim.reward is not None
        observations = self.model.observations(features)[:, : self.aim.columns]
        rewards = np.asarray(self.aim.reward(observations, self.model.codes.decode(codes)), float)
        if rewards.shape not in ((len(codes),), (len(codes), 1)):
            raise ValueError(
                f"reward must return one number a row, shape ({len(codes)},), not {rewards.shape}"
            )
        if not np.isfinite(rewards).all():
            row = np.isfinite(rewards.ravel()).argmin()
            raise ValueError(f"reward returned {rewards[row]} for the observation {observations[row]}")
        return rewards.ravel()

    @cached_property
    def _earnings(self) -> tuple[Array, Array]:
        """The rewards that count, and the final ones before `terminations.worths` has weighed them."""
        observed, ended, following = self.experience.rewards, self.experience.terminated, self._following
        if not (self.aim.goal or self.aim.reward):
            return observed, observed[ended]
        horizon, codes = self.horizon if ended.any() else 0, self._inputs[:, : self.model.codes.size]
        if self.aim.goal:
            distances = self.distances(following)
            rewards, near = 1 / (1 + distances), distances < self.distances(self.starts).mean() / 4
            return rewards, terminations.for_own_aim(rewards, near, observed, ended, horizon)
        by_state = self.user_rewards(following, np.resize(codes[0], codes.shape))
        return self.user_rewards(following, codes), terminations.for_own_aim(
            by_state, True, observed, ended, horizon
        )

    @cached_property
    def _fitted_reward(self) -> tuple[Reward, Fit, float]:
        """The reward's model, and its bonus with the size of that."""
        if self.aim.goal or self.aim.reward:
            return Reward.none(scoring.TO_GOAL if self.aim.goal else scoring.PLAIN), Fit.constant(0.0), 0.0
        equations, usable = self.model.dynamics, ~self.experience.terminated
        taps = self._inputs[:, [tap.input for tap in equations.taps]]
        late = range(equations.size + equations.frame.codes, equations.first_gate)
        values = equations.values(self.states[:, : equations.size], taps).T
        basis = Basis(values, len(equations.frame.coverage.means), {*self._unseen, *late})
        bonus, jump, smooth = outcomes.fit_bonus(
            basis,
            self._boundary_basis,
            self.rewards,
            usable,
            equations.channels[equations.channels[:, 1] >= 0],
        )
        if 0 < self.bonuses < SETTINGS.rare_bonus * len(smooth) and jump:
            plain = len(np.unique(smooth)) <= outcomes.FEW_LEVELS
            smooth = (np.median(smooth) if plain else smooth) - jump * self._remoteness()
        return outcomes.fit_reward(basis, smooth, usable), bonus, jump

    @cached_property
    def _has_bonus(self) -> Array:
        return outcomes.bonus_steps(self.rewards, self.experience.terminated)

    @property
    def bonuses(self) -> int:
        """How many steps have earned one, as for being within a tolerance."""
        return 0 if self.aim.is_declared else int(self._has_bonus.sum())

    def _remoteness(self) -> Array:
        """Of each step from the bonus, up to 1. Other columns count a little too, since a bonus is to be held."""
        z, rewarding = self._following[:, : self.model.embedding.size], np.flatnonzero(self._has_bonus)
        resting = np.median(z[rewarding], axis=0) * self.model.coordinates.in_angle
        squares = outcomes.distances_from(z, rewarding) ** 2 + SETTINGS.calm * ((z - resting) ** 2).sum(
            axis=1
        )
        return squares / (squares.max() + 1e-300)

    @property
    def reward_misfit(self) -> float:
        """The share of the rewards' spread that their equation leaves unexplained."""
        return self._fitted_reward[0].misfit

    @property
    def _unseen(self) -> list[int]:
        """The states that no reward depends on."""
        equations = self.model.dynamics
        return equations.channels[
            equations.hidden_channels("load") + equations.hidden_channels("lag"), 0
        ].tolist()

    def _boundary_basis(self, rows: Array | slice) -> Basis:
        return Basis(self._following[rows].T, 0, self._unseen)

    @property
    def rewards(self) -> Array:
        """Of each step."""
        return self._earnings[0]

    @cached_property
    def final_rewards(self) -> Array:
        """Of each step that terminated an episode."""
        (rewards, final), ended = self._earnings, self.experience.terminated
        return terminations.worths(
            self.aim.termination, rewards[~ended], final, self.horizon if ended.any() else 0
        )

    @cached_property
    def prizes(self) -> Array:
        """For each termination, whether it was one."""
        return terminations.prizes(self.rewards[~self.experience.terminated], self.final_rewards)

    def prizes_within(self, steps: int) -> Array:
        """The same, for those among the last so many steps."""
        return self.prizes[len(self.prizes) - self.experience.terminated[-steps:].sum() :]

    def failed_within(self, steps: int) -> bool:
        return not self.prizes_within(steps).all()

    def discounted_finals(self, lasting: float, usual: float) -> Array:
        """The same under a discount that lasts so many steps, where carrying on earns this much a step."""
        rewards = self.rewards[~self.experience.terminated]
        return terminations.worths(self.aim.termination, rewards, self._earnings[1], lasting, usual)

    @cached_property
    def terms(self) -> Terms:
        (reward, bonus, jump), ended, finals = (
            self._fitted_reward,
            self.experience.terminated,
            self.final_rewards,
        )
        apart, won = np.zeros(len(ended), bool), self.prizes
        apart[ended] = won = won & ~won.all()
        termination, final = outcomes.fit_termination(self._boundary_basis, ended & ~apart, finals[~won])
        prize, _ = outcomes.fit_termination(self._boundary_basis, apart, finals[won])
        columns = np.vstack([*self.goal, self.limits + SETTINGS.limit_margin * np.array([[1], [-1]])])
        return Terms(
            [reward.fit, bonus, termination, final.fit, prize],
            columns,
            (*reward.limits, *final.limits, finals[won].mean() if won.any() else 0.0),
            jump,
            reward.link,
            self._jolts(),
        )

    def _jolts(self) -> Array:
        """The process noise of each feature, where it makes up much of its motion."""
        equations, jolts = self.model.dynamics, np.zeros(self.model.embedding.size)
        for c in () if equations.hidden_channels("rate") else equations.frame.sensed:
            (i, j), variance = equations.channels[c], equations.process[c]
            if j < 0 and variance > SETTINGS.chancy * np.mean(
                (self._following[:, i] - self.states[:, i]) ** 2
            ):
                jolts[i] = np.sqrt(variance)
        return jolts

    def _in_reward(self, actions: bool) -> bool:
        equations = self.model.dynamics
        codes = range(equations.size, equations.size + equations.frame.codes)
        return any((j in codes) == actions for term in self.terms.fits[scoring.REWARD].terms for j in term)

    @property
    def rewards_actions(self) -> bool:
        return self._in_reward(actions=True)

    @property
    def has_something_to_seek(self) -> bool:
        """Whether anything seen so far makes one state better than another."""
        if self.aim.is_declared or self.experience.terminated.any():
            return True
        return self.terms.bonus > 0 or self._in_reward(actions=False)
