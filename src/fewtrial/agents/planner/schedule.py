"""When the Planner improves, and how hard, as its experience grows."""

from typing import NamedTuple

import numpy as np

from fewtrial.agents.planner.growth.settings import SETTINGS as GROWTH
from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.kernels.compiler.jit import Array

_INTERVALS = (
    (1, 25),
    (300, 50),
    (1000, 100),
    (2000, 250),
    (5000, 500),
    (10_000, 1000),
)  # up to step, every so many
_LIMITED = ((20, 1), (50, 5), (100, 10), (200, 25))
_LONGEST_INTERVAL = 5000


class Stage(NamedTuple):
    """How far learning has come at an improvement."""

    age: int  # steps with the plant as it is now
    effort: float
    wary: bool  # whether a new policy must prove itself before it counts as the best
    failed: bool  # whether an episode has since the last improvement
    setback: bool = False  # whether the last episode fell far short of what earlier ones had reached


def next_improvement(seen: int, limited: bool = False) -> int:
    """Under limits, the first steps each count, since the guard must know the plant before the plant is pushed."""
    intervals = _LIMITED + _INTERVALS if limited else _INTERVALS
    interval = next((gap for end, gap in intervals if seen < end), _LONGEST_INTERVAL)
    return (seen // interval + 1) * interval


def is_news(new: int, seen: int, returns: Array) -> bool:
    """Is the episode just ended worth acting on at once? `new` steps have come since the last improvement.

    It is if they are a fair share of the experience, or if its return was much worse than the last few.
    """
    usual = returns[-6:-1]
    setback = len(usual) >= 3 and returns[-1] < usual.min() - 2 * np.ptp(usual)
    return new >= SETTINGS.fewest_steps and bool(new >= seen / 8 or setback)


def is_setback(returns: Array) -> bool:
    """Did the last of these whole episodes earn far less than two of three in a row once did?"""
    if len(returns) < 4:
        return False
    reached = np.median([returns[:-3], returns[1:-2], returns[2:-1]], axis=0).max()
    return bool(returns[-1] < reached - SETTINGS.setback * np.ptp(returns))


def effort(seen: int, parameters: int, exact_reward: bool) -> float:
    """An early model is not worth a long search, nor is a large law, which networks will replace.

    With the user's own reward, an early search has one error fewer to exploit.
    """
    early = 2 if exact_reward and seen <= SETTINGS.wary_from else 1
    return early * min(1.0, seen / 200) / (6 if parameters > GROWTH.large_law else 1)
