"""A model's equations as text, in the user's names and units."""

import itertools
import textwrap
from collections import Counter, defaultdict
from typing import TYPE_CHECKING

import numpy as np

from fewtrial.models.linear import Slopes
from fewtrial.models.responses import Response, gain_doubts, responses

if TYPE_CHECKING:
    from fewtrial.models.model import Model

_MOST_LOOPS = 4  # measurements, up to which each response is summed up
_NEGLIGIBLE = 2e-3  # of an equation's largest term, over the data


class _Names:
    """Each variable of the model as `slope * name + offset`, where the name is in the user's units."""

    def __init__(self, model: "Model") -> None:
        self.model, self.notes = model, list[str]()
        self.variables: list[tuple[str, float, float]] = []
        self.channels: list[tuple[str, float]] = []  # each one's name, and its user's units in a standard one
        self.sizes: dict[str, float] = defaultdict(lambda: 1.0)  # how large each name gets
        self._features()
        self._hidden()
        self._taps()
        equations = model.dynamics
        for variable, middle, width in equations.saturations:
            name, slope, offset = self.variables[variable]
            centre = (middle - offset) / slope
            inner = (
                name
                if abs(centre * slope) < 1e-9
                else f"({name} {'-' if centre > 0 else '+'} {abs(centre):.4g})"
            )
            self.variables.append((f"sat({inner} / {width / slope:.4g})", 1.0, 0.0))
        self.variables += [(f"gate{k + 1}", 1.0, 0.0) for k in range(len(equations.frame.coverage.means))]
        if equations.variables & set(range(equations.size + len(equations.taps), equations.first_gate)):
            self.notes.append("sat(x) is x, clipped to between -1 and 1.")
        if max(equations.variables, default=0) >= equations.first_gate:
            self.notes.append("Each gate is near 1 in one region of the data, and near 0 elsewhere.")

    def _features(self) -> None:
        model, embedding = self.model, self.model.embedding
        centre, scale, box = model.coordinates.centre, model.coordinates.scale, model.dynamics.frame.box
        owner = np.repeat(np.arange(len(embedding.column)), 1 + embedding.is_angle)
        names = [model.signals.observations[j].name for j in owner]
        self.variables = [(f"{name}[k]", 1 / scale[i], -centre[i] / scale[i]) for i, name in enumerate(names)]
        self.sizes |= {
            f"{name}[k]": float(np.abs(model.coordinates.restore(box))[:, i].max())
            for i, name in enumerate(names)
        }
        found = 0
        for i, j in model.dynamics.frame.channels.tolist():
            if j < 0:
                self.channels.append((names[i], scale[i]))
                continue
            name, unit, sign = names[i], 1 / embedding.radians[owner[i]], 1.0
            if (i, j) not in embedding.pairs:
                found += 1
                if names[i].startswith("sin") or names[j].startswith("cos"):
                    i, j, sign = j, i, -1.0
                shared = names[i].startswith("cos ") and names[j] == f"sin {names[i][4:]}"
                name = names[i][4:] if shared else "angle" + (str(found) if found > 1 else "")
                self.notes += (
                    []
                    if shared
                    else [f"{name} is the angle whose cosine and sine are {names[i]} and {names[j]}."]
                )
            self.variables[i], self.variables[j] = (
                (f"cos({name}[k])", 1.0, 0.0),
                (f"sin({name}[k])", 1.0, 0.0),
            )
            self.channels.append((name, sign * unit))

    def _input(self, which: int) -> tuple[str, float, float]:
        """An input's name without its time, slope and offset."""
        model, codes = self.model, self.model.codes
        if which >= codes.size:
            name, slope, offset = self.variables[model.dynamics.frame.disturbances[which - codes.size]]
            return name.removesuffix("[k]"), slope, offset
        entry = codes.entries[which]
        name = model.signals.actions[entry].name
        if codes.categorical and codes.categories[entry] > 2:
            return f"({name}={codes.low[entry] + codes.offsets[which]:g})", 1.0, 0.0
        if codes.categorical:
            return name, 1.0, -codes.low[entry]
        return name, 1 / codes.half_range[entry], -1 - codes.low[entry] / codes.half_range[entry]

    def _hidden(self) -> None:
        taken: Counter[str] = Counter()
        for kind, of, unit in self.model.dynamics.hidden:
            if kind == "lag":
                base, slope, offset = self._input(of)
                name, note = f"lagged_{base}", f"follows {base}"
            elif kind == "rate":
                base, slope, offset = self.channels[of][0], 1 / (self.channels[of][1] * unit), 0.0
                name, note = f"d_{base}", f"is the last change of {base}"
            else:
                name, slope, offset, note = "", 1.0, 0.0, ""
            taken[name] += 1
            name += str(taken[name]) if name and taken[name] > 1 else ""
            self.variables.append((f"{name}[k]" * bool(name), slope, offset))
            self.channels.append((name, 1 / slope))
            self.sizes[f"{name}[k]"] = (3 + abs(offset)) / abs(slope)
            self.notes += [f"{name} {note}."] if name else []

    def _taps(self) -> None:
        used = self.model.dynamics.used_taps
        for tap in self.model.dynamics.taps:
            name, slope, offset = self._input(tap.input)
            label = f"{name}[k-{tap.delay}]" if tap.delay else f"{name}[k]"
            if tap.bend:
                label, ratio = f"bent({label})", ((1 - tap.bend) / (1 + tap.bend)) ** 2
                note = f"bent({name}) has the range of {name}, but is {ratio:.3g} times as steep at its top as at its bottom."
                self.notes += [note] if tap in used and note not in self.notes else []
            self.variables.append((label, slope, offset))
            self.sizes[label] = (1 + abs(offset)) / slope


