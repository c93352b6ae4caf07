"""IBRL3 (Unemi, 1992): instance-based learning not to fail.

Each action y has a set M_y of instances (u, P), where P estimates the steps until failure. Distance is

    D(I, x) = 1/(2n) * sum_j (u_j - x_j)^2 / s_j^2

with s_j^2 the sample variance over all instances. Algorithm 1 is `learn`, called once a step; Algorithm 2
is `policy`; Algorithm 3 is `modify_memory`.
"""

import math
from typing import NamedTuple

import numpy as np

from fewtrial.kernels.agent import nearest_choice
from fewtrial.kernels.compiler.jit import Array, copy_into, inline_kernel, kernel, vector_kernel
from fewtrial.kernels.papers.neighbours import INDEXED_FROM, place, search
from fewtrial.kernels.random import integer

# A trial that goes on for this long is folded into memory as if truncated, which bounds the queue.
LONGEST_TRIAL = 2**17

QUEUED, NOVEL = range(2)
ACTION, INSTANCE, DISTANCE, INPUT = range(4)
_NO_SPREAD = 1e200  # the weight of a column that has been constant: any other value is far away


class Instances(NamedTuple):
    choices: Array  # (actions, action size)
    points: Array  # (actions, padded columns, capacity): u
    preferences: Array  # (actions, capacity): P
    counts: Array  # (2, actions): instances, and how many of them were there at the last k-d ordering
    weights: Array  # (padded columns,): 1 / (2 n s_j^2)
    expected: Array  # (1,): E
    queue: Array  # (capacity, INPUT + padded columns): Q, with the ACTION, its nearest INSTANCE and DISTANCE
    trial: Array  # steps QUEUED, and how many of them are NOVEL
    random: Array
    boxes: Array  # (actions, 2, padded columns, blocks): the search's index
    query: Array  # (padded columns,): the input of the last search; NaN once memory has changed
    found: Array  # (actions, 2): its nearest instance and distance
    work: Array
    sums: Array  # (actions, capacity, 2): sum c_k (t - k) and sum c_k; zero between trials
    columns: int
    rho: float
    alpha: float
    beta: float


@inline_kernel
def retrieve(m: Instances, x: Array) -> None:
    """Find each action's nearest instance, unless `x` is the input that was searched last."""
    same = True
    for j in range(len(x)):
        same &= m.query[j] == x[j]
        m.query[j] = x[j]
    if same:
        return
    for y in range(len(m.choices)):
        i, d = search(m.points[y], m.boxes[y], m.weights, m.query, m.counts[0, y], m.work)
        m.found[y, 0], m.found[y, 1] = (i, d) if d <= 1.0 else (0, np.inf)


@inline_kernel
def preference(m: Instances, y: int) -> float:
    """p_y for the input that was searched last."""
    return m.preferences[y, int(m.found[y, 0])] if m.found[y, 1] <= 1.0 else m.expected[0]


@inline_kernel
def policy(m: Instances, _: Array, x: Array, explore: bool, action: Array) -> None:
    """Algorithm 2. Ties are broken at random; without exploring, the first action wins."""
    retrieve(m, x)
    best, highest, ties = 0, -np.inf, 1
    for y in range(len(m.choices)):
        p = preference(m, y)
        if p > highest:
            best, highest, ties = y, p, 1
        elif p == highest and explore:
            ties += 1
            if integer(m.random, ties) == 0:
                best = y
    copy_into(action, m.choices[best])


@inline_kernel
def is_full(m: Instances) -> bool:
    """Might the next step overrun the queue or, if it ends the trial, the memory?"""
    most = 0
    for y in range(len(m.choices)):
        most = max(most, m.counts[0, y])
    return m.trial[QUEUED] >= len(m.queue) or most + m.trial[NOVEL] >= m.preferences.shape[1]


