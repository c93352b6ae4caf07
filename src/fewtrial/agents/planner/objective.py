"""What the search for a policy maximises, and from which states."""

import numpy as np

from fewtrial.agents.planner import outcomes
from fewtrial.agents.planner.experience import crowds
from fewtrial.agents.planner.model import MEMBERS, SHOCKS, Model
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import LANES
from fewtrial.kernels.planner.rollout import ASTRAY, GAINED, LIVED, RESULTS, ROUGH, STRANGE

# Weights, as shares of what is at stake in one step.
CAUTION = 0.3  # against states that the model does not know
SMOOTHNESS = 0.05  # against changes in a continuous action
SURVIVAL = 0.5  # for failing late, which is nearer to not failing
HOMING = 0.05  # against leaving the start, where only failure matters and many policies would tie
DECAY = 1e-4  # against large parameters

START_KINDS = ("real", "real", "rewarding", "visited", "mixed", "mixed")
JITTER = 0.05
# With perfect sensors the search would raise its gains to the edge of stability, where the real plant chatters.
LEAST_NOISE = 0.01
RIVALS = 8  # policies that `compare` takes at once
_POOL = 256


class Objective:
    """Scores policies in a model, in units of what is at stake in one step.

    The cautious objective is the return, less a charge for unfamiliar states. The curious one is those
    states alone.
    """

    def __init__(self, model: Model, horizon: int, rng: np.random.Generator, curious: bool = False) -> None:
        # Most of what looks like process noise is the model's own error, and imagining it only blurs the search.
        continuous = not model.codes.categories.any()
        self._model = model.quietened(process=0, sensor=1, least=LEAST_NOISE * continuous)
        self._horizon, self._rng = horizon, rng
        self._pool = np.stack([self._starts(kind) for kind in START_KINDS]).astype(np.float32)
        steps = model.rewards[~model.experience.terminated]
        lure = outcomes.lure(steps, model.final_rewards, horizon)
        stake = max(np.ptp(steps), abs(lure)) or 1.0
        self.only_failure_matters = lure < 0 and np.ptp(steps) == 0
        weights = np.zeros(RESULTS)
        weights[ROUGH] = -SMOOTHNESS / model.codes.size if continuous else 0.0
        if curious:
            weights[STRANGE], weights[ASTRAY] = 1.0, 0.1
        else:
            weights[GAINED], weights[STRANGE] = 1 / stake, -CAUTION
        if outcomes.lure(steps.max(), model.final_rewards, horizon) > 0:
            # The ending beats even the best steps. Waiting beside it to collect those would meet the time limit.
            weights[LIVED] = -max(steps.max(), 0) / stake
        elif lure < 0 and model.final_rewards.mean() <= steps.max():  # a prize is never a failure
            weights[ASTRAY] = -HOMING * (1 - np.ptp(steps) / stake)
            # Failing must be no way out of the other charges.
            weights[LIVED] = CAUTION + HOMING - SURVIVAL * lure / stake
        self._weights = weights / horizon

    def _starts(self, kind: str) -> Array:
        model, rng = self._model, self._rng
        if kind == "rewarding":
            return rng.choice(model.states[model.rewards >= np.quantile(model.rewards, 0.7)], _POOL)
        real = rng.choice(model.starts, _POOL) + JITTER * rng.standard_normal((_POOL, model.size))
        if kind == "real":
            return real
        rarity = 1.0 / crowds(model.states, rng)
        if kind == "visited":
            return rng.choice(model.states, _POOL, p=rarity / rarity.sum())
        # Parts of different states together: starts that are possible, but have not come up yet.
        for channel in model.coordinates.channels:
            swap = np.ix_(rng.random(_POOL) < 0.5, channel[channel >= 0])
            real[swap] = rng.choice(model.states, _POOL, p=rarity / rarity.sum())[swap]
        return real

    def draw(self, count: int) -> tuple[Array, Array]:
        """Starts of each kind in turn, and for each a member of the posterior and a first shock."""
        numbers = (self._rng.random((count, 3)) * (_POOL, MEMBERS, SHOCKS)).astype(np.int64)
        return self._pool[np.arange(count) % len(self._pool), numbers[:, 0]], numbers[:, 1:].copy()

    def __call__(self, policies: Array, starts: Array, draws: Array) -> Array:
        """The score of each of a vector's worth of policies."""
        model, size = self._model, self._model.size
        if model.reward_function is None:
            result = model.roll_out(policies, starts, draws, self._horizon)
        else:
            record = np.empty((size + model.codes.size + 1, len(starts) * self._horizon * LANES), np.float32)
            result = model.roll_out(policies, starts, draws, self._horizon, record)
            rewards = model.reward_function(model, record[:size].T, record[size:-1].T) * record[-1]
            result[GAINED] += rewards.reshape(-1, LANES).sum(axis=0) / len(starts)
        size_cost = np.einsum("ij,ij->i", policies, policies) * (DECAY / policies.shape[1])
        return np.fmax(self._weights @ result - size_cost, -1e30)

    def compare(self, policies: Array, starts: Array, draws: Array) -> Array:
        """The scores of up to RIVALS policies. Their spare lanes run several starts at once."""
        together = LANES // RIVALS
        lanes = np.repeat(np.resize(policies, (RIVALS, policies.shape[1])), together, axis=0)
        packed = np.tile(starts.reshape(-1, together, self._model.size).transpose(0, 2, 1), RIVALS)
        return (
            self(lanes, packed, draws[: len(packed)]).reshape(RIVALS, together).mean(axis=1)[: len(policies)]
        )

    def never_fails(self, policy: Array) -> bool:
        """Does this policy last the whole horizon from real starts?"""
        starts = self._pool[0, : 2 * LANES].reshape(2, LANES, -1).transpose(0, 2, 1)
        result = self._model.roll_out(np.tile(policy, (LANES, 1)), starts, self.draw(2)[1], self._horizon)
        return bool(result[LIVED].mean() > 0.99 * self._horizon)
