"""Small networks in single precision, with one sample in each lane.

`sizes` are those of the inputs, the hidden layers and the outputs, and are multiples of 4. A member's weights are
flat: for each layer, one row of [bias, inputs] for each unit. `units` and `slopes` are (blocks, rows, lanes), with a
row for every input and every unit.
"""

from typing import Any

import numpy as np

from fewtrial.kernels.compiler.jit import Array, inline_kernel, kernel, vector_kernel
from fewtrial.kernels.compiler.lanes import (
    LANES,
    load,
    load_quarter,
    minimum,
    spread,
    square_root,
    store,
    summed,
)
from fewtrial.kernels.models.equations import ramp


@inline_kernel
def _four(sums: Any, x: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    return sums[0] + x * a, sums[1] + x * b, sums[2] + x * c, sums[3] + x * d


@vector_kernel
def forward(sizes: Array, members: Array, which: Array, units: Array) -> None:
    """Fill in `units` from its inputs. Each block takes the weights of the member `which` names for it."""
    for block in range(len(units)):
        weights, first, at = members[which[block]], 0, 0
        for layer in range(1, len(sizes)):
            inputs = sizes[layer - 1]
            below, above = units[block, first:], units[block, first + inputs :]
            for o in range(0, sizes[layer], 4):
                a = weights[at:]
                b, c, d = a[inputs + 1 :], a[2 * inputs + 2 :], a[3 * inputs + 3 :]
                sums = spread(a[0]), spread(b[0]), spread(c[0]), spread(d[0])
                for i in range(inputs):
                    sums = _four(sums, load(below, i, 0), a[i + 1], b[i + 1], c[i + 1], d[i + 1])
                for k in range(4):
                    store(above, o + k, 0, ramp(sums[k]) if layer < len(sizes) - 1 else sums[k])
                at += 4 * (inputs + 1)
            first += inputs


@vector_kernel
def backward(sizes: Array, members: Array, which: Array, units: Array, slopes: Array, lowest: int) -> None:
    """From a score's slopes by the outputs, fill in those by the sums of each layer down to `lowest`."""
    zero = spread(np.float32(0.0))
    for block in range(len(units)):
        weights = members[which[block]]
        at, first = len(weights), units.shape[1] - sizes[-1]
        for layer in range(len(sizes) - 1, lowest, -1):
            inputs, outputs = sizes[layer - 1], sizes[layer]
            above, first, at = slopes[block, first:], first - inputs, at - outputs * (inputs + 1)
            for i in range(0, inputs, 4):
                sums, column = (zero, zero, zero, zero), weights[at + 1 + i :]
                for o in range(outputs):
                    row = column[np.uint64(o * (inputs + 1)) :]
                    sums = _four(sums, load(above, o, 0), row[0], row[1], row[2], row[3])
                for k in range(4):
                    steepness = minimum(square_root(load(units[block], first + i + k, 0) * 2.0), 1.0)
                    store(slopes[block], first + i + k, 0, sums[k] * steepness if layer > 1 else sums[k])


@vector_kernel
def add_gradient(sizes: Array, units: Array, slopes: Array, gradient: Array) -> None:
    """Add the score's slope by each weight, summed over all blocks and lanes."""
    at = first = 0
    for layer in range(1, len(sizes)):
        inputs, outputs = sizes[layer - 1], sizes[layer]
        above = first + inputs
        for o in range(outputs):
            total = spread(np.float32(0.0))
            for block in range(len(units)):
                total += load(slopes[block], above + o, 0)
            gradient[at + o * (inputs + 1)] += summed(total)
        for o in range(0, outputs, 4):
            for i in range(0, inputs, 4):
                zero = load_quarter(units[0], 0, 0) * 0.0
                s0 = s1 = s2 = s3 = zero, zero, zero, zero
                for block in range(len(units)):
                    x, y = units[block, first + i :], slopes[block, above + o :]
                    for q in range(0, LANES, LANES // 4):
                        a, b = load_quarter(x, 0, q), load_quarter(x, 1, q)
                        c, d = load_quarter(x, 2, q), load_quarter(x, 3, q)
                        s0 = _four(s0, load_quarter(y, 0, q), a, b, c, d)
                        s1 = _four(s1, load_quarter(y, 1, q), a, b, c, d)
                        s2 = _four(s2, load_quarter(y, 2, q), a, b, c, d)
                        s3 = _four(s3, load_quarter(y, 3, q), a, b, c, d)
                row = gradient[at + o * (inputs + 1) + 1 + i :]
                for k in range(4):
                    row[k] += summed(s0[k])
                    row[np.uint64(inputs + 1 + k)] += summed(s1[k])
                    row[np.uint64(2 * inputs + 2 + k)] += summed(s2[k])
                    row[np.uint64(3 * inputs + 3 + k)] += summed(s3[k])
        at, first = at + outputs * (inputs + 1), above


@vector_kernel
def descend(weights: Array, gradient: Array, moments: Array, rate: float, decay: float) -> None:
    """A step of Adam (Kingma and Ba) with decoupled decay. It clears the gradient."""
    step, keep = np.float32(rate), np.float32(1.0 - rate * decay)
    for k in range(len(weights)):
        mean = moments[0, k] + np.float32(0.1) * (gradient[k] - moments[0, k])
        square = moments[1, k] + np.float32(0.005) * (
            gradient[k] * gradient[k] + np.float32(1e-16) - moments[1, k]
        )
        # Subnormal numbers are slow.
        mean = mean if abs(mean) > np.float32(1e-20) else np.float32(0.0)
        moments[0, k], moments[1, k], gradient[k] = mean, square, 0.0
        weights[k] = weights[k] * keep - step * mean / np.sqrt(square)


@kernel
def gather(table: Array, rows: Array, blocks: Array) -> None:
    """Put these rows of a table into the lanes of the first rows of (blocks, rows, lanes)."""
    for k in range(len(blocks) * LANES):
        row, block = table[rows[k]], blocks[k // LANES]
        for j in range(len(row)):
            block[j, k % LANES] = row[j]
