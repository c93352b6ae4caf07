"""A least-squares ARX model and SysIdentPy's polynomial NARX, with settings chosen on the training record alone.

Each is a function of inputs and outputs that returns a simulator, from the first outputs and all inputs to the rest.
"""

import itertools
import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter, lfiltic

FITTED_SHARE = 0.7
LARGEST_DESIGN = 2e7  # rows times candidate terms; SysIdentPy keeps several copies of it


def arx(u, y, lags):
    past = [sliding_window_view(each[:-1], lags)[:, ::-1] for each in (y, u)]
    weights = np.linalg.lstsq(np.c_[*past, np.ones(len(y) - lags)], y[lags:])[0]
    denominator = np.r_[1, -weights[:lags]]

    def simulate(known, inputs):
        drive = lfilter(np.r_[0, weights[lags:-1]], 1, inputs)[len(known) :] + weights[-1]
        return lfilter([1], denominator, drive, zi=lfiltic([1], denominator, known[::-1]))[0]

    return simulate


def narx(u, y, lags, degree, terms):
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS
    from sysidentpy.parameter_estimation import LeastSquares

    structure = {"ylag": lags, "xlag": lags, "n_terms": terms, "basis_function": Polynomial(degree=degree)}
    model = FROLS(**structure, order_selection=False, estimator=LeastSquares())
    model.fit(X=u[:, None], y=y[:, None])

    def simulate(known, inputs):
        used = model.max_lag
        return model.predict(X=inputs[len(known) - used :, None], y=known[-used:, None])[used:, 0]

    return simulate


def arx_settings(rows):
    return [{"lags": lags} for lags in range(1, 21)]


def narx_settings(rows):
    return [
        {"lags": lags, "degree": degree, "terms": terms}
        for lags, degree, terms in itertools.product((2, 3, 5, 10), (2, 3), (5, 10, 20, 40))
        if terms <= math.comb(2 * lags + degree, degree) <= LARGEST_DESIGN / rows
    ]


PEERS = {"ARX": (arx, arx_settings), "SysIdentPy": (narx, narx_settings)}


def fitted(peer, u, y, settings):
    """On standardised signals, so that no power of a small unit is lost to rounding."""
    simulate = PEERS[peer][0]((u - u.mean()) / u.std(), (y - y.mean()) / y.std(), **settings)
    return lambda known, inputs: (
        y.mean() + y.std() * simulate((known - y.mean()) / y.std(), (inputs - u.mean()) / u.std())
    )


def free_run_error(simulate, u, y, start):
    """Infinite for a model that diverges."""
    with np.errstate(all="ignore"):
        error = np.sqrt(np.mean((simulate(y[:start], u) - y[start:]) ** 2))
    return error if np.isfinite(error) else np.inf


def chosen(peer, u, y, start):
    """The settings whose fit to the record's first part runs freely along the rest with the least error.

    Those are passed over whose fit to the whole record then runs along it worse than its mean would.
    """
    cut = int(FITTED_SHARE * len(y))
    ranked = sorted(
        PEERS[peer][1](len(y)),
        key=lambda each: free_run_error(fitted(peer, u[:cut], y[:cut], each), u[cut:], y[cut:], start),
    )
    sound = (each for each in ranked if free_run_error(fitted(peer, u, y, each), u, y, start) < y.std())
    return next(sound, ranked[0])
