"""The assignments of a Planner's best policy, without all that only exploring needs.

Dither and nudges are zero in the best policy, and a guard without bounds changes nothing. Following those
zeros forwards, and then what the action needs backwards, leaves the arithmetic that a chip must do.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fewtrial.agents.planner.policy import FAR, ONE, Policy

_ZERO = -1  # stands for a cell that is known to hold 0


class Term(NamedTuple):
    weight: float
    cells: tuple[int, ...]  # none, one or two factors


class Assignment(NamedTuple):
    cell: int
    terms: list[Term]
    low: float = -np.inf
    high: float = np.inf

    @property
    def reads(self) -> set[int]:
        return {cell for term in self.terms for cell in term.cells}

    @property
    def is_bounded(self) -> bool:
        return self.low > -np.inf or self.high < np.inf

    @property
    def source(self) -> int | None:
        """The cell that it copies, bounds aside, if that is all that it does."""
        plain = len(self.terms) == 1 and self.terms[0].weight == 1 and len(self.terms[0].cells) == 1
        return self.terms[0].cells[0] if plain else None


class Program:
    """The stages of kernels/planner/policy.py.

    Attributes:
        earlier: For each code, the cells of the steps that are needed, newest first.
        kept: The other cells that carry over from one step to the next.
    """

    def __init__(self, policy: Policy, categorical: bool) -> None:
        count, self.gated = len(policy.bends), bool(len(policy.gated))
        self.features, self.inputs = range(1, 1 + policy.scaling.shape[1]), range(1, 1 + policy.inputs)
        self.codes = range(self.inputs.stop, self.inputs.stop + count)
        self._pipes = range(self.codes.stop + count, self.codes.stop + (1 + policy.depth) * count)
        every = list(_assignments(policy))
        zero = set(range(policy.cells)) - _nonzero(every, {*self.features, *self.codes, *self._pipes})
        start, before, after = (every[a:b] for a, b in pairwise(policy.stages))
        after = [Assignment(code, []) for code in self.codes if not self.gated] + after
        stages = [
            _simplified([each for each in stage if each.cell not in zero], zero)
            for stage in (start, before, after)
        ]

        carried: set[int] | None = None
        needed: set[int] = set()
        while needed != carried:
            carried = needed
            needed = carried | self._keep_needed(stages, carried | set(() if categorical else self.codes))
        if carried & set(self.codes):
            raise ValueError(
                "This policy reads its actions' codes before it has set them, which C does not mirror"
            )
        # The codes are clipped in the end anyway.
        while (
            self.after
            and (last := self.after[-1]).source == last.cell in self.codes
            and last.low <= -1
            and last.high >= 1
        ):
            self.after.pop()
        pipes = sorted(carried & set(self._pipes))
        self.earlier = [pipes[c::count] for c in range(count)]
        self.kept = sorted(carried - set(pipes))

    def _keep_needed(self, stages: list[list[Assignment]], wanted: set[int]) -> set[int]:
        """Keep the assignments that the `wanted` cells depend on, and return the cells that a step begins from."""
        self.after, live = _needed(stages[2], wanted)
        if self.gated:
            live = live - (wanted & set(self.codes)) | set(self.inputs)
        self.before, live = _needed(stages[1], live)
        self.start, unset = _needed(stages[0], live)
        live, count = (live | unset) - set(self.features), len(self.codes)
        depth = max(
            ((cell - self._pipes.start) // count + 1 for cell in live if cell in self._pipes), default=0
        )
        return live | set(self._pipes[: depth * count])


def _assignments(policy: Policy) -> Iterator[Assignment]:
    weights = np.clip(policy.weights[:, 0], -1e30, 1e30).astype(np.float32).tolist()
    factors = [tuple(cell for cell in pair if cell != ONE) for pair in policy.factors.tolist()]
    for (cell, begin, end), (low, high) in zip(
        policy.assignments.tolist(), policy.bounds[..., 0].tolist(), strict=True
    ):
        terms = [Term(weights[e], factors[e]) for e in range(begin, end) if weights[e]]
        yield Assignment(cell, terms, low if low > -FAR else -np.inf, high if high < FAR else np.inf)


def _nonzero(assignments: list[Assignment], given: set[int]) -> set[int]:
    """The cells that can ever hold anything but 0."""
    cells, known = set(given), -1
    while len(cells) > known:
        known = len(cells)
        for each in assignments:
            if not each.low <= 0 <= each.high or any(cells.issuperset(term.cells) for term in each.terms):
                cells.add(each.cell)
    return cells


def _simplified(stage: list[Assignment], zero: set[int]) -> list[Assignment]:
    """Copies are read from their sources, so that a difference between the two is seen to vanish."""
    same, result = dict.fromkeys(zero, _ZERO), []
    for each in stage:
        terms: list[Term] = []
        for weight, factors in each.terms:
            cells = tuple(same.get(cell, cell) for cell in factors)
            # Other like terms stay apart: a state is added after its small change, to keep that whole.
            if Term(-weight, cells) in terms:
                terms.remove(Term(-weight, cells))
            elif _ZERO not in cells:
                terms.append(Term(weight, cells))
        new = each._replace(terms=terms)
        if new.source == new.cell and not new.is_bounded:
            continue
        same = {cell: source for cell, source in same.items() if new.cell not in (cell, source)}
        if not terms and new.low <= 0 <= new.high:
            same[new.cell] = _ZERO
        elif new.source is not None and not new.is_bounded:
            same[new.cell] = new.source
        result.append(new)
    return result


def _needed(stage: list[Assignment], wanted: set[int]) -> tuple[list[Assignment], set[int]]:
    """The assignments that the `wanted` cells depend on, and the cells that those read from before the stage."""
    needed, live = [], set(wanted)
    for each in reversed(stage):
        if each.cell in live:
            needed.append(each)
            live = live - {each.cell} | each.reads
    return needed[::-1], live
