"""How a policy answers a setpoint step and a load in each plausible model, in the user's units."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fewtrial.agents.planner.loops.margins import Margins, OpenLoop
from fewtrial.agents.planner.loops.pairing import Measure, Pair, measure
from fewtrial.agents.planner.loops.scenarios import Bench, Scenario
from fewtrial.agents.planner.policy import Policy
from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.equations import MEMBERS
from fewtrial.models.model import Model
from fewtrial.signals import Signal

SETTLED = 0.05  # of the step
RECOVERED = 0.1  # of the load's peak
_FROM, _TO = 0.3, 0.7  # of the setpoints' range


class Spread(NamedTuple):
    """A figure in the best model, and its range over all that fit the data. A time that never comes is infinite."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, members: Array) -> "Spread":
        return cls(float(members[0]), float(members.min()), float(members.max()))

    def __str__(self) -> str:
        value, low, high = map(short, self)
        return value if low == high else f"{value} ({low} to {high})"


def short(value: float) -> str:
    return f"{float(f'{value:.3g}'):g}" if np.isfinite(value) else "never"


class Curves(NamedTuple):
    """From the moment of a step or a load. The first model is the best."""

    times: Array
    columns: tuple[Signal, ...]
    wanted: Array  # (columns,)
    readings: Array  # (models, times, columns)
    actions: Array  # (models, times, actions)


@dataclass(frozen=True)
class Response:
    """To a step of one setpoint from `start` to `end`, and then to a `load` that is added to one action.

    With a fixed goal, the plant is let go from rest at `start`. Times are in seconds, or else in steps.

    Attributes:
        rise_time: From 10% of the step to 90%.
        overshoot: In percent of the step.
        settling_time: Until the error stays within 5% of the step.
        load_peak: The largest error that the load causes.
        recovery_time: Until the error stays within 10% of that peak.
    """

    column: Signal
    start: float
    end: float
    action: Signal
    load: float
    rise_time: Spread
    overshoot: Spread
    settling_time: Spread
    load_peak: Spread
    recovery_time: Spread
    after_step: Curves = field(repr=False, compare=False)
    after_load: Curves = field(repr=False, compare=False)


@dataclass(frozen=True)
class Performance:
    """One controller's figures.

    Attributes:
        responses: One for each column that has a loop of its own.
        errors: For each of those, the mean absolute error over a programme of steps and loads, with sensor noise.
        travel: For each action, its mean absolute change in a step, over the same programme.
    """

    responses: tuple[Response, ...]
    errors: tuple[float, ...]
    travel: tuple[float, ...]
    loop: OpenLoop | None = field(repr=False, compare=False)

    @property
    def margins(self) -> Margins | None:
        """None if there is no linear loop to have them."""
        return self.loop.margins() if self.loop else None


class Tests:
    """The same steps and loads for every policy. `whole` actions are rounded, which takes the sensors' noise too."""

    def __init__(self, bench: Bench, pairs: list[Pair], whole: bool) -> None:
        self._bench, self._whole, self._model = bench, whole, bench.point.task.model
        codes, targets = {pair.target: pair.code for pair in pairs}, bench.point.targets
        self.steered = [k for k, each in enumerate(targets) if k in codes or each.setpoint is not None]
        self._codes = [codes.get(k, 0) for k in self.steered]
        self._measures: list[Measure] = [measure(bench.point, k) for k in self.steered]

    def performance(self, policy: Policy, loop: OpenLoop | None) -> Performance:
        bench = self._bench
        traces, errors = bench.run(policy, bench.usual, 2 * bench.span, noisy=True)
        sizes = np.abs(errors[:, :, 0, self.steered]).mean(axis=(0, 1)) * [
            each.unit for each in self._measures
        ]
        return Performance(
            tuple(self._response(policy, k) for k in range(len(self.steered))),
            tuple(sizes.tolist()),
            travel(self._model, traces.codes),
            loop,
        )

    def _response(self, policy: Policy, k: int) -> Response:
        bench, target, code = self._bench, self.steered[k], self._codes[k]
        moved, follows = np.eye(bench.ends.shape[1])[target], bench.point.targets[target].setpoint is not None
        start, end = (
            bench.levels(0.5 + moved * (share - 0.5)) for share in ((_FROM, _TO) if follows else (0, 0.5))
        )
        load, settling = bench.load(end, SETTINGS.load, code), 2 * bench.span
        # Each model first comes to rest under the controller, so that switching on is no part of the figures.
        wait = settling * follows
        stepped = self._curves(policy, Scenario(start, end, 0 * load, 0, step_at=wait), wait)
        loaded = self._curves(policy, Scenario(end, end, load, settling), settling)
        first, last = (
            self._measures[k].origin + self._measures[k].unit * float(each[target]) for each in (start, end)
        )
        shares, errors = (
            (stepped.readings[..., k] - first) / (last - first),
            np.abs(loaded.readings[..., k] - last),
        )
        peaks, (early, late) = (
            errors.max(axis=1),
            (_first(shares >= each, stepped.times) for each in (0.1, 0.9)),
        )
        figures = (
            late - np.nan_to_num(early, posinf=0),
            np.maximum(100 * (shares.max(axis=1) - 1), 0).round(1),
            _for_good(np.abs(shares - 1) < SETTLED, stepped.times),
            peaks,
            _for_good(errors <= RECOVERED * peaks[:, None], loaded.times),
        )
        rise, overshoot, settled, peak, recovery = map(Spread.of, figures)
        action, size = (
            self._model.signals.actions[code],
            float(load[code] * self._model.codes.half_range[code]),
        )
        return Response(
            self._measures[k].column,
            first,
            last,
            action,
            size,
            rise,
            overshoot,
            settled,
            peak,
            recovery,
            stepped,
            loaded,
        )

    def _curves(self, policy: Policy, scenario: Scenario, begin: int) -> Curves:
        bench, (columns, origins, units) = self._bench, zip(*self._measures, strict=True)
        errors, codes = [], []
        for member in range(MEMBERS):  # one at a time, since each run records all its lanes
            traces, misses = bench.run(
                policy, [scenario._replace(member=member)], begin + 2 * bench.span, self._whole
            )
            errors.append(misses[0, begin:, 0][:, self.steered])
            codes.append(traces.codes[:, 0, begin:, 0].T.copy())
        wanted = scenario.end[self.steered] * units + origins
        times = np.arange(2 * bench.span) * float(self._model.period or 1)
        return Curves(
            times,
            columns,
            wanted,
            wanted + np.array(errors) * units,
            self._model.codes.decode(np.array(codes)),
        )


def travel(model: Model, codes: Array) -> tuple[float, ...]:
    """Each action's mean absolute change in a step, in the first lane of a simulation's codes."""
    actions = model.codes.decode(np.moveaxis(codes[..., 0], 0, -1))
    return tuple(np.abs(np.diff(actions, axis=1)).mean(axis=(0, 1)).tolist())


def _first(so: Array, times: Array) -> Array:
    return np.where(so.any(axis=1), times[so.argmax(axis=1)], np.inf)


def _for_good(so: Array, times: Array) -> Array:
    """When it comes to stay so. In the last quarter of a run, that may be only a passing swing."""
    since = _first(np.logical_and.accumulate(so[:, ::-1], axis=1)[:, ::-1], times)
    return np.where(since < 0.75 * times[-1], since, np.inf)
