"""The controllers that a loop is measured against: the best PID, and the usual PI."""

import json

import numpy as np
from scipy.optimize import differential_evolution

from benchmarks.control_runs import RESULTS
from benchmarks.loop_plants import LOOPS, Plant, programme

STORE = RESULTS / "loop-references.json"


class PID:
    """One for each measurement, with a filtered derivative, a setpoint weight and back-calculation.

    `gains` are (copies, measurements, 5): the gain, the integral time, the derivative time, the filter's time,
    and the weight.
    """

    def __init__(self, gains):
        self.gain, self.integral_time, self.derivative_time, self.filter_time, self.weight = np.moveaxis(
            np.array(gains), -1, 0
        )
        self.sum = None

    def __call__(self, y, r):
        if self.sum is None:
            self.sum, self.last, self.slope = 50 - self.gain * (self.weight - 1) * y, y, 0 * y
        self.slope, self.last = self.slope + (y - self.last - self.slope) / (1 + self.filter_time), y
        self.sum = self.sum + self.gain * (r - y) / self.integral_time
        wanted = self.sum + self.gain * (self.weight * r - y - self.derivative_time * self.slope)
        action = np.clip(wanted, 0, 100)
        self.sum = self.sum + (action - wanted) / np.maximum(
            np.sqrt(self.integral_time * np.maximum(self.derivative_time, self.integral_time / 10)), 1
        )
        return action


def trial(loop, make_controller, seeds, copies=1):
    """The mean absolute error of the true measurements, and the actuators' mean absolute change: (2, copies)."""
    figures = np.zeros((2, copies))
    for seed in seeds:
        rng, steps, control = np.random.default_rng(seed), 4 * loop.hold, make_controller()
        (setpoints, loads), plant, last = programme(loop, rng, steps), Plant(loop, rng, copies), 50.0
        for setpoint, load in zip(setpoints, loads, strict=True):
            action = control(plant.sense(), setpoint)
            plant.step(action, load)
            figures += (
                np.array([np.abs(plant.true - setpoint), np.abs(action - last)]).mean(axis=2)
                / steps
                / len(seeds)
            )
            last = action
    return figures


def usual_pi(loop):
    """SIMC's rules, on the 28% and 63% times of a step test, or on its slope if it never settles."""
    gains = []
    for j in range(loop.size):
        plant, steps, response = Plant(loop, None), 6 * loop.hold, []
        for _ in range(steps):
            plant.step(50 + 20 * np.eye(loop.size)[[j]])
            response.append((plant.true[0, j] - loop.level) / 20)
        slope = response[-1] - response[-2]
        if abs(slope) * steps > 0.3 * abs(response[-1]):
            dead = steps - response[-1] / slope + 0.5
            gains.append([1 / (2 * slope * dead), 8 * dead, 0, 0, 1])
            continue
        early, late = (1 + np.argmax(np.array(response) / response[-1] >= share) for share in (0.283, 0.632))
        lag = max(1.5 * (late - early), 1.0)
        dead = max(late - lag, 0.5) + 0.5
        gains.append([lag / (2 * response[-1] * dead), min(lag, 8 * dead), 0, 0, 1])
    return gains


def best_pid(loop):
    """Optimised on the true plant for the same error, by differential evolution on other seeds than the test's."""
    usual = np.array(usual_pi(loop))

    def gains(x):
        x = x.T.reshape(-1, loop.size, 5)
        return np.concatenate(
            [np.exp(x[..., :4]) * np.c_[usual[:, :2], np.ones((loop.size, 2))], x[..., 4:]], axis=-1
        )

    def errors(x):
        return trial(loop, lambda: PID(gains(x)), range(3), x.shape[1])[0]

    bounds = [(-4, 3), (-3, 3), (-3, 4), (-3, 3), (0, 1.5)] * loop.size
    return gains(
        differential_evolution(
            errors,
            bounds,
            popsize=24,
            maxiter=50 * loop.size,
            tol=1e-3,
            vectorized=True,
            updating="deferred",
            polish=False,
            rng=0,
        ).x[:, None]
    )[0].tolist()


def references(name):
    """The gains of the best PID and of the usual PI. The first are kept, since they take a while to find."""
    stored = json.loads(STORE.read_text()) if STORE.exists() else {}
    if name not in stored:
        stored[name] = np.round(best_pid(LOOPS[name]), 5).tolist()
        STORE.write_text(json.dumps(stored) + "\n")
    return stored[name], usual_pi(LOOPS[name])
