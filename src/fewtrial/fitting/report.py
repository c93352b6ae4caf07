"""What `ft.fit` tells of its logs and its model."""

from dataclasses import dataclass

from fewtrial.agents.planner.verdict import Verdict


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
        if self.model_error:
            most = len(next(iter(self.model_error.values())))
            ahead = sorted({1, (most + 1) // 2, most})
            width = max(map(len, self.model_error))
            lines.append("Median error of the model on held-out steps:")
            lines.append(" " * (width + 2) + "".join(f"{f'{k * self.period:g} s ahead':>16}" for k in ahead))
            for name, errors in self.model_error.items():
                lines.append(f"  {name:<{width}}" + "".join(f"{errors[k - 1]:>16.3g}" for k in ahead))
        if self.goal_covered is False:
            lines.append("The goal lies OUTSIDE what the logs cover.")
        return "\n".join([*lines, "", str(self.verdict)])
