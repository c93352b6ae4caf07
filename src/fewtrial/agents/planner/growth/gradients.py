"""Policy search by gradients: short imagined runs that end in a learned value.

The score of a run is its lambda return (Sutton), in which the critic V stands in for all that comes later:

    G_t = final_t + (1 - ends_t) (reward_t + discount ((1 - lambda) V(z_t+1) + lambda G_t+1))

Its slope by each action is taken back through the model, as in Heess and others' stochastic value gradients. The
critic is fitted to the same returns. The actor needs its slopes rather than its values, so each run has a twin that
starts nearby and meets the same noise, and the difference between their returns is fitted most closely.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fewtrial.agents.planner.growth.lessons import Lessons
from fewtrial.agents.planner.growth.payoffs import Earned, Payer, Payoffs
from fewtrial.agents.planner.growth.settings import SETTINGS
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import LANES
from fewtrial.kernels.planner.policy import UNITS
from fewtrial.models.codes import ActionCodes
from fewtrial.models.flexible import Stepper
from fewtrial.models.network import Batch, Network, Table, drawn, fading

if TYPE_CHECKING:
    from fewtrial.models.model import Model

_TWIN = LANES // 2  # lanes from a run to its twin
_SHOCKS = 512  # blocks of random numbers
_GOING_ON = slice(2, None, 3)  # the lanes whose runs carry on from where the last ones ended


@dataclass(frozen=True)
class ActorCritic:
    actor: Network
    critic: Network
    unit: float  # of the critic's output

    @classmethod
    def new(cls, features: int, codes: int, rng: np.random.Generator) -> "ActorCritic":
        actor = Network.new(features, UNITS, codes, rng, last=0.05)
        return cls(actor, Network.new(features, SETTINGS.critic_units, 1, rng, last=0.01), 0.0)


class Choice:
    """From an actor's scores to noisy codes, and the slopes back again. Arrays are (blocks, codes, lanes)."""

    def __init__(self, codes: ActionCodes) -> None:
        ends: list[int] = np.cumsum(np.r_[0, codes.categories - 1]).tolist() if codes.categorical else []
        self._groups = list(map(slice, ends[:-1], ends[1:]))

    def noise(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        if not self._groups:
            return SETTINGS.action_noise * rng.standard_normal(shape, np.float32)
        return (rng.gumbel(size=shape) - rng.gumbel(size=(shape[0], 1, shape[2]))).astype(np.float32)

    def codes(self, noisy: Array) -> Array:
        if not self._groups:
            return np.minimum(np.maximum(noisy, -1), 1)
        for group in (noisy[:, each] for each in self._groups):
            group[:] = group == group.max(axis=1, keepdims=True, initial=0)
        return noisy

    def slopes(self, scores: Array, codes: Array, gains: Array) -> Array:
        """A loss's slopes by the scores, from the return's by the codes.

        Each state's are scaled towards one size, so that those far from any reward are learned from too.
        """
        sizes = np.abs(gains).mean(axis=1, keepdims=True)
        if not self._groups:
            gains = gains / (sizes + (SETTINGS.evenness * sizes.mean() + 1e-30))
            movable = (np.abs(codes) < 1) | (gains * codes < 0)
            return SETTINGS.restraint * scores + 0.3 * (scores - np.clip(scores, -1.3, 1.3)) - gains * movable
        gains = np.clip(gains / (sizes.mean() + 1e-30), -10, 10) - SETTINGS.entropy * scores
        for each in self._groups:  # as if the codes were the chances of the categories
            odds = np.exp(np.clip(scores[:, each], -30, 30))
            chances = odds / (1 + odds.sum(axis=1, keepdims=True))
            gains[:, each] = chances * (
                (chances * gains[:, each]).sum(axis=1, keepdims=True) - gains[:, each]
            )
        return gains


class Search:
    """Improves an actor and its critic in one model."""

    def __init__(
        self,
        pair: ActorCritic,
        model: "Model",
        payoffs: Payoffs,
        lessons: Lessons,
        smoothness: float,
        rng: np.random.Generator,
    ) -> None:
        assert model.flexible
        # Runs that may end must be long enough to see that coming.
        steps = SETTINGS.steps[bool(model.flexible.shares.min() < SETTINGS.precise or lessons.ended.any())]
        self._steps, self._blocks = steps, blocks = steps, max(SETTINGS.blocks // steps, 1)
        self._lessons, self._rng, self._unit = lessons, rng, pair.unit or lessons.unit
        self._actor = Batch(pair.actor.copy(), steps * blocks)
        self._critic, self._target = (Batch(pair.critic.copy(), (steps + 1) * blocks) for _ in range(2))
        self._model, self._payer = (
            Stepper(model, steps * blocks),
            Payer(payoffs, lessons, steps, blocks),
        )
        self._calming = SETTINGS.action_rate * smoothness * (not model.codes.categorical)
        self._choice, self._members = Choice(model.codes), model.flexible.members
        # Some lanes have no noise, or the policy would come to rely on it to get moving.
        levels = (rng.permutation(LANES) % 4 * 2 / 3).astype(np.float32)
        count = _SHOCKS + steps * blocks
        self._shocks = (
            rng.standard_normal((count, pair.actor.inputs, LANES), np.float32) * levels * SETTINGS.model_noise
        )
        self._dither = self._choice.noise((count, model.codes.size, LANES), rng) * (
            1 if model.codes.categorical else levels
        )
        self._offsets = SETTINGS.apart * rng.standard_normal((count, pair.actor.inputs, _TWIN), np.float32)
        for noise in (self._shocks, self._dither):
            noise[..., _TWIN:] = noise[..., :_TWIN]

    def _starts(self, updates: int) -> Array:
        """Rare states, and some that came shortly before a reward."""
        lessons, rng = self._lessons, self._rng
        rarity = (lessons.distances + 0.05 * lessons.distances.mean() + 1e-9) ** SETTINGS.rarity
        rows = drawn(np.minimum(rarity, np.quantile(rarity, 0.97)), (updates, self._blocks * LANES), rng)
        rows[:, ::8] = (
            len(rarity) - 1 - rng.integers(min(len(rarity), SETTINGS.recent), size=rows[:, ::8].shape)
        )
        if len(lessons.rewarding):
            some = rows[:, 1::4]
            some[:] = np.maximum(
                rng.choice(lessons.rewarding, some.shape) - rng.integers(20, size=some.shape), 0
            )
        return rows

    def improved(self, updates: int) -> ActorCritic:
        rng, blocks, z = self._rng, self._blocks, self._critic.inputs
        table, alive = Table(blocks, self._lessons.before), np.zeros((blocks, LANES))
        members = rng.integers(self._members, size=(updates, self._steps, blocks))
        draws = zip(
            self._starts(updates),
            members,
            rng.integers(_SHOCKS, size=updates),
            fading(SETTINGS.actor_rate, updates),
            strict=True,
        )
        for k, (rows, which, first, rate) in enumerate(draws):
            z[:blocks] = table[rows]
            if k % SETTINGS.legs:
                np.copyto(
                    z[:blocks, :, _GOING_ON], z[-blocks:, :, _GOING_ON], where=alive[:, None, _GOING_ON] > 0.5
                )
            z[:blocks, :, _TWIN:] = z[:blocks, :, :_TWIN] + self._offsets[first : first + blocks]
            codes = self._imagine(which, first)
            alive, returns = self._learn(self._payer(z, codes), codes, which, rate)
            if k % 25 == 24:
                self._rescale(float(returns.std() + 0.2 * abs(returns.mean())) + self._lessons.unit)
        return ActorCritic(self._actor.network, self._critic.network, self._unit)

    def _imagine(self, which: Array, first: int) -> Array:
        """Fill in the critic's inputs after the first step's, and return the codes."""
        blocks, z, dither, shocks = (
            self._blocks,
            self._critic.inputs,
            self._dither[first:],
            self._shocks[first:],
        )
        for t in range(self._steps):
            now = slice(t * blocks, (t + 1) * blocks)
            self._actor.inputs[now] = z[now]
            codes = self._choice.codes(self._actor.forward(blocks=now) + dither[now])
            z[now.stop : now.stop + blocks] = self._model(z[now], codes, which[t], shocks[now], now)
        return self._model.batch.inputs[:, z.shape[1] :]

    def _learn(self, earned: Earned, codes: Array, which: Array, rate: float) -> tuple[Array, Array]:
        """One step for the actor and one for the critic. Returns each run's chance of lasting, and its return."""
        critic, target, steps, blocks = self._critic, self._target, self._steps, self._blocks
        target.network.weights[:] += SETTINGS.following * (critic.network.weights - target.network.weights)
        target.inputs[:] = critic.inputs
        values = np.clip(target.forward()[:, 0] * self._unit, *self._payer.values).reshape(-1, blocks, LANES)
        discount, trace, goes_on = self._lessons.discount, SETTINGS.trace, 1 - earned.ends
        returns, carrying_on = values.copy(), np.empty_like(goes_on)
        for t in reversed(range(steps)):
            carrying_on[t] = earned.rewards[t] + discount * (
                values[t + 1] + trace * (returns[t + 1] - values[t + 1])
            )
            returns[t] = earned.final[t] + goes_on[t] * carrying_on[t]
        alive = np.cumprod(np.concatenate([np.ones_like(goes_on[:1]), goes_on]), axis=0)
        decay = ((discount * trace) ** np.arange(steps, dtype=np.float32))[:, None, None]
        by_rewards, by_values = alive[1:] * decay, alive[1:] * decay * (discount * self._unit)
        by_values[:-1] *= 1 - trace

        # The critic has one output, so one pass back serves for the actor's slopes and for its own.
        misses = critic.forward()[:-blocks, 0] - returns[:-1].reshape(-1, LANES) / self._unit
        misses += SETTINGS.twins * (misses - np.roll(misses, _TWIN, axis=1))
        critic.by_outputs[:] = 1
        by_state, by_codes = self._payer.slopes(
            *(each.reshape(-1, LANES) for each in (by_rewards, alive[:-1] * decay, carrying_on))
        )
        by_state += critic.backward()[blocks:] * by_values.reshape(-1, 1, LANES)
        critic.slopes[:-blocks] *= (
            np.clip(misses, -SETTINGS.huber, SETTINGS.huber) * alive[:-1].reshape(-1, LANES)
        )[:, None]
        critic.descend(SETTINGS.critic_rate, SETTINGS.critic_decay, blocks=steps * blocks)

        model, size, carried = self._model.batch, by_state.shape[1], np.zeros_like(by_state[:blocks])
        for t in reversed(range(steps)):
            now = slice(t * blocks, (t + 1) * blocks)
            carried = carried + by_state[now]
            model.by_outputs[now, :size] = carried * self._model.motion
            carried = carried + model.backward(which[t], now)[:, :size]
        self._actor.by_outputs[:] = self._choice.slopes(
            self._actor.outputs, codes, model.by_inputs[:, size:] + by_codes
        )
        changes = self._calming * np.clip(self._actor.outputs[blocks:] - self._actor.outputs[:-blocks], -2, 2)
        self._actor.by_outputs[blocks:] += changes
        self._actor.by_outputs[:-blocks] -= changes
        self._actor.learn(rate, SETTINGS.actor_decay)
        return alive[-1], returns[0]

    def _rescale(self, size: float) -> None:
        """Move the critic's unit towards the size of the returns, without changing its values."""
        factor = (size / self._unit) ** 0.3
        for each in (self._critic, self._target):
            each.network.layers()[2][:] /= factor
        self._unit *= factor


def blended(old: Network, new: Network, share: float) -> Network:
    old = old.copy()
    return replace(old, weights=old.weights + np.float32(share) * (new.weights - old.weights))
