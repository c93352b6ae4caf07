"""Processes with known transfer functions: their logs, and loops closed around them."""

import numpy as np
from scipy import signal

NAMES = {"state": "y", "action": "u"}


class Process:
    """gain (lead s + 1) / poles(s), after a dead time of whole steps, with its input held over each step.

    `poles` is a polynomial in s; `lags` multiply it by (lag s + 1).
    """

    def __init__(self, gain=2.0, lags=(10.0,), delay=0, poles=(1.0,), lead=0.0, period=1.0):
        for lag in lags:
            poles = np.polymul(poles, [lag, 1])
        top = np.trim_zeros([gain * lead, gain], "f")
        self.a, b, c, *_ = signal.cont2discrete(signal.tf2ss(top, poles), period)
        self.b, self.c, self.delay, self.period = b[:, 0], c[0], delay, period
        self.rest()

    def rest(self, u=0.0):
        self.x = np.linalg.lstsq(np.eye(len(self.a)) - self.a, self.b * u)[0]
        self.pipe = [u] * self.delay
        return self

    @property
    def y(self):
        return float(self.c @ self.x)

    def step(self, u):
        self.pipe.append(u)
        self.x = self.a @ self.x + self.b * self.pipe.pop(0)

    def response(self, inputs):
        """From rest. Each row is read before its input acts."""
        self.rest()
        return np.array([(self.y, self.step(u))[0] for u in inputs])


def levels(rows, hold=15, seed=0):
    """At rest for a while, and then random levels from -1 to 1, each held for up to twice `hold`."""
    rng = np.random.default_rng(seed)
    return np.r_[np.zeros(5), np.repeat(rng.uniform(-1, 1, rows), rng.integers(1, 2 * hold, rows))][:rows]


def noisy(values, noise, seed=0):
    return values + np.random.default_rng([seed, 1]).normal(0, noise, np.shape(values))


def open_loop(process, rows=600, hold=15, noise=0.01, seed=0):
    u = levels(rows, hold, seed)
    return {"time": np.arange(rows) * process.period, "y": noisy(process.response(u), noise, seed), "u": u}


def closed_loop(process, gains, setpoints, noise=0.01):
    """Under a PI controller, without dither."""
    rows, total = [], 0.0
    process.rest()
    for t, (setpoint, error) in enumerate(zip(setpoints, noisy(0 * setpoints, noise), strict=True)):
        y = process.y + error
        total += setpoint - y
        process.step(u := gains[0] * (setpoint - y) + gains[1] * total)
        rows.append((t * process.period, y, u))
    return dict(zip(["time", "y", "u"], np.array(rows).T, strict=True))


def controlled(agent, process, setpoints, load=0.0, gain=1.0, start=0.0, noise=0.0):
    """The true outputs and the actions, when an agent's best policy takes over a process at rest under `start`."""
    controller, rows = agent.controller(), []
    process.rest(start)
    errors, loads = noisy(np.zeros(len(setpoints)), noise), np.broadcast_to(load, len(setpoints))
    for setpoint, error, push in zip(setpoints, errors, loads, strict=True):
        u = np.ravel(controller.act([process.y + error, setpoint][: agent.observations.size])).item()
        rows.append((process.y, u))
        process.step(gain * u + push)
    return np.array(rows).T
