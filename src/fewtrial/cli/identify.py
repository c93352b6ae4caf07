"""`fewtrial identify`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import fewtrial as ft
from fewtrial import archive
from fewtrial.cli import columns, flags
from fewtrial.cli.columns import Listed, Logs, Reading
from fewtrial.cli.output import Output

if TYPE_CHECKING:
    from fewtrial.models.comparison import Comparison
    from fewtrial.models.model import Model

_PICTURES = ("png", "svg", "pdf")
Others = Annotated[
    Sequence[Path],
    flags.repeated("--validate", "Another log, along which the model runs freely. Repeatable."),
]


def identify(
    *logs: Logs,
    state: Listed,
    action: Listed,
    period: float | None = None,
    disturbance: Listed = (),
    validate: Others = (),
    start: int | None = None,
    plot: Path | None = None,
    out: Path | None = None,
    seed: int = 0,
    json: flags.Json = False,
    reading: Reading = columns.AS_FOUND,
) -> Output:
    """Find a plant's equations, with their lags and dead times, from logs.

    Args:
        state: The measured columns, such as temp.
        action: The columns that drive them, such as power.
        period: Seconds that a step of the model takes. The default is chosen from the plant's dynamics.
        disturbance: Measured inputs that a controller could not move.
        start: The rows of each unbroken run that a free run starts from. The default is 50, or fewer for a
            model of a short record.
        plot: Draw the free run over the measurements, of --validate or else of the logs, as PNG, SVG or PDF.
        out: Where to save the model, for ft.load.
        seed: Fixes all randomness.
    """
    files = columns.require_logs(logs)
    flags.require_distinct(out, *logs, *validate, plot)
    flags.require_distinct(plot, *logs, *validate)
    if plot is not None and plot.suffix[1:].lower() not in _PICTURES:
        raise ValueError(f"--plot takes a name that ends in .png, .svg or .pdf, not {plot}")
    for path in filter(None, (out, plot)):
        archive.check_writable(path)
    for path in validate:
        path.stat()  # a mistyped name is told before the work
    model = ft.identify(
        files,
        state=columns.items(state),
        action=columns.items(action),
        period=period,
        disturbances=columns.items(disturbance),
        angles=reading.angles(),
        seed=seed,
        **reading.options(),
    )
    data, lines = _described(model)
    lines = [*columns.chosen_period(period, model.period), *lines]
    data |= {"period_chosen": period is None, "validation": None, "plot": plot, "out": out}
    if out is not None:
        model.save(out)
    try:
        if validate or plot:
            rows = max(1, min(50, model.steps // 10)) if start is None else start
            comparison = model.score(list(validate) or files, start=rows, **reading.options())
        if validate:
            data["validation"] = {"logs": validate, "rms": comparison.rms, "fit": comparison.fit}
            lines.append(f"On {', '.join(map(str, validate))}: {comparison}")
        if plot is not None:
            _draw(comparison, plot)
            lines.append(f"Wrote {plot}.")
    except Exception as error:
        if out is not None:
            error.add_note(f"The model was saved to {out}.")
        raise
    return Output(data, "\n".join(lines if out is None else [*lines, f"Saved {out}."]))


def _described(model: "Model") -> tuple[dict[str, Any], list[str]]:
    from fewtrial.fitting.report import error_table, held_out_errors

    errors, equations = held_out_errors(model), model.equations()
    data = {"period": model.period, "steps": model.steps, "equations": equations, "model_error": errors}
    table = error_table(errors, model.period) or ["The logs have no unbroken stretch to hold out."]
    return data, [equations, "", *table]


def _draw(comparison: "Comparison", path: Path) -> None:
    from matplotlib.figure import Figure

    panels = len(comparison.signals.columns("measured"))
    figure = Figure((8, 1 + 2.2 * panels), layout="constrained")
    comparison.plot(figure.subplots(panels, sharex=True, squeeze=False)[:, 0])
    with archive.replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=150)
