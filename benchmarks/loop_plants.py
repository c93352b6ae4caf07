"""Fifteen control loops, each with a coarse noisy sensor, setpoint steps and load steps. A step is one second.

TUNING was used to choose the Planner's defaults, and HELD_OUT was only scored. Each plant steps many
copies of itself at once, so that a PID can be optimised on it.
"""

from dataclasses import dataclass, replace

import gymnasium as gym
import numpy as np
from scipy.signal import cont2discrete, tf2ss


@dataclass(frozen=True)
class Path:
    """numerator(s) / denominator(s) * exp(-dead s), from one valve to one measurement."""

    numerator: tuple
    denominator: tuple
    dead: int = 0
    source: int = 0
    target: int = 0


def lags(gain, *times, dead=0, zero=0.0, integrating=False, **ends):
    denominator = np.array([1.0, 0.0] if integrating else [1.0])
    for time in times:
        denominator = np.polymul(denominator, [time, 1])
    return Path((gain * zero, gain) if zero else (gain,), tuple(denominator), dead, **ends)


@dataclass(frozen=True)
class Loop:
    """Actions run from 0 to 100, and the plant rests at `level` under 50. `hold` is the steps between setpoints."""

    paths: tuple
    level: float
    setpoints: tuple
    noise: float
    count: float  # of the sensor
    hold: int = 100
    load: float = 10.0  # the largest, in the action's units
    valve: str = "linear"
    friction: float = 0.0  # dry, in the action's units; the path must then be a motor's

    @property
    def size(self):
        return 1 + max(path.target for path in self.paths)


VALVES = {
    "linear": lambda u: u,
    "bent": lambda u: 50 + 100 * (8 ** (u / 100) - 8**0.5) / 7,
    "quick": lambda u: 50 + 100 * (np.sqrt(0.1 + u / 100) - np.sqrt(0.6)) / 0.73,
}
STICTION = 2.0
TUNING = {
    "lag-dominant": Loop((lags(0.8, 60, 8, dead=3),), 60, (45, 75), 0.1, 0.25, 200),
    "dead time 20": Loop((lags(1.2, 8, 3, dead=20),), 0, (-25, 25), 0.3, 0.5, 200),
    "integrating": Loop((lags(0.02, 4, dead=2, integrating=True),), 50, (40, 60), 0.1, 0.1),
    "resonant": Loop((Path((0.1,), (1, 0.08, 0.1), 1),), 0, (-20, 20), 0.2, 0.2),
    "bent valve": Loop((lags(1.0, 20, 5, dead=4),), 40, (25, 70), 0.15, 0.2, valve="bent", load=6),
    "motor": Loop((lags(0.05, 6, dead=1, integrating=True),), 0, (-30, 30), 0.0, 0.25, friction=6),
    "coupled": Loop(
        (
            lags(1.0, 20, dead=2),
            lags(0.6, 30, dead=5, source=1),
            lags(0.5, 25, dead=6, target=1),
            lags(0.9, 15, 3, dead=2, source=1, target=1),
        ),
        30,
        (22, 38),
        0.1,
        0.1,
    ),
}
HELD_OUT = {
    "oven": Loop((lags(2.5, 120, 25, dead=6),), 150, (110, 190), 0.3, 1.0, 300),
    "dead time 30": Loop((lags(0.5, 12, dead=30),), 7, (-3, 17), 0.1, 0.1, 250),
    "inverse response": Loop((lags(1.0, 15, 6, dead=1, zero=-7),), 50, (35, 65), 0.2, 0.25),
    "drum": Loop(
        (lags(0.01, 5, dead=1, zero=-5, integrating=True),),
        0,
        (-5, 5),
        0.05,
        0.05,
        150,
        valve="quick",
        load=6,
    ),
    "flexible arm": Loop(
        (Path((0.2,), tuple(np.polymul([1, 0.12, 0.2], [4, 1])), 0),), 0, (-20, 20), 0.1, 0.25
    ),
    "sticking valve": Loop((lags(1.0, 15, 3, dead=2),), 50, (30, 70), 0.2, 0.2, valve="sticking"),
    "servo": Loop((lags(0.2, 12, dead=2, integrating=True),), 0, (-100, 100), 0.0, 1.0, friction=10),
    "column": Loop(
        (
            lags(1.28, 17, dead=1),
            lags(-1.0, 21, dead=3, source=1),
            lags(0.66, 11, dead=7, target=1),
            lags(-1.5, 14, dead=3, source=1, target=1),
        ),
        50,
        (44, 56),
        0.1,
        0.1,
    ),
}
LOOPS = TUNING | HELD_OUT


