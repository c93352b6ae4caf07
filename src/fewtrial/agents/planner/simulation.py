"""A policy at work in a model: the one closed-loop simulation, for the search and for the user's questions."""

from typing import NamedTuple

import numpy as np

from fewtrial.agents.planner.policy import Policy
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import LANES, aligned
from fewtrial.kernels.planner import rollout, scoring
from fewtrial.kernels.planner.policy import UNITS, Law
from fewtrial.kernels.planner.rollout import Outside
from fewtrial.models.equations import MEMBERS
from fewtrial.models.model import Model
from fewtrial.models.regression import Fit

SHOCKS = 4096
MOST_ADDED_DELAY = 150  # steps
NEVER = Fit.constant(-100.0)  # as a log-odds


class Terms(NamedTuple):
    """A task in the model's variables. `fits` are the sums of kernels/planner/scoring.py."""

    fits: list[Fit]
    columns: Array
    reward_range: tuple[float, ...] = (0.0,) * 5
    bonus: float = 0.0
    link: int = scoring.PLAIN
    jolts: Array | float = 0.0  # for each feature, the spread of a random change at each step


class Traces(NamedTuple):
    """Each is (starts, steps, lanes), after a first axis of features or codes."""

    features: Array
    codes: Array
    alive: Array  # the chance of that, after the step


def single(array: Array) -> Array:
    return np.ascontiguousarray(np.clip(array, -1e30, 1e30), np.float32)


def calm(starts: int, steps: int, codes: int, columns: Array) -> Outside:
    """Nothing happens, until the caller fills the arrays in."""
    strains = np.tile(np.array([1, 0], np.float32), (starts, 1))
    loads, values = (np.zeros((starts, steps, count), np.float32) for count in (codes, len(columns)))
    return Outside(loads, np.asarray(columns, np.int64), values, strains)


_NOTHING = calm(0, 0, 0, np.zeros(0))


class Simulation:
    """Sensors have the model's noise times `noise`, and at least `least_noise` of their column's spread.

    Most of what looks like process noise is the model's own error, which its members already stand for. So
    there is none but the `terms`' jolts.
    """

    def __init__(
        self,
        model: Model,
        terms: Terms | None,
        whole: bool,
        rng: np.random.Generator,
        least_noise: float = 0.0,
        noise: float = 1.0,
    ) -> None:
        self.model, self._whole = model, whole
        equations, frame = model.dynamics, model.dynamics.frame
        program, height = equations.program(np.float32)
        self.noise = np.zeros(frame.features + 1)  # the last takes the -1 of a channel that is no angle
        least = np.full(len(frame.channels), least_noise)
        for _, channel, unit in (each for each in equations.hidden if each.kind == "rate" and terms):
            least[channel] *= unit  # a gated law sees this noise in the rate
        sizes = noise * np.maximum(np.sqrt(equations.sensors), least)
        self.noise[frame.channels[frame.sensed]] = sizes[frame.sensed, None]
        self.noise = self.noise[:-1]
        shocks, every = single(rng.standard_normal((SHOCKS, frame.features))), 8 if terms else 2**30
        self._world = rollout.World(
            program,
            single(equations.members),
            frame.disturbances,
            shocks,
            shocks,
            frame.coverage.familiar,
            every,
        )
        terms = terms or Terms(
            [nothing := Fit.constant(0.0), nothing, NEVER, nothing, NEVER], np.zeros((4, 0))
        )
        self._jolts = terms.jolts + 0 * self.noise
        draws = np.hstack([rng.standard_normal((MEMBERS, len(fit.terms))) @ fit.root.T for fit in terms.fits])
        draws[0] = 0
        sums = equations.sums([fit.terms for fit in terms.fits], height)
        coefficients = np.concatenate([fit.coefficients for fit in terms.fits]) + draws
        limited = bool(np.isfinite(terms.columns[scoring.LOW :]).any())
        self._scoring = scoring.Scoring(
            sums,
            single(coefficients),
            single(terms.columns),
            single(np.array(terms.reward_range)),
            terms.bonus,
            terms.link,
            limited,
        )
        if any(j >= equations.first_gate for fit in terms.fits for term in fit.terms for j in term):
            self._world = self._world._replace(novelty_every=1)
        self._heights = [
            height + len(sums.products),
            equations.size,
            scoring.SUMS,
            0,
            0,
            2 * UNITS,
            frame.codes,
        ]

    def loop(self, policy: Policy, added_delay: int = 0) -> "Loop":
        """The plant under the variants of one policy."""
        model, heights, features = self.model, self._heights.copy(), len(self.noise)
        centre, scale = policy.scaling[:, :features]
        gain = model.coordinates.scale / scale
        sensors = single(
            np.array([gain, (model.coordinates.centre - centre) / scale, gain * self.noise, self._jolts])
        )
        longest = max((tap.delay for tap in model.dynamics.taps), default=0) + added_delay
        heights[3:5] = (1 << longest.bit_length()) * model.dynamics.frame.inputs, policy.cells
        work = rollout.Workspace(*(aligned((height, LANES), np.float32) for height in heights))
        work.values[0] = work.cells[0] = 1
        return Loop(
            self._world._replace(sensors=sensors), self._scoring, policy.law(model.codes, self._whole), work
        )


class Loop(NamedTuple):
    """`starts` are (count, columns + inputs), or have a last axis of lanes. `draws` are (count, 2)."""

    world: rollout.World
    scoring: scoring.Scoring
    law: Law
    work: rollout.Workspace

    def _run(
        self, starts: Array, draws: Array, horizon: int, outside: Outside, record: Array | None
    ) -> Array:
        starts = starts[:, :, None].repeat(LANES, axis=2) if starts.ndim == 2 else starts
        result = np.zeros((rollout.RESULTS, LANES), np.float32)
        arguments = (
            np.ascontiguousarray(starts, np.float32),
            draws,
            horizon,
            result,
            result[:0] if record is None else record,
        )
        rollout.roll_out(self.world, self.scoring, self.law, outside, self.work, *arguments)
        return result / len(starts)

    def totals(self, starts: Array, draws: Array, horizon: int) -> Array:
        """The rows of `rollout.roll_out`'s result, as means over the starts."""
        return self._run(starts, draws, horizon, _NOTHING, None)

    def traces(
        self, starts: Array, draws: Array, horizon: int, outside: Outside = _NOTHING
    ) -> tuple[Traces, Array]:
        """Every step, and the totals without the steps' rewards."""
        features = self.world.sensors.shape[1]
        record = np.empty((features + len(self.work.last_codes) + 1, len(starts), horizon, LANES), np.float32)
        totals = self._run(starts, draws, horizon, outside, record.reshape(len(record), -1))
        return Traces(record[:features], record[features:-1], record[-1]), totals
