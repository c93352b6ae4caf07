"""Stepwise regression on a Gram matrix, by the sweep operator."""

import math

from fewtrial.kernels.compiler.jit import Array, kernel


@kernel
def sweep(gram: Array, chosen: Array, k: int) -> None:
    """Bring regressor k into the fit, or take it out.

    With the target last, `gram[-1, -1]` is then the residual sum of squares, `gram[chosen, -1]` holds the
    coefficients, and the chosen block is minus the inverse of the original one.
    """
    pivot, row = gram[k, k], gram[k]
    for i in range(len(gram)):
        if i != k:
            other, ratio = gram[i], gram[i, k] / pivot
            for j in range(len(gram)):
                other[j] -= ratio * row[j]
    sign = -1.0 if chosen[k] else 1.0
    for i in range(len(gram)):
        gram[i, k] = row[i] = sign * row[i] / pivot
    row[k] = -1.0 / pivot
    chosen[k] = not chosen[k]


@kernel
def select(gram: Array, chosen: Array, costs: Array, kept: int, rows: float, floor: float, most: int) -> None:
    """Minimise `rows * log(residual + floor) + sum(costs[chosen])`, with at most `most` regressors.

    Starts from the first `kept` regressors, and takes the best single addition or removal until none helps.
    Regressor 0, the constant, stays.
    """
    for k in range(kept):
        sweep(gram, chosen, k)
    count = kept
    for _ in range(4 * len(chosen)):
        residual = max(gram[-1, -1], 0.0) + floor
        best, gain = 0, 1e-9
        for k in range(1, len(chosen)):
            if chosen[k] or count < most:
                after = max(residual - gram[k, -1] ** 2 / gram[k, k], floor)
                change = rows * math.log(residual / after) + (costs[k] if chosen[k] else -costs[k])
                if change > gain:
                    best, gain = k, change
        if best == 0:
            return
        count += -1 if chosen[best] else 1
        sweep(gram, chosen, best)
