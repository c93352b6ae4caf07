"""What `Planner.verdict` returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Verdict:
    """It is evidence, not proof: a plant may do what its data never showed. Printing it gives it in words.

    Attributes:
        ok: Whether the controller passed every check. A verdict is true or false as this is.
        reasons: Each cause of failure, with what to do next. Empty if it passed.
        findings: What was found in its favour, and what it does not cover.
        covered: Whether the goal or the setpoints lie within what the data covers.
        errors: For each observation column that has a goal or a setpoint, how far from it the controller ends
            up in the worst plausible model; None for the others.
        steps: How many the agent had seen.
    """

    ok: bool
    reasons: list[str]
    findings: list[str]
    covered: bool
    errors: tuple[float | None, ...]
    steps: int

    @classmethod
    def unjudged(cls, reason: str, steps: int) -> "Verdict":
        return cls(False, [reason], [], False, (), steps)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = [f"- {line}" for line in (*self.reasons, *self.findings)]
        return "\n".join([f"Verdict: {'passed' if self.ok else 'FAILED'}.", *lines])
