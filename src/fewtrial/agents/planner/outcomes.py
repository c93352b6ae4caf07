"""Models of what a step earns, and of where episodes terminate."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fewtrial.agents.planner.simulation import NEVER
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.planner.scoring import EXPONENTIAL, PLAIN, ROOT
from fewtrial.models.regression import Basis, Fit, fit_boundary, fit_sparse

BasisOfRows = Callable[[Array | slice], Basis]  # of the states that some of the steps led to
FEW_LEVELS = 4  # of a reward, up to which those above the lowest are shares of one bonus
GOOD_FIT = 0.005  # a mean error, as a share of the rewards' range, at which no other link is tried


class Reward(NamedTuple):
    fit: Fit
    link: int  # see kernels/planner/scoring.py
    limits: tuple[float, float]
    misfit: float = 0.0  # its mean error, as a share of the rewards' mean distance from their median

    @classmethod
    def none(cls, link: int = PLAIN) -> "Reward":
        return cls(Fit.constant(0.0), link, (0.0, 0.0))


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
    error, reward = min(options, key=lambda option: option[0])
    return reward._replace(misfit=error / (np.abs(rewards - np.median(rewards[usable])) @ usable))


def widest_gap(rewards: Array) -> tuple[float, float]:
    """The reward just below the widest gap among them, and its width; or 0 if it is narrow.

    Among rewards that vary anyway, one that never lasts for two steps is a spike, as of an impact, and no bonus.
    """
    levels = np.unique(rewards)
    gaps = np.diff(levels, append=levels[-1])
    above = rewards > (edge := float(levels[gaps.argmax()]))
    lasts = len(levels) <= FEW_LEVELS or np.any(above[1:] & above[:-1])
    if gaps.max() <= (0.4 if lasts else 0.8) * gaps.sum():
        return edge, 0.0
    return edge, float(np.ptp(levels) if len(levels) <= FEW_LEVELS and edge == levels[0] else gaps.max())


def bonus_steps(rewards: Array, ended: Array) -> Array:
    """Which steps earned a bonus."""
    edge, jump = widest_gap(rewards[~ended]) if not ended.all() else (0.0, 0.0)
    return (rewards > edge) & ~ended & (jump > 0)


def _deciding(z: Array, rewarding: Array) -> list[int]:
    """The few columns whose ranges in the rewarding rows rule out most of the other rows."""
    outside = (z < z[rewarding].min(axis=0) - 0.1) | (z > z[rewarding].max(axis=0) + 0.1)
    columns: list[int] = []
    while not columns or (len(columns) < 3 and outside.sum(axis=0).max() > max(len(rewarding), len(z) / 200)):
        columns.append(int(outside.sum(axis=0).argmax()))
        outside = outside[~outside[:, columns[-1]]]
    return columns


def distances_from(z: Array, rewarding: Array) -> Array:
    """From the middle of the rewarding rows, in the deciding columns. Beyond them, where the data ends, is as good."""
    z = z[:, _deciding(z, rewarding)]
    inside, middle = z[rewarding], np.median(z[rewarding], axis=0)
    low = np.where(inside.min(axis=0) <= np.quantile(z, 0.001, axis=0), -np.inf, middle)
    high = np.where(inside.max(axis=0) >= np.quantile(z, 0.999, axis=0), np.inf, middle)
    return np.linalg.norm(z - np.clip(z, low, high), axis=1)


def fit_bonus(
    basis: Basis, following: BasisOfRows, rewards: Array, usable: Array, angles: Array
) -> tuple[Fit, float, Array]:
    """A jump in the reward, as for being within a tolerance: its log-odds by state, its size, and the rest.

    A smooth fit would take a rare jump for an outlier.
    """
    edge, jump = widest_gap(rewards[usable])
    if jump and np.abs(fit_sparse(basis, rewards, usable).residuals).max() > 0.5 * jump:
        above = rewards > edge
        return fit_boundary(following(usable), above[usable], angles), jump, rewards - jump * above
    return Fit.constant(0.0), 0.0, rewards


def fit_termination(following: BasisOfRows, ended: Array, final: Array) -> tuple[Fit, Reward]:
    """The log-odds that a state terminates the episode, and the reward of the step that leads there.

    They are kept apart from the other rewards, since one large prize would spoil a smooth fit.
    """
    if not ended.any():
        return NEVER, Reward.none()
    fit = fit_sparse(following(ended), final, np.ones(len(final)))
    return fit_boundary(following(slice(None)), ended), Reward(fit, PLAIN, (final.min(), final.max()))
