"""Setpoint steps on the plant, beside what the model expects of them."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fewtrial.agents.planner.agent import Planner
from fewtrial.agents.planner.loops.operating_point import OperatingPoint
from fewtrial.agents.planner.loops.scenarios import Bench, Scenario
from fewtrial.kernels.compiler.jit import Array

_SHARES = np.array([0.5, 0.9, 0.2, 0.6])  # of the setpoints' range. The way to the first is not judged.
_BAND = 0.05  # of a step, within which the plant has settled
_WORSE = 1.5  # times the model's error, besides the band, from which the plant disagrees


@dataclass(frozen=True)
class Response:
    """To one step of a setpoint. Errors are mean absolute ones, in the column's unit."""

    error: float
    final_error: float  # over the last quarter
    overshoot: float  # as a share of the step
    settling: (
        float  # seconds until it stays within 5% of the step, besides the noise; infinite if it does not
    )

    @classmethod
    def of(cls, errors: Array, step: float, noise: float, period: float) -> "Response":
        sizes, settled = np.abs(errors), _settling(errors, step, noise)
        return cls(
            float(sizes.mean()),
            float(sizes[-len(sizes) // 4 :].mean()),
            max(0.0, float((errors / step).max())),
            settled * period if settled < len(errors) else np.inf,
        )


@dataclass(frozen=True)
class SetpointStep:
    column: str
    start: float
    end: float
    plant: Response
    model: Response

    @property
    def agrees(self) -> bool:
        slack = _BAND * abs(self.end - self.start)
        return (
            self.plant.error <= _WORSE * self.model.error + slack
            and self.plant.final_error <= _WORSE * self.model.final_error + slack
        )


@dataclass(frozen=True)
class Confirmation:
    """It is `ok` if the plant followed each step about as well as its model, with no failure and no breach."""

    ok: bool
    reasons: list[str]
    steps: list[SetpointStep]

    def __str__(self) -> str:
        lines = ["Confirmed on the plant." if self.ok else "NOT confirmed on the plant."]
        lines += [f"- {reason}" for reason in self.reasons]
        rows = [["Plant (model)", "mean error", "final error", "overshoot", "settling, s"]]
        for step in self.steps:
            pairs = zip(
                vars(step.plant).values(),
                vars(step.model).values(),
                (".3g", ".2g", ".0%", ".3g"),
                strict=True,
            )
            cells = [
                f"{ours:{form}} ({theirs:{form}})".replace("inf", "never") for ours, theirs, form in pairs
            ]
            rows.append([f"{step.column} {step.start:.4g} to {step.end:.4g}", *cells])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join(lines + table * bool(self.steps))


def _settling(errors: Array, step: float, noise: float) -> int:
    return int(np.flatnonzero(np.abs(errors) > _BAND * abs(step) + 3 * noise).max(initial=-1)) + 1


class StepTest:
    """The steps to try within `ends` (tracked, 2), each held for twice as long as the model needs to settle."""

    def __init__(self, agent: Planner, tracked: list[int], ends: Array) -> None:
        task, policy = agent.simulated()
        model, point = task.model, OperatingPoint(task)
        bench = Bench(point, agent.actions.integer, np.random.default_rng(0))
        self._signals, self._tracked = agent.signals, tracked
        self._levels = ends[:, 0] + _SHARES[:, None] * np.ptp(ends, axis=1)
        self._noise = model.by_column(np.sqrt(model.dynamics.sensors[model.dynamics.frame.sensed]))[tracked]
        order = [tracked.index(target.feature) for target in point.targets]
        centre, scale = model.coordinates.centre[tracked], model.coordinates.scale[tracked]
        levels, calm = ((self._levels - centre) / scale)[:, order], np.zeros(agent.actions.size)
        scenarios = [Scenario(start, end, calm, 0) for start, end in itertools.pairwise(levels)]
        quiet, noisy = (
            bench.run(policy, scenarios, 4 * bench.span, noisy)[1][:, :, 0, np.argsort(order)] * scale
            for noisy in (False, True)
        )
        moves = np.diff(self._levels, axis=0)
        slowest = max(_settling(quiet[s, :, k], moves[s, k], 0) for s, k in np.ndindex(moves.shape))
        self._hold = min(2 * slowest + 10, 4 * bench.span)
        self._expected = noisy[:, : self._hold]
        self.steps = len(self._levels) * self._hold

    def schedule(self) -> Iterator[Array]:
        return itertools.chain(
            np.repeat(self._levels, self._hold, axis=0), itertools.repeat(self._levels[-1])
        )

    def judged(self, observations: Array, failed: bool, breaches: int) -> Confirmation:
        """From the observation before each action."""
        if failed or len(observations) < self.steps:
            cause = "reported a failure" if failed else "ended its episode"
            return Confirmation(
                False, [f"The plant {cause} after {len(observations)} steps of the test."], []
            )
        values = observations[:, self._tracked].reshape(len(self._levels), self._hold, -1)
        steps = []
        for s, k in np.ndindex(len(self._expected), len(self._tracked)):
            start, end = self._levels[s : s + 2, k].tolist()
            plant, model = (
                Response.of(errors, end - start, self._noise.item(k), self._signals.period or 1)
                for errors in (values[s + 1, :, k] - end, self._expected[s, :, k])
            )
            steps.append(
                SetpointStep(self._signals.observations[self._tracked[k]].name, start, end, plant, model)
            )
        reasons = [f"A reading was beyond its limit for {breaches} steps."] * bool(breaches)
        if wrong := sum(not step.agrees for step in steps):
            reasons.append(
                f"The plant followed {wrong} of {len(steps)} setpoint steps clearly worse than its model. It may "
                "have changed, or be disturbed by something that is not measured."
            )
        return Confirmation(not reasons, reasons, steps)
