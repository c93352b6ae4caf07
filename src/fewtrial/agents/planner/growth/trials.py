"""A grown Planner takes turns at exploring and at testing, and only a test on the plant can replace its best policy.

Networks have flaws that a search finds and that noise hides. So a test runs one fixed network, without noise, for
whole episodes.
"""

from dataclasses import dataclass, replace

import numpy as np

from fewtrial.agents.planner import outcomes
from fewtrial.agents.planner.growth.settings import SETTINGS
from fewtrial.agents.planner.policy import Policy
from fewtrial.agents.planner.task import Task
from fewtrial.kernels.compiler.lanes import LANES
from fewtrial.kernels.planner.agent import EXPLORER

_REMEMBERED, _IN_A_ROW = 8, 4  # turns


@dataclass(frozen=True)
class Trials:
    began: int  # the count of steps at which the present turn did
    scores: tuple[float, ...]  # the mean returns of the last turns
    proven: float  # what the best policy is sure to have earned
    falls_short: bool  # whether it did, or failed at all, when it earned that
    wait: int  # turns until the next test; 0 during one
    rechecks: bool  # whether that test is of the best policy itself

    @classmethod
    def first(cls, task: Task, seen: int) -> "Trials":
        """It begins with a test of the gated law, of which the exploring so far says little."""
        score = mean_return(task, 2 * SETTINGS.turn)
        return cls(seen, (score,), score, falls_short(task), wait=0, rechecks=True)

    def after_turn(self, task: Task, policy: Policy, seen: int) -> tuple["Trials", bool]:
        """The record with the turn that has just ended, and whether the exploring policy has proved the better."""
        steps, short = min(seen - self.began, len(task.rewards)), falls_short(task)
        scores = (*self.scores, score := mean_return(task, steps))[-_REMEMBERED:]
        doubt = 0.7 * np.median(np.abs(np.diff(scores))) + 0.03 * abs(score - mean_return(task, seen))
        # If no turn comes near the record any more, the plant may have changed.
        in_doubt = len(scores) >= _IN_A_ROW and max(scores[-_IN_A_ROW:]) < self.proven - doubt
        wait = self.wait - 1 if self.wait else 1 + short
        new = replace(self, began=seen, scores=scores, wait=wait, rechecks=bool(in_doubt and not wait))
        # A gated law's state hides whether its actions were applied.
        if self.wait or not ((self.rechecks and policy.has_state) or _was_applied(task, policy, steps)):
            return new, False
        short = short or task.failed_within(steps)
        if self.rechecks:
            lowered = min(self.proven, (self.proven + 2 * score) / 3)
            return replace(new, proven=lowered if len(self.scores) > 1 else score, falls_short=short), False
        if score <= self.proven:
            return new, False
        sure = float((score + np.mean(scores[-3:])) / 2 - doubt)  # one test may be lucky
        return replace(new, proven=max(self.proven, sure), falls_short=short), True


def mean_return(task: Task, steps: int) -> float:
    """Over the last so many steps. An episode that was cut short counts as a part of one."""
    rewards, ended, steps = task.rewards.copy(), task.experience.terminated, min(steps, len(task.rewards))
    rewards[ended] = task.discounted_finals(SETTINGS.lasting[0], rewards[~ended][-steps:].mean())
    episode = np.cumsum(task.experience.first[-steps:])
    unended = np.sum(~np.isin(episode, episode[ended[-steps:]]))
    longest = np.clip(task.lengths.max(), 1, SETTINGS.longest_turn)
    return float(rewards[-steps:].sum() / max(ended[-steps:].sum() + unended / longest, steps / longest))


def _was_applied(task: Task, policy: Policy, steps: int) -> bool:
    """The user's loop may have taken other actions, or a rig's loop those of an older policy."""
    experience, codes = task.experience.take(np.linspace(-steps, -1, LANES, dtype=int)), task.model.codes
    misses = policy.first_codes(experience.features, codes, EXPLORER) - codes.encode(experience.actions)
    return bool(np.mean(np.abs(misses).max(axis=1) < 0.55) > 0.8 and np.median(np.abs(misses)) < 0.3)


def falls_short(task: Task) -> bool:
    """Does the plant still fail, or miss its goal, or earn far less than it has been seen to?"""
    if not task.has_something_to_seek:
        return not task.rewards_actions
    ended, recent = task.experience.terminated, slice(-SETTINGS.turn, None)
    usual, lately = task.rewards[~ended], task.prizes_within(SETTINGS.turn)
    if task.prizes.any():
        return not lately.any() or lately.mean() < 0.5
    # However long it lasts, a plant that has failed twice running may be about to again.
    ends = np.flatnonzero(np.r_[task.experience.first[1:], ended[-1]])[-3:]
    failures = ends[ended[ends]]
    if len(lately) >= 2 or (len(failures) >= 2 and len(ended) - failures[-1] < 2 * np.diff(failures)[-1]):
        return True
    best = usual.max() if outcomes.widest_gap(usual)[1] else np.quantile(usual, 0.99)
    first = min(usual[:100].mean(), usual.mean())
    return bool(
        best - usual[recent].mean() > SETTINGS.shortfall * (best - first) + 1e-9 * abs(best)
        and np.ptp(usual) > 0
    )
