"""A map of the policy over two observations, with what the agent has stored drawn on top."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, LinearSegmentedColormap, Normalize
from matplotlib.patches import Ellipse

from fewtrial.agents.base import Agent
from fewtrial.kernels.jit import Array
from fewtrial.options import whole
from fewtrial.report import knowledge
from fewtrial.report.canvas import broken_at_wraps, one_axes, wrapped
from fewtrial.report.labels import Labels, literal
from fewtrial.report.recording import Recording, observation_from

_CELLS = 72
_MAX_POINTS = 3000
_MAX_ELLIPSES = 400
_PROBES = 100
_COLOURS = LinearSegmentedColormap.from_list("action", colormaps["RdBu_r"](np.linspace(0.2, 0.8, 9)))


class Plane(NamedTuple):
    """Two columns, and where the others are held. A lone observation is paired with its own change."""

    columns: list[int]
    names: list[str]
    held: Array
    seen: Array  # (count, 2): the points that the map should cover
    path: Array  # (steps, 2): the recording, if there is one


def mappable(agent: Agent) -> list[int]:
    """The columns that are numbers, rather than one value of a category."""
    return [j for j, name in enumerate(agent.observations.names) if not re.search(r"=-?\d+$", name)]


def choose_plane(agent: Agent, recording: Recording | None, columns: Sequence[int | str] | None) -> Plane:
    labels, size = recording.labels if recording else Labels.of(agent), agent.observations.size
    episode = wrapped(agent, recording.observations) if recording else np.zeros((0, size))
    change = wrapped(agent, np.diff(episode, axis=0, prepend=episode[:1]))[:, :1]
    path = np.hstack([episode, change])
    seen = np.vstack([path, knowledge.instances(agent)])
    if len(seen) == 0:
        raise ValueError("This agent stores no instances to set the map's range by; pass a recording")
    numeric = mappable(agent)
    if columns is not None:
        pair = [labels.column(each) for each in columns]
        if len(pair) != 2 or pair[0] == pair[1] or not set(pair) <= set(numeric):
            raise ValueError(f"A map needs two different columns that hold numbers, not {list(columns)}")
    elif size == 1 and numeric:
        pair = [0, 1]
    elif len(numeric) < 2:
        raise ValueError("A map needs two observation columns that hold numbers")
    else:
        pair = _most_telling(agent, seen[:, :size], numeric)
    names = [*labels.observations, f"change in one step of {labels.observations[0]}"]
    held = _typical(episode if recording else seen[:, :size])
    return Plane(pair, [names[j] for j in pair], held, seen[:, pair], path[:, pair])


def _typical(rows: Array) -> Array:
    """The row nearest to the median. Being a real observation, it keeps a cosine and its sine consistent."""
    distances = np.abs(rows - np.median(rows, axis=0)) / (rows.std(axis=0) + 1e-300)
    return rows[distances.sum(axis=1).argmin()]


def _actions(agent: Agent, rows: Array, change: Array | None = None) -> Array:
    """The action for each row, after two steps of the given change, or else as an episode's first."""
    controller, actions = agent.controller(), []
    for i, row in enumerate(rows):
        controller.reset()
        for past in (row,) if change is None else (row - 2 * change[i], row - change[i], row):
            action = controller.act(observation_from(agent, past))
        actions.append(np.ravel(action))
    return np.array(actions, float)


def _most_telling(agent: Agent, rows: Array, numeric: list[int]) -> list[int]:
    """The two columns whose shuffling changes the action most."""
    rng = np.random.default_rng(0)
    probes, others = rows[rng.integers(len(rows), size=(2, _PROBES))]
    usual, span = _actions(agent, probes), agent.actions.high - agent.actions.low + 1e-300
    effects = [
        (
            np.abs(_actions(agent, np.where(np.arange(rows.shape[1]) == j, others, probes)) - usual) / span
        ).mean()
        for j in numeric
    ]
    return sorted(numeric[i] for i in np.argsort(-np.array(effects), kind="stable")[:2])


def plot_policy(
    agent: Agent,
    recording: Recording | None = None,
    columns: Sequence[int | str] | None = None,
    *,
    action: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Colour the best known action over two observations, with the agent's instances and its mixture.

    The other observations are held at their values in a typical step of the recording.

    Args:
        recording: An episode to draw on top. It also supplies the names of the axes.
        columns: Two numbers or names. The default is the pair on which the action depends most.
        action: Which entry of the action to show.
    """
    plane, ax = choose_plane(agent, recording, columns), one_axes(ax)
    action = whole("action", action, 0, agent.actions.size - 1)
    x, y = (_axis(values) for values in plane.seen.T)
    grid = np.tile(np.r_[plane.held, 0.0], (_CELLS**2, 1))
    grid[:, plane.columns] = np.column_stack([each.ravel() for each in np.meshgrid(x, y)])
    chosen = _actions(agent, grid[:, :-1], grid[:, -1] if len(plane.held) == 1 else None)[:, action]

    low, high = agent.actions.low[action], agent.actions.high[action]
    levels = np.arange(low, high + 1) if agent.actions.categorical and 0 < high - low < 16 else None
    norm = Normalize(low, high) if levels is None else BoundaryNorm(np.r_[levels, high + 1] - 0.5, _COLOURS.N)
    mesh = ax.pcolormesh(x, y, chosen.reshape(_CELLS, _CELLS), cmap=_COLOURS, norm=norm, rasterized=True)
    labels = recording.labels if recording else Labels.of(agent)
    ax.figure.colorbar(mesh, ax=ax, label=literal(labels.actions[action]), ticks=levels)
    _draw_knowledge(agent, plane.columns, ax)
    if recording:
        path = broken_at_wraps(plane.path, [j in agent.angles for j in plane.columns])
        ax.plot(*path.T, color="#117733", linewidth=1.2, label="episode")
    ax.set(xlabel=literal(plane.names[0]), ylabel=literal(plane.names[1]), xlim=x[[0, -1]], ylim=y[[0, -1]])
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, markerscale=3)
    return ax


def _axis(values: Array) -> Array:
    known = values[np.isfinite(values)]
    low, high = (known.min(), known.max()) if len(known) else (0.0, 0.0)
    margin = 0.05 * (high - low) or 0.05 * abs(low) or 1.0
    return np.linspace(low - margin, high + margin, _CELLS)


def _draw_knowledge(agent: Agent, pair: list[int], ax: Axes) -> None:
    points = knowledge.instances(agent)[:, pair]
    if len(points):
        shown = points[:: 1 + len(points) // _MAX_POINTS]
        ax.scatter(*shown.T, s=3, color="0.15", alpha=0.5, linewidths=0, label="stored instances")
    components = knowledge.components(agent)
    style: dict[str, Any] = {"fill": False, "color": "0.1", "alpha": 0.9 if len(components) < 30 else 0.3}
    for number, (mean, covariance) in enumerate(components[:: 1 + len(components) // _MAX_ELLIPSES]):
        block = covariance[np.ix_(pair, pair)]
        if np.isfinite(block).all():
            variances, directions = np.linalg.eigh(block)
            width, height = 2 * np.sqrt(np.maximum(variances, 0))
            angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
            label = None if number else "components, 1 s.d."
            ax.add_patch(Ellipse(tuple(mean[pair]), width, height, angle=angle, label=label, **style))
