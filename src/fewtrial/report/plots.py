"""Pictures over time: learning, one episode, and the model against the truth.

Each function draws on the axes that it is given, or else on a new pyplot figure, and returns them.
"""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fewtrial.agents.base import Agent
from fewtrial.agents.planner.agent import Planner
from fewtrial.models.angles import Embedding
from fewtrial.options import whole
from fewtrial.report.labels import time_label
from fewtrial.report.recording import Recording, logged, observation_from
from fewtrial.signals import Signals, labels, literal

PREDICTED_STEPS = 40
_MAX_DOTS = 5000


def plot_learning_curve(agent: Agent, ax: Axes | None = None) -> Axes:
    """The return of each training episode, exploration included, against the steps taken so far.

    Where every episode that failed has the same return, as in balancing, their lengths are drawn instead.
    """
    ax, ended = one_axes(ax), agent.terminations
    by_length = np.ptp(agent.lengths[ended]) > 0 == np.ptp(agent.returns[ended]) if ended.any() else False
    steps, values = np.cumsum(agent.lengths), agent.lengths if by_length else agent.returns
    every = 1 + len(values) // _MAX_DOTS
    if len(values) < 30:
        ax.plot(steps, values, "o-", markersize=4)
    else:
        window = max(10, len(values) // 50)
        smooth = np.convolve(values, np.ones(window) / window, "valid")
        ax.plot(steps[::every], values[::every], ".", color="C0", alpha=0.4, label="episode")
        ax.plot(steps[window - 1 :: every], smooth[::every], color="C1", label=f"mean of the last {window}")
        ax.legend(frameon=False)
    ax.set(
        xlabel="training steps", ylabel="episode length (steps)" if by_length else "return", xlim=(0, None)
    )
    return ax


def plot_episode(
    recording: Recording, columns: Sequence[int | str] | None = None, *, axes: Sequence[Axes] | None = None
) -> list[Axes]:
    """Observations and then actions over time, one to each of `axes`.

    Args:
        columns: The numbers or names of the observations to show. The default is all.
    """
    signals, times = recording.signals, recording.times
    shown = _shown(signals, columns)
    axes = _stacked_axes(axes, len(shown) + len(signals.actions))
    for ax, j in zip(axes, shown, strict=False):
        ax.plot(times, recording.observations[:, j], color="C0", linewidth=1.2)
    for ax, values in zip(axes[len(shown) :], recording.actions.T, strict=True):
        ax.step(times, np.r_[values, values[-1]], where="post", color="C1", linewidth=1)
    return labelled(
        axes, [*(signals.observations[j].label for j in shown), *labels(signals.actions)], time_label(signals)
    )


def plot_prediction(
    agent: Planner,
    recording: Recording | None = None,
    columns: Sequence[int | str] | None = None,
    *,
    steps: int = PREDICTED_STEPS,
    axes: Sequence[Axes] | None = None,
) -> list[Axes]:
    """What the model predicts from a recording's start and actions alone, against what happened.

    The band is two standard deviations either way. Without a recording, the stored experience supplies one.
    """
    if not isinstance(agent, Planner):
        raise TypeError(f"Only a Planner has a model to predict with, not {type(agent).__name__}")
    recording = recording or logged(agent, whole("steps", steps, 1))
    signals, actions = recording.signals, recording.actions[: whole("steps", steps, 1)]
    truth, times = recording.observations[: len(actions) + 1], recording.times[: len(actions) + 1]
    predicted = agent.simulate(
        observation_from(agent, truth[0]), [agent.actions.read(row) for row in actions]
    )
    mean, band = np.vstack([truth[0], predicted.mean]), 2 * np.vstack([0 * truth[0], predicted.std])
    mean, truth = map(Embedding(agent.signals).unwrapped, (mean, truth))
    shown = _shown(signals, columns)
    axes = _stacked_axes(axes, len(shown))
    for ax, j in zip(axes, shown, strict=True):
        ax.fill_between(times, (mean - band)[:, j], (mean + band)[:, j], color="C1", alpha=0.25, linewidth=0)
        ax.plot(times, mean[:, j], color="C1", label="predicted, with 2 s.d.")
        ax.plot(times, truth[:, j], ".", color="C0", markersize=4, label="measured")
    legend_above(axes[0])
    return labelled(axes, [signals.observations[j].label for j in shown], time_label(signals))


def one_axes(ax: Axes | None) -> Axes:
    """The axes given, or those of a new pyplot figure."""
    return _stacked_axes(None if ax is None else [ax], 1, 4.5)[0]


def _stacked_axes(axes: Sequence[Axes] | None, count: int, height: float = 1.5) -> list[Axes]:
    """The axes given, or so many above each other in a new pyplot figure."""
    if axes is None:
        from matplotlib import pyplot

        size = (7, 0.5 + height * count)
        axes = pyplot.figure(figsize=size, layout="constrained").subplots(count, sharex=True)
    given: list[Any] = list(np.ravel(np.array(axes, object)))
    if len(given) != count:
        raise ValueError(f"This picture needs {count} axes, one for each column, not {len(given)}")
    return given


def _shown(signals: Signals, columns: Sequence[Any] | None) -> list[int]:
    return [
        signals.column(each) for each in (range(len(signals.observations)) if columns is None else columns)
    ]


def legend_above(ax: Axes, **style: Any) -> None:
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, **style)


def labelled(axes: Sequence[Axes], names: Sequence[str], time: str) -> list[Axes]:
    for ax, name in zip(axes, names, strict=True):
        ax.set_ylabel(literal(textwrap.fill(name, 14, max_lines=3, placeholder="...")))
    axes[-1].set_xlabel(time)
    return list(axes)
