"""Learning from the logs of a real pendulum, judged on a physical model of the rig.

    python -m benchmarks.rig FOLDER [--seeds 100 110]

FOLDER holds energy_shaping.csv, sac.csv and ddp.csv: see docs/logs.md for their source.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np

import fewtrial as ft

NAMES = ("energy_shaping", "sac", "ddp")
PERIOD, AHEAD, HOLD = 0.04, 10, 50  # seconds, then steps
SETTINGS = {
    "state": ["position", "velocity"],
    "action": "torque",
    "angles": "position",
    "period": PERIOD,
    "goal": {"position": np.pi, "velocity": 0},
    "limits": {"torque": (-1, 1)},
}


def advance(position, velocity, torque, seconds, substeps):
    """The physical model, which was fitted to ddp.csv."""
    for _ in range(substeps):
        acceleration = (
            5.72 * torque - 19.65 * np.sin(position) - 0.15 * velocity - 0.87 * np.tanh(10 * velocity)
        )
        velocity = velocity + acceleration * seconds / substeps
        position = position + velocity * seconds / substeps
    return position, velocity


def wrapped(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


def swing_up(act, noise=0.0):
    """States and torques over 10 s from hanging. `noise` is that of the velocity sensor, in rad/s."""
    rng, states, torques = np.random.default_rng(0), [(0.0, 0.0)], []
    for _ in range(round(10 / PERIOD)):
        torques.append(float(act(np.add(states[-1], [0, noise * rng.normal()]))[0]))
        assert abs(torques[-1]) <= 1
        states.append(advance(*states[-1], torques[-1], PERIOD, 20))
    return np.array(states), np.array(torques)


def away(states):
    return np.abs(wrapped(states[:, 0] - np.pi)) >= 0.2


def holds(states):
    return not away(states[-HOLD:]).any()


def fit(folder, names, seed, **options):
    with warnings.catch_warnings(action="ignore"):
        return ft.fit([folder / f"{name}.csv" for name in names], seed=seed, **SETTINGS, **options)[0]


def prediction_errors(folder, name):
    """Median error in position 0.4 s ahead on one log: of a model of the other two, and of the physical one.

    Both start from the same raw rows, those faster than 1 rad/s, and are given the logged torques.
    """
    agent = fit(folder, [other for other in NAMES if other != name], 0, effort=0.01)
    model = agent.model()
    times, position, velocity, torque = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1).T
    interval = np.median(np.diff(times))
    stride = round(PERIOD / interval)
    rows = np.flatnonzero(np.abs(velocity[: -AHEAD * stride]) > 1)
    truth = position[rows + AHEAD * stride]
    physical = position[rows], velocity[rows]
    for k in range(AHEAD * stride):
        physical = advance(*physical, torque[rows + k], interval, 2)
    learned = []
    for row in rows:
        torques = torque[row : row + AHEAD * stride].reshape(AHEAD, stride).mean(axis=1, keepdims=True)
        learned.append(
            model.simulate([[position[row], velocity[row]]], np.vstack([torques, [0]])).mean[-1, 0]
        )
    return [np.median(np.abs(wrapped(each - truth))) for each in (np.array(learned), physical[0])]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs=2, default=(100, 110), metavar=("FIRST", "END"))
    options = parser.parse_args()
    for name in NAMES:
        ours, physical = prediction_errors(options.folder, name)
        print(f"Left out {name}: error {ours:.3f} rad; physical model {physical:.3f}")
    held, seconds = [], []
    for seed in range(*options.seeds):
        started = time.process_time()
        controller = fit(options.folder, NAMES, seed).controller()
        seconds.append(time.process_time() - started)
        states, torques = swing_up(controller.act)
        held.append([holds(states), holds(swing_up(controller.act, noise=0.2)[0])])
        outcome = (
            f"up after {PERIOD * (np.flatnonzero(away(states))[-1] + 1):.1f} s" if held[-1][0] else "FAILED"
        )
        print(f"Seed {seed}: {outcome}; the torque then varies by {torques[-HOLD:].std():.2f} N m")
    if held:
        exact, with_noise = np.sum(held, axis=0)
        print(f"Held in {exact} of {len(held)} seeds; {with_noise} with velocity noise of 0.2 rad/s.")
        print(f"Median CPU time of a fit: {np.median(seconds):.2f} s")


if __name__ == "__main__":
    main()
