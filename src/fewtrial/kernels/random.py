"""A SplitMix64 generator whose whole state is one array, so it is saved like any other."""

import math

import numpy as np

from fewtrial.kernels.compiler.jit import Array, kernel


def generator(seed: int | None) -> Array:
    """A new state, of shape (1,). None takes entropy from the operating system."""
    return np.random.SeedSequence(seed).generate_state(1, np.uint64)


@kernel
def uniform(state: Array) -> float:
    """A number in [0, 1)."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    z = state[0]
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@kernel
def symmetric(state: Array) -> float:
    """A number in [-1, 1)."""
    return 2.0 * uniform(state) - 1.0


@kernel
def integer(state: Array, count: int) -> int:
    """One of 0, ..., count - 1."""
    return int(uniform(state) * count)


@kernel
def normal(state: Array) -> float:
    """A standard normal number, by the Box-Muller transform."""
    return math.sqrt(-2.0 * math.log(1.0 - uniform(state))) * math.cos(2.0 * math.pi * uniform(state))
