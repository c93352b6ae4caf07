"""Streaming prediction of plant dynamics beside river's regressors. Needs river.

    python -m benchmarks.mixture_streams [FOLDER]

FOLDER holds the logs of the DFKI RIC pendulum (dfki-ric-underactuated-lab/torque_limited_simple_pendulum,
`results/control_method_*/data_measured.csv`), as CSV files of time, position, velocity and torque.
"""

import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

import fewtrial as ft
from benchmarks.mixture import rmse

STEPS = 3000


def peers():
    from river import forest, linear_model, neighbors, preprocessing, rules, tree

    models = [
        linear_model.LinearRegression(),
        linear_model.BayesianLinearRegression(),
        neighbors.KNNRegressor(engine=neighbors.LazySearch(window_size=1000)),
        tree.HoeffdingAdaptiveTreeRegressor(seed=0),
        rules.AMRules(),
        forest.AMFRegressor(seed=0),
        forest.ARFRegressor(seed=0),
    ]
    return {type(model).__name__: preprocessing.StandardScaler() | model for model in models}


def simulate(name, steps=STEPS, change_at=None):
    """Observation and random action, and the change of the last observation, which is a speed."""
    env, inputs, targets = gym.make(name), [], []
    env.action_space.seed(1000)
    observation, _ = env.reset(seed=1000)
    for step in range(steps):
        if step == change_at:
            env.unwrapped.m, env.unwrapped.l = 2.0, 0.6
        action = env.action_space.sample()
        following, _, terminated, truncated, _ = env.step(action)
        inputs.append(np.append(observation, action))
        targets.append(following[-1] - observation[-1])
        observation = env.reset()[0] if terminated or truncated else following
    return np.array(inputs, float), np.array(targets, float), 1


def rig_log(path, ahead):
    """Position, velocity and torque, and the change of velocity, known only `ahead` seconds later."""
    log = np.loadtxt(path, delimiter=",", skiprows=1)
    delay = max(1, round(ahead / np.median(np.diff(log[:, 0]))))
    return log[:-delay, 1:], log[delay:, 2] - log[:-delay, 2], delay


def stream(model, X, y, delay):
    """Predict each row, having learned those whose outcome is known. Gives predictions and µs a row."""
    rows, targets = [{f"x{i}": value for i, value in enumerate(x)} for x in X.tolist()], y.tolist()
    predictions, start = [], time.process_time()
    for n, row in enumerate(rows):
        if n >= delay:
            model.learn_one(rows[n - delay], targets[n - delay])
        predictions.append(model.predict_one(row) or 0.0)
    return np.array(predictions), (time.process_time() - start) / len(rows) * 1e6


def compare(name, X, y, delay):
    results, scored = {}, slice(len(y) // 10, None)
    for label, model in {"IGMN": ft.IGMNRegressor(), **peers()}.items():
        predictions, cost = stream(model, X, y, delay)
        results[label] = rmse(predictions[scored], y[scored]), cost
    (error, cost), best = results.pop("IGMN"), min(results, key=results.get)
    print(f"| {name} | {error:.3g} | {cost:.1f} | {best} | {results[best][0]:.3g} | {results[best][1]:.0f} |")


def recovery():
    X, y, delay = simulate("Pendulum-v1", 2 * STEPS, change_at=STEPS)
    windows = [(-1000, 0), (0, 200), (200, 1000), (1000, 3000)]
    print("\n| Steps after the change |", *(f"{start} to {stop} |" for start, stop in windows))
    ours = [ft.IGMNRegressor(), ft.IGMNRegressor(horizon=300)]
    for label, model in ({repr(model): model for model in ours} | peers()).items():
        predictions, spans = stream(model, X, y, delay)[0], [slice(STEPS + a, STEPS + b) for a, b in windows]
        print(f"| {label} |", *(f"{rmse(predictions[span], y[span]):.3f} |" for span in spans))


def main(folder=None):
    stream(ft.IGMNRegressor(), *simulate("Pendulum-v1", 10))  # compiles
    print("| Stream | RMSE | µs a row | river's most accurate | RMSE | µs a row |")
    for name in ("Pendulum-v1", "CartPole-v1", "Acrobot-v1", "MountainCarContinuous-v0"):
        compare(name, *simulate(name))
    for path in sorted(Path(folder).glob("*.csv")) if folder else ():
        compare(f"{path.stem}, next row", *rig_log(path, 0))
        compare(f"{path.stem}, 40 ms ahead", *rig_log(path, 0.04))
    recovery()


if __name__ == "__main__":
    main(*sys.argv[1:])
