"""Q(lambda) on an Incremental Gaussian Mixture Network (Engedy and Horváth, 2012).

There is either one mixture for each action, over rows [features, Q], or a single one over rows
[features, action, Q]. The greedy policy is `evaluate` and `best`: `recall` gives one value for each row of
`choices` (0 from an empty mixture), and the first of the highest wins. It reads `choices` and the mixtures.

Steps wait in a ring, and `back_up` goes through a stretch of them from last to first, teaching the mixture

    G_t = r_t + gamma ((1 - lambda) V(s_t+1) + lambda G_t+1)

which is what eligibility traces add up to. What is stored is A = V - (V - Q) / (1 - gap): the best action
keeps its value, and the others lie further below it, beyond the reach of the mixture's errors.
"""

from typing import NamedTuple

import numpy as np

from fewtrial.kernels.agent import nearest_choice
from fewtrial.kernels.compiler.jit import Array, copy_into, inline_kernel, kernel
from fewtrial.kernels.mixture.learning import learn as learn_row
from fewtrial.kernels.mixture.recall import recall
from fewtrial.kernels.mixture.state import Mixture, member
from fewtrial.kernels.random import integer, uniform

RING = 2**16  # steps kept for replay
STRETCH = 20  # old steps that are replayed together
REPLAY_STEPS = 20_000  # after this many steps, half as much is replayed

REWARD, ENDING, FEATURES = range(3)  # columns of a step; the action and the next features follow
GOES_ON, TRUNCATED, TERMINATED = range(3)
SEEN, WAITING, HELD, HOLD = range(4)

NUMBERS = [
    "learning_rate",
    "discount",
    "trace_decay",
    "action_gap",
    "epsilon",
    "epsilon_steps",
    "hold",
    "replay",
    "interval",
]
SETTINGS = np.dtype([(name, "f8") for name in [*NUMBERS, "sarsa", "rests"]])


class Values(NamedTuple):
    choices: Array  # (actions, action size)
    mixtures: Mixture  # a stack of one for each action, or of one
    settings: Array  # (1,) SETTINGS
    steps: Array  # (capacity <= RING, FEATURES + 2 features + action size)
    counts: Array  # steps SEEN, those WAITING for a backup, the random action HELD, and steps left to HOLD it
    rewards: Array  # the least and the greatest so far, with 0 between them
    random: Array
    row: Array  # (mixture's columns,) scratch
    q: Array  # (actions,) scratch


@inline_kernel
def _address(m: Values, x: Array, action: Array, choice: int) -> int:
    """Write the inputs of a row, and return the mixture that it belongs to."""
    copy_into(m.row, x)
    if len(m.row) == len(x) + 1:
        return choice
    copy_into(m.row[len(x) :], action)
    return 0


@kernel
def evaluate(m: Values, x: Array) -> None:
    """Equation 14: write each action's stored value to `q`."""
    for a in range(len(m.choices)):
        recall(member(m.mixtures, _address(m, x, m.choices[a], a)), m.row, m.q[a:])


@inline_kernel
def best(q: Array) -> int:
    found = 0
    for a in range(1, len(q)):
        if q[a] > q[found]:
            found = a
    return found


@inline_kernel
def epsilon(m: Values) -> float:
    """The share of steps that explore, by now."""
    s = m.settings[0]
    return s.epsilon / (1.0 + (m.counts[SEEN] / s.epsilon_steps) ** 2) if s.epsilon_steps else s.epsilon


@inline_kernel
def choose(m: Values, _: Array, x: Array, explore: bool, action: Array) -> None:
    """Equation 2. A random action is held for `hold` steps on average, so that a slow plant feels it."""
    if explore and m.counts[HOLD] == 0:
        hold, share = m.settings[0].hold, epsilon(m)
        if uniform(m.random) * (share + hold * (1.0 - share)) < share:
            m.counts[HELD] = integer(m.random, len(m.choices))
            m.counts[HOLD] = 1 + integer(m.random, int(2 * hold - 1))
    if explore and m.counts[HOLD]:
        m.counts[HOLD] -= 1
        a = m.counts[HELD]
    else:
        evaluate(m, x)
        a, ties = best(m.q), 1
        if explore:
            for other in range(a + 1, len(m.q)):
                if m.q[other] == m.q[a]:
                    ties += 1
                    a = other if integer(m.random, ties) == 0 else a
    copy_into(action, m.choices[a])


@inline_kernel
def _attainable(m: Values, value: float) -> float:
    """A mixture extrapolates far from its data, but no return beats the best reward for ever."""
    span = 1.0 / (1.0 - m.settings[0].discount)
    return min(max(value, span * m.rewards[0]), span * m.rewards[1]) if value == value else 0.0


