"""One step of the Planner's policy, for the search and the agent alike. export/templates/planner.h.jinja mirrors it.

Each lane holds another policy: the candidates of a search, or the best and the exploring one of an agent.
A policy works on the rows of `cells`, which keep their values from step to step:

    1 | the features, standardised | further inputs | action codes | dither | earlier codes, newest first | the rest

An assignment sets one cell to a clipped sum of weighted products of two cells. Filters, observers, integrators and
limits are all lists of assignments: one for the first step, one before the gated law, and one after it.

The gated law is a few linear forms of its inputs x, blended by soft gates. Each row of `gated` is [bias, x]:

    gate_h = g / (1 + |g|),  g = row h                       for h < GATES
    code_c = form_c0 + sum_h gate_h * form_c(h+1)            the forms of code c start at row GATES + c (GATES + 1)

A network can take the gated law's place: two layers of ramps (see kernels/models/network.py) and a linear one.

A continuous action entry has one code, clipped to [-1, 1] for its low and high limits. An entry with n
categories has n - 1 codes that score categories 1 to n - 1; category 0 scores zero, and the first highest wins.
"""

from typing import Any, NamedTuple

import numpy as np

from fewtrial.kernels.compiler.jit import Array, called_kernel, inline_kernel, kernel
from fewtrial.kernels.compiler.lanes import clip, if_less, load, maximum, rounded, spread, store
from fewtrial.kernels.models.equations import bent, ramp

GATES = 3
UNITS = 40  # of a network's hidden layer, at most
START, BEFORE, AFTER = range(3)


class Law(NamedTuple):
    stages: Array  # (4,): where the assignments of START, BEFORE and AFTER begin
    assignments: Array  # (count, 3): the cell, and where its entries begin and end
    factors: Array  # (entries, 2)
    weights: Array  # (entries, lanes)
    bounds: Array  # (2 assignments, lanes): each one's low, then its high
    gated: Array  # (parameters, lanes); empty without a gated law
    networks: (
        Array  # (variants, 1 + weights): the units of a hidden layer, or 0 for the gated law; then the rows
    )
    categories: Array  # for each action entry: 0 if it is continuous, else its n
    valves: Array  # (2, codes): the bend that the policy undoes, and the step between whole actions or else 0
    inputs: int  # of the gated law, features included
    depth: int  # how many steps of earlier codes are kept


def parameter_count(inputs: int, codes: int) -> int:
    return (GATES + codes * (GATES + 1)) * (inputs + 1)


@inline_kernel
def _form(weights: Array, row: int, x: Array) -> Any:
    first = row * (len(x) + 1)
    total = load(weights, first, 0)
    for j in range(len(x)):
        total += load(weights, first + 1 + j, 0) * load(x, j, 0)
    return total


@inline_kernel
def _blend(weights: Array, x: Array, gates: Array, codes: Array) -> None:
    for h in range(GATES):
        g = _form(weights, h, x)
        store(gates, h, 0, g / (1.0 + abs(g)))
    for c in range(len(codes)):
        row = GATES + c * (GATES + 1)
        code = _form(weights, row, x)
        for h in range(GATES):
            code += load(gates, h, 0) * _form(weights, row + 1 + h, x)
        store(codes, c, 0, code)


@inline_kernel
def _propagate(network: Array, x: Array, units: Array, codes: Array) -> None:
    """Every lane has the same weights. `units` has room for both hidden layers."""
    hidden, at, below = int(network[0]), np.uint32(1), x
    for layer in range(3):
        above = units[layer * hidden :][:hidden] if layer < 2 else codes
        for o in range(len(above)):
            total, row = spread(network[at]), network[at + 1 :]
            for j in range(len(below)):
                total += load(below, j, 0) * row[j]
            store(above, o, 0, ramp(total) if layer < 2 else total)
            at += 1 + len(below)
        below = above


@inline_kernel
def _decide(categories: Array, codes: Array) -> None:
    """Scores of categories become 1 for the winner and 0 for the others."""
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


@called_kernel
def step(law: Law, cells: Array, gates: Array, first: bool, variant: int) -> None:
    """Fill in the codes, which come in as those that were applied at the step before. The features are filled.

    If that `variant` has a network, it decides in every lane.
    """
    count = law.valves.shape[1]
    at = 1 + law.inputs
    codes, earlier = cells[at : at + count], at + 2 * count
    if law.depth and not first:
        for i in range(earlier + law.depth * count - 1, earlier + count - 1, -1):
            store(cells, i, 0, load(cells, i - count, 0))
        for c in range(count):
            store(cells, earlier + c, 0, bent(load(codes, c, 0), law.valves[0, c]))
    for stage in range(START if first else BEFORE, AFTER + 1):
        if stage == AFTER:
            if law.networks[variant, 0]:
                _propagate(law.networks[variant], cells[1:at], gates, codes)
            elif len(law.gated):
                _blend(law.gated, cells[1:at], gates, codes)
            if len(law.gated):
                _decide(law.categories, codes)
            for c in range(count):
                store(
                    codes,
                    c,
                    0,
                    load(codes, c, 0) * (1.0 if len(law.gated) else 0.0) + load(cells, at + count + c, 0),
                )
        for r in range(law.stages[stage], law.stages[stage + 1]):
            total = spread(np.float32(0.0))
            for e in range(law.assignments[r, 1], law.assignments[r, 2]):
                total += load(law.weights, e, 0) * (
                    load(cells, law.factors[e, 0], 0) * load(cells, law.factors[e, 1], 0)
                )
            store(
                cells,
                law.assignments[r, 0],
                0,
                clip(total, load(law.bounds, 2 * r, 0), load(law.bounds, 2 * r + 1, 0)),
            )
        if stage == START:
            for i in range(earlier + count, earlier + law.depth * count):
                store(cells, i, 0, load(cells, i - count, 0))
    for c in range(count):
        code = clip(load(codes, c, 0), -1.0, 1.0)
        if law.valves[0, c]:
            code = bent(code, -law.valves[0, c])
        if law.valves[1, c]:
            code = rounded((code + 1.0) / law.valves[1, c]) * law.valves[1, c] - 1.0
        store(codes, c, 0, code)


@kernel
def step_alone(law: Law, cells: Array, gates: Array, first: bool) -> None:
    """`step` for Python. Learning does without, and so is spared compiling this entry."""
    step(law, cells, gates, first, 0)
