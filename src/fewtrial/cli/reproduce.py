"""`fewtrial reproduce`."""

import importlib
from pathlib import Path

from fewtrial import archive
from fewtrial.cli import flags
from fewtrial.cli.output import Output
from fewtrial.experiments import papers
from fewtrial.experiments.runner import Runner
from fewtrial.options import one_of, whole

EXPERIMENTS = ("table1", "table2", "pendulum")  # modules of experiments/papers


def reproduce(
    name: str,
    /,
    *,
    runs: int | None = None,
    seed: int = 0,
    out: Path | None = None,
    store: Path | None = None,
    workers: flags.Workers = None,
    dask: flags.Dask = None,
    json: flags.Json = False,
) -> Output:
    """Rerun an experiment of the papers, and print our results beside theirs.

    Args:
        name: table1, table2 or pendulum.
        runs: How many runs for each figure. The default is 100 for the tables and 10 for the pendulum.
        seed: The number of the first run, from which its seeds follow.
        out: Where to draw the picture, as PNG, SVG or PDF. The default is NAME.png, numbered if that exists.
        store: A file that keeps each finished run, so that the same command resumes.
    """
    module = importlib.import_module(f"{papers.__name__}.{one_of('experiment', name, EXPERIMENTS)}")
    options = {"seed": whole("--seed", seed)} | (
        {} if runs is None else {"runs": whole("--runs", runs, 1, 10_000)}
    )
    flags.require_distinct(out, store)
    kind = one_of("picture format", (out and out.suffix[1:].lower()) or "png", ["png", "svg", "pdf"])
    if out is not None:
        archive.check_writable(out)
    result = module.reproduce(Runner(workers, dask, store, progress=True), **options)
    if result.draw is None:
        return Output({"experiment": name, **result.data, "picture": None}, result.text)
    from matplotlib.figure import Figure

    figure = Figure((9, 3.8), dpi=100, layout="constrained")
    result.draw(figure)
    with flags.output_path(out, Path(f"{name}.png")) as path, archive.replacing(path) as file:
        figure.savefig(file, format=kind)
    return Output({"experiment": name, **result.data, "picture": path}, f"{result.text}\nDrew {path}")
