"""Models of what a step earns, and of where episodes end."""

from typing import NamedTuple

import numpy as np

from fewtrial.agents.planner.regression import Basis, Fit, fit_boundary, fit_sparse
from fewtrial.kernels.jit import Array
from fewtrial.kernels.rollout import EXPONENTIAL, PLAIN, ROOT

GOOD_FIT = 0.005  # a mean error, as a share of the rewards' range, at which no other link is tried


class Reward(NamedTuple):
    fit: Fit
    link: int  # see kernels/rollout.py
    limits: tuple[float, float]

    @classmethod
    def none(cls, link: int = PLAIN) -> "Reward":
        return cls(Fit.constant(0.0), link, (0.0, 0.0))


def fit_reward(basis: Basis, rewards: Array, usable: Array) -> Reward:
    """The reward on the `usable` rows, under the link that explains it best.

    A cost that is a distance is simple only once squared, and a bell only as a logarithm.
    """
    if not usable.any():
        return Reward.none()
    low, high = rewards[usable].min(), rewards[usable].max()
    span, top = high - low, max(high, 0.0)
    plain = fit_sparse(basis, rewards, usable)
    error = np.abs(plain.residuals).sum()
    options = [(error, Reward(plain, PLAIN, (low - span, high + span)))]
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
        consider(fit, EXPONENTIAL, high + span, np.exp(np.minimum(logarithm - fit.residuals, 50)))
    return min(options, key=lambda option: option[0])[1]


def fit_bonus(basis: Basis, following: Array, rewards: Array, usable: Array) -> tuple[Fit, float, Array]:
    """A jump in the reward, as for being within a tolerance: its log-odds by state, its size, and the rest.

    A smooth fit would take a rare jump for an outlier.
    """
    levels = np.unique(rewards[usable])
    gaps = np.diff(levels)
    if len(gaps) and gaps.max() > 0.4 * gaps.sum():
        above = rewards > levels[gaps.argmax()]
        if np.abs(fit_sparse(basis, rewards, usable).residuals).max() > 0.5 * gaps.max():
            boundary = fit_boundary(Basis(following[usable].T), above[usable])
            return boundary, float(gaps.max()), rewards - gaps.max() * above
    return Fit.constant(0.0), 0.0, rewards


def fit_ending(following: Array, ended: Array, rewards: Array) -> tuple[Fit, Reward]:
    """The log-odds that a state ends the episode, and the reward of the step that leads there.

    They are kept apart from the other rewards, since one large prize would spoil a smooth fit.
    """
    if not ended.any() or ended.all():
        return Fit.constant(-100.0), Reward.none()
    final = rewards[ended]
    fit = fit_sparse(Basis(following[ended].T), final, np.ones(len(final)))
    return fit_boundary(Basis(following.T), ended), Reward(fit, PLAIN, (final.min(), final.max()))
