"""Linear plants given as python-control's transfer functions, and Planners fitted to tests of them."""

import warnings
from functools import cache

import control
import numpy as np

import fewtrial as ft

PERIOD = 0.5
s = control.tf("s")
# For each reading, its path from each action: a transfer function, and a dead time in steps.
PLANTS = {
    "heater": [[(2.5 / (30 * s + 1) / (4 * s + 1), 4)]],
    "cooler": [[(-0.4 / (6 * s + 1), 1)]],
    "tank": [[(0.05 / s / (2 * s + 1), 2)]],
    "unstable": [[(1 / (10 * s - 1), 1)]],
    "crossed": [
        [(0.3 / (12 * s + 1), 3), (1.0 / (8 * s + 1), 2)],
        [(-0.8 / (6 * s + 1), 2), (0.3 / (10 * s + 1), 4)],
    ],
    "one valve": [[(1 / (8 * s + 1), 1)], [(0.5 / (3 * s + 1), 2)]],
}


class Process:
    """Actions run from 0 to 100. It rests at 20 under 50."""

    def __init__(self, name, gain=1.0, delay=0):
        self.paths = [
            (i, j, control.c2d(control.ss(gain * path), PERIOD), dead + delay)
            for i, row in enumerate(PLANTS[name])
            for j, (path, dead) in enumerate(row)
        ]
        self.states = [np.zeros(path.nstates) for _, _, path, _ in self.paths]
        self.readings, self.inputs = np.full(len(PLANTS[name]), 20.0), []

    def step(self, actions):
        self.inputs.append(np.ravel(actions) - 50)
        self.readings = np.full(len(self.readings), 20.0)
        for (i, j, path, dead), state in zip(self.paths, self.states, strict=True):
            state[:] = path.A @ state + path.B[:, 0] * (
                self.inputs[-1 - dead][j] if dead < len(self.inputs) else 0
            )
            self.readings[i] += path.C[0] @ state
        return self.readings


@cache
def fitted(name, noise=0.02, steps=700):
    """From random levels, on top of a feedback where the plant would run away."""
    rng, plant, rows, size = np.random.default_rng(0), Process(name), [], len(PLANTS[name][0])
    for t, level in enumerate(np.repeat(rng.uniform(20, 80, (steps // 20, size)), 20, axis=0)):
        readings = plant.readings + rng.normal(0, noise, len(plant.readings))
        actions = np.clip(level - {"tank": 1, "unstable": 4}.get(name, 0) * (readings[0] - 20), 0, 100)
        rows.append([t * PERIOD, *readings, *actions])
        plant.step(actions)
    states, actions = ["temp", "level"][: len(readings)], ["power", "valve"][:size]
    log = dict(zip(["time", *states, *actions], np.array(rows).T, strict=True))
    limits = dict.fromkeys(actions, (0, 100))
    with warnings.catch_warnings(action="ignore"):  # of a failed verdict
        return ft.fit(log, state=states, action=actions, period=PERIOD, track=states, limits=limits, seed=0)[
            0
        ]


@cache
def evidence_of(name):
    return fitted(name).evidence()
