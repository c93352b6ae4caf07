"""What an imagined step earns and whether it terminates, as two networks.

One reads a state, and gives the log-odds of a bonus, of a failure and of a prize, and the state's guide and
potential. The other gives the smooth rest of the reward from the state and the action:

    reward = rest(state after, action) + potential(state after) - potential(state before) + bonus

Rewards for progress are such differences. They can swamp all else, yet cancel along a run. So the search is paid
(1 - discount) potential(state after) in their place, and the potential again at a termination. That adds the
potential to every return, and leaves the best policy as it was (Ng, Harada and Russell).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewtrial.agents.planner.growth.lessons import Lessons
from fewtrial.agents.planner.growth.settings import SETTINGS
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import LANES
from fewtrial.models.network import Batch, Network, Table, fading

BONUS, FAILURE, PRIZE, GUIDE, POTENTIAL, HEADS = range(6)
_STEEP = 30.0  # a potential spans many steps' rewards


@dataclass(frozen=True)
class Payoffs:
    states: Network
    steps: Network

    @classmethod
    def new(cls, features: int, codes: int, rng: np.random.Generator) -> "Payoffs":
        states = Network.new(features, SETTINGS.payoff_units, HEADS, rng)
        states.layers()[2][:, POTENTIAL] = 0
        return cls(states, Network.new(features + codes, SETTINGS.payoff_units, 1, rng))

    def trained(self, lessons: Lessons, updates: int, rng: np.random.Generator) -> "Payoffs":
        count, size = lessons.after.shape
        # The first two blocks hold the states after some steps, and the last two those before them.
        states, steps = Batch(self.states.copy(), 4 if lessons.spread else 2), Batch(self.steps.copy(), 2)
        rows = rng.integers(count, size=(updates, 2 * LANES))
        rows[:, ::8] = count - 1 - rng.integers(min(count, SETTINGS.turn), size=rows[:, ::8].shape)
        for k, marked in enumerate((lessons.doomed, lessons.won, lessons.bonus), 1):
            if len(rare := np.flatnonzero(marked)):
                rows[:, k::32] = rng.choice(rare, rows[:, k::32].shape)
        table = Table(
            2,
            lessons.bonus,
            lessons.doomed,
            lessons.won,
            lessons.guides / lessons.guide_unit,
            lessons.rest,
            ~lessons.ended,
            lessons.before,
            lessons.after,
            lessons.codes,
        )
        first, by_state = (each.network.layers()[0][0, :, 1 : 1 + size] for each in (states, steps))
        for k, (picked, rate) in enumerate(zip(rows, fading(SETTINGS.payoff_rate, updates), strict=True)):
            drawn = table[picked]
            steps.inputs[:] = drawn[:, HEADS + 1 + size :]
            states.inputs[:2], states.inputs[2:] = (
                steps.inputs[:, :size],
                drawn[: len(states.units) - 2, HEADS + 1 :][:, :size],
            )
            outputs, slopes = states.forward(), states.by_outputs
            slopes[:2, :GUIDE] = 0.5 + 0.5 * np.tanh(outputs[:2, :GUIDE] / 2) - drawn[:, :GUIDE]
            slopes[:2, GUIDE] = SETTINGS.guide_fit * (outputs[:2, GUIDE] - drawn[:, GUIDE])
            if lessons.spread:
                progress = _STEEP * (outputs[:2, POTENTIAL] - outputs[2:, POTENTIAL])
                miss = (
                    np.clip(steps.forward()[:, 0] + progress - drawn[:, POTENTIAL], -0.1, 0.1)
                    * drawn[:, HEADS]
                )
                steps.by_outputs[:, 0], slopes[:2, POTENTIAL], slopes[2:, POTENTIAL] = (
                    miss,
                    _STEEP * miss,
                    -_STEEP * miss,
                )
                steps.learn(rate, SETTINGS.payoff_decay)
            states.learn(rate * (1 if lessons.spread else 2), SETTINGS.payoff_decay)
            if lessons.jump and k % 8 == 0:  # a bonus concerns few columns
                _shrink(first, SETTINGS.lasso * rate)
            if lessons.for_progress and k % 8 == 0:  # what the potential can explain is left to it
                _shrink(by_state, SETTINGS.progress_lasso * rate)
        return Payoffs(states.network, steps.network)


def _shrink(weights: Array, amount: float) -> None:
    """The group lasso's step: each input's weights move towards 0 together."""
    weights *= np.maximum(1 - amount / (np.sqrt((weights**2).mean(axis=0)) + 1e-9), 0)


class Earned(NamedTuple):
    """Each is (steps, blocks, lanes)."""

    rewards: Array  # unless the step terminates
    ends: Array  # the chance that it does
    final: Array  # that chance times what it is then worth


class Payer:
    """The payoffs of imagined runs, and their slopes."""

    def __init__(self, payoffs: Payoffs, lessons: Lessons, steps: int, blocks: int) -> None:
        self._states, self._steps = (
            Batch(payoffs.states.copy(), (steps + 1) * blocks),
            Batch(payoffs.steps.copy(), steps * blocks),
        )
        self._lessons, self._blocks = lessons, blocks
        failures = int(np.sum((lessons.ended & ~lessons.won)[-SETTINGS.recent :]))
        self._sharp = SETTINGS.sharp[min(failures, len(SETTINGS.sharp) - 1)]
        self._possible = np.array([lessons.doomed.any(), lessons.won.any()], np.float32)[:, None]
        rows, lasting = np.linspace(0, len(lessons.after) - 1, 1024, dtype=int), 1 / (1 - lessons.discount)
        potentials = payoffs.states.predict(lessons.after[rows])[0, :, POTENTIAL] * (_STEEP * lessons.spread)
        rests = (
            lessons.mean
            + lessons.spread * payoffs.steps.predict(np.c_[lessons.after, lessons.codes][rows])[0, :, 0]
        )
        self._level = float(np.median(potentials))  # only its differences have been fitted
        worths = lessons.worths(float((rests + lessons.jump * lessons.bonus[rows])[-256:].mean()))
        self._worths = np.array(worths, np.float32)[:, None]
        low, high = np.quantile(rests + lessons.guides[rows], [0.02, 0.99]) + np.array([0, lessons.jump])
        self.values = (
            float(min(low, 0) * lasting + min(0, *worths) + potentials.min() - self._level),
            float(max(high, 0) * lasting + max(0, *worths) + potentials.max() - self._level),
        )

    def __call__(self, z: Array, codes: Array) -> Earned:
        """z has the blocks of every step's state and then those of the last one's end."""
        lessons, blocks = self._lessons, self._blocks
        self._states.inputs[:] = z
        heads = self._states.forward()
        after = heads[blocks:]
        self._width = np.abs(after[:, BONUS]) + SETTINGS.tail
        rewards = (
            (0.5 + 0.5 * after[:, BONUS] / self._width) * lessons.jump
            + lessons.guide_unit * after[:, GUIDE]
            + lessons.mean
        )
        if lessons.spread:
            self._steps.inputs[:, : z.shape[1]], self._steps.inputs[:, z.shape[1] :] = z[blocks:], codes
            rewards += lessons.spread * self._steps.forward()[:, 0]
        potentials = heads[:, POTENTIAL] * (_STEEP * lessons.spread) - self._level
        rewards += (1 - lessons.discount) * potentials[blocks:]
        self._finals = self._worths + potentials[:-blocks, None]
        self._chances = chances = (
            0.5 + 0.5 * np.tanh(after[:, FAILURE:GUIDE] * (self._sharp / 2))
        ) * self._possible
        ends = np.maximum(total := chances.sum(axis=1), 1)
        parts = rewards, total / ends, (chances * self._finals).sum(axis=1) / ends
        return Earned(*(each.reshape(-1, blocks, LANES) for each in parts))

    def slopes(self, by_rewards: Array, by_final: Array, carrying_on: Array) -> tuple[Array, Array]:
        """A score's slopes by each step's end and by its codes.

        The arguments are (steps * blocks, lanes): its slopes by the rewards and by the final ones, and the
        return that a termination forgoes.
        """
        lessons, blocks, size = self._lessons, self._blocks, self._states.network.inputs
        heads, chances = self._states.by_outputs[blocks:], self._chances
        heads[:, BONUS] = by_rewards * (0.5 * SETTINGS.tail * lessons.jump) / self._width**2
        heads[:, FAILURE:GUIDE] = (
            by_final[:, None] * (self._finals - carrying_on[:, None]) * chances * (1 - chances) * self._sharp
        )
        heads[:, GUIDE], heads[:, POTENTIAL] = (
            by_rewards * lessons.guide_unit,
            by_rewards * (_STEEP * lessons.spread * (1 - lessons.discount)),
        )
        heads[:-blocks, POTENTIAL] += (by_final * chances.sum(axis=1))[blocks:] * (_STEEP * lessons.spread)
        by_state = self._states.backward(blocks=slice(blocks, None))
        if lessons.spread:
            self._steps.by_outputs[:, 0] = by_rewards * lessons.spread
            self._steps.backward()
        return by_state + self._steps.by_inputs[:, :size], self._steps.by_inputs[:, size:]
