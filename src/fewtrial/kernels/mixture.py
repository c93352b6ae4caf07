"""The Incremental Gaussian Mixture Network (Engedy and Horváth, 2012): learning, one row at a time.

    mixture = allocate(columns, capacity, inputs=...)    # mixture_state, with the readers and `validate`
    learn(mixture, row); learn_rows(mixture, rows)       # here
    recall(mixture, inputs, out)                         # mixture_recall

Rows are contiguous float64, inputs first, and no larger than `mixture_state.LARGEST`; callers check that.
"""

import math

from fewtrial.kernels.jit import Array, kernel
from fewtrial.kernels.mixture_component import create, factorise, remove, split, update
from fewtrial.kernels.mixture_merge import cheapest_pair, merge
from fewtrial.kernels.mixture_recall import measure, weigh
from fewtrial.kernels.mixture_state import (
    CENTRE,
    DISTANCE,
    FLOOR,
    INITIAL,
    LOG_DET,
    LOG_SUPPORT,
    PRIOR,
    SHARE,
    SPREAD,
    SUPPORT,
    VARIANCE,
    WEIGHT,
    Index,
    Mixture,
    step,
)

NEGLIGIBLE = 0.01  # components this much less probable than the best one are not updated
FADE_EVERY = 16  # rows
TINY = 1e-200  # a column with less variance counts as constant


@step
def _track(m: Mixture, x: Array) -> bool:
    """Add x to the mean and covariance of all rows. Returns whether the scales are out of date."""
    state, spread, e = m.state[0], m.moments[SPREAD], m.square[0]
    w = 1 / state.rows
    grown = False
    for i in range(len(e)):
        e[i] = x[i] - m.columns[CENTRE, i]
        # One wild value may at most double a variance, or it would blur every component.
        limit = max(state.rows, 1000) * spread[i, i]
        if e[i] * e[i] > limit > TINY and state.rows > 10:
            e[i] = math.copysign(math.sqrt(limit), e[i])
        m.columns[CENTRE, i] += w * e[i]
        for j in range(i + 1):
            spread[i, j] = (1 - w) * (spread[i, j] + w * e[i] * e[j])
        grown |= spread[i, i] > 1.5 * m.columns[VARIANCE, i]
    # Rescaling costs K D³, so it must stay rare.
    return state.rows > 1.25 * state.rescaled or (grown and 4 * (state.rows - state.rescaled) >= len(e))


@step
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
        # Once a component has rows enough, a guess taken from all the data would only blur it.
        support = m.tally[SUPPORT, k]
        m.tally[SHARE, k] = min(m.tally[SHARE, k], 1 / (support * (1 + support / (1.5 * size))))
        factorise(m, k)
    state.rescaled = state.rows


@step
def _fade(m: Mixture) -> None:
    loss = FADE_EVERY / m.state[0].horizon
    keep = math.exp(-loss)
    for k in range(m.state[0].count):
        if m.tally[SUPPORT, k] > 1e-100:
            m.tally[SUPPORT, k] *= keep
            m.tally[LOG_SUPPORT, k] -= loss


@step
def _total_support(m: Mixture) -> float:
    total = 0.0
    for k in range(m.state[0].count):
        total += m.tally[SUPPORT, k]
    return total


@step
def _review(m: Mixture) -> None:
    """Remove the spurious components: those whose prior is both small and falling."""
    state = m.state[0]
    total, small = _total_support(m), state.min_share / state.count
    for k in range(state.count - 1, -1, -1):
        prior = m.tally[SUPPORT, k] / total
        weak = prior < small or m.tally[SUPPORT, k] < state.min_support
        if weak and prior < m.tally[PRIOR, k] and state.count > 1:
            remove(m, k)
        else:
            m.tally[PRIOR, k] = prior


@kernel
def observe(m: Mixture, x: Array) -> None:
    """The passing of one row: follow the data's scales, forget, and remove spurious components."""
    state = m.state[0]
    state.rows += 1
    if state.adaptive and _track(m, x):
        _rescale(m)
    if state.horizon < math.inf and state.rows % FADE_EVERY == 0:
        _fade(m)
    if state.rows % state.patience == 0 and state.count > 1:
        _review(m)


@step
def _has_room(m: Mixture, nearest: float) -> bool:
    """Whether a novel row may have a component, if need be by merging two others."""
    state = m.state[0]
    size, capacity = m.mean.shape
    if state.count < capacity:
        return True
    waited = state.rows - state.merged
    # A merge costs D³, so they are spaced to keep a row at K D². Only a wild row cannot wait.
    if capacity == 1 or (waited * capacity < size and nearest < 1000 * state.threshold):
        return False
    # The last newcomer gets time to gather rows, or it would always be the one that is merged.
    return nearest > 3 * state.threshold or waited * capacity >= _total_support(m)


@step
def _free_slot(m: Mixture) -> int:
    """The slot for a new component: the next one, or at the cap one that a merge frees."""
    state = m.state[0]
    slot = state.count
    if slot == m.mean.shape[1]:
        kept, slot = cheapest_pair(m)
        merge(m, kept, slot)
        factorise(m, kept)
        state.merged = state.rows
    return slot


@step
def _splits(m: Mixture, k: int, slot: int, x: Array) -> bool:
    """Split component k into `slot` if it has far more than its share of rows and x is not far outside it.

    In many columns a newcomer never wins rows from a broad, heavy component. Half of that component does.
    """
    size, capacity = m.mean.shape
    done = False
    if k >= 0 and k != slot and m.tally[SUPPORT, k] > max(size * size / 2, 2 * _total_support(m) / capacity):
        measure(m.mean, m.factor, m.lanes, m.state[0].count, x, Index(0), size)
        done = 0 < m.lanes[DISTANCE, k] < 4 * m.state[0].threshold
    if done:
        split(m, k, slot, x)
        factorise(m, k)
    return done


@kernel
def absorb(m: Mixture, x: Array, nearest: float) -> int:
    """After `measure` and `weigh`: start a component if x is novel (equation 13), else update (5 to 12).

    Returns the slot of a component that was started at x, or -1.
    """
    state, weight, chosen = m.state[0], m.lanes[WEIGHT], m.lanes[DISTANCE]
    found, total, parent = 0, 0.0, Index(-1)
    for k in range(state.count):
        chosen[found] = k
        found += weight[k] > NEGLIGIBLE
    for n in range(found):
        k = int(chosen[n])
        total += weight[k]
        if weight[k] == 1 and state.adaptive:
            parent = k
    if state.count == 0 or (nearest > state.threshold and _has_room(m, nearest)):
        slot = _free_slot(m)
        halved = _splits(m, parent, slot, x)
        if not halved:
            create(m, slot, x, parent)
        factorise(m, slot)
        state.count = max(state.count, slot + 1)
        if not halved:
            return slot
        found, chosen[0], weight[slot] = 1, slot, total  # the nearer half learns x
    for n in range(found):
        k = int(chosen[n])
        update(m, k, weight[k] / total)
    return -1


@step
def learn(m: Mixture, x: Array) -> None:
    """Learn one row."""
    observe(m, x)
    measure(m.mean, m.factor, m.lanes, m.state[0].count, x, Index(0), len(m.mean))
    absorb(m, x, weigh(m.lanes, m.tally, Index(LOG_DET), m.state[0].count)[2])


@kernel
def learn_rows(m: Mixture, rows: Array) -> None:
    """Learn each row of an (n, D) array in turn."""
    for n in range(len(rows)):
        learn(m, rows[n])
