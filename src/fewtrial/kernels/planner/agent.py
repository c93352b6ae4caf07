"""What the Planner does at each step: evaluate its policy, explore, and store the transition."""

from typing import NamedTuple

import numpy as np

from fewtrial.kernels.compiler.jit import Array, copy_into, inline_kernel, pasted_kernel
from fewtrial.kernels.compiler.lanes import store
from fewtrial.kernels.models.equations import REACH
from fewtrial.kernels.planner.policy import Law, step
from fewtrial.kernels.random import normal, symmetric, uniform
from fewtrial.kernels.tape import COUNT, DONE, LENGTH, STAMP, slot

BEST, EXPLORER = range(2)  # lanes of the law
STORED, SEEN, IMPROVED_AT, NEXT_IMPROVEMENT, BEGUN = range(5)
# Columns of a transition; action and next features follow. TERMINATED is positive if the step did that. Python
# then makes its size the length of the episode that ended, with a minus sign if that was truncated.
REWARD, TERMINATED, FIRST, FEATURES = range(4)
LEVEL, VALUE, LEFT = range(3)  # rows of `excitation`

HOLD = 0.6  # the chance that noise stays as it is for another step, so that slow plants feel it too


class Plan(NamedTuple):
    limits: Array  # (2, action size): low and high
    scaling: Array  # (2, features): centre and scale
    law: Law
    nudged: Array  # the cells that exploring adds to the setpoints
    # (3, action size + most setpoints): the LEVEL of each one's noise, 1 for wholly random actions; its present
    # VALUE; and the steps for which that is LEFT.
    excitation: Array
    random: Array
    transitions: Array  # (capacity, FEATURES + 2 features + action size)
    # Transitions STORED and SEEN; SEEN when last IMPROVED and when NEXT due; has an episode BEGUN?
    counts: Array
    cells: Array
    gates: Array
    longest_hold: float  # if not 0, noise is uniform levels that hold for up to so many steps
    stamp: float  # tells the policy from those before it; 0 if it has no state
    integer: bool


class Table(NamedTuple):
    """The part of a Plan that `learn` needs. Each further array would cost time at every call from Python."""

    transitions: Array
    counts: Array


@inline_kernel
def _excite(plan: Plan) -> None:
    noise, random, categories = plan.excitation, plan.random, plan.law.categories
    for i in range(len(categories) + len(plan.nudged)):
        count = categories[i] if i < len(categories) else 0
        if plan.longest_hold and not count:
            if noise[LEFT, i] < 1.0:
                noise[VALUE, i], noise[LEFT, i] = symmetric(random), plan.longest_hold ** uniform(random)
                noise[VALUE, i] = np.sign(noise[VALUE, i]) * np.sqrt(abs(noise[VALUE, i]))
            noise[LEFT, i] -= 1.0
        elif noise[VALUE, i] == 0.0 or uniform(random) > HOLD or (count and noise[LEVEL, i] < 1.0):
            noise[VALUE, i] = uniform(random) if count else normal(random)


@pasted_kernel
def choose(plan: Plan, tape: Array, x: Array, explore: bool, action: Array) -> None:
    law, cells, noise = plan.law, plan.cells, plan.excitation
    lane, width, count = EXPLORER if explore else BEST, len(x) + len(action), law.valves.shape[1]
    codes, now = 1 + law.inputs, int(tape[COUNT])
    if explore:
        _excite(plan)
    for c in range(0 if law.categories[0] else count):
        store(cells, codes + count + c, 0, noise[LEVEL, c] * noise[VALUE, c] if explore else 0.0)

    # A policy with a state catches up on the steps that it has not seen, or else on as many as the tape holds.
    kept, first, fresh = slot(0, width) + LENGTH * width, now, True
    if plan.stamp:
        fresh = tape[STAMP] != plan.stamp or not now - LENGTH + 1 < tape[DONE] <= now
        first = max(now - LENGTH + 1, 0) if fresh else int(tape[DONE])
        for i in range(1 + len(x), 0 if fresh else len(cells)):
            if not codes <= i < codes + 2 * count:
                store(cells, i, 0, tape[kept + i])
    for t in range(first, now + 1):
        at, before = slot(t, width), slot(t - 1, width) + len(x)
        for j in range(len(x)):
            store(
                cells,
                1 + j,
                0,
                min(max((tape[at + j] - plan.scaling[0, j]) / plan.scaling[1, j], -REACH), REACH),
            )
        i, offset = 0, 1
        for c in range(count if plan.stamp else 0):
            while offset == law.categories[i]:
                i, offset = i + 1, 1
            share = tape[before + i] - plan.limits[0, i]
            if law.categories[i]:
                store(cells, codes + c, 0, 1.0 if share == offset else 0.0)
                offset += 1
            else:
                store(
                    cells,
                    codes + c,
                    0,
                    min(
                        max(2.0 * share / (plan.limits[1, i] - plan.limits[0, i] + 1e-300) - 1.0, -REACH),
                        REACH,
                    ),
                )
                i += 1
        for k in range(len(plan.nudged)):
            store(
                cells,
                plan.nudged[k],
                0,
                noise[LEVEL, count + k] * noise[VALUE, count + k] if explore else 0.0,
            )
        step(law, cells, plan.gates, fresh and t == first, lane)
    if plan.stamp:
        tape[STAMP], tape[DONE] = plan.stamp, now + 1
        for i in range(len(cells)):
            tape[kept + i] = cells[i, lane]

    for i in range(len(action)):
        low, high, choices = plan.limits[0, i], plan.limits[1, i], law.categories[i]
        if choices:
            action[i] = low
            for k in range(1, choices):
                action[i] += k * cells[codes + k - 1, lane]
            if explore and noise[VALUE, i] < noise[LEVEL, i]:
                action[i] = low + min(int(noise[VALUE, i] / noise[LEVEL, i] * choices), choices - 1)
            codes += choices - 1
        else:
            share = 0.5 + 0.5 * cells[codes, lane]
            value = min(max((1.0 - share) * low + share * high, low), high)
            action[i] = np.rint(value) if plan.integer else value
            codes += 1


@inline_kernel
def learn(
    plan: Plan | Table,
    x: Array,
    action: Array,
    reward: float,
    next_x: Array,
    terminated: bool,
    truncated: bool,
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
