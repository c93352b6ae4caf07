"""The Incremental Gaussian Mixture Network (Engedy and Horváth, 2012): learning, one row at a time.

    mixture = allocate(columns, capacity, inputs=...)    # mixture_state, with the readers and `validate`
    learn(mixture, row); learn_rows(mixture, rows)       # here
    recall(mixture, inputs, out)                         # mixture_recall

Rows are contiguous float64, inputs first, and no larger than `mixture_state.LARGEST`; callers check that.
"""

import math

import numpy as np

from fewtrial.kernels.jit import Array, inline_kernel, kernel
from fewtrial.kernels.mixture_component import create, factorise, merge, merging_cost, remove, update
from fewtrial.kernels.mixture_recall import measure, weigh
from fewtrial.kernels.mixture_state import (
    CENTRE,
    DISTANCE,
    FLOOR,
    INITIAL,
    LOG_DET,
    LOG_SUPPORT,
    PRIOR,
    SPREAD,
    SUPPORT,
    VARIANCE,
    WEIGHT,
    Mixture,
)

NEGLIGIBLE = 0.01  # components this much less probable than the best one are not updated
CANDIDATES = 8  # pairs tried for each merge
FADE_EVERY = 16  # rows
TINY = 1e-200  # a column with less variance counts as constant


@inline_kernel
def _track(m: Mixture, x: Array) -> bool:
    """Add x to the mean and covariance of all rows. Returns whether the scales are out of date."""
    state, spread, e = m.state[0], m.moments[SPREAD], m.square[0]
    w = 1 / state.rows
    stale = state.rows > 1.25 * state.rescaled
    for i in range(len(e)):
        e[i] = x[i] - m.columns[CENTRE, i]
        # One wild value may at most double a variance, or it would blur every component.
        limit = max(state.rows, 1000) * spread[i, i]
        if e[i] * e[i] > limit > TINY and state.rows > 10:
            e[i] = math.copysign(math.sqrt(limit), e[i])
        m.columns[CENTRE, i] += w * e[i]
        for j in range(i + 1):
            spread[i, j] = (1 - w) * (spread[i, j] + w * e[i] * e[j])
        stale |= spread[i, i] > 1.5 * m.columns[VARIANCE, i]
    return stale


@inline_kernel
def _rescale(m: Mixture) -> None:
    """Bring the initial covariance up to date with the data, also where it is part of a component."""
    state, spread, initial = m.state[0], m.moments[SPREAD], m.moments[INITIAL]
    size = len(spread)
    trust = state.rows / (state.rows + size)  # in the correlations
    for i in range(size):
        variance = m.columns[VARIANCE, i] = spread[i, i]
        for j in range(i):
            initial[i, j] = state.width**2 * trust * spread[i, j]
        initial[i, i] = state.width**2 * variance
        # A constant column has the same variance in every component, so it favours none.
        m.columns[FLOOR, i] = state.floor * (variance if variance > TINY else 1 + m.columns[CENTRE, i] ** 2)
    for k in range(state.count):
        factorise(m, k)
    state.rescaled = state.rows


@inline_kernel
def _fade(m: Mixture) -> None:
    loss = FADE_EVERY / m.state[0].horizon
    keep = math.exp(-loss)
    for k in range(m.state[0].count):
        if m.tally[SUPPORT, k] > 1e-100:
            m.tally[SUPPORT, k] *= keep
            m.tally[LOG_SUPPORT, k] -= loss


@inline_kernel
def total_support(m: Mixture) -> float:
    total = 0.0
    for k in range(m.state[0].count):
        total += m.tally[SUPPORT, k]
    return total


@inline_kernel
def _review(m: Mixture) -> None:
    """Remove the spurious components: those whose prior is both small and falling."""
    state = m.state[0]
    total, small = total_support(m), state.min_share / state.count
    for k in range(state.count - 1, -1, -1):
        prior = m.tally[SUPPORT, k] / total
        if prior < min(small, m.tally[PRIOR, k]) and state.count > 1:
            remove(m, k)
        else:
            m.tally[PRIOR, k] = prior


@kernel
def _make_room(m: Mixture) -> int:
    """Merge the cheapest of a few pairs, and return the slot that is freed.

    The weakest component and the next few in turn are each paired with the one that best explains their
    mean. Trying all pairs would cost K² D³.
    """
    state, point = m.state[0], m.square[len(m.mean) + 1]
    a = 0
    for k in range(state.count):
        if m.tally[SUPPORT, k] < m.tally[SUPPORT, a]:
            a = k
    cheapest, kept, freed = math.inf, 0, 1
    for _ in range(min(CANDIDATES, state.count + 1)):
        for i in range(len(point)):
            point[i] = m.mean[i, a]
        measure(m.mean, m.factor, m.lanes, state.count, point, np.int64(0), len(point))
        b, least = (a + 1) % state.count, math.inf
        for k in range(state.count):
            cost = m.lanes[DISTANCE, k] + m.tally[LOG_DET, k]
            if cost < least and k != a:
                b, least = k, cost
        cost = merging_cost(m, a, b)
        if cost < cheapest:
            cheapest, kept, freed = cost, b, a
        a = state.cursor = (state.cursor + 1) % state.count
    merge(m, kept, freed)
    state.merged = state.rows
    return freed


@kernel
def learn(m: Mixture, x: Array) -> None:
    """Learn one row: start a component if it is novel (equation 13), else update (equations 3 to 12)."""
    state = m.state[0]
    size, capacity = m.mean.shape
    state.rows += 1
    if state.adaptive and _track(m, x):
        _rescale(m)
    if state.horizon < math.inf and state.rows % FADE_EVERY == 0:
        _fade(m)
    if state.min_share > 0 and state.rows % state.patience == 0:
        _review(m)
    measure(m.mean, m.factor, m.lanes, state.count, x, np.int64(0), size)
    _, _, nearest = weigh(m.lanes, m.tally, np.int64(LOG_DET), state.count)
    if state.count == 0 or nearest > state.threshold:
        slot = -1
        if state.count < capacity:
            slot = state.count
            state.count += 1
        elif capacity > 1:
            # The last newcomer gets time to gather rows, or it would always be the one that is merged.
            waited = (state.rows - state.merged) * 4 * capacity >= total_support(m)
            if waited or nearest > 4 * state.threshold:
                slot = _make_room(m)
        if slot >= 0:
            create(m, slot, x)
            return
    weight, chosen = m.lanes[WEIGHT], m.lanes[DISTANCE]
    found, total = 0, 0.0
    for k in range(state.count):
        chosen[found] = k
        found += weight[k] > NEGLIGIBLE
    for n in range(found):
        total += weight[int(chosen[n])]
    for n in range(found):
        k = int(chosen[n])
        update(m, k, weight[k] / total)


@kernel
def learn_rows(m: Mixture, rows: Array) -> None:
    """Learn each row of an (n, D) array in turn."""
    for n in range(len(rows)):
        learn(m, rows[n])
