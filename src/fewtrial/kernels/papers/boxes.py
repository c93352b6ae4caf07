"""Learners over the cart-pole's 162 boxes: BOXES (Michie and Chambers, 1968) and AHC (Barto et al., 1983).

An observation is position (m), velocity (m/s), angle (rad) and angular velocity (rad/s). Side 0 pushes left.
"""

import math
from typing import NamedTuple

from fewtrial.kernels.agent import nearest_choice
from fewtrial.kernels.compiler.jit import Array, copy_into, inline_kernel, kernel
from fewtrial.kernels.random import uniform

BOXES = 162
DEGREE = math.pi / 180

DK, K, C0, C1 = 0.99, 20.0, 0.0, 1.0  # BOXES: decay, weight of the target, and the target's two terms
LIFE, USAGE = range(2)

GAMMA, ACTOR_RATE, CRITIC_RATE, ACTOR_DECAY, CRITIC_DECAY = 0.95, 1000.0, 0.5, 0.9, 0.8
ACTOR, CRITIC = range(2)


class Scores(NamedTuple):
    """What BOXES knows."""

    choices: Array
    leaning: Array  # (BOXES,): the side in use, 0 or 1
    sums: Array  # (BOXES, 2 sides, 2): decayed LIFE and USAGE
    overall: Array  # GL and GU
    visits: Array  # (BOXES, 2 sides, 2): in this trial, the sum of the visits' times, and their count
    clock: Array  # (1,): steps of this trial


class ActorCritic(NamedTuple):
    """What AHC knows."""

    choices: Array
    weights: Array  # (2, BOXES): the ACTOR's w and the CRITIC's v
    traces: Array  # (2, BOXES)
    random: Array


@inline_kernel
def _third(value: float, cut: float) -> int:
    return int(value >= -cut) + int(value >= cut)


@inline_kernel
def box_of(x: Array) -> int:
    """3 positions by 3 velocities by 6 angles by 3 angular velocities. The outer boxes have no far side."""
    angle = _third(x[2], 6 * DEGREE) + _third(x[2], DEGREE) + int(x[2] >= 0.0)
    return _third(x[0], 0.8) + 3 * _third(x[1], 0.5) + 9 * angle + 54 * _third(x[3], 50 * DEGREE)


@inline_kernel
def boxes_choose(m: Scores, _: Array, x: Array, explore: bool, action: Array) -> None:
    copy_into(action, m.choices[int(m.leaning[box_of(x)] > 0)])


@kernel
def rescore(m: Scores) -> None:
    """After a failure at T, each box entered takes the side of higher (life + K target) / (usage + K)."""
    T = m.clock[0]
    m.overall[LIFE], m.overall[USAGE] = DK * m.overall[LIFE] + T, DK * m.overall[USAGE] + 1.0
    target = C0 + C1 * m.overall[LIFE] / m.overall[USAGE]
    for box in range(BOXES):
        sums, visits, advantage = m.sums[box], m.visits[box], 0.0
        if visits[0, USAGE] + visits[1, USAGE] == 0.0:
            continue
        for side in range(2):
            sums[side, LIFE] = DK * sums[side, LIFE] + visits[side, USAGE] * T - visits[side, LIFE]
            sums[side, USAGE] = DK * sums[side, USAGE] + visits[side, USAGE]
            advantage = (sums[side, LIFE] + K * target) / (sums[side, USAGE] + K) - advantage
        if advantage != 0.0:
            m.leaning[box] = advantage > 0.0


@inline_kernel
def boxes_learn(
    m: Scores, x: Array, action: Array, reward: float, next_x: Array, terminated: bool, truncated: bool
) -> bool:
    """A truncated trial has no time of failure, and changes nothing."""
    visit = m.visits[box_of(x), nearest_choice(m.choices, action)]
    visit[LIFE] += m.clock[0]
    visit[USAGE] += 1.0
    m.clock[0] += 1.0
    if terminated:
        rescore(m)
    if terminated or truncated:
        m.visits[:] = 0.0
        m.clock[0] = 0.0
    return False


@inline_kernel
def ahc_choose(m: ActorCritic, _: Array, x: Array, explore: bool, action: Array) -> None:
    """Push right with probability sigmoid(w)."""
    w = m.weights[ACTOR, box_of(x)]
    right = uniform(m.random) * (1.0 + math.exp(min(-w, 50.0))) < 1.0 if explore else w > 0.0
    copy_into(action, m.choices[int(right)])


@inline_kernel
def _reinforce(weights: Array, traces: Array, step: float, decay: float) -> None:
    for box in range(BOXES):
        weights[box] += step * traces[box]
        # Left to decay for thousands of steps, a trace would turn subnormal and slow every step down.
        traces[box] = decay * traces[box] if abs(traces[box]) > 1e-100 else 0.0


@inline_kernel
def ahc_learn(
    m: ActorCritic, x: Array, action: Array, reward: float, next_x: Array, terminated: bool, truncated: bool
) -> bool:
    """The error r + gamma v' - v, with r = -1 and v' = 0 on failure, trains both actor and critic."""
    box, v = box_of(x), m.weights[CRITIC]
    m.traces[ACTOR, box] += (1.0 - ACTOR_DECAY) * (nearest_choice(m.choices, action) - 0.5)
    m.traces[CRITIC, box] += 1.0 - CRITIC_DECAY
    error = (-1.0 if terminated else GAMMA * v[box_of(next_x)]) - v[box]
    keep = 0.0 if terminated or truncated else 1.0
    _reinforce(m.weights[ACTOR], m.traces[ACTOR], ACTOR_RATE * error, keep * ACTOR_DECAY)
    _reinforce(v, m.traces[CRITIC], CRITIC_RATE * error, keep * CRITIC_DECAY)
    return False
