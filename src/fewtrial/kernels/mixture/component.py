"""What happens to one component: birth, update and removal."""

import math

from fewtrial.kernels.compiler.jit import Array, kernel, pasted_kernel
from fewtrial.kernels.mixture.state import (
    CONTEST,
    CREDIT,
    DEVIATION,
    DISTANCE,
    FLOOR,
    INITIAL,
    LOG_DET,
    LOG_DET_INPUTS,
    LOG_SUPPORT,
    PRIOR,
    SHARE,
    SUPPORT,
    Mixture,
)


@kernel
def decompose(square: Array, floor: Array) -> float:
    """Overwrite a covariance's lower triangle with L and d of L diag(d) Lᵀ. Returns its log determinant."""
    size = len(floor)
    scaled = square[size]
    log_det = 0.0
    for i in range(size):
        variance = square[i, i]
        for j in range(i):
            value = square[i, j]
            for n in range(j):
                value -= scaled[n] * square[j, n]
            scaled[j] = value
            square[i, j] = value / square[j, j]
            variance -= value * square[i, j]
        # What is left of a column that the others explain is rounding error, in proportion to its size.
        square[i, i] = max(variance, floor[i], 1e-13 * square[i, i])
        log_det += math.log(square[i, i])
    return log_det


@kernel
def factorise(m: Mixture, k: int) -> None:
    """Compute component k's factor afresh from its second moments, in O(D³)."""
    square, factor, tally = m.square, m.factor, m.tally
    size = len(m.mean)
    for i in range(size):
        for j in range(i + 1):
            square[i, j] = m.scatter[k, i, j] + tally[SHARE, k] * m.moments[INITIAL, i, j]
    tally[LOG_DET, k] = decompose(square, m.columns[FLOOR])
    tally[LOG_DET_INPUTS, k] = 0.0
    tally[LOG_SUPPORT, k] = math.log(tally[SUPPORT, k])
    for i in range(size):
        first = i * (i + 1) // 2
        for j in range(i):  # A = L⁻¹, in place
            value = -square[i, j]
            for n in range(j + 1, i):
                value -= square[i, n] * square[n, j]
            square[i, j] = factor[first + j, k] = value
        factor[first + i, k] = 1 / square[i, i]
        if i < m.state[0].inputs:
            tally[LOG_DET_INPUTS, k] += math.log(square[i, i])


@pasted_kernel
def create(m: Mixture, k: int, x: Array, parent: int) -> None:
    """Start a component at x in slot k. It takes most of its shape from `parent`, unless that is -1."""
    tally, size = m.tally, len(m.mean)
    shrink, share = 0.0, 1.0
    if parent >= 0:
        # The neighbour's slopes are a better first guess than the global ones; its size is not.
        extent = 0.0
        for i in range(size):
            initial = m.moments[INITIAL, i, i]
            extent += m.scatter[parent, i, i] / initial + tally[SHARE, parent] if initial > 0 else 1.0
        shrink = size / max(extent, size)
        share = 0.5 + shrink * tally[SHARE, parent]
    for i in range(size):
        m.mean[i, k] = x[i]
        for j in range(i + 1):
            m.scatter[k, i, j] = shrink * m.scatter[max(parent, 0), i, j]
    tally[SUPPORT, k], tally[SHARE, k] = 1.0, share
    tally[PRIOR, k] = tally[CONTEST, k] = tally[CREDIT, k] = 0.0


@pasted_kernel
def split(m: Mixture, k: int, slot: int, x: Array) -> None:
    """Halve component k along the line to x, as `measure` found it. The pair keeps k's moments."""
    shift, reach = m.square[0], math.sqrt(0.4 / m.lanes[DISTANCE, k])
    for i in range(len(x)):
        shift[i] = reach * (x[i] - m.mean[i, k])
        m.mean[i, slot] = m.mean[i, k] + shift[i]
        m.mean[i, k] -= shift[i]
        m.lanes[DEVIATION + i, slot] = x[i] - m.mean[i, slot]
        for j in range(i + 1):
            m.scatter[slot, i, j] = m.scatter[k, i, j] = m.scatter[k, i, j] - shift[i] * shift[j]
    m.tally[SUPPORT, k] /= 2
    m.tally[PRIOR, k] = 0.0
    for row in range(len(m.tally)):
        m.tally[row, slot] = m.tally[row, k]


