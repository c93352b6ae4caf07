"""The part of a model that grows where equations fail: networks for impacts, stops and sticking.

Each member predicts every feature's change in a step, and the spread of its own error. A feature is left to the
equations while they predict it better, on steps that neither has been fitted to.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fewtrial.archive import require_range, require_shapes
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import LANES, aligned
from fewtrial.kernels.models.one_step import one_step
from fewtrial.models.coordinates import differences
from fewtrial.models.network import Batch, Network, Table, drawn, fading
from fewtrial.models.record import Record
from fewtrial.models.running import Runner

if TYPE_CHECKING:
    from fewtrial.models.model import Model


@dataclass
class Settings:
    members: int = 3
    units: int = 96
    rate: float = 9e-3
    decay: float = 0.1
    lenience: float = 0.3  # a miss counts divided by its spread to this power, beyond Huber's rule
    better: float = 0.8  # the networks' held-out error over the equations', below which they beat those
    # Impacts are rare, so a step is drawn by its miss to this power: the second if the networks are better.
    priority: tuple[float, float] = (0.3, 1.0)
    recent: int = 500  # the latest steps, which fill an eighth of each batch
    memory: float = 0.7  # of the held-out errors, at each comparison
    lead: float = 0.5  # an equation stays if it has at most this share of the networks' error,
    exact: float = 0.1  # and of this share of the motion. One that is only roughly right extrapolates wildly.
    reach: float = 0.5  # beyond the data, in standard units, that an imagined state may go


SETTINGS = Settings()
NETWORKS, EQUATIONS, STANDSTILL = range(3)  # rows of `errors`


class Steps(NamedTuple):
    """Transitions in features and action codes."""

    before: Array
    codes: Array
    after: Array


@dataclass(frozen=True)
class Flexible:
    """The networks take z = (features - centre) / scale and the codes, and give z's change over `motion`."""

    centre: Array
    scale: Array
    motion: Array
    box: Array  # (2, features), in z
    network: Network
    errors: Array  # (3, sensed channels): mean absolute ones a step ahead, held out, in the equations' coordinates

    @classmethod
    def new(cls, features: int, codes: int, rng: np.random.Generator) -> "Flexible":
        network = Network.new(features + codes, SETTINGS.units, 2 * features, rng, SETTINGS.members)
        return cls(
            np.zeros(features),
            np.ones(features),
            np.ones(features),
            np.zeros((2, features)),
            network,
            np.zeros((3, 0)),
        )

    @property
    def members(self) -> int:
        return len(self.network.weights)

    @property
    def shares(self) -> Array:
        """The held-out errors of the networks and of the equations, as mean shares of each channel's motion."""
        moving = self.errors[:, self.errors[STANDSTILL] > 1e-9]
        return np.minimum(moving[:STANDSTILL] / moving[STANDSTILL], 1).sum(axis=1) / max(moving.shape[1], 1)

    @property
    def is_better(self) -> bool:
        """Do the networks clearly beat the equations? If not, what both miss is mostly noise."""
        return bool(self.shares[NETWORKS] < SETTINGS.better * self.shares[EQUATIONS])

    def standardise(self, features: Array) -> Array:
        return np.clip((features - self.centre) / self.scale, -1e3, 1e3)

    def following(self, before: Array, codes: Array) -> Array:
        """The next features by each member: (members, rows, features)."""
        changes = self.network.predict(np.c_[self.standardise(before), codes])[..., : len(self.centre)]
        return before + changes * (self.motion * self.scale)

    def trained(self, steps: Steps, updates: int, rng: np.random.Generator) -> "Flexible":
        """Further, by Gaussian likelihood with Huber's tails. The weights follow as the coordinates drift."""
        (before, codes, after), size = steps, len(self.centre)
        both = np.vstack([before[:1], after])
        spread = np.maximum(both.std(axis=0), np.ptp(both, axis=0) / 30)
        scale = np.where(spread > 1e-12 * np.abs(both[0]), spread, np.maximum(np.abs(both[0]), 1))
        motion = ((after - before) / scale).std(axis=0) + 1e-3
        new = replace(self, centre=both.mean(axis=0), scale=scale, motion=motion, network=self.network.copy())
        z = new.standardise(both)
        new = replace(new, box=np.array([z.min(axis=0) - SETTINGS.reach, z.max(axis=0) + SETTINGS.reach]))

        misses = np.abs((after - new.following(before, codes).mean(axis=0)) / (scale * motion)).mean(axis=1)
        misses = np.minimum(misses, 3 * np.quantile(misses, 0.9))
        batch = Batch(new.network, 2 * SETTINGS.members)
        rows = drawn(
            (misses + 0.3 * misses.mean() + 1e-9)
            ** SETTINGS.priority[self.is_better or not self.errors.size],
            (updates, len(batch.units) * LANES),
            rng,
        )
        rows[:, ::8] = (
            len(before) - 1 - rng.integers(min(len(before), SETTINGS.recent), size=rows[:, ::8].shape)
        )
        table = Table(len(batch.units), new.standardise(before), codes, (after - before) / (scale * motion))
        for picked, rate in zip(rows, fading(SETTINGS.rate, updates), strict=True):
            drawn_steps = table[picked]
            batch.inputs[:] = drawn_steps[:, :-size]
            outputs = batch.forward()
            logarithm = np.clip(outputs[:, size:], -4, 2)
            surprise = np.clip((outputs[:, :size] - drawn_steps[:, -size:]) * np.exp(-logarithm), -3, 3)
            weight = np.exp(logarithm * -SETTINGS.lenience)
            batch.by_outputs[:, :size] = surprise * weight
            batch.by_outputs[:, size:] = (1 - surprise**2 + outputs[:, size:] - logarithm) * (
                0.3 * weight * np.exp(logarithm)
            )
            batch.learn(rate, SETTINGS.decay)
        return new

    def compared(self, model: "Model", raw: Record, new: int) -> "Flexible":
        """With the errors on a record's last `new` steps taken in. Neither these networks nor `model` has seen them."""
        record, frame = model.standardised(raw), model.dynamics.frame
        rows, channels = record.steps[-new:], frame.channels[frame.sensed]
        predicted = self.following(raw.measured[rows], record.inputs[rows, : frame.codes]).mean(axis=0)
        misses = (
            differences(channels, record.measured[rows + 1], model.coordinates.standardise(predicted)),
            Runner(model.dynamics, record).errors(np.isin(np.arange(len(record)), rows).astype(np.int64))[
                ..., 0
            ],
            differences(channels, record.measured[rows + 1], record.measured[rows]),
        )
        errors = np.fmin(np.abs(misses), 1e3).mean(axis=1)
        known = self.errors.shape == errors.shape
        return replace(self, errors=errors + SETTINGS.memory * (self.errors - errors) if known else errors)

    def chosen(self, model: "Model") -> Array:
        """For each feature, whether the networks predict it. They cannot mix with equations that have lags."""
        equations, frame = model.dynamics, model.dynamics.frame
        chosen = np.ones(frame.features + 1, bool)  # the last takes the -1 of a channel that is no angle
        if self.errors.size and len(equations.taps) == frame.codes and not equations.hidden:
            bar = np.minimum(self.errors[NETWORKS], SETTINGS.exact * self.errors[STANDSTILL])
            chosen[frame.channels[frame.sensed]] = (self.errors[EQUATIONS] > SETTINGS.lead * bar)[:, None]
        return chosen[:-1]

    def check(self, features: int, codes: int, sensed: int) -> None:
        """Raise a ValueError if one from a file does not fit its model."""
        self.network.check(features + codes, SETTINGS.units, 2 * features, SETTINGS.members)
        require_shapes(
            float,
            scales=([self.centre, self.scale, self.motion], (features,)),
            box=([self.box], (2, features)),
            errors=([self.errors], (3, sensed * bool(self.errors.size))),
        )
        require_range("a scale", np.r_[self.scale, self.motion], 5e-324, np.inf)


