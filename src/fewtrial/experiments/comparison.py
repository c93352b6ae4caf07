"""The plot of a sweep."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from fewtrial.experiments.statistics import median_interval
from fewtrial.signals import literal

if TYPE_CHECKING:
    from fewtrial.experiments.results import Run

MAX_TASKS, MAX_LEARNERS = 24, 40
_DASHES = ("-", "--", ":", "-.")


def comparison_figure(groups: Mapping[tuple[str, str], list["Run"]]) -> Figure:
    """A panel for each task and a line for each learner, up to as many as a figure can show."""
    tasks, learners = (list(dict.fromkeys(names)) for names in zip(*groups, strict=True))
    cut = len(tasks) > MAX_TASKS or len(learners) > MAX_LEARNERS
    tasks, learners = tasks[:MAX_TASKS], learners[:MAX_LEARNERS]
    columns = min(3, len(tasks))
    rows = math.ceil(len(tasks) / columns)
    legend_height = 0.22 * math.ceil(len(learners) / columns)
    figure = Figure((1.5 + 4.5 * columns, 3.6 * rows + legend_height), dpi=110, layout="constrained")
    styles = [{"color": f"C{i % 10}", "linestyle": _DASHES[i // 10]} for i in range(len(learners))]
    for number, task in enumerate(tasks, 1):
        axes = figure.add_subplot(rows, columns, number)
        axes.set(
            title=literal(task), xscale="log", xlabel="training steps", ylabel="median return, 95% interval"
        )
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_minor_formatter(NullFormatter())
        for learner, style in zip(learners, styles, strict=True):
            _draw_median(axes, groups[task, learner], style)
        if (threshold := groups[task, learners[0]][0].threshold) is not None:
            axes.axhline(threshold, color="0.5", linewidth=1, linestyle=":")
    handles = [Line2D([], [], **style) for style in styles]  # type: ignore[arg-type]
    figure.legend(handles, map(literal, learners), loc="outside lower center", ncols=columns, frameon=False)
    if cut:
        figure.suptitle(f"The first {len(tasks)} tasks and {len(learners)} agents; the tables have all")
    return figure


def _draw_median(axes: Axes, runs: list["Run"], style: dict[str, str]) -> None:
    curves = [run.curve for run in runs if run.curve]
    if not curves:
        return
    steps = [point["steps"] for point in max(curves, key=len)]
    # A run that stopped once it was solved keeps its last return.
    returns = [[curve[min(i, len(curve) - 1)]["mean_return"] for curve in curves] for i in range(len(steps))]
    median, low, high = np.array([median_interval(values) for values in returns]).T
    axes.plot(steps, median, marker=".", **style)  # type: ignore[arg-type]
    axes.fill_between(steps, low, high, color=style["color"], alpha=0.15, linewidth=0)
    if len(steps) == 1:
        axes.vlines(steps, low, high, color=style["color"])
