"""What the search for a gated law maximises, and from which states."""

import copy

import numpy as np

from fewtrial.agents.planner import terminations
from fewtrial.agents.planner.policy import Policy
from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.agents.planner.simulation import NEVER, SHOCKS, Loop, Simulation, Terms
from fewtrial.agents.planner.task import Task
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import LANES
from fewtrial.kernels.planner.rollout import ACTION_RATE, BREACH, LENGTH, NOVELTY, RESULTS, RETURN
from fewtrial.kernels.planner.scoring import TERMINATION
from fewtrial.models.equations import MEMBERS
from fewtrial.models.record import crowds

RIVALS = 8  # policies that `compare` takes at once
_POOL = 256


class Objective:
    """Scores the parameters of a gated law: its mean reward, less charges for novelty, action rate and breaches.

    The unit is the range of one step's rewards.
    """

    def __init__(self, task: Task, policy: Policy, whole: bool, rng: np.random.Generator) -> None:
        self.continuous = continuous = not task.model.codes.categorical
        self._task, self._rng, self._policy, self._whole = task, rng, policy, whole
        self._loop, self._horizon = self._simulated(task.terms), task.horizon
        self._pool = np.stack([self._starts(kind) for kind in SETTINGS.start_kinds]).astype(np.float32)
        steps, final = task.rewards[~task.experience.terminated], task.final_rewards
        won = task.prizes
        final = final if won.all() else final[~won]
        advantage = terminations.advantage(steps, final, task.horizon)
        self.unit = unit = max(np.ptp(steps), abs(advantage)) or 1.0
        self.can_fail = advantage < 0
        self.boundary_is_a_guess = self.can_fail and not won.any() and len(final) <= SETTINGS.few_failures
        self.only_failure_matters = advantage < 0 and np.ptp(steps) == 0 and not won.any()
        self.may_dare = np.ptp(steps) > 0 and not (task.aim.is_declared or np.isfinite(task.limits).any())
        self._weights = weights = np.zeros(RESULTS)
        weights[RETURN], weights[NOVELTY], weights[BREACH] = 1 / unit, -SETTINGS.caution, -SETTINGS.breach
        weights[ACTION_RATE] = (
            -SETTINGS.action_rate * task.aim.smoothness / task.model.codes.size if continuous else 0.0
        )
        self.is_race = terminations.advantage(steps.max(), final, task.horizon) > 0
        weights[ACTION_RATE] *= (
            max(task.horizon / SETTINGS.longest_horizons[0], 1) ** 2
        )  # short steps make small changes
        if self.is_race:
            # Terminating beats even the best steps. Waiting beside it to collect those would meet the time limit.
            weights[LENGTH] = -max(steps.max(), 0) / unit
        elif advantage < 0 and not won.any() and final.mean() <= steps.max():
            weights[LENGTH] = SETTINGS.caution  # failing must be no way out of the other charges

    def _simulated(self, terms: Terms) -> Loop:
        noise = SETTINGS.least_noise * self.continuous
        return Simulation(self._task.model, terms, self._whole, self._rng, noise).loop(self._policy)

    def curious(self) -> "Objective":
        """The same, for seeking novel states in place of rewards. A young model soon meets some."""
        twin = copy.copy(self)
        twin._weights = self._weights.copy()
        twin._weights[[RETURN, NOVELTY]] = 0, 1
        twin._horizon = int(np.clip(len(self._task.states) / 2, self._horizon / 2, self._horizon))
        return twin

    def bold(self) -> "Objective":
        """The same, with no charge for novel states."""
        twin = copy.copy(self)
        twin._weights = self._weights * (np.arange(RESULTS) != NOVELTY)
        return twin

    def fearless(self) -> "Objective":
        """The same, as if no state were a failure."""
        twin, fits = copy.copy(self), list(self._task.terms.fits)
        fits[TERMINATION] = NEVER
        twin._loop = self._simulated(self._task.terms._replace(fits=fits))
        return twin

    def _starts(self, kind: str) -> Array:
        task, rng, equations = self._task, self._rng, self._task.model.dynamics
        if kind == "rewarding":
            good = task.rewards > np.quantile(task.rewards, 0.7)
            return rng.choice(task.states[good | (task.rewards == task.rewards.max())], _POOL)
        real = rng.choice(task.starts, _POOL)
        varies = (np.ptp(task.starts[:, : equations.size], axis=0) > 0) | (len(task.starts) == 1)
        jitter = SETTINGS.jitter + varies * SETTINGS.unseen_starts / len(task.starts)
        real[:, : equations.size] += jitter * rng.standard_normal((_POOL, equations.size))
        if kind == "real":
            return real
        rarity = 1.0 / crowds(task.states[:, : equations.size], rng)
        if kind == "visited":
            return rng.choice(task.states, _POOL, p=rarity / rarity.sum())
        # Parts of different states together: starts that are possible, but have not come up yet.
        for channel in equations.channels:
            swap = np.ix_(rng.random(_POOL) < 0.5, channel[channel >= 0])
            real[swap] = rng.choice(task.states, _POOL, p=rarity / rarity.sum())[swap]
        return real

    def draw(self, count: int) -> tuple[Array, Array]:
        """Starts of each kind in turn, and for each a member of the model and a first shock."""
        numbers = (self._rng.random((count, 3)) * (_POOL, MEMBERS, SHOCKS)).astype(np.int64)
        return self._pool[np.arange(count) % len(self._pool), numbers[:, 0]], numbers[:, 1:].copy()

    def __call__(self, laws: Array, starts: Array, draws: Array) -> Array:
        """The score of each row of parameters."""
        parts = [
            self.totals(laws[first : first + LANES], starts, draws) for first in range(0, len(laws), LANES)
        ]
        scores = self._weights @ np.hstack(parts)[:, : len(laws)] / self._horizon
        return np.fmax(scores - np.einsum("ij,ij->i", laws, laws) * (SETTINGS.decay / laws.shape[1]), -1e30)

    def totals(self, laws: Array, starts: Array, draws: Array) -> Array:
        task = self._task
        self._loop.law.gated[:, : len(laws)] = laws.T
        if task.aim.reward is None or not self._weights[RETURN]:
            return self._loop.totals(starts, draws, self._horizon)
        (features, codes, alive), totals = self._loop.traces(starts, draws, self._horizon)
        rewards = (
            task.user_rewards(*(each.reshape(len(each), alive.size).T for each in (features, codes)))
            * alive.ravel()
        )
        totals[RETURN] += rewards.reshape(-1, LANES).sum(axis=0) / len(starts)
        return totals

    def compare(self, laws: Array, starts: Array, draws: Array) -> Array:
        """The scores of up to RIVALS laws. Their spare lanes run several starts at once."""
        together = LANES // RIVALS
        lanes = np.repeat(np.resize(laws, (RIVALS, laws.shape[1])), together, axis=0)
        packed = np.tile(starts.reshape(-1, together, starts.shape[1]).transpose(0, 2, 1), RIVALS)
        return self(lanes, packed, draws[: len(packed)]).reshape(RIVALS, together).mean(axis=1)[: len(laws)]

    def from_real_starts(self, laws: Array) -> Array:
        """The scores of up to RIVALS laws, from such starts alone as the plant has had."""
        return self.compare(laws, self._pool[0], self.draw(_POOL)[1])

    def never_fails(self, law: Array) -> bool:
        """Does this law last the whole horizon from real starts?"""
        starts = self._pool[0, : 2 * LANES].reshape(2, LANES, -1).transpose(0, 2, 1)
        totals = self.totals(np.tile(law, (LANES, 1)), starts, self.draw(2)[1])
        return bool(totals[LENGTH].mean() > 0.99 * self._horizon and not totals[BREACH].any())
