"""What a model's variables are called in print, and how each relates to the user's units."""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from fewtrial.models.model import Model


class Variable(NamedTuple):
    """The model's variable is `slope * name + offset`. A load has no name."""

    name: str
    slope: float = 1.0
    offset: float = 0.0


class Names:
    """Everything that the text of a model's equations refers to.

    Attributes:
        channels: Each one's name, and its user's units in a standard one.
        sizes: How large each named variable gets.
        notes: What the names that the user did not give stand for.
    """

    def __init__(self, model: "Model") -> None:
        self.model, self.notes = model, list[str]()
        self.variables, self.channels = list[Variable](), list[tuple[str, float]]()
        self.sizes: dict[str, float] = defaultdict(lambda: 1.0)
        self._features()
        self._hidden()
        self._taps()
        self._switches()

    def input(self, which: int) -> Variable:
        """An input, without its time."""
        model, codes = self.model, self.model.codes
        if which >= codes.size:
            variable = self.variables[model.dynamics.frame.disturbances[which - codes.size]]
            return variable._replace(name=variable.name.removesuffix("[k]"))
        entry = codes.entries[which]
        name, low, half = model.signals.actions[entry].name, codes.low[entry], codes.half_range[entry]
        if not codes.categorical:
            return Variable(name, 1 / half, -1 - low / half)
        if codes.categories[entry] > 2:
            return Variable(f"({name}={low + codes.offsets[which]:g})")
        return Variable(name, 1.0, -low)

    def _features(self) -> None:
        model, embedding, equations = self.model, self.model.embedding, self.model.dynamics
        centre, scale = model.coordinates.centre, model.coordinates.scale
        owner = np.repeat(np.arange(len(embedding.column)), 1 + embedding.is_angle)
        names = [model.signals.observations[j].name for j in owner]
        largest = np.abs(model.coordinates.restore(equations.frame.box)).max(axis=0)
        for i, name in enumerate(names):
            self.variables.append(Variable(f"{name}[k]", 1 / scale[i], -centre[i] / scale[i]))
            self.sizes[f"{name}[k]"] = largest[i]
        for i, j in equations.frame.channels.tolist():
            if j < 0:
                self.channels.append((names[i], scale[i]))
                self._stops(names[i], i)
            elif (i, j) in embedding.pairs:
                self._angle(names[i], i, j, embedding.radians[owner[i]])
            else:
                self._found_angle(names, i, j)

    def _stops(self, name: str, i: int) -> None:
        equations = self.model.dynamics
        stops = equations.stops[:, : equations.frame.features]
        levels = self.model.coordinates.restore(stops)[:, i]
        for side, stop, level in zip(("below", "above"), stops[:, i], levels, strict=True):
            if equations.box[0, i] <= stop <= equations.box[1, i] and i not in equations.frame.disturbances:
                self.notes.append(f"{name} never goes {side} {level:.6g}.")

    def _angle(self, name: str, i: int, j: int, radians: float = 1.0, sign: float = 1.0) -> None:
        inner = f"{name}[k]" if np.isclose(radians, 1) else f"{radians:.6g} * {name}[k]"
        self.variables[i], self.variables[j] = Variable(f"cos({inner})"), Variable(f"sin({inner})")
        self.channels.append((name, sign / radians))

    def _found_angle(self, names: list[str], i: int, j: int) -> None:
        """Two columns that were seen to lie on a circle."""
        sign = 1.0
        if names[i].startswith("sin") or names[j].startswith("cos"):
            i, j, sign = j, i, -1.0
        name = names[i].removeprefix("cos ")
        if name == names[i] or names[j] != f"sin {name}":
            taken = [*names, *(each for each, _ in self.channels)]
            name = next(each for k in range(1, 99) if (each := "angle" + str(k) * (k > 1)) not in taken)
            self.notes.append(f"{name} is the angle whose cosine and sine are {names[i]} and {names[j]}.")
        self._angle(name, i, j, sign=sign)

    def _hidden(self) -> None:
        taken = Counter(name for name, _ in self.channels)
        for kind, of, unit in self.model.dynamics.hidden:
            if kind == "load":
                self.variables.append(Variable(""))
                self.channels.append(("", 1.0))
                continue
            if kind == "lag":
                base, slope, offset = self.input(of)
                name, note = f"lagged_{base}", f"follows {base}"
            else:
                base, slope, offset = self.channels[of][0], 1 / (self.channels[of][1] * unit), 0.0
                name, note = f"d_{base}", f"is the last change of {base}"
            taken[name] += 1
            name += str(taken[name]) * (taken[name] > 1)
            self.variables.append(Variable(f"{name}[k]", slope, offset))
            self.channels.append((name, 1 / slope))
            self.sizes[f"{name}[k]"] = (3 + abs(offset)) / abs(slope)
            self.notes.append(f"{name} {note}.")

    def _taps(self) -> None:
        used = self.model.dynamics.used_taps
        for tap in self.model.dynamics.taps:
            name, slope, offset = self.input(tap.input)
            label = f"{name}[k-{tap.delay}]" if tap.delay else f"{name}[k]"
            if tap.bend:
                label, note = f"bent({label})", _valve(name, -offset / slope, 1 / slope, tap.bend)
                if tap in used and note not in self.notes:
                    self.notes.append(note)
            self.variables.append(Variable(label, slope, offset))
            self.sizes[label] = (1 + abs(offset)) / slope

    def _switches(self) -> None:
        """Saturations and gates."""
        equations = self.model.dynamics
        for variable, middle, width in equations.saturations:
            name, slope, offset = self.variables[variable]
            centre, figures = (middle - offset) / slope, digits(abs(middle - offset), width)
            shifted = f"({name} {'-' if centre > 0 else '+'} {abs(centre):.{figures}g})"
            inner = shifted if abs(middle - offset) > 1e-9 else name
            self.variables.append(Variable(f"sat({inner} / {width / slope:.5g})"))
        self.variables += [Variable(f"gate{k + 1}") for k in range(len(equations.frame.coverage.means))]
        if equations.variables & set(range(equations.size + len(equations.taps), equations.first_gate)):
            self.notes.append("sat(x) is x, clipped to between -1 and 1.")
        if max(equations.variables, default=0) >= equations.first_gate:
            self.notes.append("Each gate is near 1 in one region of the data, and near 0 elsewhere.")


def _valve(name: str, middle: float, half: float, bend: float) -> str:
    middle = middle if abs(middle) > 1e-9 * half else 0.0
    level, sign = f"{middle:.{digits(abs(middle), half)}g}", "+" if bend > 0 else "-"
    curve = f"(x {sign} {abs(bend):.4g}) / (1 {sign} {abs(bend):.4g} * x)"
    shifted = f"({name} - {level})".replace("- -", "+ ")
    return (
        f"bent({name}) = {level} + {half:.5g} * {curve}, where x = {shifted} / {half:.5g}. "
        f"It is {((1 - bend) / (1 + bend)) ** 2:.3g} times as steep at its top as at its bottom."
    )


def digits(size: float, matters: float) -> int:
    """The significant figures for a number of this size, when far smaller differences than `matters` count."""
    return int(np.clip(5 + np.log10(size / matters + 1e-300), 5, 16))
