"""The loop of a policy and a model near where it settles: its frequency response, and its stability margins."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fewtrial.agents.planner.loops.operating_point import OperatingPoint
from fewtrial.agents.planner.loops.scenarios import Bench, Scenario
from fewtrial.agents.planner.policy import Policy
from fewtrial.agents.planner.simulation import Loop, Simulation
from fewtrial.agents.planner.task import Task
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import LANES
from fewtrial.kernels.planner.policy import step
from fewtrial.kernels.planner.rollout import GAIN
from fewtrial.models.linear import Slopes, moved
from fewtrial.models.state_space import with_delays


class Margins(NamedTuple):
    """How much the plant may differ from the model, in one way at a time, before the loop becomes unstable.

    With several actions, the change is to all of them at once. An unstable loop has 1, 1, 0 and 0.
    """

    gain_low: float  # a factor on the plant's gain; 0 if any lower gain will do
    gain_high: float
    phase: float  # degrees
    delay: float  # seconds, or steps if the period is not known

    def __str__(self) -> str:
        return f"gain from {self.gain_low:.2g} to {self.gain_high:.2g} times, phase {self.phase:.0f} degrees, delay {self.delay:.3g}"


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


@dataclass(frozen=True)
class OpenLoop:
    """The plant goes from the action codes to the sensed channels, and the controller from those to the codes."""

    plant: System
    controller: System
    period: float | None

    frequencies = np.unique(np.r_[np.geomspace(1e-4, np.pi, 500), np.linspace(0.01, np.pi, 200)])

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
        """A mode that stays put, such as a position that nobody steers, does not count."""
        (a, b, c, _), (f, g, h, j) = self.plant, self.controller
        return bool(
            np.abs(np.linalg.eigvals(np.block([[a + b @ j @ c, b @ h], [g @ c, f]]))).max() < 1 + 1e-4
        )

    def margins(self) -> Margins:
        if not self.is_stable:
            return Margins(1.0, 1.0, 0.0, 0.0)
        factors, lags, delays = [], [], []
        for locus in self.loci.T:
            sizes, turns = np.log(np.abs(locus) + 1e-300), np.unwrap(np.angle(locus)) / (2 * np.pi) + 0.5
            for k in np.flatnonzero(np.diff(np.floor(turns))):
                share = (np.floor(turns[k : k + 2].max()) - turns[k]) / (turns[k + 1] - turns[k])
                factors.append(np.exp(-sizes[k] - share * (sizes[k + 1] - sizes[k])))
            factors += [
                -1 / each.real
                for each in locus[[0, -1]]
                if each.real < 0 and abs(each.imag) < -0.1 * each.real
            ]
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


def _policy_slopes(loop: Loop, directions: Array) -> System:
    """By finite differences of the policy's own step. `directions` are (sensed channels, features)."""
    cells, features = loop.work.cells, directions.shape[1]
    rest, size = cells[:, 0].copy(), len(cells) - 1 - features
    moves = np.zeros((size + len(directions), len(cells)))
    moves[range(size), range(1 + features, len(cells))], moves[size:, 1 : 1 + features] = 1, directions
    codes = loop.law.inputs - features + np.arange(len(loop.work.last_codes))

    def slopes(nudges: Array) -> Array:
        parts = []
        for some in np.array_split(moves * nudges[:, None], 1 + 2 * len(moves) // LANES):
            cells[:] = rest[:, None]
            cells[:, : 2 * len(some)] += np.vstack([some, -some]).T
            step(loop.law, cells, loop.work.gates, False)
            parts.append(
                np.subtract(*np.split(cells[1 + features :, : 2 * len(some)].astype(float), 2, axis=1))
            )
        return np.hstack(parts) / (2 * nudges)

    # Single precision needs large nudges, but none may drive a code into its limit.
    table = slopes(
        np.minimum(0.01 / (np.abs(slopes(np.full(len(moves), 1e-5))[codes]).max(axis=0) + 1e-9), 0.01)
    )
    kept = np.flatnonzero(table[:, :size].any(axis=0))
    return System(
        table[np.ix_(kept, kept)], table[kept, size:], table[np.ix_(codes, kept)], table[codes, size:]
    )


def open_loop(task: Task, policy: Policy, levels: Array | None = None) -> OpenLoop:
    """At the goal or the middle of the setpoints, or else where the policy brings the plant from its starts."""
    model, rng = task.model, np.random.default_rng(0)
    equations, frame = model.dynamics, model.dynamics.frame
    if model.codes.categorical:
        raise ValueError(
            "A controller that picks among categories has no margins; they need continuous actions"
        )
    if task.aim.track or task.aim.goal:
        bench = Bench(OperatingPoint(task), False, rng)
        levels = bench.aimed(0.5) if levels is None else levels
        traces, _ = bench.run(
            policy, [Scenario(levels, levels, np.zeros(frame.codes), 0)], bench.span, noisy=False
        )
        loop = bench.last_loop
    else:
        loop = Simulation(model, None, False, rng, noise=0.0).loop(policy)
        traces, _ = loop.traces(task.starts[:1], np.zeros((1, 2), np.int64), 3 * task.horizon)
    state = loop.work.values[1 : 1 + equations.size, 0].astype(float)
    slopes = Slopes.at(
        equations, state, np.r_[traces.codes[:, 0, -1, 0], state[frame.disturbances]], reach=0.05
    )
    a, b, _ = with_delays(slopes, frame.codes)
    directions = (moved(equations, state, 1e-6 * np.eye(len(equations.channels))[frame.sensed]) - state)[
        :, : frame.features
    ] / 1e-6
    controller = _policy_slopes(loop, directions * loop.world.sensors[GAIN])
    plant = System(a, b, np.eye(len(frame.sensed), len(a)), np.zeros((len(frame.sensed), frame.codes)))
    return OpenLoop(plant, controller, model.period)
