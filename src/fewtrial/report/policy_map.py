"""A map of the policy over two observations, with what the agent has stored drawn on top."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import BoundaryNorm, LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from PIL import Image, ImageDraw

from fewtrial.agents.base import Agent
from fewtrial.kernels.compiler.jit import Array
from fewtrial.options import whole
from fewtrial.report import knowledge
from fewtrial.report.film import Film
from fewtrial.report.plane import Plane
from fewtrial.report.plots import legend_above, one_axes
from fewtrial.report.recording import Recording
from fewtrial.signals import literal

_CELLS = 80
_MAX_POINTS, _MAX_ELLIPSES, _MAX_FRAMES = 3000, 400, 100
_COLOURS = LinearSegmentedColormap.from_list("action", colormaps["RdBu_r"](np.linspace(0.27, 0.73, 9)))


def plot_policy(
    agent: Agent,
    recording: Recording | None = None,
    columns: Sequence[int | str] | None = None,
    *,
    action: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Colour the best known action over two observations, with the agent's instances and its mixture.

    The other observations are held at their values in a typical step.

    Args:
        recording: An episode to draw on top. It also supplies the names of the axes.
        columns: Two numbers or names. The default is the pair on which the action depends most.
        action: Which entry of the action to show.
    """
    action = whole("action", action, 0, agent.actions.size - 1)
    return draw_map(Plane(agent, recording, columns), action, one_axes(ax))


def draw_map(plane: Plane, action: int, ax: Axes) -> Axes:
    components = _projected_components(plane)
    seen = np.vstack(
        [plane.path[:, plane.pair], plane.instances[:, plane.pair], *(mean for mean, _ in components)]
    )
    x, y = (_axis(values) for values in seen.T)
    grid = np.tile(np.r_[plane.held, 0.0], (_CELLS**2, 1))
    grid[:, plane.pair] = np.column_stack([each.ravel() for each in np.meshgrid(x, y)])
    chosen = plane.actions(grid)[:, action].reshape(_CELLS, _CELLS)

    actions = plane.agent.actions
    low, high = actions.low[action], actions.high[action]
    levels = np.arange(low, high + 1) if actions.categorical and 0 < high - low < 16 else None
    norm = Normalize(low, high) if levels is None else BoundaryNorm(np.r_[levels, high + 1] - 0.5, _COLOURS.N)
    mesh = ax.pcolormesh(x, y, chosen, cmap=_COLOURS, norm=norm, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label=literal(plane.signals.actions[action].label), ticks=levels)

    points = plane.instances[:: 1 + len(plane.instances) // _MAX_POINTS, plane.pair]
    if len(points):
        ax.plot(*points.T, ".", markersize=3, markeredgewidth=0, color="0.15", alpha=0.6, label="instances")
    _draw_ellipses(components, ax)
    if len(plane.path):
        ax.plot(*plane.line().T, color="#117733", linewidth=1.3, label="episode")
    horizontal, vertical = (literal(plane.names[j]) for j in plane.pair)
    ax.set(xlabel=horizontal, ylabel=vertical, xlim=x[[0, -1]], ylim=y[[0, -1]])
    legend_above(ax, markerscale=2, columnspacing=0.8, handlelength=1.2)
    return ax


def moving_dot(plane: Plane) -> Film:
    """For a plant that does not draw itself: its episode as a dot that moves in the plane."""
    figure = Figure((5.2, 3.6), dpi=100, layout="constrained")
    canvas, ax = FigureCanvasAgg(figure), figure.subplots()
    ax.plot(*plane.line().T, color="0.75")
    ax.set(xlabel=literal(plane.names[plane.pair[0]]), ylabel=literal(plane.names[plane.pair[1]]))
    canvas.draw()
    background = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")

    def frame(x: float, y: float) -> Array:
        image = background.copy()
        ImageDraw.Draw(image).ellipse((x - 6, image.height - y - 6, x + 6, image.height - y + 6), "#ee7733")
        return np.asarray(image)

    film = Film(1 / min(plane.signals.period or 0.04, 0.1), _MAX_FRAMES)
    for x, y in ax.transData.transform(plane.path[:, plane.pair]):
        film.offer(partial(frame, x, y))
    return film


def _axis(values: Array) -> Array:
    known = values[np.isfinite(values)]
    low, high = (known.min(), known.max()) if len(known) else (0.0, 0.0)
    margin = 0.05 * (high - low) or 0.05 * abs(low) or 1.0
    return np.linspace(low - margin, high + margin, _CELLS)


def _projected_components(plane: Plane) -> list[tuple[Array, Array]]:
    """Each component's mean and covariance in the plane, through points one deviation along its axes.

    That is exact for plain columns, and stays bounded for an angle whose component goes all the way round.
    """
    found, components = [], knowledge.components(plane.agent)
    for mean, covariance in components[:: 1 + len(components) // _MAX_ELLIPSES]:
        axes = np.linalg.cholesky(covariance).T
        centre, around = plane.of_features(mean[None]), plane.of_features(mean + np.vstack([axes, -axes]))
        offsets = plane.difference(around, centre)[:, plane.pair]
        if np.isfinite(offsets).all():
            found.append((centre[0, plane.pair], offsets.T @ offsets / 2))
    return found


def _draw_ellipses(components: list[tuple[Array, Array]], ax: Axes) -> None:
    for number, (mean, covariance) in enumerate(components):
        variances, directions = np.linalg.eigh(covariance)
        width, height = 2 * np.sqrt(np.maximum(variances, 0))
        ellipse = Ellipse(tuple(mean), width, height, angle=np.degrees(np.arctan2(*directions[::-1, 0])))
        ellipse.set(fill=False, edgecolor="0.1", alpha=0.9 if len(components) < 30 else 0.3)
        ax.add_patch(ellipse).set_label(None if number else "components, 1 s.d.")
