"""Imagined episodes inside the Planner's model, for one candidate policy in each lane.

Every quantity of the model is a weighted sum of rows of `values`:

    1 | the state, clipped to the model's box | action codes | each circle halfway through the step
      | the mixture's gates | products | the state

A product multiplies two earlier rows. Only linear dynamics read the unclipped state, so that nothing else
is extrapolated far beyond the data.
"""

from typing import Any, NamedTuple

import numpy as np

from fewtrial.kernels.compiler.jit import Array, inline_kernel, kernel
from fewtrial.kernels.compiler.lanes import LANES, least, load, maximum, minimum, spread, square_root, store
from fewtrial.kernels.planner.policy import REACH, clip, decide

REWARD, BONUS, ENDING, FINAL_REWARD, CHANGES = range(
    5
)  # the sums; a change follows for each column or circle
LOW, HIGH, GOAL, GOAL_WEIGHT, HOME, SENSOR = range(6)  # rows of `columns`
RESULTS = 5
GAINED, STRANGE, ASTRAY, LIVED, ROUGH = range(RESULTS)  # rows of the result
# The reward of a step, from its sum s: s; highest - sqrt(s); exp(s); or the closeness to the goal instead.
PLAIN, ROOT, EXPONENTIAL, TO_GOAL = range(4)


class World(NamedTuple):
    """The model, in standardised coordinates and single precision."""

    categories: Array  # see policy.py
    channels: Array  # (changes, 2): the column that each moves; for a circle its cosine and sine, else -1
    columns: Array  # (6, columns): the box, the goal, the usual start, and sensor noise
    half_turns: Array  # (circles, 1 + columns + codes): a linear guess at half of each circle's turn
    means: Array  # (components, columns)
    whiteners: Array  # (components, columns, columns), lower triangular: |W (z - mean)|^2 is about 1 inside
    products: Array  # (count, 2)
    bounds: Array  # (sums + 1,): where each sum's entries of `rows` and `coefficients` begin
    rows: Array
    coefficients: Array  # (members, entries): the best fit, then draws from its posterior
    shocks: Array  # (2^n, changes + columns): process noise, and standard normal numbers for the sensors
    reward_range: Array  # lowest and highest reward of a step; lowest and highest final reward
    bonus: float  # what the reward jumps by where the sum BONUS, a log-odds, is positive
    familiar: float  # the distance from the nearest component that nearly all the data is within
    link: int
    gate_every: int  # 2^n steps between looks at the mixture: 1 if a law needs its gates


class Workspace(NamedTuple):
    values: Array
    sensed: Array
    gates: Array
    last_codes: Array
    sums: Array


@inline_kernel
def _gate(world: World, z: Array, gates: Array, offsets: Array) -> Any:
    """Fill in each component's share of the state, and return the distance from the nearest one."""
    nearest, total = spread(np.float32(np.inf)), spread(np.float32(0.0))
    for k in range(len(gates)):
        distance = spread(np.float32(0.0))
        for i in range(len(z)):
            store(offsets, i, 0, load(z, i, 0) - world.means[k, i])
            white = load(offsets, 0, 0) * world.whiteners[k, i, 0]
            for j in range(1, i + 1):
                white += load(offsets, j, 0) * world.whiteners[k, i, j]
            distance += white * white
        nearest = minimum(distance, nearest)
        closeness = 1.0 / (1.0 + minimum(distance, 1e9))
        store(gates, k, 0, closeness * closeness)
        total += closeness * closeness
    total = 1.0 / total
    for k in range(len(gates)):
        store(gates, k, 0, load(gates, k, 0) * total)
    return nearest


@inline_kernel
def _turned(x: Any, y: Any, angle: Any) -> tuple[Any, Any]:
    """A point near the unit circle, turned by an angle and drawn onto the circle."""
    half = clip(angle, -np.pi, np.pi) * 0.5
    square = half * half
    cos = 1.0 - square * (0.5 - square * (1 / 24 - square * (1 / 720)))
    sin = half * (1.0 - square * (1 / 6 - square * (1 / 120 - square * (1 / 5040))))
    cos, sin = cos * cos - sin * sin, 2.0 * sin * cos
    x, y = x * cos - y * sin, x * sin + y * cos
    to_circle = maximum(1.5 - 0.5 * (x * x + y * y), 0.1)
    return x * to_circle, y * to_circle


@inline_kernel
def _move(world: World, z: Array, sums: Array, shock: Array) -> None:
    for c in range(len(world.channels)):
        i, j = world.channels[c, 0], world.channels[c, 1]
        change = load(sums, CHANGES + c, 0) + shock[c]
        if j < 0:
            store(z, i, 0, clip(load(z, i, 0) + change, -REACH, REACH))
            continue
        cos, sin = _turned(load(z, i, 0), load(z, j, 0), change)
        store(z, i, 0, cos)
        store(z, j, 0, sin)


@inline_kernel
def _go_halfway(world: World, values: Array, halfway: Array) -> None:
    for c in range(len(world.half_turns)):
        angle = spread(np.float32(0.0))
        for row in range(world.half_turns.shape[1]):
            angle += load(values, row, 0) * world.half_turns[c, row]
        cos, sin = load(values, 1 + world.channels[c, 0], 0), load(values, 1 + world.channels[c, 1], 0)
        cos, sin = _turned(cos, sin, angle)
        store(halfway, 2 * c, 0, cos)
        store(halfway, 2 * c + 1, 0, sin)


