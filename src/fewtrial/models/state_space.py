"""A model near one point as a plain linear system, with each dead time written out as a chain of states."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.linear import Slopes
from fewtrial.models.record import Record

if TYPE_CHECKING:
    from fewtrial.models.model import Model


def moving_channels(slopes: Slopes) -> list[int]:
    """The channels that inputs can move: the sensed ones, and then the hidden ones but for loads."""
    equations = slopes.equations
    hidden = range(len(equations.frame.channels), len(equations.channels))
    return [
        *equations.frame.sensed.tolist(),
        *(c for c in hidden if c not in equations.hidden_channels("load")),
    ]


def with_delays(slopes: Slopes, inputs: int, least: int = 0) -> tuple[Array, Array, list[range]]:
    """A and B for the first `inputs`, and the states that hold each one's past, newest first.

    The `moving_channels` come first. Each chain is at least `least` long.
    """
    moving, taps = moving_channels(slopes), slopes.equations.taps
    used = [(k, tap) for k, tap in enumerate(taps) if tap.input < inputs and slopes.by_tap[:, k].any()]
    depths = [max([least, *(tap.delay for _, tap in used if tap.input == j)]) for j in range(inputs)]
    ends = np.cumsum([len(moving), *depths]).tolist()
    chains, n = [range(a, b) for a, b in pairwise(ends)], len(moving)
    a, b = np.zeros((ends[-1], ends[-1])), np.zeros((ends[-1], inputs))
    a[:n, :n] = np.eye(n) + slopes.by_state[np.ix_(moving, moving)]
    for j, chain in enumerate(chains):
        b[chain[:1], j], a[chain[1:], chain[:-1]] = 1, 1
    for k, (j, delay, _) in used:
        (a[:n, chains[j][delay - 1]] if delay else b[:n, j])[:] += slopes.by_tap[moving, k]
    return a, b, chains


def slopes_at(model: "Model", point: Record, member: int = 0) -> Slopes:
    """At a record's first row, with the hidden states where its inputs would bring them."""
    equations, inputs = model.dynamics, point.inputs[0]
    state = Slopes.typical(equations).resting(point.measured[:1])[0, : equations.size]
    lags = equations.hidden_channels("lag")
    slopes = Slopes.at(equations, state, inputs)
    state[equations.channels[lags, 0]] -= np.linalg.lstsq(
        slopes.by_state[np.ix_(lags, lags)], slopes.drift[lags]
    )[0]
    return Slopes.at(equations, state, inputs, member)


def in_user_units(
    model: "Model", point: Record, shown: list[int], disturbances: bool
) -> tuple[Array, Array, Array]:
    """A, B and C, from the actions and perhaps the disturbances to the observation columns `shown`."""
    frame, slopes, scale = model.dynamics.frame, slopes_at(model, point), model.coordinates.scale
    a, b, _ = with_delays(slopes, frame.inputs if disturbances else frame.codes)
    per_code = np.ones(frame.codes) if model.codes.categorical else model.codes.half_range
    b /= np.r_[per_code, scale[frame.disturbances]][: b.shape[1]]
    features = np.zeros((frame.features, len(a)))
    for k, (i, j) in enumerate(frame.channels[frame.sensed]):
        if j < 0 or (i, j) in model.embedding.pairs:
            features[i, k] = 1
        else:
            features[[i, j], k] = -slopes.state[j], slopes.state[i]
    c = (features * scale[:, None])[model.embedding.column] / model.embedding.radians[:, None]
    return a, b, c[shown]
