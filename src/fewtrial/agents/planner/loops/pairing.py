"""Which action steers which measurement, if each is to have a loop of its own."""

from typing import NamedTuple

import numpy as np

from fewtrial.agents.planner.loops.margins import System
from fewtrial.agents.planner.loops.operating_point import OperatingPoint
from fewtrial.models.state_space import with_delays
from fewtrial.signals import Signal


class Pair(NamedTuple):
    target: int
    code: int
    sign: float  # of the action's effect


class Measure(NamedTuple):
    """A level of a target is `origin + unit * level` in the unit of its `column`."""

    column: Signal
    origin: float
    unit: float


def paired(point: OperatingPoint) -> list[Pair]:
    """By Bristol's relative gains, for slow changes and at the loop's pace. Spare targets or codes are left out.

    The gains are taken at real rates of growth. Those are real numbers, and finite for an integrator too.
    """
    from scipy.optimize import linear_sum_assignment

    frame = point.equations.frame
    a, b, _ = with_delays(point.slopes, frame.codes)
    plant = System(a, b, np.eye(len(a))[[point.place(each.channel) for each in point.targets]], np.zeros(1))
    # An unstable plant's sign is the one that it shows to inputs which outgrow it.
    growth = np.log(max(np.abs(np.linalg.eigvals(a)).max(), 1))
    gains = plant.response(
        -1j * (np.array([0.03, 1.0, 0.03]) / point.pace + [2 * growth, 2 * growth, 0])
    ).real
    slow, brisk, steady = gains * np.linalg.pinv(gains).mT
    # A negative relative gain makes a loop unstable whenever another is opened or saturates.
    misfit = np.abs(slow - 1) + np.abs(brisk - 1) + 100 * (slow <= 1e-9)
    if len(point.targets) > frame.codes:  # such as a position and its rate, which cannot be held off zero
        misfit = -steady
    return [
        Pair(k, j, -1.0 if gains[0, k, j] < 0 else 1.0)
        for k, j in np.transpose(linear_sum_assignment(misfit)).tolist()
    ]


def measure(point: OperatingPoint, target: int) -> Measure:
    """An angle is counted from its goal."""
    model = point.task.model
    i, j = point.equations.channels[point.targets[target].channel]
    first, second = np.searchsorted(model.embedding.column, [i, j], side="right") - 1
    column = model.signals.observations[first]
    if j < 0:
        return Measure(column, float(model.coordinates.centre[i]), float(model.coordinates.scale[i]))
    if first != second:  # a cosine and a sine in columns of their own
        column = Signal(column.name[4:] if column.name.startswith("cos ") else "angle", "rad")
    return Measure(
        Signal(f"{column.name} less its goal", column.unit), 0.0, float(1 / model.embedding.radians[first])
    )
