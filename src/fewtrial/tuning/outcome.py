"""What `ft.tune` tells, and the files that it leaves."""

import itertools
from dataclasses import dataclass
from pathlib import Path

from fewtrial import archive
from fewtrial.agents.planner.verdict import Verdict
from fewtrial.tuning.confirmation import Confirmation

SUFFIXES = {"log": ".csv", "agent": ".npz", "report": ".html", "header": ".h"}


@dataclass(frozen=True)
class TuneReport:
    """Printing it gives a summary for people."""

    ok: bool  # the verdict passed, and the plant confirmed it
    reasons: list[str]  # why not
    stopped_by: str  # "verdict", "budget", "interrupt" or "error"
    steps: int  # on the plant, those of confirming included
    period: float
    unlearned: int  # steps that came too late or too early to be learned from
    breaches: int  # steps at which a reading was beyond its limit, and that got the safe action
    safe_action_sent: bool
    setpoints: dict[str, list[float]]  # for each tracked column, the range that it was tuned for
    verdict: Verdict | None  # None if tuning was cut short
    confirmation: Confirmation | None  # None unless the verdict passed
    files: dict[str, Path]  # those of "log", "agent", "report" and "header" that were written

    def __str__(self) -> str:
        ranges = ", ".join(
            f"{name} from {low:.4g} to {high:.4g}" for name, (low, high) in self.setpoints.items()
        )
        lines = [f"Drove the plant for {self.steps:,} steps of {self.period:g} s."]
        if self.stopped_by == "budget" and not self.ok:
            lines.append("The budget ended before a controller had passed.")
        if ranges and self.verdict is not None:
            lines.append(f"Setpoints: {ranges}.")
        if self.breaches:
            lines.append(
                f"Steps with a reading beyond its limit, which got the safe action: {self.breaches:,}."
            )
        if self.unlearned > 0.05 * self.steps:
            lines.append(
                f"{self.unlearned:,} steps were off their time, and were not learned from. Choose a longer period, "
                "or close other programs."
            )
        told = [
            reason
            for part in (self.verdict, self.confirmation)
            if part is not None
            for reason in part.reasons
        ]
        lines += [reason for reason in self.reasons if reason not in told]
        lines += [f"\n{part}" for part in (self.verdict, self.confirmation) if part is not None]
        lines.append(f"\nThe safe action {'was sent' if self.safe_action_sent else 'may NOT have arrived'}.")
        lines += [f"{kind.capitalize()}: {path}" for kind, path in self.files.items()]
        if "agent" in self.files and "header" not in self.files:
            lines.append("No header was written. The log can be fitted with others, by fewtrial fit.")
        return "\n".join(lines)


def free_paths(out: archive.PathLike) -> tuple[str, dict[str, Path]]:
    """The controller's name, and paths by it that no file has: `oven.csv` and so on, or else `oven-2.csv`.

    An earlier log cost time on the plant, and an earlier header must not pass for this agent's.
    """
    path = Path(out) / "tuned" if Path(out).is_dir() else Path(out)
    name = path.stem if path.suffix in SUFFIXES.values() else path.name
    for stem in itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2))):
        paths = {kind: path.with_name(stem + suffix) for kind, suffix in SUFFIXES.items()}
        if not any(each.exists() for each in paths.values()):
            break
    for each in paths.values():
        archive.check_writable(each)
    return name, paths
