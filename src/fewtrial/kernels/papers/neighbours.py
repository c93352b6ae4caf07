"""Exact nearest-neighbour search under a weighted squared distance, across instances.

Points are stored by column, `points[column, instance]`, so the inner loop runs over instances and
vectorises. Columns are padded with zeros to a multiple of four, and unused places hold infinity.

The index is the bounding box of each block of BLOCK consecutive points. A block is skipped when its box is
farther than the best point so far, which holds for any weights, so the index survives a change of scale.
It pays once the points are in k-d tree order.
"""

from typing import Any

import numpy as np

from fewtrial.kernels.compiler.jit import Array, inline_kernel, kernel
from fewtrial.kernels.compiler.lanes import DOUBLE_LANES, if_less, least, load, minimum, spread

BLOCK = 128
INDEXED_FROM = 2048
_LANE_NUMBERS = np.arange(float(DOUBLE_LANES)).reshape(1, -1)


@inline_kernel
def _four_columns(points: Array, weights: Array, x: Array, j: int, i: int) -> Any:
    a, b = load(points, j, i) - x[j], load(points, j + 1, i) - x[j + 1]
    c, d = load(points, j + 2, i) - x[j + 2], load(points, j + 3, i) - x[j + 3]
    return a * weights[j] * a + b * weights[j + 1] * b + c * weights[j + 2] * c + d * weights[j + 3] * d


@inline_kernel
def scan(points: Array, weights: Array, x: Array, first: int, end: int) -> tuple[int, float]:
    """The first of the nearest points in [first, end), and its distance."""
    distances, places = spread(np.inf), spread(0.0)
    for i in range(first, end, DOUBLE_LANES):
        distance = _four_columns(points, weights, x, 0, i)
        for j in range(4, len(x), 4):
            distance += _four_columns(points, weights, x, j, i)
        places = if_less(distance, distances, i, places)
        distances = minimum(distance, distances)
    smallest = least(distances)
    return int(least(if_less(smallest, distances, np.inf, places + load(_LANE_NUMBERS, 0, 0)))), smallest


@kernel
def search_blocks(
    points: Array, boxes: Array, weights: Array, x: Array, count: int, work: Array
) -> tuple[int, float]:
    """The same answer as `scan` over all points. `boxes` is (2, columns, blocks): lows, then highs."""
    blocks = (count + BLOCK - 1) // BLOCK
    bounds = work[:blocks]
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
    nearest, smallest = count, np.inf
    for turn in range(blocks):
        b = closest if turn == 0 else 0 if turn == closest else turn
        if bounds[b] * (1.0 - 1e-12) <= smallest:  # the margin covers rounding in the sums
            i, distance = scan(points, weights, x, b * BLOCK, (b + 1) * BLOCK)
            if distance < smallest or (distance == smallest and i < nearest):
                nearest, smallest = i, distance
    return nearest, smallest


@inline_kernel
def search(
    points: Array, boxes: Array, weights: Array, x: Array, count: int, work: Array
) -> tuple[int, float]:
    """The nearest of `count` points and its distance, which is infinite if there are none."""
    if count >= INDEXED_FROM:
        return search_blocks(points, boxes, weights, x, count, work)
    return scan(points, weights, x, 0, count)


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
