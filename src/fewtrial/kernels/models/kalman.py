"""Kalman filters for linear plants whose states are measured directly, with another plant in each lane."""

from typing import NamedTuple

from fewtrial.kernels.compiler.jit import Array, kernel
from fewtrial.kernels.compiler.lanes import clip, least, load, maximum, store
from fewtrial.kernels.models.equations import bent


class Linear(NamedTuple):
    """x' = A x + B u + noise, where each input acts after its own delay. The last axis is the lanes."""

    places: Array  # (entries, 2): where A is not zero
    entries: Array
    drives: Array  # (inputs * states,): B, transposed
    delays: Array  # (inputs,), in steps, with fractions
    bends: Array  # (inputs,)
    process: Array  # (states,): the variance that a step adds
    doubts: Array  # (inputs,): the same for an input, while it is one from before the run
    sensed: Array  # the states that are measured
    sensors: Array  # their variances


@kernel
def kalman_gains(plant: Linear, covariance: Array, work: Array, gains: Array, variances: Array) -> int:
    """Fill in the gains for each step of a run until they settle, and return how many steps that was.

    covariance, work: (states * states, lanes). The first begins as that of the start.
    gains: (steps * sensed * states, lanes). variances: (steps * sensed, lanes), of the innovations.
    """
    n, m = len(plant.process), len(plant.sensed)
    longest = 0.0
    for j in range(len(plant.delays)):
        longest = max(longest, -least(0.0 - load(plant.delays, j, 0)))
    for t in range(len(variances) // m):
        change = load(plant.sensors, 0, 0) * 0.0
        for k in range(m):
            at, s = (t * m + k) * n, plant.sensed[k]
            variance = maximum(load(covariance, s * n + s, 0), 0.0) + load(plant.sensors, k, 0)
            store(variances, t * m + k, 0, variance)
            inverse = 1.0 / variance
            for i in range(n):
                store(work, i, 0, load(covariance, i * n + s, 0))
                store(gains, at + i, 0, load(work, i, 0) * inverse)
                if t:
                    gain = load(gains, at + i, 0)
                    change = maximum(abs(gain - load(gains, at - m * n + i, 0)) - 1e-7 * abs(gain), change)
            for i in range(n):
                for j in range(i + 1):
                    left = load(covariance, i * n + j, 0) - load(gains, at + i, 0) * load(work, j, 0)
                    store(covariance, i * n + j, 0, left)
                    store(covariance, j * n + i, 0, left)
        if t > longest + 1 and least(0.0 - change) > -1e-14:
            return t + 1
        for turn in range(2):  # A P A' is (A (A P)')'
            source, target = (work, covariance) if turn else (covariance, work)
            for i in range(n * n):
                store(target, i, 0, 0.0)
            for e in range(len(plant.places)):
                entry, row, column = load(plant.entries, e, 0), plant.places[e, 0], plant.places[e, 1]
                for j in range(n):
                    store(
                        target,
                        j * n + row,
                        0,
                        load(target, j * n + row, 0) + entry * load(source, column * n + j, 0),
                    )
        for i in range(n):
            store(covariance, i * n + i, 0, load(covariance, i * n + i, 0) + load(plant.process, i, 0))
        for k in range(len(plant.delays) if t < longest else 0):
            doubt = load(plant.doubts, k, 0) * clip(load(plant.delays, k, 0) - t, 0.0, 1.0)
            for i in range(n):
                for j in range(n):
                    added = doubt * load(plant.drives, k * n + i, 0) * load(plant.drives, k * n + j, 0)
                    store(covariance, i * n + j, 0, load(covariance, i * n + j, 0) + added)
    return len(variances) // m


@kernel
def innovations(
    plant: Linear,
    gains: Array,
    weights: Array,
    measured: Array,
    inputs: Array,
    bounds: Array,
    work: Array,
    out: Array,
) -> None:
    """Filter one measurement, taken with the inputs as departures from the first row of each run.

    weights: (steps, lanes), for the innovations; like the gains, the last ones hold.
    inputs: (inputs, rows). work: (2 states + 3, lanes). out: (rows, lanes).
    """
    n = len(plant.process)
    for run in range(len(bounds) - 1):
        first = bounds[run]
        for i in range(n):
            store(work, i, 0, 0.0)
        for t in range(first, bounds[run + 1]):
            age = min(t - first, len(weights) - 1)
            miss = measured[t] - measured[first] - load(work, plant.sensed[0], 0)
            store(out, t, 0, miss * load(weights, age, 0))
            for i in range(n):
                store(work, n + i, 0, load(work, i, 0) + miss * load(gains, age * n + i, 0))
                store(work, i, 0, 0.0)
            for e in range(len(plant.places)):
                row, part = plant.places[e, 0], load(work, n + plant.places[e, 1], 0)
                store(work, row, 0, load(work, row, 0) + load(plant.entries, e, 0) * part)
            for k in range(len(inputs)):
                delays, bend = load(plant.delays, k, 0), load(plant.bends, k, 0)
                whole = int(least(delays))
                if least(whole + 1.0 - delays) >= 0.0:
                    share, zero = delays - whole, delays * 0.0
                    newer, older = (
                        zero + inputs[k, max(t - whole, first)],
                        zero + inputs[k, max(t - whole - 1, first)],
                    )
                else:
                    for lane in range(work.shape[1]):
                        whole = int(plant.delays[k, lane])
                        work[2 * n, lane] = inputs[k, max(t - whole, first)]
                        work[2 * n + 1, lane] = inputs[k, max(t - whole - 1, first)]
                        work[2 * n + 2, lane] = plant.delays[k, lane] - whole
                    newer, older, share = (
                        load(work, 2 * n, 0),
                        load(work, 2 * n + 1, 0),
                        load(work, 2 * n + 2, 0),
                    )
                level = share * 0.0 + inputs[k, first]
                if least(0.0 - abs(bend)) < 0.0:
                    newer, older, level = bent(newer, bend), bent(older, bend), bent(level, bend)
                value = newer + share * (older - newer) - level
                for i in range(n):
                    store(work, i, 0, load(work, i, 0) + value * load(plant.drives, k * n + i, 0))