@inline_kernel
def _reward(world: World, z: Array, codes: Array, fitted: Any) -> Any:
    if world.link == TO_GOAL:
        square = effort = spread(np.float32(0.0))
        for i in range(len(z)):
            miss = (load(z, i, 0) - world.columns[GOAL, i]) * world.columns[GOAL_WEIGHT, i]
            square += miss * miss
        for i in range(len(codes)):
            effort += load(codes, i, 0) * load(codes, i, 0)
        return 1.0 / (1.0 + square_root(square)) - effort * (0.02 / len(codes))
    if world.link == ROOT:
        fitted = world.reward_range[1] - square_root(abs(fitted))
    elif world.link == EXPONENTIAL:
        fitted = 1.0 / (1.0 - clip(fitted, -50.0, 50.0) * (1 / 1024))
        for _ in range(10):
            fitted *= fitted
    return clip(fitted, world.reward_range[0], world.reward_range[1])


@kernel
def roll_out(
    world: World,
    work: Workspace,
    weights: Array,
    script: Array,
    starts: Array,
    draws: Array,
    horizon: int,
    result: Array,
    record: Array,
) -> None:
    """Run every lane's policy from each start, and add up the rows of `result`.

    GAINED is the expected return. STRANGE sums how far each state is outside the data, and ASTRAY how far
    from the usual start, each from 0 to 1 a step.
    LIVED is the expected number of steps. ROUGH sums the squared changes of the action codes.

    starts: (starts, columns, lanes)
    draws: (starts, 2): the member of the posterior, and the first shock. All lanes share them.
    script: if not empty, (horizon, codes) that are applied in place of the policies.
    record: if not empty, (columns + codes + 1, starts * horizon * lanes): receives the states, the codes and
        the chance of being alive after the step. GAINED is then only the final rewards.
    """
    values, sums, size = work.values, work.sums, len(work.sensed)
    z, first_product = values[len(values) - size :], len(values) - size - len(world.products)
    first_gate = first_product - len(world.means)
    first_halfway = world.half_turns.shape[1]
    codes, gates = values[1 + size : first_halfway], values[first_gate:first_product]
    for s in range(len(starts)):
        coefficients = world.coefficients[draws[s, 0]]
        for i in range(size):
            store(z, i, 0, load(starts[s], i, 0))
        gained = strange = astray = lived = rough = excess = reward = spread(np.float32(0.0))
        alive = gained + 1.0
        for t in range(horizon):
            shock = world.shocks[(draws[s, 1] + t) & (len(world.shocks) - 1)]
            away = spread(np.float32(0.0))
            for i in range(size):
                state = load(z, i, 0)
                store(values, 1 + i, 0, clip(state, world.columns[LOW, i], world.columns[HIGH, i]))
                sensed = state + world.columns[SENSOR, i] * shock[len(world.channels) + i]
                store(work.sensed, i, 0, clip(sensed, -REACH, REACH))
                away += (state - world.columns[HOME, i]) * (state - world.columns[HOME, i])
            decide(weights, world.categories, work.sensed, work.gates, codes)
            if len(script):
                for i in range(len(codes)):
                    store(codes, i, 0, script[t, i])
            jump = spread(np.float32(0.0))
            for i in range(len(codes)):
                change = load(codes, i, 0) - load(work.last_codes, i, 0)
                store(work.last_codes, i, 0, load(codes, i, 0))
                jump += change * change
            _go_halfway(world, values, values[first_halfway:])
            if t & (world.gate_every - 1) == 0:
                excess = maximum(square_root(_gate(world, z, gates, work.sensed)) - world.familiar, 0.0)
            for p in range(len(world.products)):
                left, right = load(values, world.products[p, 0], 0), load(values, world.products[p, 1], 0)
                store(values, first_product + p, 0, left * right)
            for o in range(len(sums)):
                total = spread(np.float32(0.0))
                for entry in range(world.bounds[o], world.bounds[o + 1]):
                    total += load(values, world.rows[entry], 0) * coefficients[entry]
                store(sums, o, 0, total)

            # Whether the step before ended the episode shows in the state that it led to.
            if t:
                ends = clip(0.5 + 0.25 * load(sums, ENDING, 0), 0.0, 1.0)
                final = clip(load(sums, FINAL_REWARD, 0), world.reward_range[2], world.reward_range[3])
                gained += alive * (reward + ends * (final - reward))
                alive *= 1.0 - ends
                rough += alive * jump
            lived += alive
            strange += alive * excess / (excess + 4.0)
            astray += alive * away / (away + 4.0 * size)
            if len(record):
                at = (s * horizon + t) * LANES
                for i in range(size):
                    store(record, i, at, load(z, i, 0))
                for i in range(len(codes)):
                    store(record, size + i, at, load(codes, i, 0))
                store(record, len(record) - 1, at, 0.0)
                if t:
                    store(record, len(record) - 1, at - LANES, alive)
            elif least(0.0 - alive) == 0.0:
                break
            else:
                reward = _reward(world, z, codes, load(sums, REWARD, 0))
                odds = load(sums, BONUS, 0)  # long tails lead the search towards a small region
                reward += world.bonus * (0.5 + 0.5 * odds / (abs(odds) + 2.0))
            _move(world, z, sums, shock)
        store(result, GAINED, 0, load(result, GAINED, 0) + gained)
        store(result, LIVED, 0, load(result, LIVED, 0) + lived)
        store(result, ROUGH, 0, load(result, ROUGH, 0) + rough)
        store(result, STRANGE, 0, load(result, STRANGE, 0) + strange)
        store(result, ASTRAY, 0, load(result, ASTRAY, 0) + astray)