def faster(loop, factor):
    """The same plant, sampled so many times faster."""

    def scaled(polynomial):
        return tuple(np.array(polynomial) * float(factor) ** np.arange(len(polynomial))[::-1])

    paths = tuple(
        replace(p, numerator=scaled(p.numerator), denominator=scaled(p.denominator), dead=p.dead * factor)
        for p in loop.paths
    )
    return replace(loop, paths=paths, hold=loop.hold * factor)


class Plant:
    """`copies` of a loop, all under the same noise. Arrays are (copies, measurements)."""

    def __init__(self, loop, rng, copies=1, gain=1.0):
        self.loop, self.rng, self.gain = loop, rng, gain
        self.systems = [
            cont2discrete(tf2ss(path.numerator, path.denominator), 1.0)[:3] for path in loop.paths
        ]
        self.states = [np.zeros((copies, len(a))) for a, _, _ in self.systems]
        self.stem = np.full((copies, loop.size), 50.0)
        self.pipe = [0 * self.stem] * (1 + max(path.dead for path in loop.paths))
        self.true = loop.level + 0 * self.stem

    def sense(self):
        loop = self.loop
        return loop.count * np.round((self.true + self.rng.normal(0, loop.noise, loop.size)) / loop.count)

    def step(self, action, load=0.0):
        loop, action = self.loop, np.clip(action, 0, 100)
        if loop.valve == "sticking":
            self.stem = np.where(np.abs(action - self.stem) > STICTION, action, self.stem)
        flow = self.stem if loop.valve == "sticking" else VALVES[loop.valve](action)
        self.pipe = [self.gain * (flow - 50) + load, *self.pipe[:-1]]
        self.true = loop.level + 0 * self.stem
        for k, (path, (a, b, c)) in enumerate(zip(loop.paths, self.systems, strict=True)):
            force, x = self.pipe[path.dead][:, [path.source]], self.states[k]
            if loop.friction:  # it takes up whatever force would move the shaft, as far as it can
                force = force - np.clip(force + x @ a[:1].T / b[0], -loop.friction, loop.friction)
            self.states[k] = x @ a.T + force * b.T
            self.true[:, path.target] += self.states[k] @ c[0]


def programme(loop, rng, steps):
    """Setpoints and loads, (steps, measurements) each. The load changes halfway between two setpoints."""
    count, t = steps // loop.hold + 2, np.arange(steps)
    setpoints, loads = (
        rng.uniform(*loop.setpoints, (count, loop.size)),
        rng.uniform(-loop.load, loop.load, (count, loop.size)),
    )
    loads[0] = 0
    return setpoints[t // loop.hold], loads[(t + loop.hold // 2) // loop.hold]


class LoopEnv(gym.Env):
    """Observes the measurements and then their setpoints. An episode has four setpoints."""

    def __init__(self, loop):
        self.loop, self.steps = loop, 4 * loop.hold
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2 * loop.size,), np.float64)
        self.action_space = gym.spaces.Box(0.0, 100.0, (loop.size,), np.float64)
        self.track = {j: loop.size + j for j in range(loop.size)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.setpoints, self.loads = programme(self.loop, self.np_random, self.steps + 1)
        self.plant, self.t = Plant(self.loop, self.np_random), 0
        return np.r_[self.plant.sense()[0], self.setpoints[0]], {}

    def step(self, action):
        self.plant.step(np.asarray(action)[None], self.loads[self.t])
        error, self.t = np.abs(self.plant.true[0] - self.setpoints[self.t]).mean(), self.t + 1
        return np.r_[self.plant.sense()[0], self.setpoints[self.t]], -error, False, self.t == self.steps, {}
