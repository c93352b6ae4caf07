"""What each part of the Planner contributes: take it out, and count how often each task is solved early.

    python -m benchmarks.ablation [FIRST_SEED END_SEED [PART ...]]

Each figure is the percentage of checks passed, over seeds and three checkpoints of one run: 200, 300 and
500 steps, which on the swing-up are 3, 5 and 8 trials. Balance is case 3, for 10,000 steps, within 2, 3 and 6 trials.
"""

import sys
from unittest.mock import patch

import gymnasium as gym
import numpy as np

import fewtrial as ft
from benchmarks import plants, trials, variations
from fewtrial.agents.planner import outcomes, task
from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.loops import fastest_loop
from fewtrial.models import coordinates, mixture, regression, sparse

EPISODES, FIRST_TEST = 10, 500


def _without_gates(variables, local, ignored):
    return regression.Basis(variables, local, {*ignored, *range(len(variables) - local, len(variables))})


# The object, its attribute, and what takes that attribute's place.
PARTS = {
    "nothing": (mixture, "__doc__", ""),
    "curiosity": (task.Task, "has_something_to_seek", True),
    "exploring noise": (SETTINGS, "noise", 0.0),
    "caution": (SETTINGS, "caution", 0.0),
    "mixed starts": (SETTINGS, "start_kinds", ("real", "real", "rewarding", *["visited"] * 3)),
    "rewarding starts": (SETTINGS, "start_kinds", ("real", "real", "visited", "visited", "mixed", "mixed")),
    "fresh runs": (SETTINGS, "fresh_runs", 0),
    "products": (sparse, "ROUNDS", 1),
    "whole curves": (regression, "CURVE", 0.0),
    "local terms": (sparse, "Basis", _without_gates),
    "angles": (coordinates, "_circles", lambda z: []),
    "reward links": (outcomes, "GOOD_FIT", np.inf),
    "pooled steps": (sparse, "SMOOTH", -np.inf),
}
# These ten starts of the pendulum are hard ones: the best possible mean return is about -195.
TASKS = {
    "CartPole, noisy": (lambda: variations.vary(gym.make("CartPole-v1"), "noise"), 475),
    "Pendulum": (lambda: gym.make("Pendulum-v1"), -230),
    "Acrobot": (lambda: gym.make("Acrobot-v1"), -100),
    "MountainCar": (lambda: gym.make("MountainCar-v0"), -110),
    "DoubleWell": (plants.DoubleWell, plants.threshold("DoubleWell", EPISODES, FIRST_TEST)),
    "PlanarDrone": (plants.PlanarDrone, plants.threshold("PlanarDrone", EPISODES, FIRST_TEST)),
    "Balance": None,
    "Swing-up": (lambda: gym.make("fewtrial/CartPoleSwingUp-v0"), None),
}


def share_balanced(part, seed):
    with patch.object(*PARTS[part]):
        env = gym.make("fewtrial/CartPoleBalance-v0", case=3)
        report = ft.train(trials.planner(env, seed), env, episodes=6, target_return=0, seed=seed)
    return np.mean([report.returns[:count].max() == 0 for count in (2, 3, 6)])


def share_solved(part, task, seed):
    if TASKS[task] is None:
        return share_balanced(part, seed)
    make, threshold = TASKS[task]
    env, test, passed = make(), make(), []
    with patch.object(*PARTS[part]):
        learner = trials.planner(env, seed)
        loop = fastest_loop(learner, env, seed)
        for steps in (200, 300, 500):
            while learner.steps < steps:
                loop.advance(steps - learner.steps, 1, np.inf)
            if threshold is None:
                passed.append(
                    sum(trials.holds_the_pole(learner, test, FIRST_TEST + i) for i in range(10)) >= 9
                )
            else:
                passed.append(ft.evaluate(learner, test, EPISODES, seed=FIRST_TEST).mean >= threshold)
    return np.mean(passed)


def main(first=1000, end=1010, *parts):
    print("| Taken out |", " | ".join(TASKS), "| Mean |\n|---|" + "---|" * (len(TASKS) + 1))
    for part in parts or PARTS:
        seeds = range(int(first), int(end))
        row = [100 * np.mean([share_solved(part, task, seed) for seed in seeds]) for task in TASKS]
        print(f"| {part} |", " | ".join(f"{share:.0f}" for share in [*row, np.mean(row)]), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
