"""The account of every row."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Tally:
    """Rows left out and breaks found, by cause, and what the user should be told."""

    left_out: Counter[str] = field(default_factory=Counter)
    breaks: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)

    def copy(self) -> "Tally":
        return Tally(self.left_out.copy(), self.breaks.copy(), self.warnings.copy())
