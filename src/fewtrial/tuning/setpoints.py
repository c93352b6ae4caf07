"""The setpoints that the tuner supplies while it explores."""

import numpy as np

from fewtrial.agents.planner.loops.operating_point import OperatingPoint
from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.equations import bent
from fewtrial.models.responses import responses
from fewtrial.tuning.plant import WithSetpoints

# Shares of the range, from its gentler end.
_TOUR = np.array([0.0, 0.5, 1.0, 0.3, 0.7, 0.0, 1.0, 0.6, 0.2, 0.9])
_SHORTEST_HOLD = 4
_TO_LIMIT = 0.7  # of the way from rest to a limit, which leaves room for overshoot and for exploring's margin
_DRIVE, _UNBOUNDED_DRIVE = 0.6, 0.35  # of an action's range, which leaves the controller some in hand
_FROM_REST = 0.15  # of the range. Near rest, an actuator that works only one way has nothing in hand.
_CLEAR = 80  # times a sensor's noise
_WIDENING = 0.7  # of the range seen: how far beyond it a model is believed
_COVERED = 0.1  # of the setpoints' range, that may lie beyond the readings


def uncovered(wanted: Array, seen: Array) -> Array:
    """For ranges (columns, 2): whether the readings have stayed short of each end."""
    return (seen - wanted) * [1, -1] > _COVERED * np.ptp(wanted, axis=1, keepdims=True)


class Tour:
    """Steps through the setpoints' range, and back to any end of it that the plant has not reached yet.

    Attributes:
        wanted: (tracked, 2): the range, as given or as last chosen. While it is NaN, the setpoint stays at rest.
    """

    def __init__(self, plant: WithSetpoints) -> None:
        self._plant, self._specification = plant, plant.specification
        self.wanted, self._longest_hold = plant.specification.setpoints, np.inf
        self._seen = np.full(self.wanted.shape, np.nan)
        self._moves = self._left = 0

    def __iter__(self) -> "Tour":
        return self

    def __next__(self) -> Array:
        values = (self._plant.latest[0] if self._moves else self._plant.rest)[self._specification.tracked]
        self._seen[:, 0], self._seen[:, 1] = (
            np.fmin(self._seen[:, 0], values),
            np.fmax(self._seen[:, 1], values),
        )
        if self._left <= 0:
            self._levels, self._moves = self._next_levels(), self._moves + 1
            # Until the plant's pace is known, holds grow with the record.
            self._left = int(max(_SHORTEST_HOLD, min(self._plant.steps / 6, self._longest_hold)))
        self._left -= 1
        return self._levels

    def _next_levels(self) -> Array:
        rest, chosen = self._plant.rest[self._specification.tracked, None], self._specification.chosen
        wanted = np.where(np.isnan(self.wanted), rest, self.wanted)
        believed = self._seen + np.ptp(self._seen, axis=1, keepdims=True) * [-_WIDENING, _WIDENING]
        ends = np.where(chosen[:, None], np.clip(wanted, believed[:, :1], believed[:, 1:]), wanted)
        order = np.abs(ends - rest).argsort(axis=1)
        near, far = np.take_along_axis(ends, order, axis=1).T
        missing = np.take_along_axis(uncovered(wanted, self._seen), order, axis=1)
        # Chosen ranges are known to be within reach only together, so they move as one.
        shares, turn = _TOUR[(self._moves + np.arange(len(rest)) * ~chosen) % len(_TOUR)], self._moves % 3
        if turn:
            shares = np.where(missing[:, turn - 1], turn - 1, np.where(missing[:, 1], 1, shares))
        return near + shares * (far - near)

    def adapt(self, point: OperatingPoint, seen: Array) -> None:
        """Take the holds, and any range that was not given, from a model. `seen` is the range of its record."""
        specification = self._specification
        self._longest_hold = 3 * point.pace + 10
        reach = [self._within_reach(point, *each) for each in zip(specification.tracked, seen, strict=True)]
        self.wanted = np.where(specification.chosen[:, None], reach, specification.setpoints)

    def _within_reach(self, point: OperatingPoint, j: int, seen: Array) -> Array:
        """Where the model brings this column to rest under a moderate drive, but well inside its limits."""
        specification, model, limits = self._specification, point.task.model, self._specification.limits[j]
        (channel,) = (target.channel for target in point.targets if target.feature == j)
        found = responses(point.slopes)
        own = [each for each in found if each.channel == channel and each.input < model.codes.size]
        drives = specification.drive(_UNBOUNDED_DRIVE if specification.is_unbounded else _DRIVE)
        codes = bent(model.codes.encode(np.array([specification.safe, *drives])), point.bends)
        moves = (each.gain * (codes[:, each.input] - point.slopes.inputs[each.input]) for each in own)
        scale = model.coordinates.scale[j]
        levels = (point.state[j] + sum(moves, np.zeros(3))) * scale + model.coordinates.centre[j]
        if own and all(each.is_stable and not each.integrators and each.pace <= model.steps for each in own):
            rest, reach = np.clip(levels[0], *limits), np.sort(levels[1:])
        else:
            # A plant that drifts on can go anywhere, so where no limit says how far, it goes only clear of its noise.
            rest, noise = self._plant.rest[j], np.sqrt(model.dynamics.sensors[channel]) * scale
            visited = np.r_[seen, rest + _CLEAR * noise * np.sign(levels[1:] - levels[0])]
            reach = np.where(np.isinf(limits), [visited.min(), visited.max()], limits)
        ends = np.clip(reach, *(rest + _TO_LIMIT * (limits - rest)))
        near = np.abs(ends - rest) < _FROM_REST * np.ptp(ends)
        return ends + _FROM_REST * near * (ends[::-1] - ends)
