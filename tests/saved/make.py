"""Add a small saved file of each kind, which every later version must open: python -m tests.saved.make

Files that exist are never replaced. Beside each is a JSON file of the outputs that it gave.
"""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np

import fewtrial as ft
from tests.toys import Oven, make, own_loop, seeded

FOLDER = Path(__file__).parent
KINDS = {
    **{name: (name, {}) for name in ("Planner", "IBRL3", "IGMNQ", "Boxes", "AHC", "CART")},
    **{
        f"{name}-{type(memory).__name__}": (name, {"memory": memory, "angles": [2]})
        for name in ("Planner", "IBRL3", "IGMNQ")
        for memory in (ft.History(1, 1), ft.Reservoir(units=4))
    },
    **{name: (name, {"max_components": 8}) for name in ("IGMN", "IGMNRegressor", "IGMNClassifier")},
}


def cartpole():
    return gym.make("fewtrial/CartPoleBalance-v0", max_episode_steps=60)


def learn(learner, count, seed=0):
    """Give an agent so many steps, or an estimator so many rows."""
    if isinstance(learner, ft.Agent):
        own_loop(learner, seeded(cartpole(), seed), count)
        return
    rows = np.random.default_rng(seed).normal(0, 0.1, (count, 4))
    target = np.sin(20 * rows[:, 0]) + rows[:, 1]
    labels = np.where(target > 0, "up", "down")
    learner.partial_fit(rows, labels if isinstance(learner, ft.IGMNClassifier) else target)


def outputs(learner):
    """Greedy actions, predictions or log densities, on fixed inputs."""
    rows = 0.1 * np.sin(np.arange(160.0) ** 2).reshape(40, 4)
    if isinstance(learner, ft.Agent):
        return np.array(list(map(learner.controller().act, rows * [5, 5, 0.5, 5])))
    if isinstance(learner, ft.Model):
        return learner.simulate([[50, 20, 60]], 50 + 400 * rows[:, :1]).mean[:, 0]
    if isinstance(learner, ft.IGMNRegressor):
        return np.ravel(learner.predict(rows, return_std=True))
    return learner.score_samples(rows) if isinstance(learner, ft.IGMN) else learner.predict_proba(rows)[:, 0]


def trained(name):
    if name == "Model":
        agent = make(ft.Planner, Oven(), track={0: 2}, disturbances=[1])
        own_loop(agent, seeded(Oven()), 300)
        return agent.model()
    kind, options = KINDS[name]
    saved_class = getattr(ft, kind)
    learner = (
        make(saved_class, cartpole(), **options)
        if issubclass(saved_class, ft.Agent)
        else saved_class(**options)
    )
    learn(learner, 1005 if kind == "AHC" else 155)
    return learner


def main():
    for name in (*KINDS, "Model"):
        if (path := FOLDER / f"{name}.npz").exists():
            print(f"{path.name} exists, and is not replaced")
            continue
        learner = trained(name)
        if len(np.unique(outputs(learner))) < 2:
            raise RuntimeError(f"{name} gives one answer to everything, which would test nothing")
        path.with_suffix(".json").write_text(json.dumps(outputs(learner).round(9).tolist()) + "\n")
        learner.save(path)


if __name__ == "__main__":
    main()
