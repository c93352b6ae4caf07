"""The likelihood of a process model: a few lags and a dead time from each input to one measurement.

With u an input after its dead time and its bend, w that input's lag, and v the measurement's last change:

    w' = w + SPEED (u - w)
    v' = v - DAMPING v - STIFFNESS y + load + sum over inputs of  GAIN w' + LEAD (w' - w)
    y' = y + v'

DAMPING = 1 leaves one lag, and STIFFNESS = 0 an integrator. The load wanders, and the sensor is noisy. A
Kalman filter gives the exact likelihood, so neither these nor feedback bias the fit, and it may be unstable.
"""

from dataclasses import dataclass, replace

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import DOUBLE_LANES
from fewtrial.kernels.models.kalman import Linear, innovations
from fewtrial.models import least_squares
from fewtrial.models.linear import schedule
from fewtrial.models.record import Record

# The parameters. The two noises are logarithms of a variance over the sensor's. Five follow for each input.
LOAD_NOISE, OUTPUT_NOISE, STIFFNESS, DAMPING, INPUTS = range(5)
GAIN, DELAY, LEAD, SPEED, BEND, PER_INPUT = range(6)
QUIETEST = 1e-4  # no sensor is taken to be better than this share of its column's spread
_SCHEDULE = 300
_INDEPENDENT = 100


def at(k: int, parameter: int) -> int:
    return INPUTS + PER_INPUT * k + parameter


@dataclass(frozen=True)
class Process:
    values: Array
    free: frozenset[int]  # the parameters that are fitted
    at_rest: bool  # whether each run begins at rest under its first inputs
    unstable: bool = False  # whether it may be
    deviance: float = np.inf  # -2 log likelihood

    def of_inputs(self, parameter: int) -> Array:
        return self.values[INPUTS + parameter :: PER_INPUT]

    def lagged(self) -> list[int]:
        """The inputs that need their state w."""
        inputs = range(len(self.of_inputs(GAIN)))
        return [k for k in inputs if at(k, LEAD) in self.free or at(k, SPEED) in self.free]


