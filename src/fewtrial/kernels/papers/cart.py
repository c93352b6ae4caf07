"""CART (Connell and Utgoff, 1987): keep pushing one way while the state grows more desirable.

Desirability is Shepard's interpolation over states z_i labelled F_i = +1 or -1:

    f(z) = sum_i w_i F_i / sum_i w_i,   w_i = 1 / |z - z_i|^2

The features are the cart-pole's state, its last change, and the last action as -1 or 1 (0 at the start).
"""

from typing import NamedTuple

from fewtrial.kernels.compiler.jit import Array, copy_into, inline_kernel, kernel, vector_kernel
from fewtrial.kernels.random import integer

LONG_TRIAL, BACK = 100, 50  # steps
RECENT = 512  # states of a trial that are kept, in a ring, to look back through
LABELLED, CLOCK = range(2)
LABEL = 4


class Labels(NamedTuple):
    choices: Array
    gains: Array  # (4,): 1 / scale
    points: Array  # (5, capacity): z_i, scaled, and the LABEL F_i
    counts: Array  # states LABELLED, and the trial's CLOCK
    recent: Array  # (RECENT, 4), scaled
    random: Array


@vector_kernel
def ascent(m: Labels, x: Array) -> float:
    """The gradient of f along the last change of state, up to a positive factor."""
    weight = weighted = slope = sloped = 0.0
    for i in range(m.counts[LABELLED]):
        distance, approach = 1e-12, 0.0
        for j in range(4):
            away = m.gains[j] * x[j] - m.points[j, i]
            distance += away * away
            approach -= away * m.gains[j] * x[4 + j]
        w = 1.0 / distance
        weight += w
        weighted += w * m.points[LABEL, i]
        slope += approach * w * w
        sloped += approach * w * w * m.points[LABEL, i]
    return sloped * weight - weighted * slope if m.counts[LABELLED] > 1 else 0.0


@inline_kernel
def choose(m: Labels, _: Array, x: Array, explore: bool, action: Array) -> None:
    """Repeat the last action on the way up, else switch. A trial's first action is random."""
    if x[8] == 0.0:
        side = integer(m.random, len(m.choices)) if explore else 0
    else:
        side = int((x[8] > 0.0) == (ascent(m, x) > 0.0))
    copy_into(action, m.choices[side])


@inline_kernel
def _label(m: Labels, step: int, desirability: float) -> None:
    for j in range(4):
        m.points[j, m.counts[LABELLED]] = m.recent[step % RECENT, j]
    m.points[LABEL, m.counts[LABELLED]] = desirability
    m.counts[LABELLED] += 1


@kernel
def label_trial(m: Labels) -> None:
    """The last state before a failure is bad. In a long trial, an earlier one that was recovering is good."""
    last = m.counts[CLOCK] - 1
    _label(m, last, -1.0)
    if m.counts[CLOCK] <= LONG_TRIAL:
        return
    for step in range(last - BACK, max(last - RECENT, -1), -1):
        shrinking = 0
        for j in range(4):
            shrinking += abs(m.recent[(step + 1) % RECENT, j]) < abs(m.recent[step % RECENT, j])
        if shrinking >= 3:
            _label(m, step, 1.0)
            return


@inline_kernel
def learn(
    m: Labels, x: Array, action: Array, reward: float, next_x: Array, terminated: bool, truncated: bool
) -> bool:
    for j in range(4):
        m.recent[m.counts[CLOCK] % RECENT, j] = m.gains[j] * x[j]
    m.counts[CLOCK] += 1
    if terminated:
        label_trial(m)
    if terminated or truncated:
        m.counts[CLOCK] = 0
    return m.counts[LABELLED] + 2 > m.points.shape[1]
