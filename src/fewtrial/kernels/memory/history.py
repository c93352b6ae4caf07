"""Features from the present observation and a window of the past.

In order: the observation; earlier observations; differences of successive observations; earlier actions.
Each group runs from newest to oldest. In an observation, an angle becomes its cosine and sine; in a
difference, it is wrapped to half a turn either way. Actions are scaled to [-1, 1]. Before an episode's first
step the plant is taken to have stood still, under the middle action.

`past` holds [has a step been remembered?, earlier observations, earlier actions], or nothing at all if the
window is empty.
"""

import math
from typing import NamedTuple

from fewtrial.kernels.compiler.jit import Array, inline_kernel


class Window(NamedTuple):
    radians: Array  # in one unit of each observation column; 0 if it is not an angle
    action_scaling: Array  # (2, actions): middle, and 1 / half the range
    observations: int
    differences: int
    actions: int


@inline_kernel
def wrap(angle: float) -> float:
    return angle - 2.0 * math.pi * math.floor(angle / (2.0 * math.pi) + 0.5)


@inline_kernel
def shortest(change: float, radians: float) -> float:
    """A column's change, the short way round if it is an angle."""
    return wrap(change * radians) / radians if radians else change


@inline_kernel
def embed(radians: Array, observation: Array, features: Array, at: int) -> int:
    """Write an observation into `features` from position `at`, and return the position after it."""
    for j in range(len(radians)):
        if radians[j]:
            angle = observation[j] * radians[j]
            features[at], features[at + 1] = math.cos(angle), math.sin(angle)
            at += 2
        else:
            features[at] = observation[j]
            at += 1
    return at


@inline_kernel
def perceive(window: Window, past: Array, observation: Array, features: Array) -> None:
    size = len(observation)
    at = embed(window.radians, observation, features, 0)
    if len(past) == 0:
        return
    for lag in range(window.observations):
        at = embed(window.radians, past[1 + lag * size :] if past[0] else observation, features, at)
    for lag in range(window.differences):
        for j in range(size):
            newer = past[1 + (lag - 1) * size + j] if lag else observation[j]
            change = newer - past[1 + lag * size + j] if past[0] else 0.0
            features[at] = shortest(change, window.radians[j])
            at += 1
    for i in range(len(features) - at):
        features[-1 - i] = past[-1 - i]


@inline_kernel
def remember(window: Window, past: Array, observation: Array, action: Array) -> None:
    if len(past) == 0:
        return
    size = len(observation)
    depth = max(window.observations, window.differences)
    for i in range(depth * size - 1, -1, -1):
        past[1 + i] = past[1 + i - size] if past[0] and i >= size else observation[i % size]
    actions = past[1 + depth * size :]
    middle, gain = window.action_scaling[0], window.action_scaling[1]
    for i in range(len(actions) - 1, -1, -1):
        actions[i] = actions[i - len(action)] if i >= len(action) else (action[i] - middle[i]) * gain[i]
    past[0] = 1.0


@inline_kernel
def adapt(window: Window, past: Array, observation: Array, next_observation: Array) -> None:
    """A window has nothing to learn."""