@kernel
def is_unordered(m: Instances, y: int) -> bool:
    """Have enough instances of action y arrived since their last ordering to slow the index down?"""
    return m.counts[0, y] - m.counts[1, y] >= max(INDEXED_FROM, m.counts[0, y] // 32)


@vector_kernel
def update_weights(m: Instances) -> None:
    total = 0
    for y in range(len(m.choices)):
        total += m.counts[0, y]
    varying = 0
    for j in range(m.columns):
        # Sums are taken about one of the values, so an offset costs no precision.
        origin, first, second = np.nan, 0.0, 0.0
        for y in range(len(m.choices)):
            u = m.points[y, j]
            if m.counts[0, y] and np.isnan(origin):
                origin = u[0]
            for i in range(m.counts[0, y]):
                first += u[i] - origin
                second += (u[i] - origin) ** 2
        m.weights[j] = (second - first * first / total) / max(total - 1, 1)
        varying += m.weights[j] > 0.0
    for j in range(m.columns):
        m.weights[j] = min(1.0 / (2 * varying * m.weights[j]), _NO_SPREAD) if m.weights[j] > 0 else _NO_SPREAD


@kernel
def modify_memory(m: Instances, failed: bool) -> None:
    """Algorithm 3, and the update of E.

    The paper's trials all end in failure. One that is cut short is credited with as many steps again as it
    lasted. It reduces no preference, since nothing in it is known to fail, and it moves no instance, since
    that would unsettle a policy which has just worked.
    """
    t = m.trial[QUEUED]
    end = t if failed else 2 * t
    for k in range(t):
        step = m.queue[k]
        y, i, d = int(step[ACTION]), int(step[INSTANCE]), step[DISTANCE]
        remaining = end - (k + 1)
        if d >= m.rho:
            i = m.counts[0, y]
            m.counts[0, y] += 1
        elif not failed:
            m.preferences[y, i] = max(m.preferences[y, i], remaining)
            continue
        elif m.sums[y, i, 1] < 0.0:
            continue  # the instance that this step retrieved has been replaced, and is gone
        elif remaining <= m.preferences[y, i]:
            m.sums[y, i, 0] += (1.0 - math.sqrt(d)) * remaining
            m.sums[y, i, 1] += 1.0 - math.sqrt(d)
            continue
        else:
            m.sums[y, i, 1] = -1.0
        place(m.points[y], m.boxes[y], i, step[INPUT:])
        m.preferences[y, i] = remaining
    for k in range(t):
        y, i = int(m.queue[k, ACTION]), int(m.queue[k, INSTANCE])
        if m.sums[y, i, 1] > 0.0:
            m.preferences[y, i] = (m.preferences[y, i] + m.sums[y, i, 0]) / (1.0 + m.sums[y, i, 1])
        m.sums[y, i, 0], m.sums[y, i, 1] = 0.0, 0.0
    m.expected[0] = m.alpha * m.expected[0] + (1.0 - m.alpha) * m.beta * t
    m.trial[QUEUED], m.trial[NOVEL] = 0, 0
    m.query[0] = np.nan
    update_weights(m)


@inline_kernel
def learn(
    m: Instances, x: Array, action: Array, reward: float, next_x: Array, terminated: bool, truncated: bool
) -> bool:
    """One step of Algorithm 1. Termination is the paper's reinforcement of -1; rewards are not used."""
    retrieve(m, x)
    y = nearest_choice(m.choices, action)
    step = m.queue[m.trial[QUEUED]]
    step[ACTION], step[INSTANCE], step[DISTANCE] = y, m.found[y, 0], m.found[y, 1]
    copy_into(step[INPUT:], x)
    m.trial[QUEUED] += 1
    m.trial[NOVEL] += step[DISTANCE] >= m.rho
    due = False
    if terminated or truncated or m.trial[QUEUED] >= LONGEST_TRIAL:
        modify_memory(m, terminated)
        for y in range(len(m.choices)):
            due |= is_unordered(m, y)
    return due or is_full(m)