@pasted_kernel
def _rate(m: Mixture, k: int, posterior: float) -> float:
    """Equations 6 and 8: add the posterior to sp, and return w = posterior / sp.

    One pass never reassigns the rows that a poor early model shared out wrongly. So where components
    compete, w is raised to let those rows fade. A component that has its rows to itself keeps them all.
    """
    state, tally = m.state[0], m.tally
    support = min(tally[SUPPORT, k] + posterior, state.max_support)
    tally[SUPPORT, k], tally[LOG_SUPPORT, k] = support, math.log(support)
    w = posterior / support
    tally[CONTEST, k] += w * (1 - posterior - tally[CONTEST, k])
    maturity = support / (support + 50) * (1 - support / state.max_support)
    return min(w * (1 + state.haste * tally[CONTEST, k] * maturity), 0.9)


@pasted_kernel
def update(m: Mixture, k: int, posterior: float) -> None:
    """Equations 6 to 11 in O(D²), with the deviations e that `measure` left.

    With w = posterior / sp: μ += w e and C = (1 - w) (C + w e eᵀ), the exact form of equation 11. For the
    factor, with r = A e and t_i = 1 + w Σ_{j<i} p_j r_j²:
    A_i -= (w r_i / t_i) Σ_{j<i} p_j r_j A_j and p_i *= t_i / ((1 - w) t_{i+1}), which cannot turn negative.
    """
    factor, tally, scatter = m.factor, m.tally, m.scatter[k]
    size = len(m.mean)
    e, gain = m.square[size], m.square[size + 1]
    w = _rate(m, k, posterior)
    keep = 1 - w
    widen, log_keep = 1 / keep, math.log(keep)
    t, inverse, floored = 1.0, 1.0, 0.0
    for i in range(size):
        first = i * (i + 1) // 2
        r = e[i] = m.lanes[DEVIATION + i, k]
        step = w * r
        m.mean[i, k] += step
        for j in range(i):
            r += factor[first + j, k] * e[j]
        pull, gain[i] = w * r * inverse, factor[first + i, k] * r
        for j in range(i):
            slope = factor[first + j, k]
            factor[first + j, k] = slope - pull * gain[j]
            gain[j] += gain[i] * slope
            scatter[i, j] = keep * (scatter[i, j] + step * e[j])
        scatter[i, i] = keep * (scatter[i, i] + step * e[i])
        precision = factor[first + i, k] * t * widen
        t += w * r * gain[i]
        inverse = 1 / t
        precision *= inverse
        excess = precision * m.columns[FLOOR, i]
        if excess > 1:
            precision /= excess
            floored += math.log(excess)
        factor[first + i, k] = precision
        if i + 1 == m.state[0].inputs:
            tally[LOG_DET_INPUTS, k] += (i + 1) * log_keep + math.log(t) + floored
    tally[LOG_DET, k] += size * log_keep + math.log(t) + floored
    tally[SHARE, k] *= keep


@pasted_kernel
def remove(m: Mixture, k: int) -> None:
    """Drop component k; the last one takes its slot."""
    last = m.state[0].count = m.state[0].count - 1
    for i in range(len(m.mean)):
        m.mean[i, k] = m.mean[i, last]
        for j in range(i + 1):
            m.scatter[k, i, j] = m.scatter[last, i, j]
    for row in range(len(m.tally)):
        m.tally[row, k] = m.tally[row, last]
    for row in range(len(m.factor)):
        m.factor[row, k] = m.factor[row, last]
