"""The README's picture: return against steps, and against CPU time, for the Planner and its peers."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from benchmarks.control_runs import LABELS, TASKS, to_solve

# Okabe and Ito's colours, which stay distinct for colour-blind readers.
COLORS = {
    "planner": "#d55e00",
    "sb3-ppo": "#0072b2",
    "sb3-sac": "#56b4e9",
    "sb3-dqn": "#3b3b6d",
    "rejax-ppo": "#009e73",
    "rltools-sac": "#7a7a7a",
    "sbx-droq": "#cc79a7",
}
MEASURES = {
    "steps": ("steps on the plant", EngFormatter(sep="")),
    "cpu_seconds": ("CPU seconds", FuncFormatter(lambda value, _: f"{value:g}")),
}
LOWEST_SHOWN = {"LunarLander-v3": -600, "MountainCarContinuous-v0": -45}


def _by_checkpoint(runs, measure):
    """(runs, checkpoints). A run that stopped once it was solved keeps its last value."""
    curves = [[point[measure] for point in run["curve"]] for run in runs]
    return np.array([np.pad(curve, (0, max(map(len, curves)) - len(curve)), "edge") for curve in curves])


def _draw_learner(axes, learner, runs, threshold, measure):
    """Returns the median cost of solving."""
    ours, cost = learner == "planner", np.median(to_solve(runs, threshold, measure))
    x = np.median(_by_checkpoint(runs, measure), axis=0)
    low, median, high = np.percentile(_by_checkpoint(runs, "mean_return"), [25, 50, 75], axis=0)
    shown = (x > 1e-3) & (ours | (x <= cost))
    style = {"color": COLORS[learner], "zorder": 4 if ours else 3}
    axes.fill_between(x[shown], low[shown], high[shown], alpha=0.14, linewidth=0, **style)
    axes.plot(x[shown], median[shown], linewidth=2.6 if ours else 1.5, solid_capstyle="round", **style)
    if np.isfinite(cost):
        height = np.interp(np.log(cost), np.log(np.maximum(x, 1e-4)), median)
        style["zorder"] += 2
        axes.plot(cost, height, "o", markersize=9 if ours else 7, markeredgecolor="white", **style)
    return cost


def _cost_text(cost, measure):
    if not np.isfinite(cost):
        return "unsolved"
    if measure == "steps":
        return f"{cost:,.0f}" if cost < 10_000 else f"{cost / 1000:g}k"
    return f"{float(f'{cost:.2g}'):g} s"


def _caption(axes, costs, measure):
    """The Planner's cost at the left, and the best peer's at the right."""
    best = min((learner for learner in costs if learner != "planner"), key=costs.get)
    for learner, side in (("planner", "left"), (best, "right")):
        axes.text(
            0.03 if side == "left" else 1.0,
            1.0,
            _cost_text(costs[learner], measure),
            transform=axes.transAxes,
            horizontalalignment=side,
            verticalalignment="top",
            color=COLORS[learner],
            fontsize=12,
            fontweight="bold",
        )


def _draw_panel(axes, name, learners, measure):
    threshold, (label, formatter) = TASKS[name].threshold, MEASURES[measure]
    axes.set_xscale("log")
    axes.axhline(threshold, color="0.55", linewidth=0.9, linestyle=(0, (3, 3)))
    costs = {each: _draw_learner(axes, each, runs, threshold, measure) for each, runs in learners.items()}
    _caption(axes, costs, measure)
    axes.margins(x=0.07)
    axes.set_xlabel(label, color="0.3")
    axes.xaxis.set(major_locator=LogLocator(numticks=5), minor_locator=NullLocator())
    axes.xaxis.set_major_formatter(formatter)
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color("0.7")
    axes.tick_params(color="0.7", labelcolor="0.3", length=3)


def draw(results):
    """`results[task][learner]` is a list of runs."""
    figure = Figure((13.5, 6.4), dpi=120, layout="constrained")
    figure.get_layout_engine().set(h_pad=0.09, hspace=0.04)
    grid = figure.subplots(len(MEASURES), len(results), sharey="col")
    for column, (name, learners) in zip(grid.T, results.items(), strict=True):
        for axes, measure in zip(column, MEASURES, strict=True):
            _draw_panel(axes, name, learners, measure)
        low, high = column[0].get_ylim()
        low, high = max(low, LOWEST_SHOWN.get(name, low)), max(high, TASKS[name].threshold)
        column[0].set_ylim(low, high + 0.16 * (high - low))
        column[0].set_title(name.partition("-")[0].replace("Continuous", " (cont.)"), fontsize=13, pad=8)
    for axes in grid[:, 0]:
        axes.set_ylabel("return", color="0.3")
    lines = [Line2D([], [], color=COLORS[each], linewidth=3.5 if each == "planner" else 2) for each in COLORS]
    names = ["fewtrial Planner" if each == "planner" else LABELS[each] for each in COLORS]
    figure.legend(lines, names, loc="outside upper center", ncols=len(names), frameon=False, fontsize=12)
    ours, theirs, *_ = map(len, next(iter(results.values())).values())
    figure.supxlabel(
        f"Medians and quartiles of {ours} seeds (peers: {theirs}). A dot marks where the dashed threshold is "
        "reached; the figures are the Planner's and the best peer's. One core, compiling excluded.",
        fontsize=10,
        color="0.35",
    )
    return figure
