"""What the plotting functions share: axes to draw on, and angles that wrap."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fewtrial.agents.base import Agent
from fewtrial.kernels.jit import Array


def one_axes(ax: Axes | None) -> Axes:
    """The axes given, or those of a new pyplot figure."""
    return stacked_axes(None if ax is None else [ax], 1, 4.5)[0]


def stacked_axes(axes: Sequence[Axes] | None, count: int, height: float = 1.5) -> list[Axes]:
    """The axes given, or so many above each other in a new pyplot figure."""
    if axes is None:
        from matplotlib import pyplot

        size = (7, 0.5 + height * count)
        axes = pyplot.figure(figsize=size, layout="constrained").subplots(count, sharex=True)
    given: list[Any] = list(np.ravel(np.array(axes, object)))
    if len(given) != count:
        raise ValueError(f"This picture needs {count} axes, one for each column, not {len(given)}")
    return given


def wrapped(agent: Agent, observations: Array) -> Array:
    """A copy with the agent's angles in [-pi, pi]."""
    values = observations.copy()
    values[:, agent.angles] = (values[:, agent.angles] + np.pi) % (2 * np.pi) - np.pi
    return values


def broken_at_wraps(path: Array, is_angle: Sequence[bool]) -> Array:
    """A path with a row of NaN wherever an angle wraps, so that no line is drawn across the picture."""
    jumps = ((np.abs(np.diff(path, axis=0)) > np.pi) & is_angle).any(axis=1)
    return np.insert(path, 1 + np.flatnonzero(jumps), np.nan, axis=0)
