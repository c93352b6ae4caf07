"""The equations near one point: their slopes, where they come to rest, and their Kalman filter."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import DOUBLE_LANES
from fewtrial.kernels.models.kalman import Linear, kalman_gains
from fewtrial.models.coordinates import differences
from fewtrial.models.equations import Equations

_LONGEST_SCHEDULE = 400  # steps of a filter's gains


def moved(equations: Equations, state: Array, offsets: Array) -> Array:
    """States (rows, columns) that lie `offsets` (rows, channels) from one state."""
    i, j = equations.channels.T
    states, plain = np.tile(state, (len(offsets), 1)), j < 0
    states[:, i[plain]] += offsets[:, plain]
    turned = (state[i[~plain]] + 1j * state[j[~plain]]) * np.exp(1j * offsets[:, ~plain])
    states[:, i[~plain]], states[:, j[~plain]] = turned.real, turned.imag
    return states


def changes(equations: Equations, states: Array, taps: Array, coefficients: Array) -> Array:
    """What one step adds to each channel: (rows, channels). This is the kernels' step in plain NumPy."""
    values, result = equations.values(states, taps), np.zeros((len(states), len(equations.channels)))
    clipped = values.copy()
    clipped[:, : equations.size] = np.clip(states, *equations.box)
    for (c, term), coefficient in zip(equations.entries, coefficients, strict=True):
        result[:, c] += coefficient * (values if len(term) == 1 else clipped)[:, term].prod(axis=1)
    for c in equations.hidden_channels("rate"):
        rate = equations.hidden[c - len(equations.frame.channels)]
        result[:, rate.of] += rate.unit * (states[:, equations.channels[c, 0]] + result[:, c])
    return result


@dataclass(frozen=True)
class Slopes:
    """change = drift + by_state x + by_tap u, where x and u are offsets of the channels and taps from a point."""

    equations: Equations
    state: Array
    inputs: Array
    drift: Array
    by_state: Array
    by_tap: Array

    @classmethod
    def at(
        cls, equations: Equations, state: Array, inputs: Array, member: int = 0, reach: float = 1e-5
    ) -> "Slopes":
        """Over a wide `reach`, they are the mean slopes that far to each side, which passes over dry friction."""
        count, taps = len(equations.channels), inputs[[tap.input for tap in equations.taps]]
        steps = reach * np.eye(count + len(taps))
        offsets = np.vstack([0 * steps[0], steps, -steps])
        states = moved(equations, state, offsets[:, :count])
        result = changes(equations, states, taps + offsets[:, count:], equations.members[member])
        slopes = (result[1 : 1 + len(steps)] - result[1 + len(steps) :]).T / (2 * reach)
        return cls(equations, state, inputs, result[0], slopes[:, :count], slopes[:, count:])

    @classmethod
    def typical(cls, equations: Equations) -> "Slopes":
        """Around the middle of the data."""
        state = equations.box.mean(axis=0)
        i, j = equations.channels[equations.channels[:, 1] >= 0].T
        angles = np.angle(
            (equations.frame.coverage.means[:, i] + 1j * equations.frame.coverage.means[:, j]).sum(axis=0)
        )
        state[i], state[j] = np.cos(angles), np.sin(angles)
        state[
            equations.channels[equations.hidden_channels("rate") + equations.hidden_channels("load"), 0]
        ] = 0
        return cls.at(
            equations,
            state,
            np.r_[np.zeros(equations.frame.codes), state[equations.frame.disturbances]],
            reach=0.5,
        )

    @cached_property
    def by_input(self) -> Array:
        """The slopes for an input that has been held throughout its delays."""
        return self.by_tap @ np.eye(self.equations.frame.inputs)[[tap.input for tap in self.equations.taps]]

    @cached_property
    def free_hidden(self) -> list[int]:
        """The hidden channels that a state of rest does not fix at zero."""
        return self.equations.hidden_channels("lag")

    @cached_property
    def rest(self) -> Array:
        """The offsets of all channels and of the inputs at which the plant is as near to rest as it can be.

        It is a matrix that multiplies [1, the offsets of the frame's channels].
        """
        frame, count = self.equations.frame, len(self.drift)
        given = len(frame.channels)
        result = np.zeros((count + frame.inputs, 1 + given))
        result[:given, 1:] = np.eye(given)
        for k, feature in enumerate(frame.disturbances):
            result[count + frame.codes + k, 1 + np.flatnonzero(frame.channels[:, 0] == feature)[0]] = 1
        slopes = np.hstack([self.by_state, self.by_input])
        free = [*self.free_hidden, *range(count, count + frame.codes)]
        left = slopes @ result
        left[:, 0] += self.drift
        weights = 1 / (np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-12)
        design = slopes[:, free] * weights
        result[free] = -np.linalg.solve(
            design.T @ design + 1e-9 * np.eye(len(free)), design.T @ (left * weights)
        )
        return result

    def offsets(self, measured: Array) -> Array:
        """Of rows of features from this point: (rows, the frame's channels)."""
        return differences(self.equations.frame.channels, measured, self.state)

    def resting(self, measured: Array) -> Array:
        """For rows of features, the state and the inputs if the plant had been at rest: (rows, columns + inputs)."""
        equations, given = self.equations, len(self.equations.frame.channels)
        offsets = np.c_[np.ones(len(measured)), self.offsets(measured)] @ self.rest.T
        hidden = self.state[equations.frame.features :] + offsets[:, given : len(self.drift)]
        inputs = self.inputs + offsets[:, len(self.drift) :]
        inputs[:, : equations.frame.codes] = np.clip(inputs[:, : equations.frame.codes], -1, 1)
        return np.hstack([measured, np.clip(hidden, *equations.hidden_box), inputs])

    def gains(self) -> Array:
        """The Kalman filter's, (steps into a run, sensed, channels), for a run that need not begin at rest."""
        equations, count = self.equations, len(self.drift)
        frame, transition = equations.frame, np.eye(count) + self.by_state
        start = np.r_[np.full(len(frame.channels), 100.0), (np.ptp(equations.hidden_box, axis=0) / 6) ** 2]
        delays = np.array([tap.delay for tap in equations.taps], float)
        places = np.argwhere(transition)
        plant = Linear(
            places=np.ascontiguousarray(places),
            entries=in_lanes(transition[*places.T]),
            drives=in_lanes(self.by_tap.T.ravel()),
            delays=in_lanes(delays),
            bends=in_lanes(0 * delays),
            process=in_lanes(equations.process + 1e-14),
            doubts=in_lanes(delays / 4),
            sensed=frame.sensed,
            sensors=in_lanes(equations.sensors[frame.sensed] + 1e-10),
        )
        steps = max(2, min(_LONGEST_SCHEDULE, 100_000 // (count * len(frame.sensed))))
        return (
            schedule(plant, in_lanes(np.diag(start).ravel()), steps)[0][:, 0]
            .reshape(-1, len(frame.sensed), count)
            .copy()
        )


def in_lanes(values: Array) -> Array:
    return np.repeat(np.asarray(values, float)[:, None], DOUBLE_LANES, axis=1)


def schedule(plant: Linear, start: Array, steps: int) -> tuple[Array, Array]:
    """The gains and the innovations' variances of `kalman_gains`, cut where they have settled."""
    states, sensed = len(plant.process), len(plant.sensed)
    gains, variances = (
        np.empty((steps * sensed * states, DOUBLE_LANES)),
        np.empty((steps * sensed, DOUBLE_LANES)),
    )
    steps = kalman_gains(plant, start, np.empty_like(start), gains, variances)
    return gains[: steps * sensed * states], variances[: steps * sensed]
