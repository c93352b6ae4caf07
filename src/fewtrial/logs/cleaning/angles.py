"""Angles: making them continuous, and noticing columns that turn otherwise than declared."""

from collections.abc import Sequence

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.columns import Columns
from fewtrial.logs.reading import units
from fewtrial.logs.sampling.segments import Rows
from fewtrial.signals import Signals

_RADIANS = 2 * np.pi


def unwrap(log: Rows, signals: Signals, columns: Columns, assumed: Sequence[str]) -> list[str]:
    """Make each angle continuous, in place, and return warnings. The `assumed` ones had no unit."""
    cautions = []
    for name, signal, column in zip(columns.observed, signals.observations, log.state.T, strict=True):
        turn = signal.turn or (units.turn(signal.unit) if signal.unit else _RADIANS)
        if turn is None:
            continue
        change = np.diff(column)
        jumps = np.abs(change[~log.broken]) * (_RADIANS / turn)
        if signal.turn is None:
            if np.any(np.abs(jumps - _RADIANS) < 0.5) and not np.any(
                (jumps > 2) & (np.abs(jumps - _RADIANS) > 2)
            ):
                size = "2 pi" if turn == _RADIANS else f"{turn:g}"
                cautions.append(f"{log.name}: {name!r} jumps by {size}. If it is an angle, name it as one")
            continue
        advice = (
            f"Give a whole turn, as angles={{{name!r}: 360}} (--angle {name}=360), or its unit in the header"
        )
        radians = column * (_RADIANS / turn)
        if name in assumed and (reason := _not_radians(radians, jumps)):
            raise ValueError(
                f"{log.name}: the angle {name!r} has no unit, and is not in radians: it {reason}. {advice}"
            )
        if _too_quick(jumps):
            raise ValueError(
                f"{log.name}: the angle {name!r} jumps by a third of a turn or more from row to row, too far to "
                f"follow. Is a whole turn {turn:g}?"
            )
        if name in assumed and _like_degrees(radians):
            cautions.append(
                f"{log.name}: the angle {name!r} has no unit, and is taken to be in radians, but runs from "
                f"{radians.min():.3g} to {radians.max():.3g} as degrees might. {advice}"
            )
        column[1:] -= turn * np.cumsum(np.rint(change / turn))
    return cautions


def _not_radians(values: Array, jumps: Array) -> str | None:
    span = np.ptp(values)
    if span > _RADIANS + 1 and np.allclose(values, np.rint(values), rtol=0, atol=1e-6):
        return f"takes only whole numbers, from {values.min():.0f} to {values.max():.0f}"
    if span > 4 * _RADIANS and np.any(jumps > 0.9 * span):
        return f"wraps by about {span:.0f}"
    return "jumps too far from row to row" if _too_quick(jumps) else None


def _like_degrees(values: Array) -> bool:
    """A shaft may spin through many turns, but seldom swings over them again and again."""
    span, sparse = np.ptp(values), values[:: 1 + len(values) // 1000]
    return bool(
        span > 4 * _RADIANS and np.abs(values).max() <= 360 and np.abs(np.diff(sparse)).sum() > 7 * span
    )


def _too_quick(jumps: Array) -> bool:
    return bool(np.sum(np.cos(jumps[jumps > 1]) < -0.4) > 0.02 * len(jumps))
