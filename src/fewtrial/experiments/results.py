"""What a sweep found: tidy rows, a summary with intervals, and the files that hold them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewtrial import archive
from fewtrial.experiments.curve import first_reaching
from fewtrial.experiments.statistics import Interval, median_interval
from fewtrial.experiments.tables import text_table, write_csv

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_AT_END = ("steps", "episodes", "cpu_seconds", "mean_return")
_TO_SOLVE = ("steps_to_solve", "episodes_to_solve", "cpu_seconds_to_solve")
_SUMMARISED = ("mean_return", "cpu_seconds", *_TO_SOLVE)

Row = dict[str, Any]


def _labelled(name: str, options: Mapping[str, Any]) -> str:
    return " ".join([name, *(f"{key}={value}" for key, value in options.items())])


@dataclass(frozen=True)
class Run:
    """One combination with one seed. `curve` has an entry for each checkpoint, or none if the run failed."""

    env: str
    env_options: dict[str, Any]
    agent: str
    settings: dict[str, Any]
    seed: int
    threshold: float | None
    curve: list[dict[str, float]]
    error: str | None

    @property
    def task(self) -> str:
        return _labelled(self.env, self.env_options)

    @property
    def learner(self) -> str:
        return _labelled(self.agent, self.settings)

    def identity(self) -> Row:
        """The columns that tell this run's combination from the others."""
        options = {f"env.{name}": value for name, value in self.env_options.items()}
        settings = {f"agent.{name}": value for name, value in self.settings.items()}
        return {"env": self.env, **options, "agent": self.agent, **settings}

    def measures(self) -> Row:
        """The last checkpoint, and the one that solved the task. None stands for what did not happen."""
        solved = None if self.threshold is None else first_reaching(self.curve, self.threshold)
        return (
            {name: self.curve[-1][name] if self.curve else None for name in _AT_END}
            | {"threshold": self.threshold, "solved": None if self.threshold is None else solved is not None}
            | {name: solved[name.removesuffix("_to_solve")] if solved else None for name in _TO_SOLVE}
        )


class SweepResults:
    """The runs of a sweep. `rows`, `curves` and `summary` are lists of dictionaries, as pandas takes."""

    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs
        self.groups: dict[tuple[str, str], list[Run]] = {}  # the seeds of each task and learner
        for run in runs:
            self.groups.setdefault((run.task, run.learner), []).append(run)

    @property
    def failed(self) -> list[Run]:
        return [run for run in self.runs if run.error]

    @property
    def rows(self) -> list[Row]:
        """One row for each run."""
        return [
            run.identity() | {"seed": run.seed, **run.measures(), "error": run.error} for run in self.runs
        ]

    @property
    def curves(self) -> list[Row]:
        """One row for each checkpoint of each run."""
        return [run.identity() | {"seed": run.seed, **point} for run in self.runs for point in run.curve]

    @cached_property
    def summary(self) -> list[Row]:
        """One row for each combination: medians over its seeds, with 95% intervals as "_low" and "_high".

        A run that did not solve its task, failed ones included, counts as taking infinitely long.
        """
        return [_summarised(runs) for runs in self.groups.values()]

    def table(self) -> str:
        """The summary as text."""
        heading = ["Task", "Agent", "Runs", "Final return", "Solved", "Steps to solve", "CPU s to solve"]
        rows = [
            [
                *labels,
                f"{row['runs']} ({row['failed']} failed)" if row["failed"] else row["runs"],
                _interval_text(row, "mean_return", ".4g"),
                row["solved"] if row["threshold"] is not None else "",
                _interval_text(row, "steps_to_solve", ",.0f"),
                _interval_text(row, "cpu_seconds_to_solve", ".2g"),
            ]
            for labels, row in zip(self.groups, self.summary, strict=True)
        ]
        shown = None if any(row["threshold"] is not None for row in self.summary) else 4
        return text_table(heading[:shown], [row[:shown] for row in rows], labels=2)

    def plot(self) -> "Figure":
        """Median return against steps, with its interval: a panel for each task, a line for each agent."""
        from fewtrial.experiments.comparison import comparison_figure

        return comparison_figure(self.groups)

    def write(self, folder: archive.PathLike) -> None:
        """Write runs.csv, curves.csv, summary.csv and comparison.png."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        names = {name: None for run in self.runs for name in run.identity()}
        identity = sorted(names, key=lambda name: name.startswith("agent"))
        for name, rows in {"runs": self.rows, "curves": self.curves, "summary": self.summary}.items():
            measures = [column for row in rows[:1] for column in row if column not in names]
            write_csv(Path(folder, f"{name}.csv"), rows, identity + measures)
        with archive.replacing(Path(folder, "comparison.png")) as file:
            self.plot().savefig(file, format="png")

    def __repr__(self) -> str:
        return self.table()


def _summarised(runs: list[Run]) -> Row:
    measures, threshold = [run.measures() for run in runs], runs[0].threshold
    row = runs[0].identity() | {
        "runs": len(runs),
        "failed": sum(run.error is not None for run in runs),
        "threshold": threshold,
        "solved": None if threshold is None else sum(each["solved"] for each in measures),
    }
    for name in _SUMMARISED:
        values = [each[name] for each in measures if each[name] is not None]
        if name in _TO_SOLVE and threshold is not None:
            values += [math.inf] * (len(runs) - len(values))
        row |= dict(zip((name, f"{name}_low", f"{name}_high"), median_interval(values), strict=True))
    return row


def _interval_text(row: Row, name: str, style: str) -> str:
    found = Interval(row[name], row[f"{name}_low"], row[f"{name}_high"])
    if math.isnan(found.median):
        return ""
    median, low, high = ("unsolved" if value == math.inf else format(value, style) for value in found)
    return median if math.isnan(found.low) or found.low == math.inf else f"{median} [{low}, {high}]"
