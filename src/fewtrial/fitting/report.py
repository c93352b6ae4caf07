"""What `ft.fit` tells of its logs and its model."""

from dataclasses import dataclass

from fewtrial.agents.planner.verdict import Verdict
from fewtrial.models.model import Model


@dataclass(frozen=True)
class FitReport:
    """`rows` is `rows_used` plus all of `rows_left_out`. Printing it gives a summary for people."""

    rows: int
    rows_used: int
    rows_left_out: dict[str, int]  # by cause
    breaks: dict[str, int]  # places that no step spans, by cause
    steps: int  # of one period, made from the rows used
    period: float
    limits: dict[str, list[float]]  # the least and the most of each action that the agent may use
    equations: str
    # For each state column, the median absolute error on held-out steps, 1, 2, ... periods ahead.
    # It is empty if the logs have no unbroken stretch to spare.
    model_error: dict[str, list[float]]
    warnings: list[str]
    verdict: Verdict
    # These are None without a goal or columns to track. They repeat parts of the verdict.
    goal_covered: bool | None = None
    goal_held: bool | None = None
    goal_error: dict[str, float] | None = None  # the largest distance in the end; infinite if the plant fails

    def __str__(self) -> str:
        lines = [
            f"Used {self.rows_used:,} of {self.rows:,} rows, as {self.steps:,} steps of {self.period:g} s."
        ]
        for title, counts in (("Rows left out", self.rows_left_out), ("Breaks", self.breaks)):
            if counts:
                lines.append(
                    f"{title}: {', '.join(f'{count:,} {cause}' for cause, count in counts.items())}."
                )
        limits = ", ".join(f"{name} from {low:g} to {high:g}" for name, (low, high) in self.limits.items())
        lines.append(f"Limits: {limits}.")
        lines += ["", self.equations, ""]
        lines += error_table(self.model_error, self.period)
        if self.goal_covered is False:
            lines.append("The goal lies OUTSIDE what the logs cover.")
        return "\n".join([*lines, "", str(self.verdict)])


def held_out_errors(model: Model) -> dict[str, list[float]]:
    """As `FitReport.model_error`."""
    if model.evidence is None:
        return {}
    errors, signals = model.by_column(model.evidence.by_step[0]).T, model.signals
    return {signals.observations[j].name: errors[j].tolist() for j in signals.columns("measured")}


def error_table(errors: dict[str, list[float]], period: float | None) -> list[str]:
    if not errors:
        return []
    most, width = len(next(iter(errors.values()))), max(map(len, errors))
    ahead = sorted({1, (most + 1) // 2, most})
    titles = [f"{k * period:g} s ahead" if period else f"{k} ahead" for k in ahead]
    return [
        "Median error of the model on held-out steps:",
        " " * (width + 2) + "".join(f"{title:>16}" for title in titles),
        *(
            f"  {name:<{width}}" + "".join(f"{row[k - 1]:>16.3g}" for k in ahead)
            for name, row in errors.items()
        ),
    ]
