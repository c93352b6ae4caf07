"""When the Planner improves, how hard, and how much it explores, as its experience grows."""

import numpy as np

from fewtrial.kernels.compiler.jit import Array

FEWEST_STEPS = 10  # for a model
WARY_FROM = 500  # steps, after which a new policy is tried on the plant before it counts as the best
NOISE = 0.2
_INTERVALS = ((300, 50), (1000, 100), (2000, 250), (5000, 500), (10_000, 1000))  # up to step, every so many
_LONGEST_INTERVAL = 5000
SHORTEST_HORIZON, LONGEST_HORIZON = 80, 200


def next_improvement(seen: int) -> int:
    interval = next((gap for end, gap in _INTERVALS if seen < end), _LONGEST_INTERVAL)
    return (seen // interval + 1) * interval


def is_news(new: int, seen: int, returns: Array) -> bool:
    """Is the episode just ended worth acting on at once? `new` steps have come since the last improvement.

    It is if they are a fair share of the experience, or if its return was much worse than the last few.
    """
    usual = returns[-6:-1]
    setback = len(usual) >= 3 and returns[-1] < usual.min() - 2 * np.ptp(usual)
    return new >= FEWEST_STEPS and bool(new >= seen / 8 or setback)


def effort(seen: int) -> float:
    """An early model is not worth a long search."""
    return min(1.0, seen / 150)


def noise(seen: int, categorical: bool) -> float:
    """The chance of a random category, or the spread of a continuous action as a share of half its range."""
    return NOISE * min(1.0, 200 / seen) ** (1.0 if categorical else 0.5)


def horizon(lengths: Array) -> int:
    """Steps to imagine: twice the longest episode, so that a policy must also hold what it reaches.

    The last of `lengths` is the open episode.
    """
    if len(lengths) == 1:
        return LONGEST_HORIZON
    return int(np.clip(2 * lengths.max(), SHORTEST_HORIZON, LONGEST_HORIZON))
