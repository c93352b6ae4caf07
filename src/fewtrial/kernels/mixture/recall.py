"""Densities and recall: equations 3, 4 and 14. Every inner loop runs across the components.

Nothing here changes what a mixture has learned; only its scratch arrays are written.
"""

import math

import numpy as np

from fewtrial.kernels.compiler.jit import Array, inline_kernel, pasted_kernel, vector_kernel
from fewtrial.kernels.mixture.state import (
    CREDIT,
    DEVIATION,
    DISTANCE,
    LOG_DET_INPUTS,
    LOG_SUPPORT,
    RESIDUAL,
    WEIGHT,
    Index,
    Mixture,
)

FARTHEST = 1e100  # squared distances stop here, so that nothing built on them overflows
_MAGNITUDE = 2**63 - 1


@inline_kernel
def _ordered(bits: int) -> int:
    """Map a float's bits to an integer of the same order, and back. Minima of integers vectorise."""
    return bits ^ ((bits >> 63) & _MAGNITUDE)


@inline_kernel
def _decay(x: float) -> float:
    """exp(-x / 2) for x >= 0 to 12 digits, and 0 beyond 80. Unlike `math.exp` it vectorises."""
    t = x * (-1 / 512)
    y = 1 / 720 + t * (1 / 5040 + t * (1 / 40320))
    y = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * y)))))
    for _ in range(8):
        y *= y
    return y if x < 80 else 0.0


@vector_kernel
def measure(mean: Array, factor: Array, lanes: Array, count: int, x: Array, start: int, stop: int) -> None:
    """Add columns `start` to `stop` of x to the squared distances: d² = Σ p_i (A e)_i², e = x - μ."""
    distance, residual = lanes[DISTANCE], lanes[RESIDUAL]
    if start == 0:
        for k in range(count):
            distance[k] = 0.0
    for i in range(start, stop):
        first = i * (i + 1) // 2
        value, centre, deviation = x[i], mean[i], lanes[DEVIATION + i]
        for k in range(count):
            deviation[k] = residual[k] = value - centre[k]
        for j in range(i):
            slope, earlier = factor[first + j], lanes[DEVIATION + j]
            for k in range(count):
                residual[k] += slope[k] * earlier[k]
        precision = factor[first + i]
        for k in range(count):
            distance[k] += precision[k] * residual[k] * residual[k]


@vector_kernel
def weigh(lanes: Array, tally: Array, log_det: int, count: int) -> tuple[float, float, float]:
    """Equation 4 without its division: lanes[WEIGHT] ∝ sp N(x), scaled so that the largest is 1.

    Returns their sum, -2 log of the scale (leaving out powers of 2π), and the least squared distance.
    """
    weight, distance, volume, log_support = lanes[WEIGHT], lanes[DISTANCE], tally[log_det], tally[LOG_SUPPORT]
    credit = tally[CREDIT]
    cheapest = nearest = _MAGNITUDE
    for k in range(count):
        d2 = distance[k] if distance[k] < FARTHEST else FARTHEST
        cost = d2 + volume[k] - 2 * (log_support[k] + credit[k])
        weight[k] = cost
        cheapest = min(cheapest, _ordered(np.float64(cost).view(Index)))
        nearest = min(nearest, np.float64(d2).view(Index))
    least = np.int64(_ordered(cheapest)).view(np.float64)
    total = 0.0
    for k in range(count):
        weight[k] = _decay(weight[k] - least)
        total += weight[k]
    return total, least, np.int64(nearest).view(np.float64)


@vector_kernel
def regress(mean: Array, factor: Array, lanes: Array, count: int, i: int) -> float:
    """Set the deviation of column i to its expectation given the earlier ones. Returns Σ weight · mean."""
    weight, deviation, centre = lanes[WEIGHT], lanes[DEVIATION + i], mean[i]
    for k in range(count):
        deviation[k] = 0.0
    for j in range(i):
        slope, earlier = factor[i * (i + 1) // 2 + j], lanes[DEVIATION + j]
        for k in range(count):
            deviation[k] -= slope[k] * earlier[k]
    total = 0.0
    for k in range(count):
        total += weight[k] * (centre[k] + deviation[k])
    return total


@pasted_kernel
def recall(m: Mixture, x: Array, out: Array) -> float:
    """Equation 14: write the expected outputs given the inputs `x[:inputs]` to `out[:D - inputs]`.

    Returns the squared Mahalanobis distance from x to the nearest component, which tells how unfamiliar
    x is. An empty mixture writes zeros and returns infinity.
    """
    count, inputs = m.state[0].count, m.state[0].inputs
    if count == 0:
        for i in range(len(m.mean) - inputs):
            out[i] = 0.0
        return math.inf
    measure(m.mean, m.factor, m.lanes, count, x, Index(0), inputs)
    total, _, nearest = weigh(m.lanes, m.tally, Index(LOG_DET_INPUTS), count)
    for i in range(inputs, len(m.mean)):
        out[i - inputs] = regress(m.mean, m.factor, m.lanes, count, i) / total
    return nearest
