"""The Planner on other people's simulators, beside a controller that was designed on each one's true equations.

python -m benchmarks.outside_loops [--rows ROW ...] [--first-seed N] [--seeds N] [--steps N] [--retune]

It needs requirements-simulators.txt. The error is the mean absolute one, and travel is the actuator's mean absolute
change as a share of its range. Ratios are to a row's first reference, and the error's is over the steps that both
controllers reached. CPU time leaves the simulator out.

The cost is minus the simulator's mean reward. pcgym's is a squared error from a setpoint that it shows two steps late,
which rewards an offset towards the next setpoint. So its PIDs are optimised on squared errors from the setpoint shown.
"""

import json
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import process_time
from typing import NamedTuple

import gymnasium as gym
import numpy as np

import fewtrial as ft
from benchmarks import loop_tests, rows
from benchmarks.loop_tests import cost, error, error_ratio, offset, squared_error, travel
from benchmarks.outside_simulators import TCLab, motor, motor_pi, process, process_mpc

GAINS = Path(__file__).parent / "results" / "outside-gains.json"
TESTS = 10


class Loop(NamedTuple):
    make: Callable
    steps: int
    track: dict  # in the order of the actions that the references pair them with
    references: dict  # by name: the gains from which to optimise a PID, or a function of the environment
    limits: dict | None = None  # where the simulator trips
    objective: Callable = error  # of the optimised references


HEATER, PUMP = [10, 0.3, 1, 20], [60, 10, 1, 5, 10, 0.5]
LOOPS = {
    "tclab-one": Loop(partial(TCLab, 1), 1000, {0: 1}, {"Best PI": [HEATER]}),
    "tclab-both": Loop(partial(TCLab, 2), 1000, {0: 2, 1: 3}, {"Best PIs": [HEATER] * 2}),
    "cstr": Loop(
        partial(process, "cstr"),
        600,
        {0: 2},
        {"Best PID": [[-100, -20, 1, 299, -100, 0.5]], "Its MPC": process_mpc},
        objective=squared_error,
    ),
    "four-tanks": Loop(
        partial(process, "four_tank"),
        600,
        {3: 5, 2: 4},
        {"Best PIDs": [PUMP] * 2, "Its MPC": process_mpc},
        objective=squared_error,
    ),
    # Its own PI leaves out this motor's back EMF, and so trips at the start of many episodes.
    "dc-motor": Loop(
        partial(motor, "Cont-CC-PermExDc-v0"),
        1000,
        {2: 5},
        {"Its PI": motor_pi, "Best PI": [[0.4, 0.05, 1, 0.27]]},
        {2: (-1, 1)},
    ),
    # It trips outside the unit circle of the two currents. Limits on each can only state the square within it.
    "pmsm": Loop(
        partial(motor, "Cont-CC-PMSM-v0"),
        3000,
        {5: 14, 6: 15},
        {"Its PI": motor_pi},
        dict.fromkeys((5, 6), (-0.707, 0.707)),
    ),
}


class Timed(gym.Wrapper):
    """Counts the simulator's own CPU time."""

    seconds = 0.0

    def _timed(self, call, *arguments, **options):
        start, result = process_time(), call(*arguments, **options)
        self.seconds += process_time() - start
        return result

    def reset(self, **options):
        return self._timed(self.env.reset, **options)

    def step(self, action):
        return self._timed(self.env.step, action)


def reference(name, label, env, retune):
    """A function that gives a fresh controller. Optimised gains are kept, since they take minutes to find."""
    loop, key = LOOPS[name], f"{name}: {label}"
    if callable(design := loop.references[label]):
        return partial(design, env)
    stored = json.loads(GAINS.read_text()) if GAINS.exists() else {}
    if retune or key not in stored:
        gains = loop_tests.optimised(design, loop.track, env, loop.objective)
        stored[key] = [[float(f"{gain:.5g}") for gain in row] for row in gains]
        rows.write_settings(GAINS, stored)
    return partial(loop_tests.pid, stored[key], loop.track, env)


def figures(loop, runs, first):
    trips = sum(each.terminated for each in runs) if loop.limits else np.nan  # pcgym's are its time limit
    errors = error(runs), error_ratio(runs, first), squared_error(runs) / squared_error(first)
    return *errors, cost(runs), offset(runs), travel(runs), travel(runs) / travel(first), trips


def learned(loop, seed, steps=None):
    """The trained Planner; and its trips, CPU seconds and seconds of compiling."""
    env = Timed(loop.make())
    with rows.Clock().running() as clock:
        options = {"track": loop.track, "limits": loop.limits, "seed": seed}
        agent = ft.Planner(env.observation_space, env.action_space, **options)
        report = ft.train(agent, env, steps or loop.steps, seed=seed)
    trips = report.terminated.sum() if loop.limits else np.nan
    return agent, (trips, clock.seconds - env.seconds, clock.compiling)


def measure(name, arguments):
    loop, first, results = LOOPS[name], None, []
    env = loop.make()
    for label in loop.references:
        runs = loop_tests.tests(env, reference(name, label, env, arguments.retune), loop.track, TESTS)
        first = first or runs
        rows.print_row(name, label, *figures(loop, runs, first), "", "", "")
    for seed in arguments.seeds:
        agent, learning = learned(loop, seed, arguments.steps)
        runs = loop_tests.tests(env, lambda agent=agent: agent.controller().act, loop.track, TESTS)
        results.append([*figures(loop, runs, first), *learning])
    if results:
        rows.print_row(name, "Planner", *np.transpose(results))


def main():
    parser = rows.parser(__doc__)
    parser.add_argument("--steps", type=int, help="of learning, in place of each row's own")
    parser.add_argument("--retune", action="store_true", help="optimise the references' gains again")
    arguments = rows.parse(parser, LOOPS)
    warnings.filterwarnings("ignore", module="gymnasium|do_mpc|casadi")
    tested = ("Error", "Ratio", "Of squares", "Cost", "Offset", "Travel", "Ratio", f"Trips in {TESTS} tests")
    rows.print_header("Task", "Controller", *tested, "Trips while learning", "CPU s", "Compiling, s")
    for name in arguments.rows:
        measure(name, arguments)


if __name__ == "__main__":
    main()
