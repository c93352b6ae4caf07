"""The Planner's policy: a few linear laws, blended by soft gates.

With z = (features - centre) / scale clipped to +-REACH, and every row of `weights` a linear form [bias, z]:

    gate_h = g / (1 + |g|),  g = row h                       for h < GATES
    code_c = law_c0 + sum_h gate_h * law_c(h+1)              the laws of code c start at row GATES + c (GATES + 1)

A continuous action entry has one code, clipped to [-1, 1] for its low and high limits. An entry with n
categories has n - 1 codes that score categories 1 to n - 1; category 0 scores zero, and the first highest wins.

Each lane holds another policy: the candidates of a search, or the best and the exploring one of an agent.
"""

from typing import Any

import numpy as np

from fewtrial.kernels.compiler.jit import Array, inline_kernel, kernel
from fewtrial.kernels.compiler.lanes import if_less, load, maximum, minimum, spread, store

GATES = 3
REACH = 1000.0


def parameter_count(features: int, codes: int) -> int:
    return (GATES + codes * (GATES + 1)) * (features + 1)


@inline_kernel
def clip(value: Any, low: float, high: float) -> Any:
    return minimum(maximum(value, low), high)


@inline_kernel
def _form(weights: Array, row: int, z: Array) -> Any:
    first = row * (len(z) + 1)
    total = load(weights, first, 0)
    for j in range(len(z)):
        total += load(weights, first + 1 + j, 0) * load(z, j, 0)
    return total


@kernel
def decide(weights: Array, categories: Array, z: Array, gates: Array, codes: Array) -> None:
    """Fill `codes` for inputs `z`. Scores of categories become 1 for the winner and 0 for the others.

    `weights` is (rows * (features + 1), lanes). `categories` is 0 for a continuous entry, else its n.
    """
    for h in range(GATES):
        g = _form(weights, h, z)
        store(gates, h, 0, g / (1.0 + abs(g)))
    for c in range(len(codes)):
        row = GATES + c * (GATES + 1)
        code = _form(weights, row, z)
        for h in range(GATES):
            code += load(gates, h, 0) * _form(weights, row + 1 + h, z)
        store(codes, c, 0, code)
    first = 0
    for count in categories:
        if count == 0:
            store(codes, first, 0, clip(load(codes, first, 0), -1.0, 1.0))
            first += 1
            continue
        highest = winner = spread(np.float32(0.0))
        for k in range(1, count):
            score = load(codes, first + k - 1, 0)
            winner = if_less(highest, score, k, winner)
            highest = maximum(score, highest)
        for k in range(1, count):
            store(codes, first + k - 1, 0, if_less(abs(winner - k), 0.5, 1.0, 0.0))
        first += count - 1
