"""What happens to one component: birth, update, merging and removal."""

import math

from fewtrial.kernels.jit import Array, inline_kernel, kernel
from fewtrial.kernels.mixture_state import (
    DEVIATION,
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


@inline_kernel
def create(m: Mixture, k: int, x: Array) -> None:
    """Start a component at x in slot k."""
    for i in range(len(m.mean)):
        m.mean[i, k] = x[i]
        for j in range(i + 1):
            m.scatter[k, i, j] = 0.0
    m.tally[SUPPORT, k] = m.tally[SHARE, k] = 1.0
    m.tally[PRIOR, k] = 0.0
    factorise(m, k)


@inline_kernel
def update(m: Mixture, k: int, posterior: float) -> None:
    """Equations 6 to 11 in O(D²), with the deviations e that `measure` left.

    With w = posterior / sp: μ += w e and C = (1 - w) (C + w e eᵀ), the exact form of equation 11. For the
    factor, with r = A e and t_i = 1 + w Σ_{j<i} p_j r_j²:
    A_i -= (w r_i / t_i) Σ_{j<i} p_j r_j A_j and p_i *= t_i / ((1 - w) t_{i+1}), which cannot turn negative.
    """
    factor, tally, scatter = m.factor, m.tally, m.scatter[k]
    size = len(m.mean)
    e, gain = m.square[size], m.square[size + 1]
    support = min(tally[SUPPORT, k] + posterior, m.state[0].max_support)
    w = min(posterior / support, 0.9)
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
    tally[SUPPORT, k], tally[LOG_SUPPORT, k] = support, math.log(support)
    tally[SHARE, k] *= keep


@inline_kernel
def _pooled(m: Mixture, a: int, b: int, w: float, i: int, j: int) -> float:
    """Entry (i, j) of the scatter of components a and b together, where b has a share w of their rows."""
    between = (m.mean[i, b] - m.mean[i, a]) * (m.mean[j, b] - m.mean[j, a])
    return (1 - w) * (m.scatter[a, i, j] + w * between) + w * m.scatter[b, i, j]


@inline_kernel
def merging_cost(m: Mixture, a: int, b: int) -> float:
    """Twice the log-likelihood that the rows of a and b lose if one Gaussian stands for both."""
    tally = m.tally
    support = tally[SUPPORT, a] + tally[SUPPORT, b]
    w = tally[SUPPORT, b] / support
    share = (1 - w) * tally[SHARE, a] + w * tally[SHARE, b]
    for i in range(len(m.mean)):
        for j in range(i + 1):
            m.square[i, j] = _pooled(m, a, b, w, i, j) + share * m.moments[INITIAL, i, j]
    log_det = decompose(m.square, m.columns[FLOOR])
    return support * (log_det - (1 - w) * tally[LOG_DET, a] - w * tally[LOG_DET, b])


@inline_kernel
def merge(m: Mixture, a: int, b: int) -> None:
    """Give component a the weight, mean and covariance of a and b together. Slot b is then free."""
    tally = m.tally
    support = tally[SUPPORT, a] + tally[SUPPORT, b]
    w = tally[SUPPORT, b] / support
    for i in range(len(m.mean)):
        for j in range(i + 1):
            m.scatter[a, i, j] = _pooled(m, a, b, w, i, j)
    for i in range(len(m.mean)):
        m.mean[i, a] += w * (m.mean[i, b] - m.mean[i, a])
    tally[SUPPORT, a] = min(support, m.state[0].max_support)
    # The initial covariance counts as one row. Keeping both would let it pile up over many merges.
    tally[SHARE, a] = min((1 - w) * tally[SHARE, a], w * tally[SHARE, b])
    tally[PRIOR, a] = 0.0
    factorise(m, a)


@inline_kernel
def remove(m: Mixture, k: int) -> None:
    """Drop component k; the last one takes its slot."""
    last = m.state[0].count = m.state[0].count - 1
    for i in range(len(m.mean)):
        m.mean[i, k] = m.mean[i, last]
        for j in range(i + 1):
            m.scatter[k, i, j] = m.scatter[last, i, j]
    for row in range(len(m.tally)):
        m.tally[row, k] = m.tally[row, last]
    factorise(m, k)
