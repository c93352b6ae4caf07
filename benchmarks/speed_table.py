"""The rows of the speed table, and their text."""

from typing import NamedTuple

from benchmarks.figures import number, ratio
from fewtrial.experiments.tables import text_table


class Peer(NamedTuple):
    name: str
    cost: float


class Row(NamedTuple):
    """A cost, so less is better. `floor` and `goal` bound its ratio to the peer's, or else itself."""

    work: str
    cost: float
    unit: str
    peer: Peer | None = None
    floor: float | None = None
    goal: float | None = None

    @property
    def judged(self):
        return self.cost / self.peer.cost if self.peer else self.cost

    @property
    def verdict(self):
        if self.floor is not None and not self.judged <= self.floor:
            return "MISSES FLOOR"
        if self.goal is not None:
            return "meets goal" if self.judged <= self.goal else "misses goal"
        return "" if self.floor is None else "meets floor"

    def cells(self):
        text = ratio if self.peer else number
        return [
            self.work,
            self.unit,
            self.peer.name if self.peer else "",
            number(self.cost),
            *((number(self.peer.cost), ratio(self.judged)) if self.peer else ("", "")),
            *("" if bound is None else text(bound) for bound in (self.floor, self.goal)),
            self.verdict,
        ]


def table(rows):
    heading = ["Work", "Unit", "Peer", "Ours", "Peer's", "Ours / peer's", "Floor", "Goal", "Verdict"]
    return text_table(heading, [row.cells() for row in rows], labels=3)
