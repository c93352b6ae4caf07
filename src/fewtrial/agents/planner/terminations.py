"""What the end of an episode means, as people really write tasks. It is settled here, and nowhere else.

- A termination that comes at the same step of every longest episode is a time limit.
- A reward that is paid only at the time limit is for the state that the episode ends in.
- A termination that earns less than any step is a failure, whether it costs a million or less than carrying on.
- One that beats carrying on is a prize. A task may have both.
"""

import numpy as np

from fewtrial.agents.planner.experience import Experience
from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.coordinates import Coordinates
from fewtrial.models.regression import Basis, fit_sparse

_LONG = 30  # steps. Two shorter episodes may be equally long by chance, so it takes four of those.
_RICHEST = 10  # a prize counts for at most this many horizons of the rewards' range


def understood(experience: Experience, lengths: Array, longest: float, declared: str | None) -> Experience:
    """With time limits no longer terminations, and with what is paid at them spread over all steps.

    `lengths` has an episode's length on its last step and 0 elsewhere. `longest` is that of any episode.
    """
    ended, at_limit = experience.terminated, (lengths == longest) & (longest > 1)
    if (
        declared == "time limit" or ended.all()
    ):  # with episodes of one step, the reward is all there is to learn
        ended = np.zeros_like(ended)
    elif declared is None and (at_limit & ended).sum() >= max(
        2 if longest >= _LONG else 4, at_limit.sum() / 2
    ):
        ended = ended & ~at_limit
    experience = experience._replace(terminated=ended)
    last, ordinary = at_limit & ~ended, experience.rewards[(lengths == 0) & ~ended]
    if last.sum() < 2 or not len(ordinary):
        return experience
    paid = experience.rewards[last]
    beyond = np.maximum(ordinary.min() - paid, paid - ordinary.max()) > np.ptp(ordinary) / 2
    if not beyond.any() or (np.ptp(ordinary) and beyond.mean() < 0.5):
        return experience
    z = Coordinates.fit(experience.next_features, []).standardise(experience.next_features)
    fit = fit_sparse(Basis(z[last].T), paid, np.ones(len(paid)))
    worth = fit.coefficients @ Basis(z.T).values(fit.terms)
    worth = np.clip(worth, paid.min() - np.ptp(paid), paid.max() + np.ptp(paid))
    return experience._replace(rewards=np.where(last, ordinary.mean(), experience.rewards) + worth / longest)


def advantage(step_rewards: Array, final_rewards: Array, horizon: int) -> float:
    """What terminating an episode halfway is worth, a step, against carrying on: above 0 a goal, below a failure."""
    return float(np.mean(final_rewards) * 2 / horizon - np.mean(step_rewards)) if len(final_rewards) else 0.0


def prizes(step_rewards: Array, final_rewards: Array) -> Array:
    """Which terminations are to be sought: those far above any step, or all if steps only ever cost."""
    low, high = step_rewards.min(), step_rewards.max()
    rich = final_rewards > high + (high - low) / 2
    return (
        rich
        if rich.any()
        else (final_rewards >= low) & (high < 0) & (final_rewards >= np.median(step_rewards))
    )


def worths(
    declared: str | None, rewards: Array, final: Array, horizon: float, usual: float | None = None
) -> Array:
    """The final rewards that count. A failure is worse than carrying on with the `usual` reward, or else the worst.

    None is so large that the other rewards would be lost beside it.
    """
    low, high, spread = rewards.min(), rewards.max(), np.ptp(rewards)
    if not len(final) or (declared is None and not spread and low >= 0):
        return final
    spread = spread or abs(low) or 1.0
    harshest, richest = horizon * (min(low, 0) - spread / 4), horizon * (max(high, 0) + spread / 4)
    mildest = harshest if usual is None else max(2 * horizon * min(usual, 0), harshest)
    if declared == "success":
        return np.full(len(final), richest)
    punished = (final < low) | (declared == "failure")
    if 2 * punished.sum() > np.sum(final <= high):  # those that just fail to stand out are of the same kind
        punished |= (final <= high) & (final <= final[punished].max() + spread)
    else:
        punished &= final < low - spread / 2
    failures = np.clip(np.minimum(final, -spread), harshest, mildest)
    return np.where(punished, failures, np.minimum(final, _RICHEST * horizon * (max(high, 0) + spread)))


def for_own_aim(aimed: Array, near: Array | bool, observed: Array, ended: Array, horizon: int) -> Array:
    """The final rewards that go with the user's own aim, which gave `aimed` for the state after each step.

    A termination is a success, worth more than the best reward for a whole horizon, if it is `near` the aim, hardly any
    other state is as good, and the `observed` rewards do not mark it as a failure. Otherwise it is worth the worst.
    """
    if not ended.any() or np.ptp(aimed) == 0:
        return np.zeros(ended.sum())
    final = worths(None, observed[~ended], observed[ended], horizon)
    bar, lenient = np.quantile(aimed[~ended], [0.97, 0.7])
    bar = lenient if np.median(aimed[ended]) >= bar else bar  # one that overshoots is of the others' kind
    success = near & (aimed >= bar) & (advantage(observed[~ended], final, horizon) >= 0)
    prize = max(aimed.max(), 0) + np.ptp(aimed) / 4
    return horizon * np.where(success[ended], prize, min(aimed.min(), 0))
