"""How each measurement answers to a step in each input: the figures that a loop is known by."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.equations import Equations
from fewtrial.models.linear import Slopes
from fewtrial.models.state_space import moving_channels

if TYPE_CHECKING:
    from fewtrial.models.model import Model

_LONGEST = 1e5  # steps. A lag beyond that is an integrator.


@dataclass(frozen=True)
class Response:
    """Of one sensed channel to one input, in standard units and steps."""

    channel: int
    input: int
    gain: float  # in the end; for an integrator, in each step
    poles: Array  # continuous, slowest first, without the integrators
    integrators: int
    dead_time: float
    inverse: bool  # whether it sets out the wrong way

    @property
    def is_stable(self) -> bool:
        return bool(np.all(self.poles.real < 0))

    @property
    def quickness(self) -> float:
        """The steps that a controller or a model has to resolve: the lags, but one far slower than the next counts less."""
        lags = np.r_[1 / np.abs(self.poles), 0, 0]
        return self.dead_time + float(min(lags.sum(), 2 * lags[1] if lags[1] else np.inf))

    @property
    def pace(self) -> float:
        """Steps to get most of the way: the dead time and the lags together."""
        return self.dead_time + float(np.sum(1 / np.abs(self.poles)))


def responses(slopes: Slopes) -> list[Response]:
    """For each input and each sensed channel that it reaches."""
    equations, moving, found = slopes.equations, moving_channels(slopes), []
    change, delays = slopes.by_state[np.ix_(moving, moving)], np.array([tap.delay for tap in equations.taps])
    links = np.linalg.matrix_power((np.abs(change) > 1e-12) | np.eye(len(moving), dtype=bool), len(moving))
    for j in range(equations.frame.inputs):
        drives = slopes.by_tap[moving] * [tap.input == j for tap in equations.taps]
        reached = links @ (np.abs(drives).sum(axis=1) > 1e-12)
        for k in np.flatnonzero(reached[: len(equations.frame.sensed)]):
            on = np.flatnonzero(reached & links[k])
            a, b, c = change[np.ix_(on, on)], drives[on], (on == k).astype(float)
            shifts = np.linalg.eigvals(a)
            poles = np.log(1 + shifts[np.abs(1 + shifts) > 0.02] + 0j)
            integrators = int(np.sum(np.abs(poles) < 1 / _LONGEST))
            poles = poles[np.argsort(np.abs(poles))][integrators:]
            small = 1e-4 * min([1.0, *np.abs(poles)]) if integrators else 0.0
            by_tap = c @ np.linalg.solve(small * np.eye(len(a)) - a, b) * small**integrators
            if by_tap.sum() == 0:
                continue
            # The mean delay of the whole response, less that of its lags, and the half step for which an action holds.
            nudge = 1e-3 * min([1.0, *np.abs(poles)])
            values = [
                c
                @ np.linalg.solve(np.expm1(s) * np.eye(len(a)) - a, b)
                @ np.exp(-s * delays)
                * s**integrators
                for s in (nudge, 2 * nudge)
            ]
            mean_delay = np.log(abs(values[0] / values[1])) / nudge + float(np.sum(1 / poles).real) - 0.5
            early = float(delays[np.abs(b).sum(axis=0) > 1e-12].min())
            late = float(delays[np.abs(b).sum(axis=0) > 1e-12].max())
            quick = c @ np.linalg.solve(np.eye(len(a)) * 10 * max([1e-3, *np.abs(poles)]) - a, b).sum(axis=1)
            inverse = bool(quick * by_tap.sum() < 0 and np.all(poles.real < 0))
            found.append(
                Response(
                    moving[k],
                    j,
                    float(by_tap.sum()),
                    poles,
                    integrators,
                    float(np.clip(mean_delay, max(early - 1, 0), late + 0.5)),
                    inverse,
                )
            )
    return found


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
    doubts = {}
    for (c, j), steps in pace.items():
        shift = np.eye(len(moving)) / min(steps, model.steps / 4)
        gains = np.array(
            [
                np.linalg.lstsq(shift - each.by_state[np.ix_(moving, moving)], each.by_input[moving, j])[0][
                    moving.index(c)
                ]
                for each in every
            ]
        )
        doubts[c, j] = float(np.sqrt(np.mean((gains[1:] - gains[0]) ** 2)) / (abs(gains[0]) + 1e-300))
    return doubts
