"""Features from an echo state network, reduced by a readout that predicts the next change of each column.

The network's inputs u are those of a `History` with one difference and one action: the observation (an
angle as cosine and sine), its last change d, and the last action. The units h form a ring (a cycle
reservoir), so a step costs no more than the input weights do. With z = [u, h] - centre:

    perceive:  features = [observation, d + bias + readout z]
    remember:  h_i = f(radius h_{i-1} + sum_j weights_ji gain_j z_j),  j over u,  f(a) = a / sqrt(1 + a^2)

`past` holds [h, the History's past], all zero at an episode's start. Acting reads `window`, `weights`,
`scaling`, `readout` and `radius`. The rest serves `adapt`, which fits the readout by ridge regression.
"""

import math
from typing import NamedTuple

from fewtrial.kernels.agent import saturated
from fewtrial.kernels.compiler.jit import Array, inline_kernel, kernel, vector_kernel
from fewtrial.kernels.memory.history import Window, shortest
from fewtrial.kernels.memory.history import perceive as perceive_window
from fewtrial.kernels.memory.history import remember as remember_window
from fewtrial.kernels.mixture.component import decompose

CENTRE, GAIN = range(2)
ROWS, FITTED = range(2)
FIRST_FIT = 8  # rows
REFIT = 1.25  # the readout is fitted again when the rows have grown by this factor, so features settle
RIDGE = 1e-4  # as a share of each regressor's variance, on top of 1 / rows for each regressor
WILDEST = 30.0  # standard deviations; a glitch counts as no more than this


class Network(NamedTuple):
    """I inputs, N units and C observation columns. R = I + N regressors are followed by C targets."""

    window: Window
    weights: Array  # (I, N)
    scaling: Array  # (2, R): CENTRE, and GAIN = 1 / standard deviation, as of the last fit
    readout: Array  # (C, R + 1): the last column is the bias
    counts: Array  # ROWS seen, and how many of them at the last fit
    mean: Array  # (R + C,)
    covariance: Array  # (R + C, R + C), lower triangle
    scratch: Array  # (R + C + 1, R + C): the last row holds z
    radius: float


@inline_kernel
def _gather(net: Network, past: Array, observation: Array) -> None:
    """Write [u, h] to the last row of the scratch array, which has room for the targets too."""
    inputs, units = net.weights.shape
    z = net.scratch[-1]
    perceive_window(net.window, past[units:], observation, z[:inputs])
    for i in range(units):
        z[inputs + i] = past[i]


@vector_kernel
def perceive(net: Network, past: Array, observation: Array, features: Array) -> None:
    _gather(net, past, observation)
    z, centre = net.scratch[-1], net.scaling[CENTRE]
    embedded = len(features) - len(observation)
    for j in range(embedded):
        features[j] = z[j]
    for j in range(len(observation)):
        row = net.readout[j]
        correction = row[-1]
        for i in range(len(centre)):
            correction += row[i] * (z[i] - centre[i])
        features[embedded + j] = saturated(z[embedded + j] + correction)


@vector_kernel
def remember(net: Network, past: Array, observation: Array, action: Array) -> None:
    inputs, units = net.weights.shape
    _gather(net, past, observation)
    z = net.scratch[-1]
    past[0] = net.radius * z[inputs + units - 1]
    for i in range(units - 1):
        past[i + 1] = net.radius * z[inputs + i]
    for j in range(inputs):
        drive = min(max((z[j] - net.scaling[CENTRE, j]) * net.scaling[GAIN, j], -WILDEST), WILDEST)
        weights = net.weights[j]
        for i in range(units):
            past[i] += weights[i] * drive
    for i in range(units):
        past[i] /= math.sqrt(1.0 + past[i] * past[i])
    remember_window(net.window, past[units:], observation, action)


@kernel
def _fit(net: Network) -> None:
    """Solve (C_zz + ridge diag C_zz) w = C_zy for each column. Scaling the ridge makes units irrelevant."""
    size, square, covariance = net.scaling.shape[1], net.scratch, net.covariance
    ridge, floor = RIDGE + 1.0 / net.counts[ROWS], net.scratch[-1][:size]
    for i in range(size):
        variance = covariance[i, i]
        for j in range(i):
            square[i, j] = covariance[i, j]
        square[i, i], floor[i] = (1.0 + ridge) * variance, 1e-200
        net.scaling[CENTRE, i] = net.mean[i]
        net.scaling[GAIN, i] = 1.0 / math.sqrt(variance) if variance > 1e-200 else 0.0
    decompose(square, floor)
    for column in range(len(net.readout)):
        w = net.readout[column]
        for i in range(size):
            w[i] = covariance[size + column, i]
            for j in range(i):
                w[i] -= square[i, j] * w[j]
        for i in range(size - 1, -1, -1):
            w[i] /= square[i, i]
            for j in range(i + 1, size):
                w[i] -= square[j, i] * w[j]
        w[size] = net.mean[size + column]
    net.counts[FITTED] = net.counts[ROWS]


@vector_kernel
def adapt(net: Network, past: Array, observation: Array, next_observation: Array) -> None:
    """Learn by how much the next change differs from the last. Until the first fit, it is taken to repeat."""
    inputs, units = net.weights.shape
    if not past[units]:
        return  # an episode's first step has no last change
    _gather(net, past, observation)
    e, size = net.scratch[-1], len(observation)
    last_change = inputs - net.window.action_scaling.shape[1] - size
    for j in range(size):
        change = next_observation[j] - observation[j]
        e[inputs + units + j] = shortest(change, net.window.radians[j]) - e[last_change + j]
    net.counts[ROWS] += 1
    # Row t weighs in proportion to t, so those gathered under the first, rough scaling soon cease to count.
    w = 2.0 / (net.counts[ROWS] + 1.0)
    for i in range(len(e)):
        row = net.covariance[i]
        limit = WILDEST * math.sqrt(row[i]) if row[i] > 0 and net.counts[FITTED] else 1e100
        e[i] = min(max(e[i] - net.mean[i], -limit), limit)
        net.mean[i] += w * e[i]
        step = w * e[i]
        for j in range(i + 1):
            row[j] = (1.0 - w) * (row[j] + step * e[j])
    if net.counts[ROWS] >= max(FIRST_FIT, REFIT * net.counts[FITTED]):
        _fit(net)
