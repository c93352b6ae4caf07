"""A linear loop's frequency response, and its stability margins."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fewtrial.kernels.compiler.jit import Array

_STILL = (
    1e-4  # a rate in a step. Below it, single precision cannot tell a policy's integrator from a slow drift.
)


class NoMarginsError(ValueError):
    """There is no linear loop to have margins."""


class Margins(NamedTuple):
    """How much the plant may differ from the model, in one way at a time, before the loop becomes unstable.

    With several actions, the change is to all of them at once. An unstable loop has 1, 1, 0 and 0.
    """

    gain_low: float  # a factor on the plant's gain; 0 if any lower gain will do
    gain_high: float
    phase: float  # degrees
    delay: float  # seconds, or steps if the period is not known

    def __str__(self) -> str:
        if not self.phase:
            return "unstable, with no margins"
        gain = f"gain from {self.gain_low:.2g} to {self.gain_high:.2g} times"
        return f"{gain}, phase {self.phase:.0f} degrees, delay {self.delay:.3g}"


class System(NamedTuple):
    a: Array
    b: Array
    c: Array
    d: Array

    def response(self, frequencies: Array) -> Array:
        """(frequencies, outputs, inputs), at so many radians a step."""
        shifts = np.exp(1j * frequencies)[:, None, None] * np.eye(len(self.a))
        return np.concatenate(
            [self.c @ np.linalg.solve(some - self.a, self.b) + self.d for some in np.array_split(shifts, 8)]
        )


def _rates(transition: Array) -> Array:
    return np.log(np.linalg.eigvals(transition) + 1e-300 + 0j)


@dataclass(frozen=True)
class OpenLoop:
    """The plant goes from the action codes to the sensed channels, and the controller from those to the codes."""

    plant: System
    controller: System
    period: float | None
    swings: bool = False  # it was seen not to settle, whatever its slopes at one moment say

    @cached_property
    def poles(self) -> Array:
        """Of the closed loop, as rates in a step."""
        (a, b, c, _), (f, g, h, j) = self.plant, self.controller
        return _rates(np.block([[a + b @ j @ c, b @ h], [g @ c, f]]))

    @cached_property
    def frequencies(self) -> Array:
        """In radians a step. They crowd around resonances, where the response turns quickly."""
        poles = np.r_[self.poles, _rates(self.plant.a), _rates(self.controller.a)]
        poles = poles[poles.imag > 5 * np.abs(poles.real)]
        sharpest = poles[np.argsort(np.abs(poles.real) / poles.imag)[:8], None]
        near = sharpest.imag + (np.abs(sharpest.real) + 1e-7) * np.sinh(np.linspace(-4, 4, 40))
        every = np.r_[np.geomspace(1e-6, np.pi, 600), np.linspace(0.01, np.pi, 200), near.ravel()]
        return np.unique(np.clip(every, 1e-6, np.pi))

    @cached_property
    def loci(self) -> Array:
        """(frequencies, codes): the loop's gain, broken at the plant's input; its eigenvalues, for several actions."""
        values = np.linalg.eigvals(
            -self.controller.response(self.frequencies) @ self.plant.response(self.frequencies)
        )
        for before, row in zip(values, values[1:] if values.shape[1] > 1 else (), strict=False):
            left = list(row)
            row[:] = [left.pop(int(np.abs(np.array(left) - each).argmin())) for each in before]
        return values

    @property
    def is_stable(self) -> bool:
        """A mode that stays put, such as a position that nobody steers, does not count. A slow swing does."""
        return not self.swings and bool(np.all(self.poles.real < _STILL * (np.abs(self.poles.imag) < _STILL)))

    def margins(self) -> Margins:
        if not self.is_stable:
            return Margins(1.0, 1.0, 0.0, 0.0)
        factors, lags, delays = [], [], []
        slow = int(np.searchsorted(self.frequencies, _STILL))
        for locus in self.loci.T:
            sizes, turns = np.log(np.abs(locus) + 1e-300), np.unwrap(np.angle(locus)) / (2 * np.pi) + 0.5
            for k in slow + np.flatnonzero(np.diff(np.floor(turns[slow:]))):
                share = (np.floor(turns[k : k + 2].max()) - turns[k]) / (turns[k + 1] - turns[k])
                factors.append(np.exp(-sizes[k] - share * (sizes[k + 1] - sizes[k])))
            # The locus meets its mirror image at its ends, unless an integrator takes it to infinity.
            ends = locus[[0, -1] if abs(sizes[0] - sizes[slow]) < 0.1 else [-1]]
            factors += [-1 / each.real for each in ends if abs(each.imag) < -0.1 * each.real]
            for k in np.flatnonzero(np.diff(sizes > 0)):
                share = sizes[k] / (sizes[k] - sizes[k + 1])
                lag = (turns[k] + share * (turns[k + 1] - turns[k])) % 1
                lags.append(360 * min(lag, 1 - lag))
                delays.append(2 * np.pi * lag / np.interp(share, [0, 1], self.frequencies[k : k + 2]))
        low = max((each for each in factors if 1e-3 < each < 1), default=0.0)
        high = min((each for each in factors if each > 1), default=np.inf)
        return Margins(
            *map(
                float, (low, high, min(lags, default=180.0), min(delays, default=np.inf) * (self.period or 1))
            )
        )
