"""Reading a model's printed equations as a person with a calculator would."""

import re
from typing import NamedTuple

import numpy as np

NUMBER = r"-?[\d.]+(?:e[-+]\d+)?"


class Loop(NamedTuple):
    text: str
    gain: float
    lags: list[float]
    dead_time: float


def loop(model, source="u", output="y"):
    text = re.search(rf"From {source} to {output}: (.*)", model.equations())[1]
    lags = re.search(r"time constants? (\d[^,]*)", text)
    gain, dead_time = (float(re.search(f"{label} ({NUMBER})", text)[1]) for label in ("gain", "dead time"))
    return Loop(text, gain, [float(each) for each in re.findall(NUMBER, lags[1] if lags else "")], dead_time)


def right_sides(model):
    return dict(re.findall(r"(?m)^(\w+)\[k\+1\] = (.*)$", model.equations().replace("\n    ", " ")))


def coefficients(model, name):
    """Of each product in an equation that has no sums within brackets. The constant's is under ""."""
    found = {}
    for sign, term in re.findall(r"([-+]) (.+?)(?= [-+] |$)", "+ " + right_sides(model)[name]):
        number, product = re.fullmatch(rf"({NUMBER})?(?: \* )?(.*)", term).groups()
        found[product] = found.get(product, 0) + float(sign + (number or "1"))
    return found


def run(model, start, inputs, steps):
    """Each variable's values in turn. Inputs are arrays by name, and were at their first value before."""
    text, sides = model.equations(), right_sides(model)
    series = {name: [start.get(name, 0.0)] for name in sides}
    series |= {name: np.r_[values, np.full(200, values[0])] for name, values in inputs.items()}
    known = {"sin": np.sin, "cos": np.cos, "sat": lambda x: np.clip(x, -1, 1), **series}
    if valve := re.search(r"(?m)^bent\((\w+)\) = (.*), where x = (.*)\. It", text):
        known["bent"] = lambda u: eval(valve[2], {"x": eval(valve[3], {valve[1]: u})})
    for k in range(steps):
        # Gates are the one thing that the text does not spell out.
        features = model.embedding.features([[series[each.name][k] for each in model.signals.observations]])
        gates = model.dynamics.frame.coverage.gates(model.coordinates.standardise(features))[0]
        known |= {f"gate{number}": gate for number, gate in enumerate(gates, 1)}
        for name in sorted(sides, key=lambda name: "[k+1]" in sides[name]):
            value = eval(sides[name].replace("^", "**"), known | {"k": k})
            for side, level in re.findall(rf"(?m)^{name} never goes (\w+) ({NUMBER})\.$", text):
                value = (min if side == "above" else max)(value, float(level))
            series[name].append(value)
    return {name: np.array(series[name]) for name in sides}