class Likelihood:
    """Of one measurement of a record. Only the rows that are `counted` count, but the filter sees all.

    Without `loads`, the residuals are the errors of a free run. Being far from independent, they weigh less.
    """

    def __init__(
        self, record: Record, feature: int, longest: int, loads: bool, counted: Array | None = None
    ) -> None:
        self.record, self.longest, self._loads = record, longest, loads
        self.measured = np.ascontiguousarray(record.measured[:, feature])
        self.inputs = np.ascontiguousarray(record.inputs.T)
        self._counted = record.age > 0 if counted is None else counted & (record.age > 0)
        self._ignored = np.flatnonzero(~self._counted)
        self.count = max(int(self._counted.sum()), 1)
        self._weight = self.count if loads else min(self.count, _INDEPENDENT)
        self._ages = np.bincount(np.minimum(record.age[self._counted], _SCHEDULE - 1), minlength=2)
        third = np.diff(self.measured, 3)[record.age[3:] >= 3]
        self.noise = max(float(np.mean(third**2)) / 20 if len(third) else 0.0, QUIETEST**2)

    def bounds(self, process: Process) -> tuple[Array, Array]:
        low = np.r_[-40, -25, -1.0 if process.unstable else 0.0, -0.5 if process.unstable else 1e-5]
        high = np.r_[[8, 8] if self._loads else low[:2], 3.0, 1.0]
        count = len(self.inputs)
        return np.r_[low, [-1e3, 0, -1e3, 1e-3, -0.9] * count], np.r_[
            high, [1e3, self.longest, 1e3, 1, 0.9] * count
        ]

    def plant(self, process: Process, lanes: Array) -> tuple[Linear, Array]:
        """The model in each lane, with states y, v, load and the lags, and the covariance of its start."""
        lagged, count, lanes = process.lagged(), len(self.inputs), np.ascontiguousarray(lanes)
        n, each = 3 + len(lagged), lanes[INPUTS:].reshape(count, PER_INPUT, -1)
        stiffness, damping = lanes[STIFFNESS], lanes[DAMPING]
        direct = (each[:, GAIN] + each[:, LEAD]) * each[:, SPEED]
        transition, drives = np.zeros((n, n, DOUBLE_LANES)), np.zeros((count, n, DOUBLE_LANES))
        transition[1, 0], transition[1, 1], transition[1:3, 2] = -stiffness, 1 - damping, 1
        drives[:, 0] = drives[:, 1] = direct
        for i, k in enumerate(lagged, 3):
            transition[1, i], transition[i, i] = each[k, GAIN] - direct[k], 1 - each[k, SPEED]
            drives[k, i] = each[k, SPEED]
        transition[0] = transition[1]
        transition[0, 0] += 1
        places = np.argwhere(transition.any(axis=2))
        noises, start = np.zeros((n, DOUBLE_LANES)), np.zeros((n, n, DOUBLE_LANES))
        noises[2], noises[0] = np.exp(lanes[:2])
        # The first reading is noisy too, and the load balances whatever the level really was.
        start[0, 0], start[0, 2], start[2, 0], start[2, 2] = (
            100,
            100 * stiffness,
            100 * stiffness,
            100 * stiffness**2,
        )
        doubt = 0.0 if process.at_rest else 1 / self.noise
        push = (each[:, GAIN] ** 2).sum(axis=0) + stiffness**2
        start[1, 1] = doubt * push / (damping**2 + np.abs(stiffness) + np.sqrt(push))
        start[2, 2] += doubt * push
        start[range(3, n), range(3, n)] = doubt
        plant = Linear(
            np.ascontiguousarray(places),
            transition[*places.T],
            drives.reshape(-1, DOUBLE_LANES),
            each[:, DELAY].copy(),
            each[:, BEND].copy(),
            noises,
            np.ascontiguousarray(doubt / 4 * each[:, DELAY]),
            np.zeros(1, np.int64),
            np.ones((1, DOUBLE_LANES)),
        )
        return plant, start.reshape(-1, DOUBLE_LANES)

    def residuals(self, process: Process, lanes: Array) -> tuple[Array, Array]:
        """Residuals (rows, lanes) whose least squares are the greatest likelihood, and their stretch.

        Divided by the stretch, they have the sensor's variance.
        """
        plant, start = self.plant(process, lanes)
        gains, variances = schedule(plant, start, len(self._ages))
        ages = self._ages[: len(variances)].copy()
        ages[-1] += self._ages[len(variances) :].sum()
        stretch = np.exp(ages @ np.log(variances) / (2 * self.count))
        out, work = (
            np.empty((len(self.measured), DOUBLE_LANES)),
            np.empty((2 * len(plant.process) + 3, DOUBLE_LANES)),
        )
        innovations(
            plant,
            gains,
            stretch / np.sqrt(variances),
            self.measured,
            self.inputs,
            self.record.bounds,
            work,
            out,
        )
        out[self._ignored] = 0
        return out, stretch

    def deviances(self, process: Process, lanes: Array) -> Array:
        """For parameters (count, any number of candidates)."""
        parts = []
        for first in range(0, lanes.shape[1], DOUBLE_LANES):
            out, _ = self.residuals(process, lanes[:, (first + np.arange(DOUBLE_LANES)) % lanes.shape[1]])
            parts.append(np.einsum("ij,ij->j", out, out))
        squares = np.concatenate(parts)[: lanes.shape[1]]
        return np.nan_to_num(self._weight * np.log(squares / self.count + QUIETEST**2), nan=1e300)

    def gram(self, process: Process) -> Array:
        """Of the slopes of the residuals by the free parameters, and of the residuals."""
        free, values = sorted(process.free), process.values
        sizes = np.r_[100, 100, 1e-3, 1e-2, [1e-3, 1, 1e-2, 1e-2, 1] * len(self.inputs)]

        def residuals(some: Array) -> Array:
            lanes = np.repeat(values[:, None], DOUBLE_LANES, axis=1)
            lanes[free] = some
            return self.residuals(process, lanes)[0]

        slopes = least_squares.jacobian(
            residuals, values[free], 1e-6 * np.maximum(np.abs(values), sizes)[free]
        )
        return np.nan_to_num(slopes @ slopes.T, posinf=0, neginf=0)

    def fitted(self, process: Process, rounds: int = 25, enough: float = 0.3) -> Process:
        """The nearest maximum of the likelihood. It stops when a round lowers the deviance by less than `enough`."""
        free, (low, high) = np.array(sorted(process.free)), self.bounds(process)
        values = np.clip(process.values, low, high)
        process = replace(process, values=values, deviance=self.deviances(process, values[:, None])[0])
        for _ in range(rounds):
            gram, values = self.gram(process), process.values
            stuck = np.where(gram[:-1, -1] > 0, values[free] <= low[free], values[free] >= high[free])
            gram[:-1][stuck] = gram[:, :-1][:, stuck] = 0
            # A logarithm that has no effect at present would otherwise be sent to its limit.
            gram[(0, 1), (0, 1)] += gram[-1, -1] / self.count / 16
            lanes = np.repeat(values[:, None], DOUBLE_LANES, axis=1)
            lanes[free] += least_squares.steps(gram)
            lanes = np.clip(lanes, low[:, None], high[:, None])
            deviances = self.deviances(process, lanes)
            gain = process.deviance - deviances.min()
            if gain > 0:
                process = replace(process, values=lanes[:, deviances.argmin()], deviance=deviances.min())
            if gain < enough:
                break
        return process

    def sensor_variance(self, process: Process) -> float:
        out, stretch = self.residuals(process, np.repeat(process.values[:, None], DOUBLE_LANES, axis=1))
        return float(out[:, 0] @ out[:, 0] / self.count + QUIETEST**2) / stretch[0] ** 2

    def plausible(self, process: Process, count: int, rng: np.random.Generator) -> Array:
        """(parameters, count): the best ones, and then draws from the posterior.

        They come from its Gaussian approximation, each drawn in until it is about as likely as that promised.
        """
        which = [k for k, j in enumerate(sorted(process.free)) if j > OUTPUT_NOISE]
        free, gram, (low, high) = (
            np.array(sorted(process.free))[which],
            self.gram(process),
            self.bounds(process),
        )
        white = rng.standard_normal((len(free), count))
        offsets = np.zeros((len(low), count))
        offsets[free] = (
            least_squares.covariance_root(gram[np.ix_(which, which)], gram[-1, -1] / self._weight) @ white
        )
        offsets[:, 0], allowed = 0, process.deviance + 2 * (white**2).sum(axis=0) + 2
        for _ in range(20):
            draws = np.clip(process.values[:, None] + offsets, low[:, None], high[:, None])
            unlikely = self.deviances(process, draws) > allowed
            if not unlikely.any():
                break
            offsets[:, unlikely] *= 0.6
        return np.where(unlikely, process.values[:, None], draws)
