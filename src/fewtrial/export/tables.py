"""An agent's policy and memory as tables of single-precision numbers.

Single precision has no digits to spare for an offset, so C first subtracts an `origin` from each feature.
The origin is itself a float, which makes that subtraction exact near the data; what rounding the origin
cost is made up for here, in double precision, in the other tables.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fewtrial.agents.base import Agent
from fewtrial.agents.ibrl3 import IBRL3
from fewtrial.agents.igmnq import IGMNQ
from fewtrial.agents.planner.agent import Planner
from fewtrial.export.assignments import Program
from fewtrial.export.statements import Statements
from fewtrial.export.syntax import single
from fewtrial.kernels import screen as rules
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.memory import reservoir
from fewtrial.kernels.mixture import state as mixture_state
from fewtrial.kernels.models.equations import REACH
from fewtrial.kernels.planner import policy

AVR_TABLE_BYTES = 2**15 - 1  # avr-gcc's largest object
_STEEPEST = 1e18  # its square is still a float


class Part(NamedTuple):
    """What one template needs: arrays that become C tables, constants, and the shapes of its arrays in the state."""

    template: str
    tables: dict[str, Array]
    constants: dict[str, Any]
    state: Mapping[str, tuple[int, ...]] = {}

    @property
    def floats(self) -> int:
        return sum(map(math.prod, self.state.values()))


def is_constant(rows: Array) -> Array:
    return np.ptp(rows, axis=0) <= 1e-12 * np.abs(rows[0])


def _rows(rows: Array) -> dict[str, Array]:
    """The tables of rows.h.jinja: a second takes the rows that an AVR cannot hold in one."""
    most = max(AVR_TABLE_BYTES // (4 * rows.shape[1]), 1)
    return {"rows": rows[:most], "more_rows": rows[most:]}


def learner(agent: Agent, name: str) -> tuple[Part, Array]:
    """The policy, and rows of features that are typical of what it has seen."""
    if isinstance(agent, Planner | IBRL3 | IGMNQ) and not agent.has_policy:
        raise ValueError(
            f"This {type(agent).__name__} has never improved its policy in its {agent.steps} steps, so its "
            "actions are arbitrary; train it further before exporting it"
        )
    if isinstance(agent, Planner):
        return _planner(agent, name), agent.experience.features
    if isinstance(agent, IBRL3):
        return _ibrl3(agent), agent.instances()[0]
    if isinstance(agent, IGMNQ):
        means = np.vstack([mixture_state.means(each) for each in mixture_state.unstack(agent.state.mixtures)])
        return _igmnq(agent, means), means[:, : agent.layout.feature_size]
    raise TypeError(f"Only a Planner, IBRL3 or IGMNQ can be exported, not {type(agent).__name__}")


def _planner(agent: Planner, name: str) -> Part:
    best, codes, (centre, scale, weights) = agent.best_policy, agent.codes, agent.policy
    program, origin = Program(best, codes.categorical), single(centre)
    statements, shift = Statements(program, name), (origin - centre) / scale
    tables = {"origin": origin, "gain": 1 / scale, "weights": weights.astype(float), **statements.tables}
    if network := best.kind == "network":
        tables["weights"], tables["later"] = best.layers(0)
    if program.start or program.before or program.after:
        tables["shift"] = shift
    else:
        tables["weights"][:, 0] += tables["weights"][:, 1 : 1 + len(shift)] @ shift
    state = {"earlier": (codes.size, len(program.earlier[0])), "kept": (len(program.kept),)}
    constants = {
        "gates": policy.GATES,
        "units": policy.UNITS * network,
        "reach": REACH,
        "bends": best.bends.tolist(),
    }
    constants |= {"program": program, "statements": statements}
    return Part("planner", tables, constants, {field: shape for field, shape in state.items() if all(shape)})


def _centred(points: Array) -> tuple[Array, Array]:
    """An origin, and the points relative to it. A constant column lands on zero, as its input will."""
    origin = single(np.median(points, axis=0))
    return origin, np.where(is_constant(points), 0.0, points - origin)


def _ibrl3(agent: IBRL3) -> Part:
    points, _, preferences = agent.instances()
    state = agent.state
    origin, points = _centred(points)
    gain = np.minimum(np.sqrt(state.weights[: points.shape[1]]), _STEEPEST)
    tables = {"origin": origin, "gain": gain, **_rows(np.column_stack([points * gain, preferences]))}
    tables |= {"first": np.r_[0, np.cumsum(state.counts[0])], "choices": state.choices}
    return Part("ibrl3", tables, {"expected": state.expected.item()})


def _igmnq(agent: IGMNQ, means: Array) -> Part:
    mixtures, size = mixture_state.unstack(agent.state.mixtures), means.shape[1] - 1
    origin, centres = _centred(means[:, :size])
    spread = np.abs(centres).max(axis=0)
    scale = np.where(spread > 0, spread, 1.0)
    lower, precision = map(np.concatenate, zip(*map(mixture_state.factors, mixtures), strict=True))
    precision = precision[:, :size]
    whiteners = np.sqrt(precision)[:, :, None] * lower[:, :size, :size] * scale
    costs = -np.log(precision).sum(axis=1) - 2 * np.log(
        np.concatenate([*map(mixture_state.masses, mixtures)])
    )
    # Only the order of the values matters, and their differences may be far smaller than their level.
    level, unit = np.median(means[:, size]), np.ptp(means[:, size]) or 1.0
    components = np.column_stack(
        [
            costs - costs.min(),
            (means[:, size] - level) / unit,
            centres / scale,
            -lower[:, size, :size] * scale / unit,
            np.clip(whiteners[:, *np.tril_indices(size)], -_STEEPEST, _STEEPEST),
        ]
    )
    tables = {"origin": origin, "gain": 1 / scale, "choices": agent.choices, **_rows(components)}
    tables["first"] = np.r_[0, np.cumsum([mixture_state.count(each) for each in mixtures])]
    return Part(
        "igmnq", tables, {"inputs": size, "empty": -level / unit, "shared": size > agent.layout.feature_size}
    )


def screen(agent: Agent) -> Part:
    """What each column has shown, with the bounds that follow from it worked out."""
    rows = []
    for column in agent.screen.columns[:-1]:
        reach = rules.margin(agent.screen, column)
        bounds = (
            rules.usual_step(column),
            reach if np.isfinite(reach) else 0,
            rules.absurdity(agent.screen, column),
        )
        rows.append([column[rules.LOW], column[rules.HIGH], *bounds])
    tables = {"columns": rows, "codes": rules.SATURATED + rules.MARKERS, "turns": rules.TURNS}
    constants = {
        "patience": rules.PATIENCE,
        "leap": rules.LEAP,
        "first": rules.FIRST,
        "unsteady": rules.UNSTEADY,
        "steady": rules.STEADY,
    }
    return Part("screen", {name: np.array(values) for name, values in tables.items()}, constants)


def memory(agent: Agent) -> Part:
    """The window of the past, which a reservoir has too, and the reservoir's network if there is one."""
    net = agent.layout.state
    window = net.window if isinstance(net, reservoir.Network) else net
    depth = max(window.observations, window.differences)
    constants = {
        "window": window,
        "depth": depth,
        "units": 0,
        "window_size": agent.layout.feature_size,
        "floats": depth * agent.observations.size + window.actions * agent.actions.size,
    }
    if window is net:
        return Part("history", {}, constants)
    (inputs, units), (centre, gain) = net.weights.shape, net.scaling
    origin, readout = np.r_[single(centre[:inputs]), np.zeros(units)], net.readout.copy()
    readout[:, -1] += readout[:, :-1] @ (origin - centre)
    weights = np.vstack([net.weights, ((origin - centre) * gain)[:inputs] @ net.weights])
    constants |= {"units": units, "window_size": inputs, "floats": constants["floats"] + units}
    constants |= {"radius": net.radius, "wildest": reservoir.WILDEST}
    tables = {"origin": origin[:inputs], "gain": gain[:inputs], "weights": weights.T, "readout": readout}
    return Part("reservoir", tables, constants)
