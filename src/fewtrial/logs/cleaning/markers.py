"""A dead sensor's marker: one exact value, for any number of rows, far from all the real ones."""

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.cleaning.evidence import answered, following, goes_with, some

# What loggers write for "no reading": nines, the ends of integer types, and those in tenths or hundredths.
_NINES = [10.0**digits - last for digits in range(3, 10) for last in (1, 0.1, 0.01)]
_ENDS = [(2.0**bits - less) / scale for bits in (15, 16, 31, 32) for less in (0, 1) for scale in (1, 10, 100)]
_CODES = np.r_[_NINES, _ENDS, np.negative(_NINES), np.negative(_ENDS), -99, -99.9, -127, -196.6, -273.15]
_DELAY = 64  # rows within which a state's only jump may be the answer to an input's


def find(states: list[Array], inputs: list[Array]) -> Array:
    """The rows in which some column holds a marker."""
    dead = np.zeros(len(states[0]), bool)
    for columns, others, is_marker in ((states, inputs, _in_state), (inputs, states, _in_input)):
        for column in columns:
            # One marker may hide another, so the ends of the range are tried until both are real.
            for _ in range(4):
                live = ~dead if dead.any() else slice(None)
                values = column[live]
                for end in sorted({values.min(), values.max()}, key=abs, reverse=True):
                    rows = values == end
                    if _stands_apart(values, rows) and is_marker(
                        values, rows, [each[live] for each in others]
                    ):
                        dead |= column == end
                        break
                else:
                    break
    return dead


def _stands_apart(values: Array, rows: Array) -> bool:
    return bool(np.sum(~rows) >= 5 and _distance(values, rows) > 0.25)


def _distance(values: Array, rows: Array) -> float:
    """From the value in `rows` to the nearest other, in ranges of the others. Codes among those do not count."""
    value, rest = values[rows.argmax()], some(values[~rows])
    real = rest[~_is_code(rest)] if _is_code(value) else rest
    if len(real) == 0 or np.ptp(real) == 0:
        return 0.0  # two levels are a switch or a step
    return float(np.abs(real - value).min() / (np.ptp(np.quantile(real, [0.002, 0.998])) or np.ptp(real)))


def _is_code(values: Array) -> Array:
    return np.isin(np.float32(values), np.float32(_CODES))


def _in_state(values: Array, rows: Array, inputs: list[Array]) -> bool:
    distance, edges = _distance(values, rows), rows[1:] != rows[:-1]
    if _is_code(values[rows.argmax()]) and distance > 1:
        return True
    # Any other value must last, and be reached by jumps that the real readings never make.
    change = np.abs(np.diff(values))
    usual = some(change[~edges & ~rows[1:]])
    if rows.sum() < 3 or len(np.unique(some(values))) < 8 or not usual.any():
        return False
    if change[edges].min() < 5 * max(np.quantile(usual, 0.99), usual[usual > 0].min()):
        return False
    if (
        rows[0]
        and edges.sum() == 1
        and any(following(np.diff(each) != 0, _DELAY)[edges].all() for each in inputs)
    ):
        return distance > 10 and values[rows.argmax()] != 0
    return not goes_with(rows, inputs)  # as a flow is exactly 0 while its pump is off


def _in_input(values: Array, rows: Array, states: list[Array]) -> bool:
    value = values[rows.argmax()]
    # A step may go anywhere, so only a code or an absurd size is suspect.
    suspect = (
        _distance(values, rows) > 3 if _is_code(value) else abs(value) > 30 * np.abs(values[~rows]).max()
    )
    begins = rows & ~np.r_[False, rows[:-1]]
    return bool(suspect) and not answered(begins, states) and not goes_with(rows, states)
