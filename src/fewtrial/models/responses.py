"""How each measurement answers to a step in each input: the figures that a loop is known by."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.polynomial import polynomial

from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.equations import Equations
from fewtrial.models.linear import Slopes
from fewtrial.models.state_space import moving_channels

if TYPE_CHECKING:
    from fewtrial.models.model import Model

_LONGEST = 1e5  # steps. A lag beyond that is an integrator.
_GONE = 0.02  # a pole that leaves less than this after one step is a delay
_SLOW_ZERO = 1.0  # radians a step. Quicker zeros come from sampling, or from a dead time's fraction.


@dataclass(frozen=True)
class Response:
    """Of one sensed channel to one input, in standard units and steps."""

    channel: int
    input: int
    gain: float  # in the end; for an integrator, in each step
    poles: Array  # continuous, slowest first, without the integrators
    zeros: Array  # continuous
    integrators: int
    dead_time: float

    @property
    def is_stable(self) -> bool:
        return bool(np.all(self.poles.real < 0))

    @property
    def inverse(self) -> bool:
        """Whether it sets out the wrong way."""
        return self.is_stable and bool(np.sum(self.zeros.real > 0) % 2)

    @property
    def quickness(self) -> float:
        """The steps that have to be resolved: the lags, but one far slower than the next counts less."""
        lags = np.r_[1 / np.abs(self.poles), 0, 0]
        return self.dead_time + float(min(lags.sum(), 2 * lags[1] if lags[1] else np.inf))

    @property
    def pace(self) -> float:
        """Steps to get most of the way: the dead time and the lags together."""
        return self.dead_time + float(np.sum(1 / np.abs(self.poles)))


def responses(slopes: Slopes, longest: float = _LONGEST) -> list[Response]:
    """For each input and each sensed channel that it reaches. Lags of over `longest` steps count as integrators."""
    equations, moving, found = slopes.equations, moving_channels(slopes), []
    change, delays = slopes.by_state[np.ix_(moving, moving)], np.array([tap.delay for tap in equations.taps])
    links = np.linalg.matrix_power((np.abs(change) > 1e-12) | np.eye(len(moving), dtype=bool), len(moving))
    for j in range(equations.frame.inputs):
        drives = slopes.by_tap[moving] * [tap.input == j for tap in equations.taps]
        acts = np.abs(drives) > 1e-12
        reached, taps = links @ acts.any(axis=1), acts.any(axis=0)
        for k in np.flatnonzero(reached[: len(equations.frame.sensed)]):
            on = reached & links[k]
            path = change[np.ix_(on, on)], drives[np.ix_(on, taps)], np.eye(len(moving))[k, on]
            if (top := _numerator(*path, delays[taps]))[0]:
                found.append(_response(moving[k], j, top, np.linalg.eigvals(path[0]), delays[taps], longest))
    return found


def _numerator(a: Array, b: Array, c: Array, delays: Array) -> Array:
    """N, lowest power first, where the transfer function is N(w) / det(w - a) / z^latest and w = z - 1."""
    top: Array = np.zeros(1)
    for column, delay in zip(b.T, delays, strict=True):
        size = np.abs(column).max() or 1.0
        # c adj(w - a) b = det(w - a + b c) - det(w - a)
        part = size * (np.poly(a - np.outer(column / size, c)) - np.poly(a)).real[::-1]
        top = polynomial.polyadd(
            top, polynomial.polymul(part, polynomial.polypow([1, 1], delays.max() - delay))
        )
    return top


def _response(channel: int, input: int, top: Array, shifts: Array, delays: Array, longest: float) -> Response:
    """From the `_numerator`, and the poles as values of w."""
    shifts, roots = shifts[np.argsort(np.abs(_continuous(shifts)))], polynomial.polyroots(top)
    integrators = int(np.sum(np.abs(shifts) < 1 / longest))
    lags, slow = np.abs(1 + shifts) > _GONE, np.abs(_continuous(roots)) < _SLOW_ZERO
    # The mean delay of the whole response, less that of its lags and zeros, and the half step of an action's hold.
    delay = delays.max() + _spare_delay(shifts, lags) - _spare_delay(roots, slow) - 0.5
    return Response(
        channel,
        input,
        gain=float(top[0] / np.prod(-shifts[integrators:]).real),
        poles=_continuous(shifts[lags])[integrators:],
        zeros=_continuous(roots[slow]),
        integrators=integrators,
        dead_time=float(np.clip(delay, max(delays.min() - 1, 0), delays.max() + 0.5)),
    )


def _continuous(shifts: Array) -> Array:
    return np.log(1 + shifts + 1e-300j)


def _spare_delay(shifts: Array, named: Array) -> float:
    """The mean delay of the factors 1 / (w - shift), less the time constants of those that are `named`."""
    shifts = np.where(np.abs(shifts) < 1e-4, -1e-4, shifts)  # any slower, and it is half a step all the same
    return float(np.sum(named / _continuous(shifts) - 1 / shifts).real)


def settles(equations: Equations, steps: int) -> bool:
    """Does the plant come to rest by itself, soon enough for a record of so many steps to show it?"""
    slopes = Slopes.typical(equations)
    moving = moving_channels(slopes)
    poles = np.linalg.eigvals(np.eye(len(moving)) + slopes.by_state[np.ix_(moving, moving)])
    return bool(np.abs(poles).max() < 1 - 2 / steps)


def gain_doubts(model: "Model") -> dict[tuple[int, int], float]:
    """For each sensed channel and input, the spread of its immediate effect over the members, as a share of it."""
    equations, typical = model.dynamics, Slopes.typical(model.dynamics)
    pace = {(each.channel, each.input): each.pace + 1 for each in responses(typical)}
    moving, members = moving_channels(typical), range(len(equations.members))
    every = [Slopes.at(equations, typical.state, typical.inputs, member, 0.5) for member in members]
    # An effect is summed over less time than an unstable mode needs to swamp it.
    growth = np.linalg.eigvals(every[0].by_state[np.ix_(moving, moving)]).real.max(initial=0)
    doubts = {}
    for (c, j), steps in pace.items():
        shift = np.eye(len(moving)) * max(1 / min(steps, model.steps / 4), 3 * growth)
        finals = [
            np.linalg.lstsq(shift - each.by_state[np.ix_(moving, moving)], each.by_input[moving, j])[0]
            for each in every
        ]
        gains = np.array(finals)[:, moving.index(c)]
        doubts[c, j] = float(np.sqrt(np.mean((gains[1:] - gains[0]) ** 2)) / (abs(gains[0]) + 1e-300))
    return doubts
