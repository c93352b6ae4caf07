"""The best PID for a model: one for each pair, searched on the bench that the regulator is tuned on.

A full one has a filtered derivative on the measurement, a setpoint weight and back-calculation. A plain one is
what the simplest blocks offer: no filter, a weight of 0 or 1, and a clamped integral. The full one's gains would
not serve there, so each has its own search.
"""

from typing import NamedTuple

import numpy as np

from fewtrial.agents.planner.evolution import Evolution
from fewtrial.agents.planner.loops.gains import PID
from fewtrial.agents.planner.loops.operating_point import FREQUENCIES
from fewtrial.agents.planner.loops.pairing import Pair, measure
from fewtrial.agents.planner.loops.regulator import write_offset
from fewtrial.agents.planner.loops.scenarios import Bench
from fewtrial.agents.planner.loops.tuning import write_setpoints
from fewtrial.agents.planner.policy import FAR, ONE, Form, Policy, Wiring, combined
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.planner.policy import AFTER, BEFORE, START

# A loop's knobs: the logarithms of Kp, Ki, Kd and Tf, in standard units and steps, and then the weight.
_KP, _KI, _KD, _TF, _WEIGHT = range(5)
_NO_DERIVATIVE = -30.0
_WORTH_A_DERIVATIVE = 0.01  # in the cost
_GENERATIONS, _MOST_GENERATIONS = 32, 64  # of a run: for each loop, and in all
_MOST_STEPS = 16_000  # generations times the bench's span, which bounds the time that a slow plant takes


class Tuning(NamedTuple):
    gains: tuple[PID, ...]
    policy: Policy


class Terms(NamedTuple):
    """The standard form, in standard units and steps. Each is (pairs, variants)."""

    kp: Array
    ti: Array
    td: Array
    tf: Array
    weight: Array
    tt: Array

    @classmethod
    def of(cls, knobs: Array, plain: bool) -> "Terms":
        kp, ki, kd, tf = np.exp(np.clip(knobs.T[:_WEIGHT], _NO_DERIVATIVE, 12))
        ti, td = kp / ki, kd / kp * (knobs.T[_KD] > _NO_DERIVATIVE)
        weight = np.clip(knobs.T[_WEIGHT] / 2 + 0.5, 0, 1)
        # Astrom and Hagglund's rule, with a floor for a small derivative.
        tt = np.maximum(np.sqrt(ti * np.maximum(td, ti / 16)), 1)
        return cls(kp, ti, td, tf * (td > 0) * (not plain), weight.round(0 if plain else 2), tt)


