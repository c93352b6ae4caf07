"""A model's equations as text, in the user's names and units."""

import itertools
import math
import textwrap
from collections import Counter, defaultdict
from typing import TYPE_CHECKING

import numpy as np

from fewtrial.models.linear import Slopes
from fewtrial.models.names import Names, digits
from fewtrial.models.responses import Response, gain_doubts, responses

if TYPE_CHECKING:
    from fewtrial.models.model import Model

_MOST_LOOPS = 4  # measurements, up to which each response is summed up
_NEGLIGIBLE = 2e-3  # of an equation's largest term, over the data
_CANCELS = 0.1  # a zero this near to a pole, as a share of it, hides it
_UNSEEN = 10  # a lag of so many times the record's length cannot be told from an integrator
_GLUE = "\0"  # a space at which no line breaks


def describe(model: "Model") -> str:
    names, equations = Names(model), model.dynamics
    frame = equations.frame
    lines = [f"One step, from k to k+1, takes {model.period:g} s."] if model.period else []
    hidden = range(len(frame.channels), len(names.channels))
    lines += [_equation(names, c) for c in (*frame.sensed, *hidden) if names.channels[c][0]]
    lines += names.notes
    if model.flexible:
        chosen = model.flexible.chosen(model)
        if grown := [names.channels[c][0] for c in frame.sensed if chosen[frame.channels[c, 0]]]:
            lines.append(
                textwrap.fill(f"Networks take the place of the equations for {', '.join(grown)}.", 110)
            )
    if len(frame.sensed) <= _MOST_LOOPS and not frame.has_angles:
        doubts, found = gain_doubts(model), responses(Slopes.typical(equations), _UNSEEN * model.steps)
        if found and not equations.is_linear:
            lines.append("Around the middle of the data:")
        lines += [_loop(names, each, doubts[each.channel, each.input]) for each in found]
    return "\n".join(lines)


def _equation(names: Names, channel: int) -> str:
    equations, name = names.model.dynamics, names.channels[channel][0]
    text = f"{name}[k+1] = {name}[k]"
    for c, each in enumerate(equations.hidden, len(equations.frame.channels)):
        if each.kind == "rate" and each.of == channel:
            text += f" + {names.channels[c][0]}[k+1]"
    for product, (value, figures) in _terms(names, channel).items():
        powers = [factor + f"^{count}" * (count > 1) for factor, count in Counter(product).items()]
        term = " * ".join([f"{'+' if value > 0 else '-'} {abs(value):.{figures}g}", *powers])
        text += " " + term.replace(" ", _GLUE)
    lines = textwrap.fill(text, 110, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)
    return lines.replace(_GLUE, " ")


def _terms(names: Names, channel: int) -> dict[tuple[str, ...], tuple[float, int]]:
    """A channel's change, multiplied out in the user's units: each product's coefficient, and the figures it needs."""
    equations, unit = names.model.dynamics, names.channels[channel][1]
    totals, largest = defaultdict[tuple[str, ...], float](float), 0.0
    for (c, term), coefficient in zip(equations.entries, equations.coefficients, strict=True):
        factors = [names.variables[j] for j in term]
        if c != channel or not all(each.name for each in factors):  # a load is shown at its usual value
            continue
        largest = max(largest, abs(coefficient * unit))
        for picks in itertools.product(*([(each.name, each.slope), ("", each.offset)] for each in factors)):
            product = tuple(name for name, _ in picks if name)
            totals[product] += coefficient * unit * math.prod(value for _, value in picks)
    terms = {}
    for product in sorted(totals, key=lambda product: (not product, len(product))):
        size = abs(totals[product]) * math.prod(names.sizes[name] for name in product)
        if size > _NEGLIGIBLE * largest:
            # Far from zero, large terms cancel, and what is left of them must survive their rounding.
            terms[product] = totals[product], digits(size, largest)
    return terms


def _time(model: "Model", steps: float) -> str:
    value, unit = (steps * model.period, "s") if model.period else (steps, "steps")
    return f"{float(f'{value:.3g}'):g} {unit}"


def _loop(names: Names, response: Response, doubt: float) -> str:
    model, order = names.model, response.integrators
    (output, unit), (source, slope, _) = names.channels[response.channel], names.input(response.input)
    units = {each.name: each.unit or each.name for each in model.signals.observations + model.signals.actions}
    rate = f" per {'s' if model.period else 'step'}{f'^{order}' * (order > 1)}" * bool(order)
    gain = response.gain * unit * slope / (model.period or 1) ** order
    parts = [f"gain {gain:.3g} {units[output]}{rate} per {units.get(source, source)}"]
    if doubt >= 0.05:
        parts[0] += f" (give or take {doubt:.0%})"
    if order:
        parts.append("integrating" + {1: "", 2: " twice"}.get(order, f" {order} times"))
    parts += _lags(model, response)
    if (growth := response.poles.real.max(initial=0)) * _UNSEEN * model.steps > 1:
        parts.append(f"unstable, doubling in {_time(model, np.log(2) / growth)}")
    if response.inverse:
        parts.append("inverse response")
    return f"From {source} to {output}: {', '.join(parts)}, dead time {_time(model, round(response.dead_time, 1))}."


def _lags(model: "Model", response: Response) -> list[str]:
    """Time constants and swings, but for those that only another input shows."""
    poles = [pole for pole in response.poles if pole.real < 0 or abs(pole.imag) >= 1e-9]
    for zero in response.zeros:
        if hidden := [pole for pole in poles if abs(pole - zero) < _CANCELS * abs(pole)]:
            poles.remove(hidden[0])
    lags = [_time(model, -1 / pole.real) for pole in poles if abs(pole.imag) < 1e-9]
    parts = [f"time constant{'s' * (len(lags) > 1)} {' and '.join(lags)}"] if lags else []
    for pole in (pole for pole in poles if pole.imag > 1e-9):
        if (damping := -pole.real / abs(pole)) > 0.9:
            parts.append(f"two time constants near {_time(model, 1 / abs(pole))}")
        else:
            parts.append(
                f"a swing of {_time(model, 2 * np.pi / abs(pole))} with damping ratio {round(damping, 4) + 0.0:.2g}"
            )
    return parts
