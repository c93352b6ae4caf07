"""The mixture as a regressor that checks itself: each row is predicted before it is learned.

Those errors set three things. Components that claim inputs but miss the outputs lose credit. The prediction
leans towards one global linear fit as far as that does better, as it does on few noisy rows. And the
standard deviation is stretched until the 90% interval holds 90% of the rows.
"""

import math
from typing import NamedTuple

import numpy as np

from fewtrial.kernels.compiler.jit import Array, kernel, pasted_kernel, vector_kernel
from fewtrial.kernels.mixture.component import decompose
from fewtrial.kernels.mixture.density import recall_covariance, widening
from fewtrial.kernels.mixture.learning import absorb
from fewtrial.kernels.mixture.recall import measure, recall, weigh
from fewtrial.kernels.mixture.state import (
    CENTRE,
    CREDIT,
    FLOOR,
    GATE,
    INITIAL,
    LARGEST,
    LOG_DET,
    SHARE,
    SPREAD,
    WEIGHT,
    Index,
    Mixture,
)
from fewtrial.kernels.mixture.upkeep import observe

CREDIT_RATE = 0.4
LEAST_CREDIT = -100.0
OPTIMISM = 1.1  # on the blend: the mixture that made the errors knew less than the present one
Z_90 = 1.6448536269514722
# Rows of `record`. The blend is Σ u v / Σ u², with u = mixture - trend and v = truth - trend.
BLEND, AGREEMENT, DIFFERENCE, STRETCH, TREND_VARIANCE, TREND_ROWS = range(6)
# Rows of `work`; a covariance follows
MEAN, STD, LOCAL, TREND, COVARIANCE = range(5)


class Regressor(NamedTuple):
    """A mixture with adaptive scales, and what its own errors have taught."""

    mixture: Mixture
    trend: Array  # (1 + outputs, D): a point on the linear fit to all rows, then each output's slopes
    record: Array  # (6, outputs)
    work: Array  # (4 + outputs, outputs) scratch


def new_regressor(mixture: Mixture) -> Regressor:
    size = len(mixture.mean)
    outputs = size - int(mixture.state["inputs"][0])
    record = np.zeros((6, outputs))
    record[BLEND] = record[STRETCH] = 1.0
    work = np.zeros((COVARIANCE + outputs, outputs))
    return Regressor(mixture, np.zeros((1 + outputs, size)), record, work)


@pasted_kernel
def _fit_trend(r: Regressor) -> None:
    """Least squares from the moments of all rows, with a ridge that matters only while they are few."""
    m = r.mixture
    square, size, inputs = m.square, len(m.mean), m.state[0].inputs
    for i in range(size):
        r.trend[0, i] = m.columns[CENTRE, i]
        for j in range(i + 1):
            square[i, j] = m.moments[SPREAD, i, j]
        square[i, i] *= 1 + (0.5 * size / m.state[0].rows) ** 2
    decompose(square, m.columns[FLOOR])
    for i in range(inputs, size):
        slopes = r.trend[1 + i - inputs]
        for j in range(inputs - 1, -1, -1):
            slopes[j] = square[i, j]
            for n in range(j + 1, inputs):
                slopes[j] -= slopes[n] * square[n, j]
        variance = square[i, i]
        for j in range(inputs, i):
            variance += square[i, j] ** 2 * square[j, j]
        r.record[TREND_VARIANCE, i - inputs] = variance
        r.record[TREND_ROWS, i - inputs] = m.state[0].rows


@pasted_kernel
def _ipnn(m: Mixture, work: Array) -> None:
    """After `recall`: the moments of the outputs if each component ignores its slopes."""
    weight, count = m.lanes[WEIGHT], m.state[0].count
    for i in range(work.shape[1]):
        column = m.state[0].inputs + i
        total = mean = variance = 0.0
        for k in range(count):
            total += weight[k]
            mean += weight[k] * m.mean[column, k]
        mean /= total
        for k in range(count):
            within = m.scatter[k, column, column] + m.tally[SHARE, k] * m.moments[INITIAL, column, column]
            variance += weight[k] * (within + (m.mean[column, k] - mean) ** 2)
        work[MEAN, i], work[STD, i] = mean, max(variance / total, m.columns[FLOOR, column])