class Search:
    def __init__(self, bench: Bench, pairs: list[Pair], rng: np.random.Generator) -> None:
        self._bench, self._point, self._pairs, self._rng = bench, bench.point, pairs, rng
        self._resting = self._resting_codes()

    def _resting_codes(self) -> Array:
        """(1 + 2 pairs, codes): the codes at rest, as a parabola in each measurement's offset."""
        bench, size = self._bench, self._point.equations.size
        steered = [pair.target for pair in self._pairs]
        moves = np.eye(len(self._point.targets))[steered]
        levels = [bench.levels(0.5 + move) for move in (0 * moves[0], *(0.4 * moves), *(-0.4 * moves))]
        offsets = (levels - bench.levels(0.5))[:, steered]
        codes = [bench.start(each, 0)[size:][: self._point.equations.frame.codes] for each in levels]
        return np.linalg.lstsq(np.c_[np.ones(len(levels)), offsets, offsets**2], np.array(codes))[0]

    def policy(self, knobs: Array, plain: bool) -> Policy:
        """`knobs` are (variants, pairs, 5). It starts as if switched over from the action that held the plant."""
        point, coordinates = self._point, self._point.task.model.coordinates
        wiring = Wiring(np.array([coordinates.centre, coordinates.scale]), point.equations.frame.codes)
        setpoints = write_setpoints(wiring, point)
        readings = [write_offset(point, point.targets[pair.target].channel) for pair in self._pairs]
        lasts = wiring.new(len(readings))
        known: list[Form] = [
            {ONE: 1.0},
            *(wiring.assign(START, *each) for each in zip(lasts, readings, strict=True)),
        ]
        known += [{(last, last): 1.0} for last in lasts]
        outputs = [wiring.value(START, combined(column, known)) for column in self._resting.T]
        loops = zip(self._pairs, readings, lasts, *Terms.of(knobs, plain), strict=True)
        for pair, reading, last, size, ti, td, tf, weight, tt in loops:
            kp, (total, slope), bound = pair.sign * size, wiring.new(2), 1 if plain else FAR
            wiring.assign(START, total, outputs[pair.code])
            wiring.assign(START, slope, {})
            (error,) = wiring.value(BEFORE, setpoints[pair.target], combined([-1], [reading]))
            (change,) = wiring.value(BEFORE, reading, {last: -1.0})
            wiring.assign(BEFORE, last, reading)
            wiring.assign(BEFORE, slope, {slope: tf / (1 + tf), change: 1 / (1 + tf)})
            # Kp (b r - y) is Kp b (r - y) less Kp (1 - b) y, and the last part is summed with the integral.
            summed = {error: kp / ti, change: -kp * (1 - weight), total: 1.0}
            wiring.assign(BEFORE, total, summed, low=-bound, high=bound)
            (wanted,) = outputs[pair.code] = wiring.value(
                BEFORE, {error: kp * weight, slope: -kp * td, total: 1.0}
            )
            if not plain:
                (given,) = wiring.value(BEFORE, {wanted: 1.0}, low=-1, high=1)
                (excess,) = wiring.value(BEFORE, {wanted: 1.0, given: -1.0})
                wiring.assign(BEFORE, total, {excess: -1 / tt, total: 1.0})
        for code, output in zip(wiring.codes, outputs, strict=True):
            wiring.assign(AFTER, code, output)
        return wiring.policy("PID", len(knobs))

    def _guesses(self) -> Array:
        """Loops that cross over at 16 speeds, each in four shapes."""
        point = self._point
        speeds = np.log(np.geomspace(0.1 / point.pace, 1.0, 16))
        # Ki / (Kp speed) and Kd speed / Kp: mostly integral, a PI, a PID, and mostly derivative.
        shapes = np.log([(5, 0.3), (0.5, 0.05), (0.2, 0.5), (0.1, 2)])
        knobs = np.zeros((len(shapes), len(speeds), len(self._pairs), 5))
        for k, pair in enumerate(self._pairs):
            sizes = point.gains[:, point.place(point.targets[pair.target].channel), pair.code]
            gain = np.interp(speeds, np.log(FREQUENCIES), np.log(sizes + 1e-9))
            for each, (integral, derivative) in zip(knobs[:, :, k], shapes, strict=True):
                each[:, _KP] = -gain - max(integral, derivative, 0)
                each[:, _KI], each[:, _KD] = (
                    each[:, _KP] + integral + speeds,
                    each[:, _KP] + derivative - speeds,
                )
                each[:, _TF] = -speeds - 2
        return knobs.reshape(-1, len(self._pairs), 5)

    def _costs(self, knobs: Array, plain: bool) -> Array:
        policy = self.policy(knobs, plain)
        return self._bench.costs(policy)

    def _climb(self, weight: float, plain: bool, effort: float = 1.0) -> tuple[float, Array]:
        """The least cost that one run finds, and its knobs."""
        knobs = self._guesses()
        knobs[..., _WEIGHT] = 2 * weight - 1
        found = [(costs := self._costs(knobs, plain), knobs)]
        evolution = Evolution(knobs[costs.argmin()].ravel(), 0.6, self._rng)
        wanted = round(effort * min(_GENERATIONS * len(self._pairs), _MOST_GENERATIONS))
        for _ in range(min(wanted, _MOST_STEPS // self._bench.span)):
            knobs = evolution.ask().reshape(-1, *knobs.shape[1:])
            found.append((costs := self._costs(knobs, plain), knobs))
            evolution.tell(-costs)
        costs, knobs = map(np.concatenate, zip(*found, strict=True))
        return costs.min(), knobs[costs.argmin()]

    def rough_travel(self) -> float:
        """How far a PID that was tuned in a hurry moves the actuator."""
        return float(self._bench.figures(self.policy(self._climb(0.6, False, 0.2)[1][None], False))[1][0])

    def best(self, plain: bool) -> Tuning:
        # A low weight and a high one suit quite different gains, so each has a run if there is time.
        weights = (0.25, 1.0) if len(self._pairs) == 1 else (0.6,)
        least, best = min((self._climb(weight, plain) for weight in weights), key=lambda run: run[0])
        for k in range(len(best)):
            simpler = best.copy()
            simpler[k, _KD] = _NO_DERIVATIVE
            if self._costs(simpler[None], plain)[0] < least + _WORTH_A_DERIVATIVE:
                best = simpler
        return Tuning(self._gains(best, plain), self.policy(best[None], plain))

    def _gains(self, knobs: Array, plain: bool) -> tuple[PID, ...]:
        model, found = self._point.task.model, []
        step = model.period or 1
        for pair, terms in zip(self._pairs, np.array(Terms.of(knobs, plain)).T.tolist(), strict=True):
            (kp, ti, td, tf, weight, tt), half = terms, float(model.codes.half_range[pair.code])
            column, _, unit = measure(self._point, pair.target)
            found.append(
                PID(
                    column,
                    model.signals.actions[pair.code],
                    kp=pair.sign * kp * half / unit,
                    ti=ti * step,
                    td=td * step,
                    tf=tf * step,
                    weight=weight,
                    tt=None if plain else tt * step,
                    span=2 * half,
                    period=model.period,
                )
            )
        return tuple(found)
