"""What the latest steps on the plant say of the policy that took them."""

from typing import NamedTuple

import numpy as np

from fewtrial.agents.planner import outcomes, terminations
from fewtrial.agents.planner.growth.settings import SETTINGS
from fewtrial.agents.planner.task import Task


class Trial(NamedTuple):
    mean: float  # of the returns
    doubt: float  # its standard error


def latest_trial(task: Task) -> Trial:
    """Of the last whole episodes, at least two. A run that goes on and on counts in pieces."""
    rewards, ended, steps = task.rewards.copy(), task.experience.terminated, SETTINGS.trial
    rewards[ended] = task.final_rewards
    cuts = np.flatnonzero(np.r_[task.experience.first, task.lengths[-1] == 0])
    if len(cuts) < 3 or len(rewards) - cuts[-1] > 2 * steps:
        cuts = np.arange(
            len(rewards) % steps if len(rewards) >= steps else 0, len(rewards) + 1, min(steps, len(rewards))
        )
    returns = np.diff(np.r_[0, np.cumsum(rewards)][cuts])
    count = int(np.clip(np.sum(cuts[1:] > cuts[-1] - steps), 2, 10))
    changes = np.diff(returns[-count - 6 :])
    spread = np.sqrt((changes**2).mean() / 2) if len(changes) else 0.0
    return Trial(float(returns[-count:].mean()), float(max(spread / np.sqrt(count), 0.03 * np.ptp(returns))))


def falls_short(task: Task) -> bool:
    """Does the plant still fail, or miss its goal, or earn far less than it has been seen to?"""
    if not task.has_something_to_seek:
        return not task.rewards_actions
    ended, recent = task.experience.terminated, slice(-SETTINGS.trial // 2, None)
    usual = task.rewards[~ended]
    won = terminations.prizes(usual, task.final_rewards)
    lately = won[len(won) - ended[recent].sum() :]
    if won.any():
        return not lately.any() or lately.mean() < 0.5
    if len(lately) >= 2:
        return True
    best = usual.max() if outcomes.widest_gap(usual)[1] else np.quantile(usual, 0.99)
    first = min(usual[:100].mean(), usual.mean())
    return bool(
        best - usual[recent].mean() > SETTINGS.shortfall * (best - first) + 1e-9 * abs(best)
        and np.ptp(usual) > 0
    )
