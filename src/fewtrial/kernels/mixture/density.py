"""The mixture as a density: clustering, classifying, and conditional means and covariances."""

import math
from collections.abc import Sequence

import numpy as np

from fewtrial.kernels.compiler.jit import Array, kernel, pasted_kernel
from fewtrial.kernels.mixture.component import factorise
from fewtrial.kernels.mixture.learning import absorb
from fewtrial.kernels.mixture.recall import measure, recall, weigh
from fewtrial.kernels.mixture.state import (
    DEVIATION,
    LOG_DET,
    SUPPORT,
    WEIGHT,
    Index,
    Mixture,
    allocate,
    masses,
    member,
)
from fewtrial.kernels.mixture.upkeep import observe


@kernel
def learn_classes(stacked: Mixture, rows: Array, labels: Array) -> None:
    """Learn each row in the mixture of its class. All classes take their scales from all rows."""
    for n in range(len(rows)):
        x = rows[n]
        for label in range(len(stacked.state)):
            m = member(stacked, label)
            observe(m, x)
            if label == labels[n]:
                measure(m.mean, m.factor, m.lanes, m.state[0].count, x, Index(0), len(x))
                absorb(m, x, weigh(m.lanes, m.tally, Index(LOG_DET), m.state[0].count)[2])


@kernel
def score_rows(m: Mixture, rows: Array, scores: Array, posteriors: Array) -> None:
    """Write log Σ sp N(x) for each row, and its posteriors to as many columns as that array has."""
    count, size = m.state[0].count, len(m.mean)
    for n in range(len(rows)):
        measure(m.mean, m.factor, m.lanes, count, rows[n], Index(0), size)
        total, least, _ = weigh(m.lanes, m.tally, Index(LOG_DET), count)
        scores[n] = math.log(total) - (least + size * math.log(2 * math.pi)) / 2
        for k in range(posteriors.shape[1]):
            posteriors[n, k] = m.lanes[WEIGHT, k] / total


@pasted_kernel
def recall_covariance(m: Mixture, mean: Array, covariance: Array, least: float) -> None:
    """After `recall` gave `mean`: the lower triangle of the covariance, within and between components.

    Components whose weight is at most `least` times the largest are left out.
    """
    inputs, outputs = m.state[0].inputs, len(mean)
    root, gap = m.square, m.square[outputs]
    total = 0.0
    for i in range(outputs):
        for j in range(i + 1):
            covariance[i, j] = 0.0
    for k in range(m.state[0].count):
        weight = m.lanes[WEIGHT, k]
        if weight <= least:
            continue
        total += weight
        for i in range(outputs):
            column = inputs + i
            first = column * (column + 1) // 2 + inputs
            gap[i] = m.mean[column, k] + m.lanes[DEVIATION + column, k] - mean[i]
            root[i, i] = 1 / math.sqrt(m.factor[first + i, k])
            for j in range(i):  # the Cholesky factor A⁻¹ diag(p)^-½ of the outputs' block
                root[i, j] = 0.0
                for n in range(j, i):
                    root[i, j] -= m.factor[first + n, k] * root[n, j]
            for j in range(i + 1):
                value = gap[i] * gap[j]
                for n in range(j + 1):
                    value += root[i, n] * root[j, n]
                covariance[i, j] += weight * value
    for i in range(outputs):
        for j in range(i + 1):
            covariance[i, j] /= total


@pasted_kernel
def widening(nearest: float, inputs: int) -> float:
    """The factor on a variance: 1 among the components, and growing with the squared distance far outside."""
    return max(1.0, nearest / (2 * inputs + 36))


def reorder(mixture: Mixture, covariances: Array, known: Sequence[int]) -> Mixture:
    """A copy for `condition_rows` whose inputs are the `known` columns. `covariances` are the mixture's."""
    count, size = covariances.shape[:2]
    order = np.array([*known, *(i for i in range(size) if i not in known)])
    copy = allocate(size, count, inputs=len(known), threshold=0.0)
    copy.state["count"] = count
    copy.mean[:] = mixture.mean[order, :count]
    copy.scatter[:] = covariances[:, order[:, None], order]
    copy.tally[SUPPORT] = masses(mixture)
    return copy


@kernel
def condition_rows(m: Mixture, rows: Array, means: Array, covariances: Array, weights: Array) -> None:
    """Factorise m afresh, then recall from each row. `covariances` and `weights` may have no rows."""
    for k in range(m.state[0].count):
        factorise(m, k)
    for n in range(len(rows)):
        wider = widening(recall(m, rows[n], means[n]), m.state[0].inputs)
        if len(covariances):
            recall_covariance(m, means[n], covariances[n], 0.0)
            for i in range(means.shape[1]):
                for j in range(i + 1):
                    covariances[n, i, j] = covariances[n, j, i] = wider * covariances[n, i, j]
            for k in range(weights.shape[1]):
                weights[n, k] = m.lanes[WEIGHT, k]
