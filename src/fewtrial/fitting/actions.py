"""The action space of a fitted agent, from the actions in its logs."""

from collections.abc import Mapping, Sequence

import numpy as np
from gymnasium import spaces

from fewtrial.agents.planner.aim import Limit
from fewtrial.kernels.compiler.jit import Array

_FEW_LEVELS = 5


def continuous(logged: Array, names: Sequence[str], limits: Mapping[str, Limit]) -> spaces.Box:
    """An end that has no limit is that of the `logged` range, (entries, 2)."""
    given = np.array([limits.get(name, (None, None)) for name in names], float)
    low, high = np.where(np.isnan(given), logged, given).T
    for i in np.flatnonzero((low >= high) & ~np.isnan(given).all(axis=1)).tolist():
        raise ValueError(
            f"The limit of {names[i]!r} leaves nothing of its range in the logs, {logged[i, 0]:g} to "
            f"{logged[i, 1]:g}. Give both of its limits"
        )
    return spaces.Box(low, high, dtype=np.float64)


def discrete(applied: Array, names: Sequence[str]) -> spaces.Discrete | spaces.MultiDiscrete:
    for name, column in zip(names, applied.T, strict=True):
        if not _are_successive(levels := np.unique(column)):
            shown = ", ".join(f"{level:g}" for level in levels[:_FEW_LEVELS])
            raise ValueError(
                f"A discrete action takes successive whole numbers, such as 0 and 1, but {name!r} takes "
                + shown
                + " and more" * (len(levels) > _FEW_LEVELS)
            )
    start, counts = applied.min(axis=0).astype(int), np.ptp(applied, axis=0).astype(int) + 1
    if len(names) == 1:
        return spaces.Discrete(counts[0], start=start[0])
    return spaces.MultiDiscrete(counts, start=start)


def switch_warnings(applied: Array, names: Sequence[str]) -> list[str]:
    """For each action that is taken as continuous, but was logged like a switch."""
    return [
        f"The action {name!r} was only ever a whole number from {levels[0]:g} to {levels[-1]:g}, but the "
        "controller will also use fractions. If the plant takes none, fit it as discrete"
        for name, levels in zip(names, map(np.unique, applied.T), strict=True)
        if len(levels) <= _FEW_LEVELS and _are_successive(levels)
    ]


def _are_successive(levels: Array) -> bool:
    return np.array_equal(levels, np.round(levels[0]) + np.arange(len(levels)))
