"""The arrays of an Incremental Gaussian Mixture Network: allocating, reading and checking them.

Each covariance C is held twice. `scatter` has the plain second moments, which merging needs. `factor` has
C⁻¹ = Aᵀ diag(p) A with A unit lower triangular: row i of A turns a deviation from the mean into the error
of regressing column i on the columns before it, and 1 / p_i is the variance of that error. So the leading
rows are the factor of the inputs alone, and the others are the regression of the outputs on them.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fewtrial.kernels.compiler.jit import Array, inline_kernel

LARGEST = 1e100  # of a value in a row; squares and their sums must stay finite
MAX_BYTES = 2**30

# Numba compiles a kernel anew for each literal that it is passed, unless the literal is wrapped in this.
Index: Any = np.int64

_SETTINGS = ["threshold", "width", "floor", "max_support", "horizon", "min_share", "min_support", "haste"]
_COUNTERS = ["inputs", "adaptive", "patience", "count", "rows", "rescaled", "merged", "cursor"]
STATE = np.dtype([(name, "f8") for name in _SETTINGS] + [(name, "i8") for name in _COUNTERS])

# Rows of `tally`
SUPPORT = 0  # the paper's sp: the sum of the component's posteriors
SHARE = 1  # C = scatter + share * initial
LOG_DET = 2  # log det C
LOG_DET_INPUTS = 3  # the same for the inputs' block
LOG_SUPPORT = 4
PRIOR = 5  # at the last review; 0 if born since
CONTEST = 6  # the mean share of its rows that other components took
CREDIT = 7  # at most 0: the prior is sp exp(credit). Only regression changes it
# Rows of `columns`
CENTRE, VARIANCE, FLOOR = range(3)
# Matrices of `moments`
SPREAD, INITIAL = range(2)
# Rows of `lanes`; the deviation of each column from the means follows
WEIGHT, DISTANCE, RESIDUAL, GATE, DEVIATION = range(5)


class Mixture(NamedTuple):
    """A mixture over D columns with room for K components. Only lower triangles are kept up to date."""

    state: Array  # (1,) STATE; state[0]["count"] components are in use
    mean: Array  # (D, K)
    factor: Array  # (D (D + 1) / 2, K): A by rows, with p in place of its diagonal
    tally: Array  # (8, K)
    scatter: Array  # (K, D, D)
    columns: Array  # (3, D): mean of all rows, variance at the last rescaling, least variance
    moments: Array  # (2, D, D): covariance of all rows, covariance of a new component
    lanes: Array  # (4 + D, K) scratch
    square: Array  # (D + 2, D) scratch


SCRATCH = ("lanes", "square")  # fields that need not be saved


def _aligned(shape: tuple[int, ...]) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    spare = np.zeros(math.prod(shape) + 7)
    start = -spare.ctypes.data % 64 // 8
    return spare[start : start + len(spare) - 7].reshape(shape)


def allocate(
    columns: int,
    capacity: int,
    *,
    inputs: int | None = None,
    threshold: float | None = None,
    width: float | None = None,
    scales: Array | None = None,
    floor: float = 1e-8,
    max_support: float = math.inf,
    horizon: float = math.inf,
    min_share: float = 0.0,
    min_support: float = 0.0,
    patience: int = 1000,
    haste: float | None = None,
) -> Mixture:
    """An empty mixture. Once `capacity` components exist, two are merged to make room for a new one.

    inputs: how many leading columns `recall` is given; all but the last by default.
    threshold: a row is novel if its squared Mahalanobis distance from every component is larger. The
        paper's equation 13 is `-2 ln tau`; the default is `chi_squared(columns, 0.05)`.
    width, scales: a new component has the covariance `diag((width * scales)²)`. Without `scales` it is
        `width` times as wide as the rows so far, so that units do not matter, and takes part of its
        shape from its neighbour. The default is D / (D + 9): rows lie further apart in more columns.
    floor: no column's variance given the earlier columns falls below this share of its squared scale.
    max_support: cap on sp, so that each component follows about its last `max_support` rows.
    horizon: every sp fades by a factor e in this many rows, whether the component is visited or not.
    min_share, min_support, patience: every `patience` rows, remove each component whose prior has fallen
        since the last review, if that is under `min_share` times the mean prior or sp is under `min_support`.
    haste: how much faster than 1 / sp a component moves while it shares its rows with others. With 0, the
        default given `scales`, the update is the paper's; otherwise the default is 9.
    """
    check_size(columns, capacity)
    width = columns / (columns + 9) if width is None else width
    mixture = Mixture(
        state=np.zeros(1, STATE),
        mean=_aligned((columns, capacity)),
        factor=_aligned((columns * (columns + 1) // 2, capacity)),
        tally=_aligned((8, capacity)),
        scatter=np.zeros((capacity, columns, columns)),
        columns=np.zeros((3, columns)),
        moments=np.zeros((2, columns, columns)),
        lanes=_aligned((DEVIATION + columns, capacity)),
        square=np.zeros((columns + 2, columns)),
    )
    settings = {
        "inputs": columns - 1 if inputs is None else inputs,
        "threshold": chi_squared(columns, 0.05) if threshold is None else threshold,
        "adaptive": scales is None,
        "width": width,
        "floor": floor,
        "max_support": max_support,
        "horizon": horizon,
        "min_share": min_share,
        "min_support": min_support,
        "patience": patience,
        "haste": (9.0 if scales is None else 0.0) if haste is None else haste,
    }
    for name, value in settings.items():
        mixture.state[name] = value
    if scales is not None:
        mixture.moments[INITIAL] = np.diag(np.square(width * np.asarray(scales, float)))
        mixture.columns[FLOOR] = floor * np.square(scales)
    return mixture


def check_size(columns: int, capacity: int, copies: int = 1) -> None:
    """Refuse mixtures whose arrays would pass `MAX_BYTES`."""
    if 8 * copies * (capacity + 3) * (1.5 * columns**2 + 3 * columns + 13) > MAX_BYTES:
        raise ValueError(
            f"A mixture of this size over {columns} columns needs more than the limit of "
            f"{MAX_BYTES >> 30} GiB; use fewer components or columns"
        )


def chi_squared(columns: int, tail: float) -> float:
    """The squared distance that a share `tail` of a Gaussian's rows exceed (Wilson and Hilferty's rule)."""
    from statistics import NormalDist

    spread = 2 / (9 * columns)
    return columns * max(1 - spread - NormalDist().inv_cdf(tail) * math.sqrt(spread), 0.0) ** 3


def stack(mixtures: list[Mixture]) -> Mixture:
    """Copy mixtures of one shape into one tuple whose arrays have a leading axis. See `member`."""
    states, *fields = zip(*mixtures, strict=True)
    stacked = (np.stack(arrays, out=_aligned((len(arrays), *arrays[0].shape))) for arrays in fields)
    return Mixture(np.stack(states), *stacked)


@inline_kernel
def member(m: Mixture, i: int) -> Mixture:
    """A view of mixture `i` of a `stack`. Python code calls `unstack` instead, which compiles nothing."""
    return Mixture(
        m.state[i],
        m.mean[i],
        m.factor[i],
        m.tally[i],
        m.scatter[i],
        m.columns[i],
        m.moments[i],
        m.lanes[i],
        m.square[i],
    )


def unstack(stacked: Mixture) -> list[Mixture]:
    """Views of the mixtures of a `stack`."""
    return [Mixture(*arrays) for arrays in zip(*stacked, strict=True)]


def with_own_scratch(mixture: Mixture) -> Mixture:
    """The same mixture with new scratch arrays, so that several threads can recall from it at once."""
    return mixture._replace(lanes=_aligned(mixture.lanes.shape), square=np.zeros(mixture.square.shape))


def count(mixture: Mixture) -> int:
    """How many components are in use."""
    return int(mixture.state["count"][0])


def supports(mixture: Mixture) -> Array:
    """(count,) the number of rows that each component stands for."""
    return mixture.tally[SUPPORT, : count(mixture)].copy()


def masses(mixture: Mixture) -> Array:
    """(count,) the priors before they are divided by their sum."""
    return supports(mixture) * np.exp(mixture.tally[CREDIT, : count(mixture)])


def weights(mixture: Mixture) -> Array:
    """(count,) the priors, equation 12."""
    mass = masses(mixture)
    return mass / mass.sum()


def means(mixture: Mixture) -> Array:
    """(count, D)"""
    return mixture.mean[:, : count(mixture)].T.copy()


def factors(mixture: Mixture) -> tuple[Array, Array]:
    """A, (count, D, D), and p, (count, D), such that C⁻¹ = Aᵀ diag(p) A."""
    size, used = len(mixture.mean), count(mixture)
    lower, diagonal = np.zeros((used, size, size)), np.arange(size)
    lower[:, *np.tril_indices(size)] = mixture.factor[:, :used].T
    precision = lower[:, diagonal, diagonal]
    lower[:, diagonal, diagonal] = 1.0
    return lower, precision


def roots(mixture: Mixture) -> Array:
    """(count, D, D) the lower Cholesky factors of the covariances."""
    lower, precision = factors(mixture)
    root = np.eye(len(mixture.mean)) / np.sqrt(precision)[:, None, :]
    # Substitution, since a general solver would pivot across columns that have different units.
    for i in range(1, root.shape[1]):
        root[:, i : i + 1] -= lower[:, i : i + 1, :i] @ root[:, :i]
    return root


def covariances(mixture: Mixture) -> Array:
    """(count, D, D), symmetric and positive definite."""
    root = roots(mixture)
    return root @ root.transpose(0, 2, 1)


def validate(mixture: Mixture) -> None:
    """Raise ValueError unless kernels can run on loaded arrays. Shapes must be those of `allocate`."""
    size, capacity = mixture.mean.shape
    state: Any = mixture.state[0]
    used = state["count"]
    diagonal = np.cumsum(np.arange(1, size + 1)) - 1
    checks = {
        "number of components": 0 <= used <= capacity,
        "number of inputs": 0 <= state["inputs"] <= size,
        "counters": all(state[name] >= 0 for name in _COUNTERS) and state["patience"] > 0,
        "settings": all(state[name] >= 0 for name in _SETTINGS),
        "values": all(np.isfinite(getattr(mixture, name)).all() for name in Mixture._fields[1:-2]),
        "variances": (mixture.factor[diagonal, :used] > 0).all(),
        "weights": (mixture.tally[SUPPORT, :used] > 0).all(),
    }
    for name, passed in checks.items():
        if not passed:
            raise ValueError(f"the mixture has impossible {name}")
