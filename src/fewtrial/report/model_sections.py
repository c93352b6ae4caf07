"""The page's sections on a model: its equations, and how it predicts data that it was not fitted to."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.model import Model
from fewtrial.report import plots
from fewtrial.report.labels import time_label
from fewtrial.report.section import MAX_OBSERVATIONS, Section, stacked


def model_sections(model: Model) -> Iterator[Section]:
    lines = model.equations().replace("\n    ", " ").splitlines()  # the browser wraps them to its own width
    yield Section("The equations", f"Found from {model.steps:,} steps.", listing=lines)
    title, evidence = "Prediction on held-out data", model.evidence
    if model.flexible and model.flexible.errors.size:
        yield _beside_networks(model, title, model.by_column(model.flexible.errors))
        return
    if evidence is None:
        yield Section(title, "There is too little unbroken data to hold any out, so the model is unchecked.")
        return
    shown = model.signals.columns("measured")[:MAX_OBSERVATIONS]
    measured, predicted = map(model.observations, (evidence.measured, evidence.predicted))
    draw = partial(_draw, model, measured, predicted, shown)
    # The first octave of steps ahead is one step, and the last is as far as any run went.
    errors, motion = model.by_column(evidence.by_octave)
    far = f"{2 ** (len(errors) - 1):,} or more steps ahead"
    rows = [
        [
            model.signals.observations[j].label,
            *(f"{each[j]:.2g}" for each in (errors[0], errors[-1], motion[-1])),
        ]
        for j in shown
    ]
    yield Section(
        title,
        "The model was fitted without this stretch, and ran through it from the actions alone. "
        "It is the held-out stretch in which the plant moves most; the table covers them all.",
        [stacked(len(shown), draw, 1.15 if len(shown) > 2 else 1.7)],
        [[["Root-mean-square error", "1 step ahead", far, "Of expecting no change, that far"], *rows]],
    )


def _beside_networks(model: Model, title: str, errors: Array) -> Section:
    rows = [
        [model.signals.observations[j].label, *(f"{each:.2g}" for each in errors[:, j])]
        for j in model.signals.columns("measured")
    ]
    text = "One step ahead, on each batch of new steps before it was learned from. The better part is the one in use."
    return Section(
        title, text, tables=[[["Mean error", "Networks", "Equations", "Of expecting no change"], *rows]]
    )


def _draw(model: Model, measured: Array, predicted: Array, shown: list[int], axes: Sequence[Axes]) -> None:
    truth, times = model.embedding.unwrapped(measured), np.arange(1, len(measured) + 1) * (model.period or 1)
    nearest = truth + model.embedding.difference(predicted, measured)
    for ax, j in zip(axes, shown, strict=True):
        ax.plot(times, truth[:, j], ".", color="C0", markersize=4, label="measured")
        ax.plot(times, nearest[:, j], color="C1", label="predicted")
    plots.legend_above(axes[0])
    plots.labelled(axes, [model.signals.observations[j].label for j in shown], time_label(model.signals))
