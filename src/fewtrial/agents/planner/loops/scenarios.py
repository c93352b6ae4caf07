"""What a loop is judged by: setpoint steps, loads and noise on plausible models, and strains on its stability."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fewtrial.agents.planner.loops.operating_point import OperatingPoint
from fewtrial.agents.planner.policy import Policy
from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.agents.planner.simulation import SHOCKS, Simulation, Traces, calm
from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.coordinates import differences
from fewtrial.models.equations import MEMBERS


class Scenario(NamedTuple):
    """From rest at the levels `start`, the targets are asked to go to `end`. Later, `load` is added to the codes."""

    start: Array
    end: Array
    load: Array
    load_at: int
    member: int = 0
    gain: float = 1.0
    delay: int = 0
    state: Array | None = None  # to begin in, in place of rest
    step_at: int = 0  # until then, the setpoints stay at `start`


class Bench:
    """Runs scenarios. Each half of one lasts `span` steps."""

    def __init__(self, point: OperatingPoint, whole: bool, rng: np.random.Generator) -> None:
        self.point, model = point, point.task.model
        self.span = int(np.clip(6 * point.pace + 30, 50, 2000))
        self._noisy = Simulation(model, None, whole, rng, SETTINGS.least_loop_noise)
        self._quiet = Simulation(
            replace(model, dynamics=model.dynamics.sliding()), None, False, rng, noise=0.0
        )
        self.ends = np.array([[each.low, each.high] for each in point.targets]).T
        self._rests: dict[tuple[bytes, int], Array] = {}
        self._rng, self._whole = rng, whole
        self.most_travel = np.inf
        self.usual, self.strains = self._usual(), self._strains()

    def levels(self, share: Array | float) -> Array:
        return self.ends[0] + share * (self.ends[1] - self.ends[0])

    def aimed(self, share: Array | float) -> Array:
        """The same for setpoints; a goal stays in the middle."""
        return self.levels(np.where([each.setpoint is None for each in self.point.targets], 0.5, share))

    def start(self, levels: Array, member: int) -> Array:
        if (key := (levels.tobytes(), member)) not in self._rests:
            self._rests[key] = np.concatenate(self.point.rest(levels, member))
        return self._rests[key]

    def load(self, levels: Array, size: float, code: int) -> Array:
        """On one code, in the direction that leaves the actuator room to answer it."""
        codes, first = self.point.equations.frame.codes, self.point.equations.size
        return (
            size
            * np.eye(codes)[code % codes]
            * np.where(self.start(levels, 0)[first : first + codes] < 0, -1, 1)
        )

    def _usual(self) -> list[Scenario]:
        moves, scenarios = (
            np.array([(0.1, 0.7), (0.9, 0.3), (0.4, 1.0), (0.6, 0.0), (0.35, 0.65), (0.8, 0.5)]),
            [],
        )
        for k, gain in enumerate((1.0, 1.0, 0.87, 1.15, 1.15, 0.87)):
            start, end = moves[(k + np.arange(len(self.point.targets)) * (1 + k % 2)) % len(moves)].T
            goal = self.aimed(end)
            start = np.where(goal == self.levels(end), start, 0.5 + 1.5 * (start - end))
            scenarios.append(
                Scenario(
                    self.levels(start),
                    goal,
                    self.load(goal, SETTINGS.load, k),
                    self.span,
                    k * 3 % MEMBERS,
                    gain,
                )
            )
        # Episodes need not begin at rest. Where they have had setpoints, the last two take the place of made-up ones.
        task, targets = self.point.task, self.point.targets
        rows: Any = (
            np.flatnonzero(task.experience.first[:-2])[-2:]
            if all(each.asked is not None for each in targets)
            else []
        )
        for k, row in enumerate(rows):
            end = np.clip([each.asked[row + 2] for each in targets], *self.ends)  # type: ignore[index]
            scenarios[k] = scenarios[k]._replace(
                end=end, load=self.load(end, SETTINGS.load, k), state=task.states[row]
            )
        return scenarios

    def _strains(self) -> list[Scenario]:
        delay, scenarios = int(SETTINGS.delay_margin * self.point.equations.longest_delay + 0.5), []
        margin = max(SETTINGS.gain_margin, SETTINGS.passing_gain * 1.1 * self.point.steepness)
        strains = [(0.1, 0, margin, 0), (0.9, 0, margin, 0), (0.5, 0, 1.1, delay)]
        strains += [(0.5, member, SETTINGS.gain_margin**0.5, 0) for member in (1, 2, 4, 5, 7)]
        for k, (share, member, gain, later) in enumerate(strains):
            levels = self.aimed(share)
            scenarios.append(
                Scenario(levels, levels, self.load(levels, SETTINGS.load / 4, k), 0, member, gain, later)
            )
        return scenarios

    def run(self, policy: Policy, scenarios: list[Scenario], steps: int, noisy: bool) -> tuple[Traces, Array]:
        """The traces, and the errors: (scenarios, steps, lanes, targets)."""
        point, coordinates = self.point, self.point.task.model.coordinates
        followed = [(k, each) for k, each in enumerate(point.targets) if each.setpoint is not None]
        outside = calm(
            len(scenarios),
            steps,
            point.equations.frame.codes,
            np.array([each.setpoint for _, each in followed]),
        )
        for s, scenario in enumerate(scenarios):
            outside.loads[s, scenario.load_at :], outside.strains[s] = (
                scenario.load,
                (scenario.gain, scenario.delay),
            )
            for column, (k, (_, i, j, *_)) in enumerate(followed):
                levels = np.where(np.arange(steps) < scenario.step_at, scenario.start[k], scenario.end[k])
                asked = levels * coordinates.scale[i] + coordinates.centre[i]
                outside.values[s, :, column] = (asked - coordinates.centre[j]) / coordinates.scale[j]
        self.last_loop = loop = (self._noisy if noisy else self._quiet).loop(
            policy, max(each.delay for each in scenarios)
        )
        starts = np.array(
            [self.start(each.start, each.member) if each.state is None else each.state for each in scenarios]
        )
        draws = np.array([(each.member, s * SHOCKS // len(scenarios)) for s, each in enumerate(scenarios)])
        traces, _ = loop.traces(starts, draws, steps, outside)
        errors, channels = [], point.equations.channels
        for k, target in enumerate(point.targets):
            if channels[target.channel, 1] < 0:
                errors.append(
                    traces.features[target.feature]
                    - np.array([each.end[k] for each in scenarios], np.float32)[:, None, None]
                )
            else:
                errors.append(
                    differences(channels[[target.channel]], np.moveaxis(traces.features, 0, -1), point.state)[
                        ..., 0
                    ]
                )
        return traces, np.stack(errors, axis=-1)

    def figures(self, policy: Policy) -> tuple[Array, Array, Array]:
        """For each lane, over the usual scenarios: the mean absolute error, the mean travel, and the worst breach."""
        traces, errors = self.run(policy, self.usual, 2 * self.span, noisy=True)
        travel = np.abs(np.diff(traces.codes, axis=2)).mean(axis=(0, 1, 2))
        limits, breach = self.point.task.limits, np.zeros_like(travel)
        for j in np.flatnonzero(np.isfinite(limits).any(axis=0)):
            values = traces.features[j, :, 1:]
            breach += np.maximum(
                np.maximum(limits[0, j] - values.min(axis=(0, 1)), values.max(axis=(0, 1)) - limits[1, j]), 0
            )
        return np.abs(errors).mean(axis=(0, 1)).mean(axis=-1), travel, breach

    def unrest(self, policy: Policy) -> Array:
        """(strains, lanes): the actuator's late motion over its early, after a small load. Below 1 it settles."""
        traces, _ = self.run(policy, self.strains, 2 * self.span, noisy=False)
        motion, quarter = np.abs(np.diff(traces.codes, axis=2)).sum(axis=0), self.span // 2
        late = motion[:, -quarter:].mean(axis=1)
        # An oscillation that fills the actuator's range has stopped growing, too.
        swing = np.ptp(traces.codes[:, :, -quarter:], axis=2).max(axis=0)
        return late / (motion[:, :quarter].mean(axis=1) + 1e-5) + swing / SETTINGS.load

    def costs(self, policy: Policy) -> Array:
        """For each variant: the logarithm of the error, with charges for travel, breaches and a lack of margins."""
        error, travel, breach = self.figures(policy)
        unrest = np.log(np.clip(self.unrest(policy) / 0.6, 1, 5))
        charge = SETTINGS.travel * np.log(travel + 0.1 / self.span) + SETTINGS.wear * travel
        costs = np.log(error + 1e-6) + self.point.task.aim.smoothness * charge
        costs += np.log(np.maximum(travel / self.most_travel, 1))
        costs += 0.5 * unrest.max(axis=0) + 0.5 * unrest.mean(axis=0) + 10 * np.minimum(breach, 0.1)
        return np.nan_to_num(costs, nan=1e9)[: policy.weights.shape[1]]