class Stepper:
    """Steps blocks of states z, (blocks, features, lanes), through a grown model. `batch` keeps each step's units."""

    def __init__(self, model: "Model", blocks: int) -> None:
        assert model.flexible
        self._flexible = flexible = model.flexible
        self._size, self.batch = len(flexible.centre), Batch(flexible.network.copy(), blocks)
        self.motion, self._low, self._high, self._gain, self._offset = (
            each.astype(np.float32)[:, None]
            for each in (
                flexible.motion,
                *flexible.box,
                flexible.scale / model.coordinates.scale,
                model.coordinates.standardise(flexible.centre),
            )
        )
        self._kept = np.flatnonzero(~flexible.chosen(model))
        if len(self._kept):
            program, height = model.dynamics.program(np.float32)
            values, changes = (aligned((rows, LANES), np.float32, 1.0) for rows in (height, self._size))
            self._equations = program, model.dynamics.coefficients.astype(np.float32), values, changes

    def __call__(
        self, z: Array, codes: Array, which: Array, shocks: Array | None = None, blocks: slice = slice(None)
    ) -> Array:
        """The next states by the members `which`. `shocks` are in units of the spread that those expect."""
        inputs, size = self.batch.inputs[blocks], self._size
        inputs[:, :size], inputs[:, size:] = z, codes
        outputs = self.batch.forward(which, blocks)
        changes = outputs[:, :size]
        if shocks is not None:
            changes = changes + np.exp(np.minimum(outputs[:, size:], 1)) * shocks
        following = z + changes * self.motion
        if len(self._kept):
            exact = inputs.copy()
            exact[:, :size] = z * self._gain + self._offset
            one_step(*self._equations, exact)
            following[:, self._kept] = ((exact[:, :size] - self._offset) / self._gain)[:, self._kept]
        return np.minimum(np.maximum(following, self._low), self._high)


def free_runs(model: "Model", first: Array, codes: Array) -> Array:
    """(steps, features, runs) from these features: the members' mean without noise, and then runs with it."""
    flexible, rng = model.flexible, np.random.default_rng(0)
    assert flexible
    stepper, which = Stepper(model, SETTINGS.members), np.arange(SETTINGS.members)
    z = np.tile(flexible.standardise(first).astype(np.float32)[:, None], (len(which), 1, LANES))
    paths = np.empty((len(codes), len(first), 16))
    for path, applied in zip(paths, codes.astype(np.float32), strict=True):
        shocks = rng.standard_normal(z.shape, np.float32) * (np.arange(LANES) > 0)
        z = stepper(z, np.tile(applied[:, None], (len(which), 1, LANES)), which, shocks)
        z[..., 0] = z[..., 0].mean(axis=0)
        path[:] = z[np.arange(16) % len(which), :, np.arange(16)].T
    return paths * flexible.scale[:, None] + flexible.centre[:, None]
