"""Where a loop is to work: which channels it steers, over what range, and the plant's slopes there."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fewtrial.agents.planner.task import Task
from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.equations import Equations, bent
from fewtrial.models.linear import Slopes, moved
from fewtrial.models.responses import responses
from fewtrial.models.state_space import moving_channels
from fewtrial.models.validation import steepest

FREQUENCIES = np.geomspace(1e-5, np.pi, 48)  # radians a step
_REACH = 0.3  # over which slopes are averaged, so that friction and ripples in the equations do not count


class Target(NamedTuple):
    channel: int
    feature: int
    setpoint: int | None  # the feature that it follows; None for a fixed goal
    low: float  # the range that it is to work over, in its own standard units
    high: float
    asked: Array | None = None  # the setpoint at each step in the same units, if the steps had one


class OperatingPoint:
    """The middle of the setpoints, or the goal, or else the middle of the data.

    Attributes:
        bends: Each code's curve, which a regulator undoes. `slopes` are by the codes after their bends.
        state, inputs: The plant at rest there.
    """

    def __init__(self, task: Task) -> None:
        self.task, self.equations = task, task.model.dynamics
        equations, frame = self.equations, self.equations.frame
        self.targets = self._targets()
        typical = Slopes.typical(equations)
        strengths = np.abs(typical.by_tap).sum(axis=0)
        by_strength = [equations.taps[k] for k in np.argsort(strengths, kind="stable")]
        self.bends = np.array(
            [[tap.bend for tap in by_strength if tap.input == c][-1] for c in range(frame.codes)]
        )
        self._straight = replace(
            equations.sliding(), taps=tuple(tap._replace(bend=0.0) for tap in equations.taps)
        )
        state, (goal, weights) = typical.state.copy(), task.goal
        state[: frame.features] = np.where(weights > 0, goal, task.states[:, : frame.features].mean(axis=0))
        for i, j in frame.channels[frame.channels[:, 1] >= 0]:
            state[[i, j]] /= np.hypot(*state[[i, j]]) or 1
        self._middle = state
        self.state, self.inputs = self.rest([(each.low + each.high) / 2 for each in self.targets])
        self.targets = [self._within_reach(k) for k in range(len(self.targets))]
        inputs = self.inputs.copy()
        inputs[: frame.codes] = bent(inputs[: frame.codes], self.bends)
        self.slopes = Slopes.at(self._straight, self.state, inputs, reach=_REACH)
        self.moving = moving_channels(self.slopes)

    def _targets(self) -> list[Target]:
        task, model, frame = self.task, self.task.model, self.equations.frame
        column, coordinates, targets = model.embedding.column, model.coordinates, []
        for c in frame.sensed.tolist():
            i, j = frame.channels[c].tolist()
            low, high = np.quantile(task.states[:, i], [0.1, 0.9])
            followed = [int(column[k]) for tracked, k in task.aim.track.items() if column[tracked] == i]
            if followed and j < 0:
                asked = (
                    task.experience.features[:, followed[0]] - coordinates.centre[i]
                ) / coordinates.scale[i]
                real = np.any(task.experience.features[:, followed[0]] != task.experience.features[:, i])
                if real and np.ptp(ends := np.quantile(asked, [0.05, 0.95])) > (high - low) / 4:
                    low, high = ends
                low, high = np.clip([low, high], *task.limits[:, i])
                targets.append(Target(c, i, followed[0], float(low), float(high), asked if real else None))
            elif task.goal[1][i] and (j < 0 or task.goal[1][j]):
                middle, half = (task.goal[0][i], (high - low) / 4) if j < 0 else (0.0, 0.1)
                targets.append(Target(c, i, None, float(middle - half), float(middle + half)))
        return targets

    def _within_reach(self, k: int) -> Target:
        """A log may have swung through levels that no action holds. A made-up range of setpoints leaves those out."""
        target, codes = self.targets[k], self.equations.frame.codes
        if target.setpoint is None or target.asked is not None:
            return target
        levels, middle = [(each.low + each.high) / 2 for each in self.targets], (target.low + target.high) / 2
        for shrink in 0.7 ** np.arange(8):
            ends = [middle + shrink * (end - middle) for end in (target.low, target.high)]
            if all(
                np.abs(self.rest([*levels[:k], end, *levels[k + 1 :]])[1][:codes]).max() < 1 for end in ends
            ):
                return target._replace(low=ends[0], high=ends[1])
        return target

    def rest(self, levels: Array | list[float], member: int = 0) -> tuple[Array, Array]:
        """The state and the inputs that come nearest to rest with the targets at these levels.

        An angle's level is its offset from the goal.
        """
        equations, frame = self.equations, self.equations.frame
        offsets = np.zeros((1, len(equations.channels)))
        for target, level in zip(self.targets, levels, strict=True):
            offsets[0, target.channel] = level - self._middle[target.feature] * (
                frame.channels[target.channel, 1] < 0
            )
        state = moved(equations, self._middle, offsets)[0]
        inputs = np.r_[np.zeros(frame.codes), state[frame.disturbances]]
        fixed = [target.channel for target in self.targets]
        free = [c for c in (*frame.sensed, *equations.hidden_channels("lag")) if c not in fixed]
        for _ in range(1 if equations.is_linear and not self.bends.any() else 4):
            state, inputs = _nearer_to_rest(equations, state, inputs, free, member)
        return state, inputs

    @property
    def is_resonant(self) -> bool:
        """Has it a mode with a damping ratio below about 0.3?"""
        poles = 1 + np.linalg.eigvals(self.slopes.by_state[np.ix_(self.moving, self.moving)])
        return bool(
            np.any((poles.imag > 1e-6) & (np.abs(poles) > np.exp(-0.3 * np.angle(poles))) & (poles.real > 0))
        )

    @cached_property
    def gains(self) -> Array:
        """(frequencies, sensed channels, codes): the size of each response, or of any at a higher frequency."""
        frame, moving = self.equations.frame, self.moving
        shifts = (
            np.expm1(1j * FREQUENCIES)[:, None, None] * np.eye(len(moving))
            - self.slopes.by_state[np.ix_(moving, moving)]
        )
        sizes = np.abs(np.linalg.solve(shifts, self.slopes.by_input[moving, : frame.codes]))[
            :, : len(frame.sensed)
        ]
        return np.maximum.accumulate(sizes[::-1])[::-1]

    @cached_property
    def steepness(self) -> float:
        """How many times more strongly than in the model the targets have surely moved somewhere; at least 1."""
        steps, channels = (
            int(self.equations.longest_delay + 1 + self.pace / 4),
            [each.channel for each in self.targets],
        )
        return steepest(self.equations, self.task.record, channels, steps)

    def place(self, channel: int) -> int:
        """Among the sensed channels, which come first among the `moving` ones."""
        return self.moving.index(channel)

    @cached_property
    def pace(self) -> float:
        """The steps that a setpoint step takes: the dead time, and the move itself at half drive."""
        steered = [target.channel for target in self.targets]
        found = [
            each
            for each in responses(self.slopes)
            if each.channel in steered and each.input < self.equations.frame.codes
        ]
        lags = max(
            (each.pace - each.dead_time if not each.integrators else np.inf for each in found), default=1.0
        )
        move = 1.0
        for target in self.targets:
            enough = self.gains[:, self.place(target.channel)].sum(axis=1) >= target.high - target.low
            move = max(move, 1 / FREQUENCIES[enough].max() if enough.any() else np.inf)
        swing = max((2 / abs(pole) for each in found for pole in each.poles if pole.imag), default=0.0)
        return float(
            min(
                self.equations.longest_delay + 1 + max(min(move, lags), min(swing, lags)),
                max(self.task.model.steps, 50) / 2,
            )
        )


def _nearer_to_rest(
    equations: Equations, state: Array, inputs: Array, free: list[int], member: int
) -> tuple[Array, Array]:
    """One step of Newton's method, which moves the `free` channels and the codes as little as will do."""
    slopes, codes = Slopes.at(equations, state, inputs, member, reach=0.1), equations.frame.codes
    weights = 1 / (np.linalg.norm(np.hstack([slopes.by_state, slopes.by_input]), axis=1) + 1e-12)
    design = np.hstack([slopes.by_state[:, free], slopes.by_input[:, :codes]]) * weights[:, None]
    step = -np.linalg.solve(
        design.T @ design + 1e-9 * np.eye(design.shape[1]), design.T @ (slopes.drift * weights)
    )
    offsets, inputs = np.zeros((1, len(equations.channels))), inputs.copy()
    offsets[0, free], inputs[:codes] = step[: len(free)], np.clip(inputs[:codes] + step[len(free) :], -1, 1)
    result = moved(equations, state, offsets)[0]
    plain = [i for i, j in equations.channels[free] if j < 0]
    result[plain] = np.clip(result[plain], *equations.box[:, plain])
    return result, inputs
