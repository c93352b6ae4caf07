"""One step of a plant's equations, in every lane, in single or double precision.

The change of each channel is a weighted sum of rows of `values`:

    1 | the state | the state, clipped to a box | taps | saturations | the mixture's gates | products

A tap is an input, some steps ago. A product multiplies two earlier rows. Only linear terms read the unclipped
state, so that nothing else is extrapolated far beyond the data.
"""

from typing import Any, NamedTuple

import numpy as np

from fewtrial.kernels.compiler.jit import Array, inline_kernel
from fewtrial.kernels.compiler.lanes import clip, load, maximum, minimum, store

REACH = 1000.0  # no standardised value goes beyond this


class Sums(NamedTuple):
    """Sparse polynomials in the rows of `values`. Indices are unsigned, so none is tested for being negative."""

    products: Array  # (count, 3): the row to fill, and its two factors
    bounds: Array  # (sums + 1,): where each sum's entries of `rows` and of the coefficients begin
    rows: Array


class Program(NamedTuple):
    """Equations as the kernels take them, in standardised coordinates."""

    channels: Array  # (count, 2): the column that each moves; for an angle its cosine and sine, else -1
    columns: Array  # (4, columns): the box, and the stops that no column passes
    taps: Array  # (count, 2): the input, and its delay
    bends: Array  # for each tap
    saturated: Array  # for each saturation, the row that it is of
    knees: Array  # (saturations, 2): the middle, and 1 / the half width
    rates: Array  # (count, 2): a channel that is the last change of another, and that other
    rate_units: Array
    means: Array  # (components, columns that the mixture sees)
    whiteners: Array  # (components, n, n), lower triangular: |W (z - mean)|^2 is about 1 inside
    sums: Sums
    gated: bool  # whether any term has a gate


@inline_kernel
def bent(value: Any, bend: Any) -> Any:
    """A valve's curve. It maps [-1, 1] onto itself, and the opposite bend undoes it."""
    return value + bend * (1.0 - value * value) / (1.0 + bend * clip(value, -1.0, 1.0))


@inline_kernel
def ramp(x: Any) -> Any:
    """A network's unit: 0 below -1/2, (x + 1/2)^2 / 2 up to 1/2, and x from there on."""
    corner = clip(x + 0.5, 0.0, 1.0)
    return corner * corner * 0.5 + maximum(x - 0.5, 0.0)


@inline_kernel
def first_tap(program: Program) -> int:
    return 1 + 2 * program.columns.shape[1]


@inline_kernel
def first_gate(program: Program) -> int:
    return first_tap(program) + len(program.taps) + len(program.saturated)


@inline_kernel
def gate(program: Program, values: Array, offsets: Array) -> Any:
    """Fill in each component's share of the state, and return the squared distance from the nearest one."""
    total, at = load(values, 0, 0) - 1.0, first_gate(program)
    nearest = total + 1e9
    for k in range(len(program.means)):
        distance = load(values, 0, 0) - 1.0
        for i in range(program.means.shape[1]):
            store(offsets, i, 0, load(values, 1 + i, 0) - program.means[k, i])
            white = load(offsets, 0, 0) * program.whiteners[k, i, 0]
            for j in range(1, i + 1):
                white += load(offsets, j, 0) * program.whiteners[k, i, j]
            distance += white * white
        nearest = minimum(distance, nearest)
        closeness = 1.0 / (1.0 + minimum(distance, 1e9))
        store(values, at + k, 0, closeness * closeness)
        total += closeness * closeness
    total = 1.0 / total
    for k in range(len(program.means)):
        store(values, at + k, 0, load(values, at + k, 0) * total)
    return nearest


@inline_kernel
def prepare(program: Program, values: Array) -> None:
    """Fill in the clipped state and the saturations, and bend the taps, which the caller has filled."""
    size, at = program.columns.shape[1], first_tap(program)
    for i in range(size):
        store(
            values,
            1 + size + i,
            0,
            clip(load(values, 1 + i, 0), program.columns[0, i], program.columns[1, i]),
        )
    for k in range(len(program.bends)):
        if program.bends[k]:
            store(values, at + k, 0, bent(load(values, at + k, 0), program.bends[k]))
    at += len(program.taps)
    for k in range(len(program.saturated)):
        offset = load(values, program.saturated[k], 0) - program.knees[k, 0]
        store(values, at + k, 0, clip(offset * program.knees[k, 1], -1.0, 1.0))


@inline_kernel
def add_up(sums: Sums, coefficients: Array, values: Array, totals: Array) -> None:
    """`coefficients` has one number for each entry, or one row of lanes."""
    for p in range(len(sums.products)):
        product = load(values, sums.products[p, 1], 0) * load(values, sums.products[p, 2], 0)
        store(values, sums.products[p, 0], 0, product)
    zero = load(values, 0, 0) - 1.0
    for o in range(len(sums.bounds) - 1):
        total = zero
        for entry in range(sums.bounds[o], sums.bounds[o + 1]):
            if coefficients.ndim == 1:
                total += load(values, sums.rows[entry], 0) * coefficients[entry]
            else:
                total += load(values, sums.rows[entry], 0) * load(coefficients, entry, 0)
        store(totals, o, 0, total)


@inline_kernel
def carry_rates(program: Program, values: Array, changes: Array) -> None:
    """A channel with a rate changes by that rate's next value."""
    for k in range(len(program.rates)):
        rate, parent = program.rates[k, 0], program.rates[k, 1]
        following = load(values, 1 + program.channels[rate, 0], 0) + load(changes, rate, 0)
        store(changes, parent, 0, load(changes, parent, 0) + following * program.rate_units[k])


@inline_kernel
def move(program: Program, values: Array, changes: Array) -> None:
    """Add each channel's change to the state. An angle's cosine and sine turn, and stay on their circle."""
    for c in range(len(program.channels)):
        i, j, change = 1 + program.channels[c, 0], 1 + program.channels[c, 1], load(changes, c, 0)
        if j == 0:
            store(
                values,
                i,
                0,
                clip(load(values, i, 0) + change, program.columns[2, i - 1], program.columns[3, i - 1]),
            )
            continue
        half = clip(change, -np.pi, np.pi) * 0.5
        square = half * half
        cos = 1.0 - square * (0.5 - square * (1 / 24 - square * (1 / 720)))
        sin = half * (1.0 - square * (1 / 6 - square * (1 / 120 - square * (1 / 5040))))
        cos, sin = cos * cos - sin * sin, 2.0 * sin * cos
        x, y = load(values, i, 0), load(values, j, 0)
        x, y = x * cos - y * sin, x * sin + y * cos
        to_circle = maximum(1.5 - 0.5 * (x * x + y * y), 0.1)
        store(values, i, 0, x * to_circle)
        store(values, j, 0, y * to_circle)
