"""A policy's assignments as C statements. Long sums over a delay line become tables, and its shifts one call."""

import textwrap
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from fewtrial.export.assignments import Assignment, Program, Term
from fewtrial.export.syntax import literal
from fewtrial.kernels.compiler.jit import Array

_LONG = 5  # terms or statements in a row, from which a loop takes less flash


class Statements:
    """The lines of each stage, in the names of planner.h.jinja.

    Attributes:
        tables: The weights of the long sums, by name.
        locals: The names of the values that last for one step.
    """

    def __init__(self, program: Program, prefix: str) -> None:
        self._prefix = prefix
        arrays = {"z": program.inputs, "code": program.codes, "state->kept": program.kept}
        arrays |= {f"state->earlier[{c}]": cells for c, cells in enumerate(program.earlier)}
        self._places = {cell: (array, k) for array, cells in arrays.items() for k, cell in enumerate(cells)}
        every = program.start + program.before + program.after
        passing = dict.fromkeys(each.cell for each in every if each.cell not in self._places)
        self._locals = {cell: f"t{k}" for k, cell in enumerate(passing)}
        self.locals, self.tables = list(self._locals.values()), dict[str, Array]()
        self.start, self.before, self.after = (
            list(self._lines(each)) for each in (program.start, program.before, program.after)
        )
        if program.gated:
            self.before += [
                f"z[{cell - 1}] = {self._name(cell)};" for cell in program.kept if cell in program.inputs
            ]

    def _name(self, cell: int) -> str:
        return self._locals.get(cell) or "{}[{}]".format(*self._places[cell])

    def _lines(self, stage: list[Assignment]) -> Iterator[str]:
        for pattern, group in groupby(enumerate(stage), lambda pair: self._pattern(*pair)):
            run = [each for _, each in group]
            if pattern is None or len(run) < _LONG:
                for each in run:
                    yield from _wrapped(f"{self._name(each.cell)} = {self._value(each)};")
                continue
            array, first = self._places[run[-1].cell]
            if pattern[-1] == "shift":
                yield f"memmove({array} + {first}, {array} + {first - 1}, {len(run)} * sizeof(float));"
            else:
                yield from _wrapped(
                    f"for (int k = {first}; k < {first + len(run)}; k++) {array}[k] = {self._value(run[0])};"
                )

    def _pattern(self, number: int, each: Assignment) -> tuple[object, ...] | None:
        """What the statements share that shift an array along, or fill it, from its far end."""
        array, k = self._places.get(each.cell, ("", 0))
        read = [self._places.get(cell, ("", 0)) for cell in each.reads]
        if not array or each.is_bounded:
            return None
        if each.source is not None and read == [(array, k - 1)]:
            return array, number + k, "shift"
        return None if any(other == array for other, _ in read) else (array, number + k, each.terms)

    def _value(self, each: Assignment) -> str:
        text = " ".join(self._summands(each.terms)) or "0.0f"
        text = text.removeprefix("+ ") if text[0] != "-" else "-" + text[2:]
        bounds = [literal(bound) for bound in (each.low, each.high) if np.isfinite(bound)]
        function = "clip" if len(bounds) == 2 else "at_least" if np.isfinite(each.low) else "at_most"
        return f"{self._prefix}_{function}({', '.join([text, *bounds])})" if bounds else text

    def _summands(self, terms: list[Term]) -> Iterator[str]:
        """In the kernel's order but for the long sums, since a state comes last to keep its small change whole."""
        linear: dict[tuple[str, int], int] = {}
        for n, term in enumerate(terms[:-1]):
            if len(term.cells) == 1 and term.cells[0] in self._places:
                linear.setdefault(self._places[term.cells[0]], n)
        summed: set[int] = set()
        for _, group in groupby(enumerate(sorted(linear)), lambda pair: (pair[1][0], pair[1][1] - pair[0])):
            if len(run := [place for _, place in group]) >= _LONG:
                table, (array, first) = f"taps{len(self.tables)}", run[0]
                self.tables[table] = np.array([terms[linear[place]].weight for place in run])
                summed |= {linear[place] for place in run}
                yield f"+ {self._prefix}_dot({table},\0&{array}[{first}],\0{len(run)})"
        for n, (weight, cells) in enumerate(terms):
            if n not in summed:
                factors = [literal(abs(weight))] * (abs(weight) != 1 or not cells) + [*map(self._name, cells)]
                yield ("- " if weight < 0 else "+ ") + "\0*\0".join(factors)


def _wrapped(statement: str) -> list[str]:
    """Lines break before a sign, and never within a term, whose spaces come as NUL."""
    whole = statement.replace("+ ", "+\0").replace("- ", "-\0")
    lines = textwrap.wrap(
        whole, 102, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )
    return [line.replace("\0", " ") for line in lines]
