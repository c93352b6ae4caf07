"""The loop of a policy and a model near where it settles, as two linear systems."""

import numpy as np

from fewtrial.agents.planner.loops.margins import NoMarginsError, OpenLoop, System
from fewtrial.agents.planner.loops.operating_point import OperatingPoint
from fewtrial.agents.planner.loops.scenarios import Bench, Scenario
from fewtrial.agents.planner.policy import Policy
from fewtrial.agents.planner.simulation import Loop, Simulation
from fewtrial.agents.planner.task import Task
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import LANES
from fewtrial.kernels.planner.policy import step_alone
from fewtrial.kernels.planner.rollout import GAIN
from fewtrial.models.linear import Slopes, moved
from fewtrial.models.state_space import with_delays

_NO_SLOPE = 1e-9
_SWINGS = 0.5  # in a code, once it should have settled


def _policy_slopes(loop: Loop, directions: Array) -> System:
    """By finite differences of the policy's own step. `directions` are (sensed channels, features)."""
    cells, features = loop.work.cells, directions.shape[1]
    rest, size = cells[:, 0].copy(), len(cells) - 1 - features
    moves = np.zeros((size + len(directions), len(cells)))
    moves[range(size), range(1 + features, len(cells))], moves[size:, 1 : 1 + features] = 1, directions
    codes = loop.law.inputs - features + np.arange(len(loop.work.last_codes))

    def slopes(nudges: Array) -> Array:
        parts = []
        for some in np.array_split(moves * nudges[:, None], 1 + 2 * len(moves) // LANES):
            cells[:] = rest[:, None]
            cells[:, : 2 * len(some)] += np.vstack([some, -some]).T
            step_alone(loop.law, cells, loop.work.gates, False)
            parts.append(
                np.subtract(*np.split(cells[1 + features :, : 2 * len(some)].astype(float), 2, axis=1))
            )
        return np.hstack(parts) / (2 * nudges)

    # Single precision needs large nudges, but none may drive a code into its limit.
    table = slopes(
        np.minimum(0.01 / (np.abs(slopes(np.full(len(moves), 1e-5))[codes]).max(axis=0) + 1e-9), 0.01)
    )
    kept = np.flatnonzero(table[:, :size].any(axis=0))
    return System(
        table[np.ix_(kept, kept)], table[kept, size:], table[np.ix_(codes, kept)], table[codes, size:]
    )


def _moved_part(plant: System) -> System:
    """Without the states that no action reaches. They may drift or grow, but are no part of the loop."""
    (a, b, c, d), reached = plant, (np.abs(plant.b) > _NO_SLOPE).any(axis=1)
    for _ in range(len(a)):
        reached |= (np.abs(a[:, reached]) > _NO_SLOPE).any(axis=1)
    return System(a[np.ix_(reached, reached)], b[reached], c[:, reached], d) if reached.any() else plant


def open_loop(task: Task, policy: Policy) -> OpenLoop:
    """At the goal or the middle of the setpoints, or else where the policy brings the plant from its starts."""
    model, rng = task.model, np.random.default_rng(0)
    equations, frame = model.dynamics, model.dynamics.frame
    if model.codes.categorical:
        raise NoMarginsError(
            "A controller that picks among categories has no margins; they need continuous actions"
        )
    if model.has_networks:
        raise NoMarginsError(
            "The model needs networks where its equations fail, as at a contact, so it has no margins"
        )
    if not equations.used_taps:
        raise NoMarginsError("No action shows an effect on the plant, so there is no loop to have margins")
    if (task.aim.track or task.aim.goal) and (point := OperatingPoint(task)).targets:
        bench = Bench(point, False, rng)
        levels = bench.aimed(0.5)
        traces, _ = bench.run(
            policy, [Scenario(levels, levels, np.zeros(frame.codes), 0)], 2 * bench.span, noisy=False
        )
        loop = bench.last_loop
    else:
        loop = Simulation(model, None, False, rng, noise=0.0).loop(policy)
        traces, _ = loop.traces(task.starts[:1], np.zeros((1, 2), np.int64), 3 * task.horizon)
    late = np.array_split(traces.codes[:, 0, :, 0], 4, axis=1)[-1]
    limited, swing = np.abs(late) > 0.999, np.ptp(late, axis=1)
    if limited.all() and not swing.any():
        raise NoMarginsError(
            "In the model the action stays at its limit, so the loop is open and has no margins"
        )
    # An unstable loop grows until it meets a limit, where its slopes are those of no feedback at all.
    swings = bool(np.any(swing > np.where(limited.any(axis=1), _SWINGS / 10, _SWINGS)))
    state = loop.work.values[1 : 1 + equations.size, 0].astype(float)
    slopes = Slopes.at(
        equations.sliding(), state, np.r_[traces.codes[:, 0, -1, 0], state[frame.disturbances]], reach=0.05
    )
    a, b, _ = with_delays(slopes, frame.codes)
    directions = (moved(equations, state, 1e-6 * np.eye(len(equations.channels))[frame.sensed]) - state)[
        :, : frame.features
    ] / 1e-6
    controller = _policy_slopes(loop, directions * loop.world.sensors[GAIN])
    plant = System(a, b, np.eye(len(frame.sensed), len(a)), np.zeros((len(frame.sensed), frame.codes)))
    return OpenLoop(_moved_part(plant), controller, model.period, swings)
