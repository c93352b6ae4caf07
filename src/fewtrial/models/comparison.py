"""A model's free run beside the measurements of a log."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.angles import Embedding
from fewtrial.models.record import Record
from fewtrial.models.running import Runner, predicted_rows
from fewtrial.options import one_of, whole
from fewtrial.signals import Signals, literal

if TYPE_CHECKING:
    from fewtrial.logs.sampling.resampling import Steps
    from fewtrial.models.model import Model

_READING = ("time", "time_unit", "time_format", "decimal", "header", "episode", "failure")


@dataclass(frozen=True, eq=False)
class Comparison:
    """Rows of observations in the model's units. `predicted` is NaN in the rows that start each run."""

    signals: Signals
    measured: Array
    predicted: Array

    @property
    def rms(self) -> dict[str, float]:
        """The root-mean-square error of each measurement."""
        errors = Embedding(self.signals).difference(self.predicted, self.measured)
        sizes = np.sqrt(np.nanmean(errors**2, axis=0))
        return {self.signals.observations[j].name: float(sizes[j]) for j in self.signals.columns("measured")}

    @property
    def fit(self) -> dict[str, float]:
        """1 less the error over the measurement's standard deviation: 1 is exact, and 0 no better than the mean."""
        compared = self.measured[np.isfinite(self.predicted[:, 0])]
        spreads = compared.std(axis=0)[self.signals.columns("measured")]
        return {
            name: 1 - error / (spread or np.nan)
            for (name, error), spread in zip(self.rms.items(), spreads.tolist(), strict=True)
        }

    def __str__(self) -> str:
        units = {each.name: each.unit for each in self.signals.observations}
        fits = {name: f" (fit {fit:.0%})" * bool(np.isfinite(fit)) for name, fit in self.fit.items()}
        parts = [
            f"{name} {error:.3g} {units[name]}".rstrip() + fits[name] for name, error in self.rms.items()
        ]
        return f"Free-run error over {np.isfinite(self.predicted[:, 0]).sum():,} steps: {', '.join(parts)}."

    def plot(self, axes: Any = None) -> Any:
        """One panel for each measurement. Returns Matplotlib's axes."""
        columns, period = self.signals.columns("measured"), self.signals.period
        if axes is None:
            from matplotlib import pyplot

            axes = pyplot.subplots(len(columns), sharex=True, squeeze=False, layout="constrained")[1][:, 0]
        times = np.arange(len(self.measured)) * (period or 1)
        nearest = self.measured + Embedding(self.signals).difference(self.predicted, self.measured)
        for ax, j in zip(axes, columns, strict=False):
            ax.plot(times, self.measured[:, j], color="0.55", linewidth=1, label="measured")
            ax.plot(times, nearest[:, j], color="C0", linewidth=1.2, label="model, in free run")
            ax.set_ylabel(literal(self.signals.observations[j].label))
        axes[0].legend(frameon=False)
        axes[-1].set_xlabel("time (s)" if period else "step")
        return axes


def record_of(steps: "Steps") -> Record:
    """The observations and actions of logs."""
    return Record.of_steps(steps.state, steps.action, steps.following, np.diff(steps.position) == 1)


def compare(model: "Model", logs: Any, start: int, options: dict[str, Any]) -> Comparison:
    from fewtrial.logs.columns import Columns
    from fewtrial.logs.record import load

    for name in options:
        one_of("option for reading logs", name, _READING)
    signals, embedding, start = model.signals, model.embedding, whole("start", start, 1)
    order = signals.columns("measured") + signals.columns("disturbance")
    state, disturbances = (
        [signals.observations[j].name for j in signals.columns(role)] for role in ("measured", "disturbance")
    )
    angles = {each.name: each.turn for each in signals.observations if each.turn and not each.unit}
    columns = Columns.checked(
        state, [each.name for each in signals.actions], disturbances=disturbances, angles=angles, **options
    )
    columns = replace(
        columns, units={each.name: each.unit for each in signals.observations + signals.actions if each.unit}
    )
    logged = record_of(load(logs, columns, signals.period, smoothing=0).steps)
    rows = np.zeros((len(logged), len(signals.observations)))
    rows[:, order] = logged.measured
    record = model.standardised(Record(embedding.features(rows), logged.inputs, logged.bounds))
    lengths = record.left * (record.age == start - 1)
    if not lengths.any():
        raise ValueError(
            f"No unbroken run of the logs is longer than the {start} rows that start the model; give a smaller start"
        )
    predicted = np.full(rows.shape, np.nan)
    predicted[predicted_rows(lengths)[0]] = model.observations(
        Runner(model.dynamics, record).paths(lengths)[..., 0]
    )
    return Comparison(signals, rows, predicted)
