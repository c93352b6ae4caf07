"""Logs of simulated plants."""

import numpy as np
from scipy.signal import lfilter

COLUMNS = {"state": ["position", "velocity"], "action": "torque", "period": 0.04}
UPRIGHT = {"angles": "position", "goal": {"position": np.pi, "velocity": 0}}


def advance(position, velocity, torque, seconds):
    half = velocity + seconds / 2 * (6 * torque - 15 * np.sin(position) - 0.2 * velocity)
    position = position + seconds * half
    return position, half + seconds / 2 * (6 * torque - 15 * np.sin(position) - 0.2 * half)


def pendulum(seconds=30, rate=200, seed=0, noise=0.0, law=None, pushes=(), hold=0.4):
    """A pendulum under torques that are random and held for `hold` seconds, or else given by `law`."""
    rng, position, velocity, rows = np.random.default_rng(seed), 0.3, 0.0, []
    for row in range(round(seconds * rate)):
        if law:
            torque = law(position, velocity, rng)
        elif row % round(hold * rate) == 0:
            torque = rng.uniform(-1.5, 1.5) + np.sign(velocity) * (0.6 if abs(velocity) < 7 else -1)
        rows.append((row / rate, position, velocity + noise * rng.normal(), torque))
        velocity += 3.0 * any(row == round(when * rate) for when in pushes)
        position, velocity = advance(position, velocity, torque, 1 / rate)
    return dict(zip(["time", "position", "velocity", "torque"], np.array(rows).T.copy(), strict=True))


def lag(rows, seed=0):
    """One row a second of x' = 0.8 x + 0.2 u."""
    u = np.random.default_rng(seed).uniform(-1, 1, rows)
    return {"time": np.arange(rows) * 1.0, "x": lfilter([0, 0.2], [1, -0.8], u), "u": u}


def write(path, log):
    np.savetxt(path, np.column_stack(list(log.values())), "%.6f", ",", header=",".join(log), comments="")
    return path
