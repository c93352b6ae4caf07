"""What every row does to a whole mixture: scales follow the data, weights fade, spurious components go."""

import math

from fewtrial.kernels.compiler.jit import Array, kernel, pasted_kernel
from fewtrial.kernels.mixture.component import factorise, remove
from fewtrial.kernels.mixture.state import (
    CENTRE,
    FLOOR,
    INITIAL,
    LOG_SUPPORT,
    PRIOR,
    SHARE,
    SPREAD,
    SUPPORT,
    VARIANCE,
    Mixture,
)

FADE_EVERY = 16  # rows
TINY = 1e-200  # a column with less variance counts as constant


@pasted_kernel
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


@pasted_kernel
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


@pasted_kernel
def _fade(m: Mixture) -> None:
    loss = FADE_EVERY / m.state[0].horizon
    keep = math.exp(-loss)
    for k in range(m.state[0].count):
        if m.tally[SUPPORT, k] > 1e-100:
            m.tally[SUPPORT, k] *= keep
            m.tally[LOG_SUPPORT, k] -= loss


@pasted_kernel
def total_support(m: Mixture) -> float:
    total = 0.0
    for k in range(m.state[0].count):
        total += m.tally[SUPPORT, k]
    return total


@pasted_kernel
def _review(m: Mixture) -> None:
    """Remove the spurious components: those whose prior is both small and falling."""
    state = m.state[0]
    total, small = total_support(m), state.min_share / state.count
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
