"""Improving a policy inside the model."""

from collections.abc import Callable

import numpy as np

from fewtrial.agents.planner.evolution import Evolution
from fewtrial.agents.planner.experience import crowds
from fewtrial.agents.planner.model import MEMBERS, SHOCKS, Model
from fewtrial.kernels.jit import Array
from fewtrial.kernels.lanes import LANES
from fewtrial.kernels.rollout import ASTRAY, CLOSEST, GAINED, LIVED, ROUGH, STRANGE

RewardOfStates = Callable[[Array, Array], Array]  # standardised states and action codes, one to a row

STARTS = 6
TRIAL_STARTS = 96
GENERATIONS = 200
CHECK_EVERY = 8
GAIN = 0.004
PATIENCE = 0.5
RESTARTS = 1
LOG = []
CAUTION = 0.3
HOMING = 0.05
NEARNESS = 0.1
STEP = 0.3
FRESH = 0.3
GOOD = 0.7
JITTER = 0.05
DECAY = 1e-4
POOL = 256
MIX = 'rrgamm'
SMOOTH = 0.05
SURVIVAL = 0.5


class Objective:
    """Scores policies in a model, in units of what is at stake in one step.

    A cautious objective is the return, less a charge for states that the model does not know. A curious one
    is those states alone.
    """

    def __init__(
        self,
        model: Model,
        horizon: int,
        rng: np.random.Generator,
        curious: bool,
        reward: RewardOfStates | None,
    ) -> None:
        self.model, self.horizon, self._rng, self._reward = model, horizon, rng, reward
        steps, finals = model.step_rewards, model.final_rewards
        if reward:
            steps = reward(model.states, model.codes.encode(model.experience.actions))
        # What ending an episode halfway is worth, a step, against carrying on.
        lure = float(np.mean(finals) * 2 / horizon - np.mean(steps)) if len(finals) else 0.0
        stake = max(np.ptp(steps), abs(lure)) or 1.0
        self._pool = self._start_pool(model.experience.rewards if not reward else steps)
        self._weights = np.zeros(6)
        if curious:
            self._weights[STRANGE], self._weights[ASTRAY] = 1.0, 0.1
        else:
            self._weights[GAINED], self._weights[STRANGE] = 1 / stake, -CAUTION
            self._weights[CLOSEST] = NEARNESS * horizon * lure / stake * (lure > 0)
            # Where only failure matters, many policies tie; the one that stays near the start is the safest.
            self._weights[ASTRAY] = -HOMING * (lure < 0) * (1 - np.ptp(steps) / stake)
            # Failing late is nearer to not failing, and failing must be no way out of the other charges.
            self._weights[LIVED] = (lure < 0) * (CAUTION + HOMING - SURVIVAL * lure / stake)
        if not model.codes.categories.any():
            self._weights[ROUGH] = -SMOOTH / model.codes.size
        self.ceiling = np.inf if curious or lure > 0 else self._weights[GAINED] * np.max(steps) + self._weights[LIVED]
        self._weights /= horizon

    def _start_pool(self, rewards: Array) -> Array:
        """(6, POOL, columns): states to start from, of each kind."""
        model, rng = self.model, self._rng
        rarity = 1.0 / crowds(model.states, rng)

        def pick(weights: Array) -> Array:
            return model.states[rng.choice(len(weights), POOL, p=weights / weights.sum())]

        def real() -> Array:
            return rng.choice(model.starts, POOL) + JITTER * rng.standard_normal((POOL, model.size))

        def mixed() -> Array:
            states = real()
            for channel in model.coordinates.channels:
                swap = np.ix_(rng.random(POOL) < 0.5, channel[channel >= 0])
                states[swap] = pick(rarity)[swap]
            return states

        kinds = {"r": real, "a": lambda: pick(rarity), "g": lambda: pick(1.0 * (rewards >= np.quantile(rewards, GOOD))), "m": mixed}
        return np.stack([kinds[k]() for k in MIX])

    def draw(self, count: int) -> tuple[Array, Array]:
        pool, rng = self._pool, self._rng
        starts = pool[np.arange(count) % len(pool), rng.integers(POOL, size=count)]
        return starts, rng.integers([MEMBERS, SHOCKS], size=(count, 2))

    def compare(self, policies: Array, starts: Array, draws: Array) -> Array:
        """Score up to 8 policies on the same starts, running 8 starts at once."""
        lanes = np.repeat(np.resize(policies, (8, policies.shape[1])), 8, axis=0)
        packed = np.tile(starts.reshape(-1, 8, self.model.size).transpose(0, 2, 1), 8)
        return self(lanes, packed, draws[: len(packed)]).reshape(8, 8).mean(axis=1)[: len(policies)]

    def __call__(self, policies: Array, starts: Array, draws: Array) -> Array:
        model, size = self.model, self.model.size
        if self._reward is None:
            result = model.roll_out(policies, starts, draws, self.horizon)
        else:
            record = np.empty((size + model.codes.size + 1, len(starts) * self.horizon * LANES), np.float32)
            result = model.roll_out(policies, starts, draws, self.horizon, record)
            rewards = self._reward(record[:size].T, record[size:-1].T) * record[-1]
            result[GAINED] += rewards.reshape(-1, LANES).sum(axis=0) / len(starts)
        return np.nan_to_num(self._weights @ result, nan=-np.inf) - DECAY * (policies**2).mean(axis=1)


def search(objective: Objective, incumbent: Array, effort: float, rng: np.random.Generator) -> Array:
    """The best policy found by two runs of evolution: one from the incumbent, and one from nothing."""
    trial = objective.draw(TRIAL_STARTS)
    finalists, score = [incumbent], -np.inf
    if incumbent.any():
        step = STEP * max(0.3, np.sqrt((incumbent**2).mean()))
        policy, score = _evolve(objective, Evolution(incumbent, step, rng), trial, effort)
        finalists.append(policy)
    for _ in range(max(1, round(RESTARTS*np.sqrt(effort)))):
      if score < objective.ceiling - 0.02:
        finalists.append(_evolve(objective, Evolution(np.zeros_like(incumbent), FRESH, rng), trial, effort)[0])
    return finalists[objective.compare(np.array(finalists), *objective.draw(2 * TRIAL_STARTS)).argmax()]


def _evolve(objective: Objective, evolution: Evolution, trial: tuple[Array, Array], effort: float) -> tuple[Array, float]:
    """Evolve until the score on the `trial` starts has stopped rising. Returns the best mean, and that score."""
    best, highest, mark, marked_at = evolution.mean, -np.inf, -np.inf, 0
    means = []
    for generation in range(1, 1 + max(CHECK_EVERY, round(GENERATIONS * effort))):
        evolution.tell(objective(evolution.ask(), *objective.draw(STARTS)))
        means.append(evolution.mean)
        if generation % CHECK_EVERY:
            continue
        scores = objective.compare(np.array(means), *trial)
        if scores.max() > highest:
            best, highest = means[scores.argmax()], scores.max()
        if highest > mark + GAIN / effort:
            mark, marked_at = highest, generation
        means = []
        patience = max(PATIENCE * len(best) * effort, marked_at / 2)
        if generation - marked_at >= patience or highest > objective.ceiling - GAIN / effort:
            break
    LOG.append(generation)
    return best, highest
