"""Medians with bootstrap intervals, and means with standard errors."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_RESAMPLES = 2000
_NEVER = 1e100  # stands in for infinity, which SciPy's arithmetic would turn into NaN


class Interval(NamedTuple):
    """A median and its 95% interval. The bounds are NaN if there are too few values to resample."""

    median: float
    low: float
    high: float


def median_interval(values: Sequence[float]) -> Interval:
    """The median with its percentile bootstrap interval. Infinity, for "never solved", counts as largest."""
    from scipy.stats import bootstrap

    data = np.sort(np.minimum(values, _NEVER))
    if len(data) < 2:
        return Interval(values[0] if len(data) else math.nan, math.nan, math.nan)
    resampled = bootstrap(
        (data,),
        np.median,
        n_resamples=_RESAMPLES,
        batch=250,
        method="percentile",
        rng=np.random.default_rng(0),
    )
    found = (np.median(data), *resampled.confidence_interval)
    return Interval(*(math.inf if value > _NEVER / 1e6 else float(value) for value in found))


def mean_and_error(values: Sequence[float]) -> tuple[float, float]:
    """The mean and its standard error, which is NaN for a single value."""
    error = np.std(values, ddof=1) / math.sqrt(len(values)) if len(values) > 1 else math.nan
    return float(np.mean(values)), float(error)
