"""What the Planner does at each step: evaluate its policy, add exploring noise, and store the transition."""

from typing import NamedTuple

import numpy as np

from fewtrial.kernels.compiler.jit import Array, copy_into, inline_kernel
from fewtrial.kernels.compiler.lanes import store
from fewtrial.kernels.planner.policy import REACH, decide
from fewtrial.kernels.random import normal, uniform

BEST, EXPLORER = range(2)  # lanes of `weights`
STORED, SEEN, IMPROVED_AT, NEXT_IMPROVEMENT, BEGUN = range(5)
REWARD, TERMINATED, FIRST, FEATURES = range(4)  # columns of a transition; action and next features follow

HOLD = 0.6  # the chance that noise stays as it is for another step, so that slow plants feel it too


class Plan(NamedTuple):
    limits: Array  # (2, action size): low and high
    categories: Array  # (action size,): see policy.py
    scaling: Array  # (2, features): centre and scale
    weights: Array  # (parameters, lanes)
    noise: Array  # (1 + action size,): its level, 1 for wholly random actions; then its present values
    random: Array
    transitions: Array  # (capacity, FEATURES + 2 features + action size)
    # Transitions STORED and SEEN; SEEN when last IMPROVED and when NEXT due; has an episode BEGUN?
    counts: Array
    z: Array
    gates: Array
    codes: Array
    integer: bool


@inline_kernel
def choose(plan: Plan, x: Array, explore: bool, action: Array) -> None:
    for j in range(len(x)):
        store(plan.z, j, 0, min(max((x[j] - plan.scaling[0, j]) / plan.scaling[1, j], -REACH), REACH))
    decide(plan.weights, plan.categories, plan.z, plan.gates, plan.codes)
    lane, level, first = (EXPLORER, plan.noise[0], 0) if explore else (BEST, 0.0, 0)
    for i in range(len(action)):
        low, high, count = plan.limits[0, i], plan.limits[1, i], plan.categories[i]
        if explore and (plan.noise[1 + i] == 0.0 or uniform(plan.random) > HOLD or (count and level < 1.0)):
            plan.noise[1 + i] = uniform(plan.random) if count else normal(plan.random)
        if count:
            action[i] = low
            for k in range(1, count):
                action[i] += k * plan.codes[first + k - 1, lane]
            if plan.noise[1 + i] < level:
                action[i] = low + min(int(plan.noise[1 + i] / level * count), count - 1)
            first += count - 1
        else:
            share = 0.5 + 0.5 * (plan.codes[first, lane] + level * plan.noise[1 + i])
            value = min(max((1.0 - share) * low + share * high, low), high)
            action[i] = np.rint(value) if plan.integer else value
            first += 1


@inline_kernel
def learn(
    plan: Plan, x: Array, action: Array, reward: float, next_x: Array, terminated: bool, truncated: bool
) -> bool:
    counts = plan.counts
    row = plan.transitions[counts[STORED]]
    row[REWARD], row[TERMINATED], row[FIRST] = reward, terminated, 1 - counts[BEGUN]
    copy_into(row[FEATURES:], x)
    copy_into(row[FEATURES + len(x) :], action)
    copy_into(row[FEATURES + len(x) + len(action) :], next_x)
    counts[STORED] += 1
    counts[SEEN] += 1
    counts[BEGUN] = not (terminated or truncated)
    return (
        not counts[BEGUN]
        or counts[SEEN] == counts[NEXT_IMPROVEMENT]
        or counts[STORED] == len(plan.transitions)
    )