@pasted_kernel
def _forecast(r: Regressor, x: Array, linear: bool, with_std: bool) -> None:
    """Write the prediction from the inputs `x` to work[MEAN] and, if asked, work[STD]."""
    m, work, record = r.mixture, r.work, r.record
    inputs = m.state[0].inputs
    wider = widening(recall(m, x, work[LOCAL]), inputs)
    if not linear:
        _ipnn(m, work)
    elif with_std:
        recall_covariance(m, work[LOCAL], work[COVARIANCE:], 0.01)
    for i in range(work.shape[1]):
        if linear:
            trend, blend = r.trend[0, inputs + i], record[BLEND, i]
            for j in range(inputs):
                trend += r.trend[1 + i, j] * (x[j] - r.trend[0, j])
            work[TREND, i], work[MEAN, i] = trend, trend + blend * (work[LOCAL, i] - trend)
            work[STD, i] = blend * work[COVARIANCE + i, i] + (1 - blend) * record[TREND_VARIANCE, i]
        work[STD, i] = math.sqrt(wider * work[STD, i]) * record[STRETCH, i]


@pasted_kernel
def _score(r: Regressor, y: Array) -> None:
    """Move the blend and the stretch by how the forecast in `work` compares with the outputs y."""
    record, work, state = r.record, r.work, r.mixture.state[0]
    rate = max(3 / (state.rows + 3), 1 / state.horizon, 1e-4)
    for i in range(len(y)):
        missed = abs(y[i] - work[MEAN, i]) > Z_90 * work[STD, i]
        stretch = record[STRETCH, i] * (1 + max(3 * rate, 0.003) * (missed - 0.1))
        record[STRETCH, i] = min(max(stretch, 1e-3), 1e3)
        u, v = work[LOCAL, i] - work[TREND, i], y[i] - work[TREND, i]
        size = max(u * u, v * v)
        limit = 100 * record[DIFFERENCE, i]
        weight = limit / size if 0 < limit < size else 1.0  # one wild row must not decide the blend
        record[AGREEMENT, i] += rate * (weight * u * v - record[AGREEMENT, i])
        record[DIFFERENCE, i] += rate * (weight * u * u - record[DIFFERENCE, i])
        if record[DIFFERENCE, i] > 0:
            record[BLEND, i] = min(max(OPTIMISM * record[AGREEMENT, i] / record[DIFFERENCE, i], 0.0), 1.0)


@vector_kernel
def _copy_and_sum(target: Array, source: Array, count: int) -> float:
    total = 0.0
    for k in range(count):
        target[k] = source[k]
        total += source[k]
    return total


@pasted_kernel
def _assign_credit(m: Mixture, x: Array) -> float:
    """After `recall`: weigh the components on the whole row, and return its distance to the nearest.

    The credit follows P(k | row) - P(k | inputs), the gradient of log p(outputs | inputs) by the log prior.
    """
    count, weight, gate, credit = m.state[0].count, m.lanes[WEIGHT], m.lanes[GATE], m.tally[CREDIT]
    claimed = _copy_and_sum(gate, weight, count)
    measure(m.mean, m.factor, m.lanes, count, x, m.state[0].inputs, len(x))
    total, _, nearest = weigh(m.lanes, m.tally, Index(LOG_DET), count)
    gain, loss = CREDIT_RATE / total, CREDIT_RATE / claimed
    for k in range(count):
        credit[k] = min(max(credit[k] + gain * weight[k] - loss * gate[k], LEAST_CREDIT), 0.0)
    return nearest


@pasted_kernel
def _usable(x: Array) -> bool:
    usable = True
    for i in range(len(x)):
        usable &= abs(x[i]) <= LARGEST
    return usable


@kernel
def learn_examples(r: Regressor, rows: Array, linear: bool) -> bool:
    """Learn each row of inputs and outputs in turn. `linear=False` scores the IPNN's recall.

    Stops and returns False at a row that is not finite or is too large.
    """
    m = r.mixture
    for n in range(len(rows)):
        x = rows[n]
        if not _usable(x):
            return False
        observe(m, x)
        if m.state[0].count:
            _forecast(r, x, linear, True)
            _score(r, x[m.state[0].inputs :])
        nearest = _assign_credit(m, x)
        born = absorb(m, x, nearest)
        if born >= 0 and m.state[0].count > 1:
            # A row far from all others may be a glitch. Until more rows join it, it sways no prediction.
            m.tally[CREDIT, born] = min(0.0, 0.5 * math.log(25 * m.state[0].threshold / nearest))
        if m.state[0].rows > 1.02 * r.record[TREND_ROWS, 0]:
            _fit_trend(r)
    return True


@kernel
def forecast_rows(r: Regressor, rows: Array, linear: bool, means: Array, stds: Array) -> bool:
    """Predict from each row of inputs. `stds` may have no rows. Returns as `learn_examples` does."""
    for n in range(len(rows)):
        if not _usable(rows[n]):
            return False
        _forecast(r, rows[n], linear, len(stds) > 0)
        for i in range(means.shape[1]):
            means[n, i] = r.work[MEAN, i]
            if len(stds):
                stds[n, i] = r.work[STD, i]
    return True
