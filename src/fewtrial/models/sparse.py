"""Sparse nonlinear equations by stepwise regression, with or without dead times and hidden rates.

Sensor noise enters a change with both signs, so fitted step by step it would look like a force that pulls the
column back. Each term and the change itself are therefore averaged over a few steps, where the noise cancels.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fewtrial.filters import parabola
from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.coordinates import differences
from fewtrial.models.equations import MEMBERS, Equations, Frame, Hidden, Saturation, Tap
from fewtrial.models.least_squares import covariance_root
from fewtrial.models.record import Record
from fewtrial.models.regression import ROUNDS, Basis, Fit, fit_sparse

POOLED = 4  # steps, for a noisy column without a rate
SMOOTH = 0.1  # a correlation of successive residuals above which they are not mostly noise
# Where they make up this share of the squared changes, it must be below the second. A sensor's noise has that. The
# plant's own does not, and pooling it would bias a record under feedback.
_DOMINANT, _ALTERNATING = 0.25, -0.12
_SAME = 1 - 1e-8  # a squared correlation
FRICTION_WIDTH, DEAD_ZONE = 0.02, 0.1  # of a rate's spread; of half an action's range


@dataclass(frozen=True)
class Structure:
    delays: tuple[int, ...] = ()  # for each input; empty if none is delayed
    rates: tuple[int, ...] = ()  # the channels that have a hidden rate
    width: int = 0  # steps to each side, over which those channels are smoothed
    plain: bool = False  # no products, and one tap for each input


class Regression:
    """The rows of a record as the variables and changes of one structure. Only `counted` steps are fitted."""

    def __init__(
        self, frame: Frame, record: Record, structure: Structure, counted: Array | None = None
    ) -> None:
        self.frame, self.record, self.structure = frame, record, structure
        z, width = record.measured.copy(), structure.width
        self.usable = record.left > 0 if counted is None else (record.left > 0) & np.roll(counted, -1)
        self.changes = differences(frame.channels, np.roll(z, -1, axis=0), z) * (record.left > 0)[:, None]
        rates, hidden = [], []
        for c in structure.rates:
            level = np.r_[0, np.cumsum(self.changes[:-1, c])]
            smooth = np.convolve(level, parabola(width), "same")
            i, j = frame.channels[c]
            shift = (smooth - level) * ((record.age >= width) & (record.left >= width))
            if j < 0:
                z[:, i] += shift
            else:
                z[:, [i, j]] = ((z[:, i] + 1j * z[:, j]) * np.exp(1j * shift)).view(float).reshape(-1, 2)
            rate = np.diff(level + shift, prepend=0) * (record.age > 0)
            hidden.append(Hidden("rate", c, float(rate.std()) or 1.0))
            rates.append(rate / hidden[-1].unit)
        if rates:
            self.usable &= (record.age > width) & (record.left >= width)
            units = [each.unit for each in hidden]
            second = np.diff(self.changes[:, structure.rates], axis=0, prepend=0) / units
            self.changes = np.hstack([self.changes, second])
        self.states = np.column_stack([z, *rates])
        self.bare = self._bare(tuple(hidden))

    def _bare(self, hidden: tuple[Hidden, ...]) -> Equations:
        frame, size = self.frame, self.states.shape[1]
        taps = dict.fromkeys(map(Tap, range(frame.inputs)))
        for k, delay in enumerate(self.structure.delays):
            taps |= dict.fromkeys(Tap(k, d) for d in self._span(delay))
        saturations = [Saturation(j, 0.0, FRICTION_WIDTH) for j in range(frame.features, size)]
        if hidden:
            saturations += [
                Saturation(j, float(frame.zeros[tap.input]), DEAD_ZONE)
                for j, tap in enumerate(taps, size)
                if self._acts(tap) and tap.input < frame.codes and abs(frame.zeros[tap.input]) < 1
            ]
        box = np.array([[-1.5], [1.5]]) * np.abs(self.states[:, frame.features :]).max(axis=0)
        none = np.zeros(0)
        return Equations(frame, hidden, box, tuple(taps), tuple(saturations), (), none, none, none)

    def _span(self, delay: int) -> range:
        return range(delay, delay + 1) if self.structure.plain else range(max(delay - 1, 0), delay + 2)

    def _acts(self, tap: Tap) -> bool:
        return not self.structure.delays or tap.delay in self._span(self.structure.delays[tap.input])

    @cached_property
    def basis(self) -> Basis:
        frame, bare, record = self.frame, self.bare, self.record
        taps = np.column_stack(
            [record.earlier(record.inputs[:, k], d) for k, d, _ in bare.taps] or [self.states[:, :0]]
        )
        ignored = {*np.delete(frame.channels[:, 0], frame.sensed).tolist()}
        ignored |= {j for j, tap in enumerate(bare.taps, bare.size) if not self._acts(tap)}
        return Basis(bare.values(self.states, taps).T, len(frame.coverage.means), ignored)

    def pooling(self, weights: Array, stride: int = 1) -> Any:
        """The matrix that averages each unbroken stretch of usable steps with these weights."""
        from scipy.sparse import csr_array

        broken = np.r_[0, np.cumsum(~self.usable)]
        firsts = np.flatnonzero(broken[len(weights) :] == broken[: -len(weights)])[::stride]
        columns = (firsts[:, None] + np.arange(len(weights))).ravel()
        parts = (
            np.tile(weights / weights.sum(), len(firsts)),
            columns,
            np.arange(len(firsts) + 1) * len(weights),
        )
        return csr_array(parts, shape=(len(firsts), len(self.usable)))

    def rate_pooling(self) -> Any:
        width = self.structure.width
        return self.pooling(np.hanning(2 * width + 3)[1:-1], max(1, width // 2))

    def _is_noisy(self, c: int) -> bool:
        own = self.frame.channels[c][self.frame.channels[c] >= 0]
        design = np.delete(self.basis.variables[: self.bare.size + len(self.bare.taps)], own, axis=0)
        design = np.vstack([design, np.ones(len(self.usable))]) * self.usable
        left = self.changes[:, c] * self.usable
        left -= np.linalg.solve(design @ design.T + 1e-6 * np.eye(len(design)), design @ left) @ design
        left = np.clip(left, -2 * left.std(), 2 * left.std())
        dominant = left @ left > _DOMINANT * (self.changes[:, c] ** 2 @ self.usable)
        bar = min(SMOOTH, _ALTERNATING) if dominant else SMOOTH
        return bool(left[1:] @ left[:-1] < bar * (left[1:] ** 2 @ self.usable[:-1]))

    def _copies(self, c: int) -> list[int]:
        """The columns that are this channel's own in another unit, as a motor's torque is its current.

        Either would fit, but two that pull on each other make a mode that grows and that no action reaches.
        """
        own, z = self.bare.channels[c, 0], self.states - self.states.mean(axis=0)
        sizes = np.einsum("ij,ij->j", z, z)
        return [
            j for j in np.flatnonzero((z[:, own] @ z) ** 2 > _SAME * sizes * sizes[own]).tolist() if j != own
        ]

    def _fit(self, c: int) -> Fit:
        target, pooling, rounds = self.changes[:, c], None, 1 if self.structure.plain else ROUNDS
        if c >= len(self.frame.channels):
            pooling = self.rate_pooling()
        elif c in self.structure.rates or c not in self.frame.sensed:
            return Fit([], np.zeros(0), np.zeros((0, 0)), 0 * target)
        elif self._is_noisy(c):
            pooling = self.pooling(np.ones(POOLED))
        basis = self.basis.without(self._copies(c))
        if pooling is None or pooling.shape[0] < self.usable.sum() / (8 + self.structure.width):
            return fit_sparse(basis, target, self.usable.astype(float), rounds)
        fit = fit_sparse(basis.pooled(pooling), pooling @ target, np.ones(pooling.shape[0]), rounds)
        if c >= len(self.frame.channels):
            return fit._replace(
                residuals=np.resize(fit.residuals, len(target)) * np.sqrt(1 + self.structure.width)
            )
        return fit._replace(
            residuals=(target - fit.coefficients @ self.basis.values(fit.terms)) * self.usable
        )

    @cached_property
    def fits(self) -> list[Fit]:
        return [self._fit(c) for c in range(self.changes.shape[1])]

    @cached_property
    def residuals(self) -> Array:
        """(rows, channels), with outliers reined in."""
        residuals = np.array([fit.residuals for fit in self.fits]).T
        limit = 4.5 * np.median(np.abs(residuals[self.usable]), axis=0)
        return np.clip(residuals, -limit, limit)

    def equations(self, rng: np.random.Generator) -> Equations:
        """A sensor's error enters two successive changes with opposite signs, which tells it from process noise."""
        residuals, pairs = self.residuals, self.usable[1:] & self.usable[:-1]
        variance = (residuals[self.usable] ** 2).mean(axis=0)
        sensors = np.clip(
            -(residuals[1:] * residuals[:-1])[pairs].sum(axis=0) / max(pairs.sum(), 1), 0, variance / 2
        )
        given = len(self.frame.channels)
        sensors[given:] = 0
        process = variance - 2 * sensors
        for c in self.structure.rates:
            sensors[c] = self.noise(c)
        draws = np.hstack([rng.standard_normal((MEMBERS, len(fit.terms))) @ fit.root.T for fit in self.fits])
        draws[0] = 0
        return replace(
            self.bare,
            terms=tuple(tuple(fit.terms) for fit in self.fits),
            members=np.concatenate([fit.coefficients for fit in self.fits]) + draws,
            process=process,
            sensors=sensors[:given],
            stopped=True,
        )

    def noise(self, c: int) -> float:
        """At most the variance of a channel's sensor: its fourth differences have 70 times that."""
        inside = (self.record.age >= 3) & (self.record.left > 0)
        fourth = np.diff(self.changes[:, c], 3, prepend=[0, 0, 0])[inside] ** 2
        return float(np.minimum(fourth, np.quantile(fourth, 0.99)).mean() / 70) if len(fourth) else 0.0


def first_order(frame: Frame, record: Record, rng: np.random.Generator) -> Equations:
    """Each channel's change from its own level and the inputs, by least squares. Its members show all the doubt."""
    regression, rows = Regression(frame, record, Structure()), record.steps
    entries: dict[Any, Array] = {}
    noise = np.zeros(len(frame.channels))
    for c in frame.sensed.tolist():
        terms = [(), (int(frame.channels[c, 0]),), *((frame.features + k,) for k in range(frame.inputs))]
        design, target = regression.basis.values(terms)[:, rows], regression.changes[rows, c]
        gram = design @ design.T + 1e-12 * np.eye(len(terms))
        best = np.linalg.solve(gram, design @ target)
        noise[c] = (
            ((target - best @ design) ** 2).sum() / (len(rows) - len(terms))
            if len(rows) > len(terms)
            else 1.0
        )
        draws = (
            covariance_root(gram, noise[c])
            @ rng.standard_normal((len(terms), MEMBERS))
            * (np.arange(MEMBERS) > 0)
        )
        entries |= {(c, term): each for term, each in zip(terms, best[:, None] + draws, strict=True)}
    return replace(regression.bare, process=noise / 2, sensors=noise / 4).with_entries(entries)
