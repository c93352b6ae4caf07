"""Improving a policy inside the model."""

from collections.abc import Callable

import numpy as np

from fewtrial.agents.planner.evolution import Evolution
from fewtrial.agents.planner.model import MEMBERS, SHOCKS, Model
from fewtrial.kernels.jit import Array
from fewtrial.kernels.lanes import LANES
from fewtrial.kernels.rollout import ASTRAY, CLOSEST, GAINED, STRANGE

RewardOfStates = Callable[[Array, Array], Array]  # standardised states and action codes, one to a row

STARTS = 6
TRIAL_STARTS = 32
GENERATIONS = 30
CAUTION = 0.3
HOMING = 0.05
NEARNESS = 0.1
STEP = 0.3
FRESH = 0.5
JITTER = 0.05
DECAY = 1e-4
REAL = 0.5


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
        self._weights = np.zeros(4)
        if curious:
            self._weights[STRANGE], self._weights[ASTRAY] = 1.0, 0.1
        else:
            self._weights[GAINED], self._weights[STRANGE] = 1 / stake, -CAUTION
            self._weights[CLOSEST] = NEARNESS * horizon * lure / stake * (lure > 0)
            # Where only failure matters, many policies tie; the one that stays near the start is the safest.
            self._weights[ASTRAY] = -HOMING * (lure < 0) * (1 - np.ptp(steps) / stake)
        self._weights /= horizon

    def draw(self, count: int) -> tuple[Array, Array]:
        """Starts, half of them near real ones and half from anywhere in the experience; and their luck."""
        model, rng, real = self.model, self._rng, round(count * REAL)
        near = model.starts[rng.integers(len(model.starts), size=real)]
        near = near + JITTER * rng.standard_normal(near.shape)
        anywhere = model.states[rng.integers(len(model.states), size=count - real)]
        return np.vstack([near, anywhere]), rng.integers([MEMBERS, SHOCKS], size=(count, 2))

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


def search(
    objective: Objective, incumbent: Array, effort: float, rng: np.random.Generator
) -> tuple[Array, float]:
    """A policy that is at least as good in the model as the incumbent, and by how much it is better."""
    generations = max(4, round(GENERATIONS * effort))
    finalists = [incumbent]
    runs = [(incumbent, STEP * max(1.0, np.sqrt((incumbent**2).mean())))] if incumbent.any() else []
    for mean, step in [*runs, (np.zeros_like(incumbent), FRESH)]:
        evolution, means = Evolution(mean, step, rng), []
        for _ in range(generations):
            evolution.tell(objective(evolution.ask(), *objective.draw(STARTS)))
            means.append(evolution.mean)
        finalists += means[::-1][:: 1 + generations // 60][:30]
    policies = np.resize(finalists, (LANES, len(incumbent)))
    scores = objective(policies, *objective.draw(TRIAL_STARTS))
    return policies[scores.argmax()], float(scores.max() - scores[0])
