"""Exact nearest-neighbour search under a weighted squared distance, across instances.

Points are stored by column, `points[column, instance]`, so the inner loop runs over instances and
vectorises. Columns are padded with zeros to a multiple of four, and unused places hold infinity.

The index is the bounding box of each block of BLOCK consecutive points. A block is skipped when its box is
farther than the best point so far, which holds for any weights, so the index survives a change of scale.
It pays once the points are in k-d tree order.
"""

import numpy as np

from fewtrial.kernels.jit import Array, inline_kernel, kernel

BLOCK = 128
INDEXED_FROM = 2048
_STRIDE = 32


@inline_kernel
def scan(points: Array, weights: Array, x: Array, first: int, end: int, work: Array) -> tuple[int, float]:
    """The first of the nearest points in [first, end), and its distance."""
    # Rounding up into the padding spares the loops a scalar remainder.
    size = np.uint64((end - first + _STRIDE - 1) // _STRIDE * _STRIDE)
    for j in range(0, len(x), 4):
        a, b, c, d = points[j, first:], points[j + 1, first:], points[j + 2, first:], points[j + 3, first:]
        xa, xb, xc, xd = x[j], x[j + 1], x[j + 2], x[j + 3]
        wa, wb, wc, wd = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
        for i in range(size):
            part = (
                wa * (a[i] - xa) ** 2 + wb * (b[i] - xb) ** 2 + wc * (c[i] - xc) ** 2 + wd * (d[i] - xd) ** 2
            )
            work[i] = work[i] + part if j else part
    # Non-negative floats order as their bits do, and an integer minimum vectorises where a float one does not.
    least = np.float64(np.inf).view(np.int64)
    for i in range(size):
        least = min(least, np.float64(work[i]).view(np.int64))
    nearest = size
    for i in range(size):
        nearest = min(nearest, i if np.float64(work[i]).view(np.int64) == least else size)
    return first + np.int64(nearest), np.int64(least).view(np.float64)


@kernel
def search_blocks(
    points: Array, boxes: Array, weights: Array, x: Array, count: int, work: Array
) -> tuple[int, float]:
    """The same answer as `scan` over all points. `boxes` is (2, columns, blocks): lows, then highs."""
    blocks = (count + BLOCK - 1) // BLOCK
    bounds = work[BLOCK : BLOCK + blocks]
    for b in range(blocks):
        bounds[b] = 0.0
    for j in range(len(x)):
        low, high, value, weight = boxes[0, j], boxes[1, j], x[j], weights[j]
        for b in range(blocks):
            bounds[b] += weight * max(low[b] - value, value - high[b], 0.0) ** 2
    closest = 0
    for b in range(blocks):
        if bounds[b] < bounds[closest]:
            closest = b
    nearest, least = count, np.inf
    for turn in range(blocks):
        b = closest if turn == 0 else 0 if turn == closest else turn
        if bounds[b] * (1.0 - 1e-12) <= least:  # the margin covers rounding in the sums
            i, distance = scan(points, weights, x, b * BLOCK, (b + 1) * BLOCK, work)
            if distance < least or (distance == least and i < nearest):
                nearest, least = i, distance
    return nearest, least


@inline_kernel
def search(
    points: Array, boxes: Array, weights: Array, x: Array, count: int, work: Array
) -> tuple[int, float]:
    """The nearest of `count` points and its distance, which is infinite if there are none."""
    if count >= INDEXED_FROM:
        return search_blocks(points, boxes, weights, x, count, work)
    return scan(points, weights, x, 0, count, work)


@inline_kernel
def place(points: Array, boxes: Array, i: int, x: Array) -> None:
    """Store `x` as point `i`, and stretch its block's box to hold it."""
    for j in range(len(points)):
        points[j, i] = x[j]
        boxes[0, j, i // BLOCK] = min(boxes[0, j, i // BLOCK], x[j])
        boxes[1, j, i // BLOCK] = max(boxes[1, j, i // BLOCK], x[j])


def bounding_boxes(points: Array) -> Array:
    """Tight boxes (..., 2, columns, blocks) around the blocks of points (..., columns, capacity)."""
    blocks = points.reshape(*points.shape[:-1], -1, BLOCK)
    return np.stack([blocks.min(-1), blocks.max(-1, where=np.isfinite(blocks), initial=-np.inf)], axis=-3)
