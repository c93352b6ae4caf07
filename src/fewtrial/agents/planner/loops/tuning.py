"""Policy search for a loop: the best of many regulators on the bench."""

import numpy as np

from fewtrial.agents.planner.exploration import Caution
from fewtrial.agents.planner.loops.operating_point import OperatingPoint
from fewtrial.agents.planner.loops.regulator import Regulator
from fewtrial.agents.planner.loops.scenarios import Bench
from fewtrial.agents.planner.policy import FAR, ONE, Form, Policy, Wiring
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.planner.policy import BEFORE

_SIDE = 8  # designs of the feedback and of the observer in one round; every pair of them is run
_FASTEST = 6.0  # radians a step


def write_setpoints(wiring: Wiring, point: OperatingPoint, bounds: Array | None = None) -> list[Form]:
    """Each target's setpoint, as an offset from the operating point. `bounds` are (2, variants, targets)."""
    (centre, scale), forms = wiring.scaling, []
    for k, (channel, i, j, *_) in enumerate(point.targets):
        here = point.state[i] * (point.equations.channels[channel, 1] < 0)
        asked = (
            {} if j is None else {1 + j: scale[j] / scale[i], ONE: (centre[j] - centre[i]) / scale[i] - here}
        )
        wiring.nudged += wiring.new(1)
        low, high = (-FAR, FAR) if bounds is None else bounds[..., k] - here
        forms.append(wiring.value(BEFORE, asked, {wiring.nudged[-1]: 1.0}, low=low, high=high))
    return forms


def regulator_policy(
    regulator: Regulator, scaling: Array, feedback: Array, observer: Array, caution: Caution
) -> Policy:
    """One variant for each design, or for each of the `caution`'s."""
    point = regulator.point
    wiring = Wiring(scaling, point.equations.frame.codes, depth=regulator.depth)
    wiring.bends = point.bends
    estimates = regulator.write_observer(wiring, observer)
    setpoints = write_setpoints(wiring, point, caution.setpoints)
    regulator.write_feedback(wiring, estimates, setpoints, feedback, caution.closed, caution.rest)
    regulator.write_guard(wiring, estimates, caution.margins, caution.allowed)
    return wiring.policy("regulator", max(len(feedback), len(caution.closed)))


def tuned(
    regulator: Regulator, bench: Bench, scaling: Array, caution: Caution, rounds: int
) -> tuple[Array, Array, float]:
    """The gains of the best feedback and observer, and their cost. Each round zooms in on the last one's best."""
    slowest = 0.25 / regulator.point.pace
    width = np.log(_FASTEST / slowest) / (_SIDE - 1)
    speeds = np.log(slowest) + width * np.arange(_SIDE)
    knobs = np.array(
        [[speeds, np.full(_SIDE, 0.5)], [speeds, np.zeros(_SIDE)]]
    )  # for each: a speed and a shape
    pairs = np.divmod(np.arange(_SIDE**2), _SIDE)
    for _ in range(rounds):
        feedback, observer = (
            regulator.feedback(np.exp(knobs[0, 0]), knobs[0, 1]),
            regulator.observer(np.exp(knobs[1, 0]), knobs[1, 1]),
        )
        costs = bench.costs(
            regulator_policy(regulator, scaling, feedback[pairs[0]], observer[pairs[1]], caution)
        )
        best = divmod(int(costs.argmin()), _SIDE)
        for side, k in enumerate(best):
            speed, shape = knobs[side, :, k]
            more, less = 0.25 + shape * 1.8, shape / 2.5
            knobs[side] = (
                speed + width * np.array([0, -0.5, 0.5, 0, -0.5, 0.5, 0, -0.5]),
                [shape] * 3 + [more] * 3 + [less] * 2,
            )
        width *= 0.6
    return feedback[best[0], None], observer[best[1], None], float(costs.min())
