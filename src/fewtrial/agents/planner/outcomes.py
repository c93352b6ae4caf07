"""Models of what a step earns, and of where episodes terminate."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.planner.scoring import EXPONENTIAL, PLAIN, ROOT
from fewtrial.models.regression import Basis, Fit, fit_boundary, fit_sparse

BasisOfRows = Callable[[Array | slice], Basis]  # of the states that some of the steps led to
GOOD_FIT = 0.005  # a mean error, as a share of the rewards' range, at which no other link is tried


class Reward(NamedTuple):
    fit: Fit
    link: int  # see kernels/planner/scoring.py
    limits: tuple[float, float]

    @classmethod
    def none(cls, link: int = PLAIN) -> "Reward":
        return cls(Fit.constant(0.0), link, (0.0, 0.0))


def termination_advantage(step_rewards: Array, final_rewards: Array, horizon: int) -> float:
    """What terminating an episode halfway is worth, a step, against carrying on: above 0 a goal, below a failure."""
    return float(np.mean(final_rewards) * 2 / horizon - np.mean(step_rewards)) if len(final_rewards) else 0.0


def worth_of_terminations(
    aimed: Array, near: Array | bool, observed: Array, ended: Array, horizon: int
) -> Array:
    """The final rewards that go with the user's own aim, which gave `aimed` for the state after each step.

    A termination is a success, worth more than the best reward for a whole horizon, if it is `near` the aim, hardly any
    other state is as good, and the `observed` rewards do not mark it as a failure. Otherwise it is worth the worst.
    """
    if not ended.any() or np.ptp(aimed) == 0:
        return np.zeros(ended.sum())
    success = (
        near
        & (aimed >= np.quantile(aimed[~ended], 0.97))
        & (termination_advantage(observed[~ended], observed[ended], horizon) >= 0)
    )
    prize = max(aimed.max(), 0) + np.ptp(aimed) / 4
    return horizon * np.where(success[ended], prize, min(aimed.min(), 0))


def as_declared(termination: str | None, rewards: Array, final: Array, horizon: int) -> Array:
    """Final rewards that make a declared failure worse than any way of carrying on, and a success better."""
    spread = np.ptp(rewards) or 1.0
    if termination == "failure":
        return np.full(len(final), horizon * (min(rewards.min(), 0) - spread / 4))
    return (
        np.full(len(final), horizon * (max(rewards.max(), 0) + spread / 4))
        if termination == "success"
        else final
    )


def _ceiling(fit: Fit, basis: Basis, high: float, span: float) -> float:
    """The most that an imagined step may earn. Only a simple equation is trusted to promise much more than was seen."""
    if any(term and term[-1] >= basis.first_gate for term in fit.terms):
        return high
    return high + span * (1.0 if max(map(len, fit.terms)) <= 2 else 0.25)


def fit_reward(basis: Basis, rewards: Array, usable: Array) -> Reward:
    """The reward on the `usable` rows, under the link that explains it best.

    A cost that is a distance is simple only once squared, and a bell only as a logarithm.
    """
    low, high = rewards[usable].min(), rewards[usable].max()
    span = high - low
    top = 0.0 if -span < high < 0 else high  # where the distance would be 0
    plain = fit_sparse(basis, rewards, usable)
    error = np.abs(plain.residuals).sum()
    options = [(error, Reward(plain, PLAIN, (low - span, _ceiling(plain, basis, high, span))))]
    if span == 0 or error <= GOOD_FIT * span * usable.sum():
        return options[0][1]

    def consider(fit: Fit, link: int, highest: float, predicted: Array) -> None:
        options.append(
            (1.25 * np.abs(predicted - rewards) @ usable, Reward(fit, link, (low - span, highest)))
        )

    distance = np.abs(top - rewards)
    fit = fit_sparse(basis, distance**2, usable / (distance + 0.1 * span))
    consider(fit, ROOT, top, top - np.sqrt(np.abs(distance**2 - fit.residuals)))
    if low >= 0:
        logarithm = np.log(np.maximum(rewards, 1e-100))
        fit = fit_sparse(basis, logarithm, usable * np.exp(logarithm / 2))
        consider(
            fit,
            EXPONENTIAL,
            _ceiling(fit, basis, high, span),
            np.exp(np.minimum(logarithm - fit.residuals, 50)),
        )
    return min(options, key=lambda option: option[0])[1]


def fit_bonus(
    basis: Basis, following: BasisOfRows, rewards: Array, usable: Array
) -> tuple[Fit, float, Array]:
    """A jump in the reward, as for being within a tolerance: its log-odds by state, its size, and the rest.

    A smooth fit would take a rare jump for an outlier.
    """
    levels = np.unique(rewards[usable])
    gaps = np.diff(levels)
    if len(gaps) and gaps.max() > 0.4 * gaps.sum():
        above = rewards > levels[gaps.argmax()]
        if np.abs(fit_sparse(basis, rewards, usable).residuals).max() > 0.5 * gaps.max():
            boundary = fit_boundary(following(usable), above[usable])
            return boundary, float(gaps.max()), rewards - gaps.max() * above
    return Fit.constant(0.0), 0.0, rewards


def fit_termination(following: BasisOfRows, ended: Array, final: Array) -> tuple[Fit, Reward]:
    """The log-odds that a state terminates the episode, and the reward of the step that leads there.

    They are kept apart from the other rewards, since one large prize would spoil a smooth fit.
    """
    if not ended.any():
        return Fit.constant(-100.0), Reward.none()
    fit = fit_sparse(following(ended), final, np.ones(len(final)))
    return fit_boundary(following(slice(None)), ended), Reward(fit, PLAIN, (final.min(), final.max()))
