"""Tune IBRL3's settings with Optuna (pip install optuna), and check the best on fresh seeds."""

import gymnasium as gym
import numpy as np
import optuna

import fewtrial as ft

env = gym.make("fewtrial/CartPoleBalance-v0")


def median_trials(settings, seeds):
    """How many trials it takes until one lasts 10,000 steps, which is the only way to a return of 0."""
    trials = []
    for seed in seeds:
        agent = ft.IBRL3(env.observation_space, env.action_space, seed=seed, **settings)
        trials.append(len(ft.train(agent, env, episodes=300, target_return=0, seed=seed).returns))
    return np.median(trials)


def objective(trial):
    settings = {"rho": trial.suggest_float("rho", 0.05, 1), "beta": trial.suggest_float("beta", 0.1, 1)}
    return median_trials(settings, range(9))


optuna.logging.set_verbosity(optuna.logging.WARNING)
study = optuna.create_study(direction="minimize", sampler=optuna.samplers.TPESampler(seed=0))
study.optimize(objective, n_trials=15)

print(f"Best settings: {study.best_params}")
print(f"Median trials on the seeds tuned on: {study.best_value:.0f}")
print(f"Median trials on fresh seeds: {median_trials(study.best_params, range(100, 125)):.0f}")
