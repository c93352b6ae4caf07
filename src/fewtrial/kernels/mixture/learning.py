"""The Incremental Gaussian Mixture Network (Engedy and Horváth, 2012): learning, one row at a time.

    mixture = allocate(columns, capacity, inputs=...)    # mixture_state, with the readers and `validate`
    learn(mixture, row); learn_rows(mixture, rows)       # here
    recall(mixture, inputs, out)                         # mixture_recall

Rows are contiguous float64, inputs first, and no larger than `mixture_state.LARGEST`; callers check that.
"""

from fewtrial.kernels.compiler.jit import Array, kernel, pasted_kernel
from fewtrial.kernels.mixture.component import create, factorise, split, update
from fewtrial.kernels.mixture.merge import cheapest_pair, merge
from fewtrial.kernels.mixture.recall import measure, weigh
from fewtrial.kernels.mixture.state import (
    DISTANCE,
    LOG_DET,
    SUPPORT,
    WEIGHT,
    Index,
    Mixture,
)
from fewtrial.kernels.mixture.upkeep import observe, total_support

NEGLIGIBLE = 0.01  # components this much less probable than the best one are not updated


@pasted_kernel
def _cap(m: Mixture) -> int:
    """How many components there may be now.

    In many columns nearly every row is novel, and a component of a few rows cannot fit its slopes. So a
    mixture with outputs and adaptive scales earns its components: 16, and one more for every D³ / 40 rows.
    """
    state = m.state[0]
    size, capacity = m.mean.shape
    earned = 16 + int(state.rows / (size * size * min(size / 40, 0.5)))
    return min(capacity, earned) if state.adaptive and state.inputs < size else capacity


@pasted_kernel
def _has_room(m: Mixture, nearest: float) -> bool:
    """Whether a novel row may have a component, if need be by merging two others."""
    state = m.state[0]
    size, capacity = len(m.mean), _cap(m)
    if state.count < capacity:
        return True
    waited = state.rows - state.merged
    # A merge costs D³, so they are spaced to keep a row at K D². Only a wild row cannot wait.
    if capacity == 1 or (waited * capacity < size and nearest < 1000 * state.threshold):
        return False
    # The last newcomer gets time to gather rows, or it would always be the one that is merged.
    return nearest > 3 * state.threshold or waited * capacity >= total_support(m)


@pasted_kernel
def _free_slot(m: Mixture) -> int:
    """The slot for a new component: the next one, or at the cap one that a merge frees."""
    state = m.state[0]
    slot = state.count
    if slot >= _cap(m):
        kept, slot = cheapest_pair(m)
        merge(m, kept, slot)
        factorise(m, kept)
        state.merged = state.rows
    return slot


@pasted_kernel
def _splits(m: Mixture, k: int, slot: int, x: Array) -> bool:
    """Split component k into `slot` if it has far more than its share of rows and x is not far outside it.

    In many columns a newcomer never wins rows from a broad, heavy component. Half of that component does.
    """
    size, capacity = len(m.mean), _cap(m)
    done = False
    if k >= 0 and k != slot and m.tally[SUPPORT, k] > max(size * size / 2, 2 * total_support(m) / capacity):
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


@pasted_kernel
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
