"""Angles: making them continuous, and noticing columns that turn otherwise than declared."""

import numpy as np

from fewtrial.logs.columns import Columns
from fewtrial.logs.sampling.segments import Rows
from fewtrial.signals import Signals


def unwrap(log: Rows, signals: Signals, columns: Columns) -> list[str]:
    """Make each angle continuous, in place. Returns warnings."""
    cautions = []
    for j, (name, signal) in enumerate(zip(columns.observed, signals.observations, strict=True)):
        change = np.diff(log.state[:, j])
        jumps = np.abs(change[~log.broken])
        if turn := signal.turn:
            if np.sum(np.cos(jumps * (2 * np.pi / turn)) < -0.4) > 0.02 * len(jumps) or (
                turn == 2 * np.pi and np.any(np.abs(jumps - 360) < 20)
            ):
                raise ValueError(f"{log.name}: the angle {name!r} jumps too far to be in radians; convert it")
            log.state[1:, j] -= turn * np.cumsum(np.rint(change / turn))
        elif np.any(np.abs(jumps - 2 * np.pi) < 0.5) and not np.any(
            (jumps > 2) & (np.abs(jumps - 2 * np.pi) > 2)
        ):
            cautions.append(f"{log.name}: {name!r} jumps by 2 pi. If it is an angle, name it as one")
    return cautions