def _sum(names: _Names, channel: int) -> str:
    """A channel's change, multiplied out in the user's units."""
    equations, totals = names.model.dynamics, defaultdict[tuple[str, ...], float](float)
    for (c, term), coefficient in zip(equations.entries, equations.coefficients, strict=True):
        factors = [names.variables[j] for j in term]
        if c == channel and all(name for name, *_ in factors):  # a load is shown at its usual value
            for picks in itertools.product((True, False), repeat=len(term)):
                product = tuple(name for (name, *_), pick in zip(factors, picks, strict=True) if pick)
                totals[product] += (
                    coefficient
                    * names.channels[c][1]
                    * np.prod([f[1] if pick else f[2] for f, pick in zip(factors, picks, strict=True)])
                )
    sizes = {
        product: abs(value) * np.prod([names.sizes[name] for name in product])
        for product, value in totals.items()
    }
    own = max(
        (
            abs(v * names.channels[c][1])
            for (c, _), v in zip(equations.entries, equations.coefficients, strict=True)
            if c == channel
        ),
        default=0,
    )
    text = ""
    for product in sorted(totals, key=lambda product: (not product, len(product))):
        if sizes[product] > _NEGLIGIBLE * own:
            powers = "".join(
                f" * {name}" + f"^{count}" * (count > 1) for name, count in Counter(product).items()
            )
            text += f" {'+' if totals[product] > 0 else '-'}\0{abs(totals[product]):.5g}{powers.replace(' ', chr(0))}"
    return text


def _time(model: "Model", steps: float) -> str:
    return f"{steps * model.period:.3g} s" if model.period else f"{steps:.3g} steps"


def _loop(names: _Names, response: Response, doubt: float) -> str:
    model = names.model
    (output, unit), (source, slope, _) = names.channels[response.channel], names._input(response.input)
    units = {each.name: each.unit or each.name for each in model.signals.observations + model.signals.actions}
    rate = {0: "", 1: " per {}", 2: " per {} squared"}.get(response.integrators, " per {}^n").format(
        "s" if model.period else "step"
    )
    gain = response.gain * unit * slope / (model.period or 1) ** response.integrators
    parts = [f"gain {gain:.3g} {units.get(output, 'rad')}{rate} per {units.get(source, source)}"]
    parts[0] += f" (give or take {doubt:.0%})" if doubt >= 0.05 else ""
    parts += ["integrating"] * bool(response.integrators)
    poles = response.poles
    if len(
        lags := [_time(model, -1 / each.real) for each in poles if each.real < 0 and abs(each.imag) < 1e-9]
    ):
        parts.append(f"time constant{'s' * (len(lags) > 1)} {' and '.join(lags)}")
    for pole in poles[(poles.imag > 1e-9) & (poles.real < 0)]:
        damping = -pole.real / abs(pole)
        parts.append(
            f"two time constants near {_time(model, 1 / abs(pole))}"
            if damping > 0.9
            else f"a swing of {_time(model, 2 * np.pi / abs(pole))} with damping ratio {damping:.2g}"
        )
    parts += (
        []
        if response.is_stable
        else [f"unstable, doubling in {_time(model, np.log(2) / max(poles.real.max(), 1e-9))}"]
    )
    parts += ["inverse response"] * response.inverse + [
        f"dead time {_time(model, round(response.dead_time, 1))}"
    ]
    return f"From {source} to {output}: {', '.join(parts)}."


def describe(model: "Model") -> str:
    names, equations = _Names(model), model.dynamics
    rates = {
        each.of: c
        for c, each in enumerate(equations.hidden, len(equations.frame.channels))
        if each.kind == "rate"
    }
    lines = [f"One step, from k to k+1, takes {model.period:g} s."] if model.period else []
    for c, (name, _) in enumerate(names.channels):
        if name and (c in equations.frame.sensed or c >= len(equations.frame.channels)):
            text = (
                f"{name}[k+1] = {name}[k]"
                + (f" + {names.channels[rates[c]][0]}[k+1]" if c in rates else "")
                + _sum(names, c)
            )
            lines.append(
                textwrap.fill(
                    text, 110, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
                ).replace("\0", " ")
            )
    lines += names.notes
    if len(equations.frame.sensed) <= _MOST_LOOPS and not equations.frame.has_angles:
        doubts, found = gain_doubts(model), responses(Slopes.typical(equations))
        lines += ["Around the middle of the data:"] * bool(found and not equations.is_linear)
        lines += [_loop(names, each, doubts[each.channel, each.input]) for each in found]
    return "\n".join(lines)