@inline_kernel
def _shortfall(m: Values, a: int) -> float:
    """V - A(a) for the state evaluated last, within what the rewards allow."""
    s, behind = m.settings[0], m.q[best(m.q)] - m.q[a]
    widest = (m.rewards[1] - m.rewards[0]) / ((1.0 - s.discount) * (1.0 - s.action_gap))
    return behind if behind < widest else widest


@inline_kernel
def _expected(m: Values, x: Array) -> float:
    """V(x) where the next action is not known: the best value or, for SARSA, that of the exploring policy."""
    evaluate(m, x)
    s, value = m.settings[0], _attainable(m, m.q[best(m.q)])
    if s.sarsa:
        for a in range(len(m.q)):
            value -= epsilon(m) / len(m.q) * (1.0 - s.action_gap) * _shortfall(m, a)
    return value


@inline_kernel
def _target(m: Values, step: Array, last: bool, V: float, G: float) -> tuple[int, float, float]:
    """Equation 1 with a lambda-return: write the row to be learned, given V and G of the step after.

    Returns the row's mixture, and the V and G that the step before needs.
    """
    s = m.settings[0]
    size = (len(step) - FEATURES - m.choices.shape[1]) // 2
    x, action = step[FEATURES : FEATURES + size], step[FEATURES + size : -size]
    if last or step[ENDING] != GOES_ON:
        V = G = 0.0 if step[ENDING] == TERMINATED else _expected(m, step[-size:])
    G = step[REWARD] + s.discount * ((1.0 - s.trace_decay) * V + s.trace_decay * G)

    evaluate(m, x)
    a = nearest_choice(m.choices, action)
    V, shortfall = _attainable(m, m.q[best(m.q)]), _shortfall(m, a)
    A = V - shortfall
    m.row[-1] = A + s.learning_rate * (G - s.action_gap * shortfall - A)
    if s.sarsa:
        V -= (1.0 - s.action_gap) * shortfall
    elif shortfall > 0.0:
        G = V  # Watkins's cut: what followed an exploring action says nothing of the greedy policy
    return _address(m, x, action, a), V, G


@inline_kernel
def _is_flawless(m: Values) -> bool:
    """Is there nothing to be had but penalties, and did no waiting step meet one?

    Such steps teach only that all actions are worth about 0. They would fade the rare rows that tell the actions
    apart, until the mixtures' errors decided.
    """
    flawless = m.rewards[0] < m.rewards[1] == 0.0
    for t in range(m.counts[SEEN] - m.counts[WAITING], m.counts[SEEN]):
        flawless &= m.steps[t % RING, REWARD] == 0.0 and m.steps[t % RING, ENDING] != TERMINATED
    return flawless


@kernel
def back_up(m: Values) -> None:
    """Learn the waiting steps from last to first, and then random stretches of old ones in the same way.

    Python calls this when `learn` asks. Called from there, it would be compiled anew into every loop.
    """
    seen, length = m.counts[SEEN], 0 if m.settings[0].rests and _is_flawless(m) else m.counts[WAITING]
    stop, kept = seen, min(seen, RING)
    to_replay = int(length * m.settings[0].replay / (1.0 + seen / REPLAY_STEPS))
    while length:
        V = G = 0.0
        for t in range(stop - 1, stop - 1 - length, -1):
            mixture, V, G = _target(m, m.steps[t % RING], t == stop - 1, V, G)
            learn_row(member(m.mixtures, mixture), m.row)
        length = min(to_replay, STRETCH, kept)
        stop = seen - integer(m.random, kept - length + 1)
        to_replay -= length
    m.counts[WAITING] = 0


@inline_kernel
def learn(
    m: Values, x: Array, action: Array, reward: float, next_x: Array, terminated: bool, truncated: bool
) -> bool:
    """Store a step. Returns whether it is time for `back_up`, or the ring may have to grow."""
    step = m.steps[m.counts[SEEN] % RING]
    step[REWARD] = reward
    step[ENDING] = TERMINATED if terminated else TRUNCATED if truncated else GOES_ON
    copy_into(step[FEATURES:], x)
    copy_into(step[FEATURES + len(x) :], action)
    copy_into(step[-len(x) :], next_x)
    m.rewards[0], m.rewards[1] = min(m.rewards[0], step[REWARD]), max(m.rewards[1], step[REWARD])
    m.counts[SEEN] += 1
    m.counts[WAITING] += 1
    if terminated or truncated:
        m.counts[HOLD] = 0
    full = m.counts[WAITING] >= m.settings[0].interval or m.counts[SEEN] == len(m.steps)
    return terminated or truncated or full
