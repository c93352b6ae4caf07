"""What an imagined step earns and whether it terminates, as two networks.

One reads a state, and gives the log-odds of a bonus, of a failure and of a prize, and the state's guide and
potential. The other gives the smooth rest of the reward from the state and the action:

    reward = rest(state after, action) + potential(state after) - potential(state before) + bonus

Rewards for progress are such differences. They can swamp all else, yet cancel along a run. So the search is paid
(1 - discount) potential(state after) in their place, and the potential again at a termination. That adds the
potential to every return, and leaves the best policy as it was (Ng, Harada and Russell).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewtrial.agents.planner import outcomes, terminations
from fewtrial.agents.planner.growth.settings import SETTINGS
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import LANES
from fewtrial.models.mixture import gaps
from fewtrial.models.network import Batch, Network, Table, fading

BONUS, FAILURE, PRIZE, GUIDE, POTENTIAL, HEADS = range(6)
_STEEP = 30.0  # a potential spans many steps' rewards
_LEVELS = 4  # up to which all of the reward is taken for a bonus


class Lessons:
    """Stored steps, with z for their states, and what the payoffs are to make of them.

    Attributes:
        distances: From each step's end to its third nearest among a sample of states.
        rewarding: The steps with a bonus, or else the best tenth.
        guides: What each step earns beyond its reward, for being novel or for coming near a bonus.
    """

    def __init__(
        self,
        before: Array,
        codes: Array,
        after: Array,
        rewards: Array,
        ended: Array,
        finals: Callable[[float], Array],
        discount: float,
        age: int,
        rng: np.random.Generator,
    ) -> None:
        self.before, self.codes, self.after, self.ended = before, codes, after, ended
        usual, self.discount, self._finals = rewards[~ended], discount, finals
        final = finals(usual.mean())
        levels, (edge, self.jump) = np.unique(usual), outcomes.widest_gap(usual)
        self.bonus = (rewards > edge) * float(self.jump > 0) * ~ended
        if 1 < len(levels) <= _LEVELS:
            self.jump = float(np.ptp(usual))
            self.bonus = (rewards - levels[0]) / self.jump * ~ended
        rest = (rewards - self.jump * self.bonus)[~ended]
        self.mean, self.spread = float(rest.mean()), float(rest.std()) * (len(levels) > _LEVELS)
        self.rest = (rewards - self.jump * self.bonus - self.mean) / (self.spread or 1) * ~ended
        self.rewarding = np.flatnonzero(self.bonus if self.jump else rewards > np.quantile(rewards, 0.9))
        self.unit = self.jump or self.spread or float(np.abs(np.r_[final / 10, self.mean]).max()) or 1.0
        self.won = np.zeros(len(ended), bool)
        self.won[ended] = terminations.prizes(usual, final)
        sample = before[rng.integers(len(before), size=256)].astype(np.float32)
        self.distances = np.sqrt(
            np.abs(np.partition(gaps(after.astype(np.float32), sample), 2, axis=1)[:, 2]), dtype=float
        )
        novelty = (self.distances - self.distances.mean()) / (self.distances.std() + 1e-9)
        self.guides = self._curiosity(age) * novelty
        if self.jump:
            unknown = 1 / (1 + len(self.rewarding) / SETTINGS.guided)
            self.guides += SETTINGS.guide * self.jump * unknown * _closeness(after, self.rewarding)
        self.guide_unit = float(self.guides.std()) + 1e-6 * self.unit

    def worths(self, usual: float) -> list[float]:
        """Of a failure and of a prize, where carrying on earns this much a step."""
        final, won = self._finals(usual), self.won[self.ended]
        return [float(each.mean()) if len(each) else 0.0 for each in (final[~won], final[won])]

    def _curiosity(self, age: int) -> float:
        """It lasts while nothing has been found, and then until a bonus has been seen often enough to be understood."""
        if not (self.jump or self.spread or self.won.any()):
            return SETTINGS.curiosity * self.unit * (not self.ended.any() or self.worths(self.mean)[0] > 0 or self.mean < 0)
        fade = max(1 - age / SETTINGS.curious_for, 0)
        if self.jump:
            return SETTINGS.curiosity * self.unit * fade / (1 + len(self.rewarding) / SETTINGS.understood)
        return SETTINGS.dense_curiosity * self.unit * fade


def _closeness(z: Array, rewarding: Array) -> Array:
    """To the rewarding states, in the few columns whose ranges there rule out most of the others. Its mean is 0."""
    low, high = z[rewarding].min(axis=0) - 0.1, z[rewarding].max(axis=0) + 0.1
    outside, columns = (z < low) | (z > high), []
    while len(columns) < 3 and (counts := outside.sum(axis=0)).max() > max(len(rewarding), len(z) / 200) * bool(columns):
        columns.append(counts.argmax())
        outside = outside[~outside[:, columns[-1]]]
    closeness = 1 / (1 + np.linalg.norm((z - np.median(z[rewarding], axis=0))[:, columns], axis=1))
    return closeness - closeness.mean()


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
        failed = lessons.ended & ~lessons.won
        for _ in range(SETTINGS.doomed):
            failed[:-1] |= failed[1:] & (lessons.after[:-1] == lessons.before[1:]).all(axis=1)
        rows = rng.integers(count, size=(updates, 2 * LANES))
        for k, rare in enumerate(
            (
                np.arange(count)[-500:],
                np.flatnonzero(failed),
                np.flatnonzero(lessons.won),
                np.flatnonzero(lessons.bonus),
            )
        ):
            if len(rare):
                some = rows[:, k :: (8, 32, 32, 32)[k]]
                some[:] = rng.choice(rare, some.shape)
        table = Table(
            2,
            lessons.bonus,
            failed,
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
            if SETTINGS.beyond and failed.any():
                some = states.inputs[:2, :, 1::32]
                some += rng.random((2, 1, 2)) ** 2 * SETTINGS.beyond * (some - drawn[:, HEADS + 1 :][:, :size, 1::32])
                drawn[:, HEADS, 1::32] = 0
            outputs, slopes = states.forward(), states.by_outputs
            slopes[:2, :GUIDE] = 0.5 + 0.5 * np.tanh(outputs[:2, :GUIDE] / 2) - drawn[:, :GUIDE]
            slopes[:2, GUIDE] = SETTINGS.novelty_fit * (outputs[:2, GUIDE] - drawn[:, GUIDE])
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
            if lessons.spread and k % 8 == 0:  # what the potential can explain is left to it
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
        self._possible = np.array([(lessons.ended & ~lessons.won).any(), lessons.won.any()], np.float32)[
            :, None
        ]
        rows, lasting = np.linspace(0, len(lessons.after) - 1, 1024, dtype=int), 1 / (1 - lessons.discount)
        potentials = payoffs.states.predict(lessons.after[rows])[0, :, POTENTIAL] * (_STEEP * lessons.spread)
        rests = lessons.mean + lessons.spread * payoffs.steps.predict(np.c_[lessons.after, lessons.codes][rows])[0, :, 0]
        self._level = float(np.quantile(potentials, SETTINGS.level))  # only its differences have been fitted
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
        self._chances = chances = (0.5 + 0.5 * np.tanh(after[:, FAILURE:GUIDE] * (SETTINGS.sharp / 2))) * self._possible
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
            by_final[:, None] * (self._finals - carrying_on[:, None]) * chances * (1 - chances) * SETTINGS.sharp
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
