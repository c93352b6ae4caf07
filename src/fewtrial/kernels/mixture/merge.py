"""Merging components: to make room under the cap, and to join the parts of one cluster."""

import math

from fewtrial.kernels.compiler.jit import kernel, pasted_kernel
from fewtrial.kernels.mixture.component import decompose, factorise, remove
from fewtrial.kernels.mixture.recall import measure
from fewtrial.kernels.mixture.state import (
    CREDIT,
    DISTANCE,
    FLOOR,
    INITIAL,
    LOG_DET,
    PRIOR,
    SHARE,
    SUPPORT,
    Index,
    Mixture,
)

CANDIDATES = 8  # pairs tried for each merge under the cap


@pasted_kernel
def _pool(m: Mixture, a: int, b: int) -> tuple[float, float]:
    """Write the scatter of a and b together to `m.square`. Returns their sp and b's share of it."""
    support = m.tally[SUPPORT, a] + m.tally[SUPPORT, b]
    w = m.tally[SUPPORT, b] / support
    for i in range(len(m.mean)):
        for j in range(i + 1):
            between = (m.mean[i, b] - m.mean[i, a]) * (m.mean[j, b] - m.mean[j, a])
            m.square[i, j] = (1 - w) * (m.scatter[a, i, j] + w * between) + w * m.scatter[b, i, j]
    return support, w


@kernel
def partner(m: Mixture, a: int) -> tuple[int, float]:
    """The other component that best explains a's mean, and the cost of merging the two.

    The cost is twice the log-likelihood that their rows lose if one Gaussian stands for both. In a density (a
    mixture without outputs) the rows also save naming their component, so overlapping ones merge for free.
    """
    tally, count, size = m.tally, m.state[0].count, len(m.mean)
    point = m.square[size + 1]
    for i in range(size):
        point[i] = m.mean[i, a]
    measure(m.mean, m.factor, m.lanes, count, point, Index(0), size)
    b, least = (a + 1) % count, math.inf
    for k in range(count):
        cost = m.lanes[DISTANCE, k] + tally[LOG_DET, k]
        if cost < least and k != a:
            b, least = k, cost
    support, w = _pool(m, a, b)
    share = (1 - w) * tally[SHARE, a] + w * tally[SHARE, b]
    for i in range(size):
        for j in range(i + 1):
            m.square[i, j] += share * m.moments[INITIAL, i, j]
    log_det = decompose(m.square, m.columns[FLOOR])
    cost = support * (log_det - (1 - w) * tally[LOG_DET, a] - w * tally[LOG_DET, b])
    if m.state[0].inputs == size:
        for k in (a, b):
            cost -= 2 * tally[SUPPORT, k] * math.log(support / tally[SUPPORT, k])
    return b, cost


@pasted_kernel
def merge(m: Mixture, a: int, b: int) -> None:
    """Give component a the weight, mean and scatter of a and b together; it then needs `factorise`."""
    tally = m.tally
    support, w = _pool(m, a, b)
    for i in range(len(m.mean)):
        m.mean[i, a] += w * (m.mean[i, b] - m.mean[i, a])
        for j in range(i + 1):
            m.scatter[a, i, j] = m.square[i, j]
    tally[SUPPORT, a] = min(support, m.state[0].max_support)
    # The initial covariance counts as one row. Keeping both would let it pile up over many merges.
    tally[SHARE, a] = min((1 - w) * tally[SHARE, a], w * tally[SHARE, b])
    tally[CREDIT, a] += w * (tally[CREDIT, b] - tally[CREDIT, a])
    tally[PRIOR, a] = 0.0


@pasted_kernel
def cheapest_pair(m: Mixture) -> tuple[int, int]:
    """The best of a few pairs: the weakest component and the next few in turn, each with its `partner`.

    Trying all pairs would cost K² D³.
    """
    state = m.state[0]
    a = kept = freed = Index(0)
    for k in range(state.count):
        if m.tally[SUPPORT, k] < m.tally[SUPPORT, a]:
            a = k
    least = math.inf
    for attempt in range(min(CANDIDATES, state.count + 1)):
        b, cost = partner(m, a)
        if cost < least or attempt == 0:
            least, kept, freed = cost, b, a
        a = state.cursor = (state.cursor + 1) % state.count
    return kept, freed


@kernel
def simplify(m: Mixture, most: int) -> None:
    """Merge the neighbours that one Gaussian explains as well, best first, and go on down to `most`.

    To stay apart, two components must repay the cost of their parameters, as in Akaike's criterion.
    Run this on a copy. Done while learning, it would join clusters before their rows can tell them apart.
    """
    state, tally, size = m.state[0], m.tally, len(m.mean)
    saving = tally[PRIOR]  # as last computed; merges nearby make it out of date
    for k in range(state.count):
        saving[k] = math.inf
    state.max_support = math.inf  # a merged component keeps the weight of its parts
    settled = False
    while state.count > 1:
        a = Index(0)
        for k in range(state.count):
            if saving[k] > saving[a]:
                a = k
        if saving[a] < 0 and state.count <= most:
            if settled:
                return
            settled = True
            for k in range(state.count):
                saving[k] = math.inf
        b, cost = partner(m, a)
        known, saving[a] = saving[a], (size + 1) * (size + 2) - cost
        if not saving[a] < known and (saving[a] >= 0 or state.count > most or math.isnan(saving[a])):
            a, b = max(a, b), min(a, b)  # rounding decides which of a pair is found first
            merge(m, b, a)
            factorise(m, b)
            saving[b], settled = math.inf, False
            remove(m, a)
