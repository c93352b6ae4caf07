"""What a gated law is given, and the integrator that trims it at a goal."""

import numpy as np

from fewtrial.agents.memory import History
from fewtrial.agents.planner.policy import ONE, Form, Policy, Wiring, combined
from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.agents.planner.simulation import Simulation, calm
from fewtrial.agents.planner.task import Task
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import LANES
from fewtrial.kernels.planner.policy import AFTER, BEFORE, START
from fewtrial.models.model import Model

_RATE_NOISE = 0.05  # of a rate's spread, that its filter lets through
_PIPE_PARTS = 3  # the actions within a dead time are shown as so many means
_NEAR = 0.5  # the distance from the goal within which the integrator works
_NUDGE = 0.05
_HELD_BACK = 0.05  # how far the applied code may fall short before the integrator stops


class Inputs:
    """The features and what the model says is hidden: rates, lagged actions and actions still on their way.

    With a user's memory, the law gets that memory's features and no more.
    """

    def __init__(self, model: Model, scaling: Array, memory: object) -> None:
        self._model, self._scaling, self._memory = model, scaling, memory
        equations = model.dynamics
        self._hidden = [
            (k, each)
            for k, each in enumerate(equations.hidden)
            if each.kind == "rate" or (each.kind == "lag" and each.of < model.codes.size)
        ]
        delays = {
            tap.input: tap.delay
            for tap in sorted(equations.used_taps)
            if tap.delay and tap.input < model.codes.size
        }
        self._pipes = [
            (code, part)
            for code, delay in delays.items()
            for part in np.array_split(range(delay), min(1 + delay // 4, _PIPE_PARTS))
        ]
        if memory is not None:
            self._hidden, self._pipes = [], []

    def wiring(self, simulated: bool, depth: int = 0) -> Wiring:
        """When `simulated`, it also stands in for a `History`, which otherwise the agent runs."""
        model, history = (
            self._model,
            self._memory if simulated and isinstance(self._memory, History) else None,
        )
        names = [f"{each.kind} {each.of}" for _, each in self._hidden] + [
            f"pipe {code} {k}" for k, (code, _) in enumerate(self._pipes)
        ]
        depths = [
            depth,
            *(int(part[-1]) + 1 for _, part in self._pipes),
            any(each.kind == "lag" for _, each in self._hidden),
        ]
        wiring = Wiring(
            self._scaling, model.codes.size, names, int(max(*depths, history.actions or 0 if history else 0))
        )
        middle = (
            1 / model.codes.categories[model.codes.entries]
            if model.codes.categorical
            else np.zeros(model.codes.size)
        )
        for code in range(model.codes.size if wiring.depth else 0):
            wiring.assign(START, wiring.earlier(code), {ONE: middle[code]})
        last = wiring.new(model.embedding.size if self._hidden or history else 0)
        for j, cell in enumerate(last):
            wiring.assign(START, cell, {1 + j: 1.0})
        self._write_hidden(wiring, last)
        if history:
            self._write_history(wiring, last, history)
        for j, cell in enumerate(last):
            wiring.assign(BEFORE, cell, {1 + j: 1.0})
        return wiring

    def _write_hidden(self, wiring: Wiring, last: range) -> None:
        equations, cell = self._model.dynamics, wiring.first_further
        for k, (kind, of, unit) in self._hidden:
            if kind == "rate":
                source = combined(
                    [1 / unit],
                    [_change(int(equations.channels[of, 0]), int(equations.channels[of, 1]), last)],
                )
                speed = float(np.clip(_RATE_NOISE * unit / np.sqrt(equations.sensors[of] + 1e-30), 0.05, 1))
            else:
                own = (len(equations.frame.channels) + k, (equations.frame.features + k,))
                source, speed = (
                    {wiring.earlier(of): 1.0},
                    float(
                        np.clip(
                            -dict(zip(equations.entries, equations.coefficients, strict=True)).get(own, -1),
                            0.001,
                            1,
                        )
                    ),
                )
            wiring.assign(START, cell, {})
            wiring.assign(BEFORE, cell, combined([speed, 1 - speed], [source, {cell: 1.0}]))
            cell += 1
        for at, (code, part) in enumerate(self._pipes, cell):
            wiring.assign(BEFORE, at, {wiring.earlier(code, int(steps)): 1 / len(part) for steps in part})

    def _write_history(self, wiring: Wiring, last: range, history: History) -> None:
        """The features of kernels/memory/history.py, each shifted exactly from the one before it."""
        (centre, scale), embedding, codes = self._scaling, self._model.embedding, self._model.codes

        def raw(j: int, cell: int) -> Form:
            return {cell: scale[j], ONE: centre[j]}

        def put(stage: int, j: int, form: Form) -> None:
            wiring.assign(stage, 1 + j, combined([1 / scale[j], -centre[j] / scale[j]], [form, {ONE: 1.0}]))

        earlier = [raw(j, cell) for j, cell in enumerate(last)]
        changes = [
            combined([scale[j] / radians], [_change(j, j + 1 if turns else -1, last)])
            for j, turns, radians in zip(
                embedding.column.tolist(), embedding.is_angle, embedding.radians, strict=True
            )
        ]
        at = embedding.size
        for count, newest, first in (
            (history.observations, earlier, earlier),
            (history.differences, changes, [{}] * len(changes)),
        ):
            for k in reversed(range((count or 0) * len(newest))):
                put(START, at + k, first[k % len(newest)])
                put(
                    BEFORE,
                    at + k,
                    newest[k] if k < len(newest) else raw(at + k - len(newest), 1 + at + k - len(newest)),
                )
            at += (count or 0) * len(newest)
        weights = (
            codes.offsets / codes.half_range[codes.entries] if codes.categorical else np.ones(codes.size)
        )
        for k in range((history.actions or 0) * len(codes.low)):
            steps, entry = divmod(k, len(codes.low))
            form = {
                wiring.earlier(c, steps): weights[c] for c in np.flatnonzero(codes.entries == entry).tolist()
            }
            put(BEFORE, at + k, form | {ONE: -float(codes.categorical)})


def _change(i: int, j: int, last: range) -> Form:
    """Of a channel in the last step. An angle's is its sine."""
    return {1 + i: 1.0, last[i]: -1.0} if j < 0 else {(1 + j, last[i]): 1.0, (1 + i, last[j]): -1.0}


def write_trim(wiring: Wiring, task: Task, gains: Array, whole: bool) -> None:
    """Add to the codes the integral of the error, taken only near the goal. `gains` are (variants, codes, features).

    It stops growing while the action that was applied falls short of it, so the wiring needs a depth.
    """
    goal, weights = task.goal
    aimed = np.flatnonzero(weights).tolist()
    errors = [next(iter(wiring.value(BEFORE, {1 + j: 1.0, ONE: -goal[j]}))) for j in aimed]
    squares = {(cell, cell): -((weights[j] / _NEAR) ** 2) for cell, j in zip(errors, aimed, strict=True)}
    near = next(iter(wiring.value(BEFORE, squares, {ONE: 1.0}, low=0, high=1)))
    for c, code in enumerate(wiring.codes):
        integral, asked, up, down, rise, fall = wiring.new(6)
        wiring.assign(START, integral, {})
        wiring.assign(START, asked, {wiring.earlier(c): 1.0})
        added = wiring.value(
            BEFORE, {(cell, near): gains[:, c, j] for cell, j in zip(errors, aimed, strict=True)}
        )
        rounding = 0.5 / task.model.codes.half_range[c] * whole
        for cell, sign in ((up, 1), (down, -1)):
            short = {
                asked: -sign / _HELD_BACK,
                wiring.earlier(c): sign / _HELD_BACK,
                ONE: 1 + rounding / _HELD_BACK,
            }
            wiring.assign(BEFORE, cell, short, low=0, high=1)
        wiring.assign(BEFORE, rise, added, low=0)
        wiring.assign(BEFORE, fall, added, high=0)
        wiring.assign(BEFORE, integral, {(rise, up): 1.0, (fall, down): 1.0}, {integral: 1.0}, low=-1, high=1)
        wiring.assign(AFTER, asked, wiring.assign(AFTER, code, {code: 1.0, integral: 1.0}))


def trim_gains(task: Task, inputs: Inputs, law: Array, whole: bool, rng: np.random.Generator) -> Array | None:
    """(1, codes, features): half the gains that answer a load best. None if the law holds nothing to trim."""
    model, steps, (goal, weights) = task.model, 2 * task.horizon, task.goal
    codes, simulation = model.codes.size, Simulation(model, None, whole, rng, noise=0.0)

    def run(policy: Policy, starts: Array, loads: Array) -> Array:
        outside = calm(len(starts), steps, codes, np.zeros(0))
        outside.loads[:] = loads[:, None]
        return np.moveaxis(
            simulation.loop(policy)
            .traces(starts, np.zeros((len(starts), 2), np.int64), steps, outside)[0]
            .features,
            0,
            -1,
        )

    nearest = task.states[task.distances(task.states).argmin()].copy()
    nearest[np.flatnonzero(weights)] = goal[weights > 0]
    loads = _NUDGE * np.vstack([np.zeros(codes), np.eye(codes)])
    settled = run(
        inputs.wiring(True).policy("gated", 1, law[None]), np.tile(nearest, (len(loads), 1)), loads
    )[:, -steps // 4 :, 0].mean(axis=1)
    if task.distances(settled[0]) > _NEAR / 2:
        return None
    direction = (
        -np.linalg.pinv((settled[1:] - settled[0]).T * weights[:, None] / _NUDGE, rcond=0.02) * weights
    )
    speeds = np.r_[0, np.geomspace(0.5 / steps, 0.3, LANES - 1)]
    wiring = inputs.wiring(True, depth=1)
    write_trim(wiring, task, speeds[:, None, None] * direction, whole)
    starts = np.vstack([nearest, nearest, rng.choice(task.starts, 4)])
    loads = SETTINGS.load * np.outer([1, -1, 0, 0, 0, 0], np.ones(codes))
    distances = task.distances(run(wiring.policy("gated", LANES, np.tile(law, (LANES, 1))), starts, loads))
    costs = np.log(distances[:, steps // 4 :].mean(axis=1) + 1e-3).mean(axis=0)
    # The first speed that comes near the best keeps well away from those that oscillate.
    return (
        speeds[np.argmax(costs <= costs.min() + 0.2 * (costs[0] - costs.min()))] * direction[None]
        if costs.argmin()
        else None
    )
