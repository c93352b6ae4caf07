"""What an imagined step earns, and whether it terminates the episode."""

from typing import Any, NamedTuple

import numpy as np

from fewtrial.kernels.compiler.jit import Array, inline_kernel
from fewtrial.kernels.compiler.lanes import clip, load, maximum, minimum, spread, square_root
from fewtrial.kernels.models.equations import Sums

# Where some terminations are prizes and others are not, the log-odds of a PRIZE stand apart.
REWARD, BONUS, TERMINATION, FINAL_REWARD, PRIZE, SUMS = range(6)
GOAL, GOAL_WEIGHT, LOW, HIGH = range(4)  # rows of `columns`
# The reward of a step, from its sum s: s; highest - sqrt(s); exp(s); or the closeness to the goal instead.
PLAIN, ROOT, EXPONENTIAL, TO_GOAL = range(4)
EFFORT = 0.02  # the charge for full drive, beside a closeness of 1 at the goal


class Scoring(NamedTuple):
    sums: Sums
    coefficients: Array  # (members, entries)
    columns: Array  # (4, features): the goal, and the limits
    reward_range: Array  # lowest and highest reward of a step; lowest and highest final reward; the prize
    bonus: float  # what the reward jumps by where the sum BONUS, a log-odds, is positive
    link: int
    limited: bool


@inline_kernel
def reward_of(scoring: Scoring, values: Array, codes: Array, totals: Array) -> Any:
    if scoring.link == TO_GOAL:
        square = effort = spread(np.float32(0.0))
        for i in range(scoring.columns.shape[1]):
            miss = (load(values, 1 + i, 0) - scoring.columns[GOAL, i]) * scoring.columns[GOAL_WEIGHT, i]
            square += miss * miss
        for i in range(len(codes)):
            effort += load(codes, i, 0) * load(codes, i, 0)
        return 1.0 / (1.0 + square_root(square)) - effort * (EFFORT / len(codes))
    fitted = load(totals, REWARD, 0)
    if scoring.link == ROOT:
        fitted = scoring.reward_range[1] - square_root(abs(fitted))
    elif scoring.link == EXPONENTIAL:
        fitted = 1.0 / (1.0 - clip(fitted, -50.0, 50.0) * (1 / 1024))
        for _ in range(10):
            fitted *= fitted
    odds = load(totals, BONUS, 0)  # long tails lead the search towards a small region
    bonus = scoring.bonus * (0.5 + 0.5 * odds / (abs(odds) + 2.0))
    return clip(fitted, scoring.reward_range[0], scoring.reward_range[1]) + bonus


@inline_kernel
def breach_of(scoring: Scoring, values: Array) -> Any:
    """From 0 within the limits towards 1 far beyond them."""
    excess = spread(np.float32(0.0))
    for i in range(scoring.columns.shape[1]):
        value = load(values, 1 + i, 0)
        excess += maximum(value - scoring.columns[HIGH, i], 0.0) - minimum(
            value - scoring.columns[LOW, i], 0.0
        )
    return excess / (excess + 0.1)
