"""The Planner on the built-in plants: trials to swing up, and tracking beside a PI controller.

python -m benchmarks.trials [FIRST_SEED]
"""

import sys

import gymnasium as gym
import numpy as np
from scipy.optimize import minimize

import fewtrial as ft
from fewtrial.evaluation import play
from fewtrial.plants.cartpole_swingup import CartPoleSwingUp


def planner(env, seed, **options):
    return ft.Planner(env.observation_space, env.action_space, seed=seed, **options)


def holds_the_pole(agent, env, seed):
    """Is the true pole within 10 degrees, and the cart within 0.2 m, throughout the last second?"""
    states = np.array(
        [env.unwrapped.plant.variables.copy() for _ in play(agent, env, env.reset(seed=seed)[0])]
    )
    return np.all((np.abs(states[-20:, 0]) < 0.2) & (np.cos(states[-20:, 2]) > np.cos(np.radians(10))))


def trials_to_swing_up(seed, given_reward, first_test=10_000):
    """Trials of experience before the policy succeeds in 9 of 10 tests."""
    env, test = (gym.make("fewtrial/CartPoleSwingUp-v0") for _ in range(2))
    agent = planner(env, seed, reward=CartPoleSwingUp.reward if given_reward else None)
    for trial in range(1, 31):
        ft.train(agent, env, episodes=1, seed=seed if trial == 1 else None)
        if sum(holds_the_pole(agent, test, first_test + i) for i in range(10)) >= 9:
            return trial
    return np.inf


def pi_error(gains, first_seed):
    """The mean absolute error, in cm, of a PI controller with back-calculation against windup."""
    env, (proportional, integral, tracking, bias) = gym.make("fewtrial/Tanks-v0"), gains
    errors = []
    for seed in range(first_seed, first_seed + 20):
        (level, setpoint), stored, done = env.reset(seed=seed)[0], bias, False
        while not done:
            wanted = proportional * (setpoint - level) + stored
            pump = min(max(wanted, 0.0), 1.0)
            stored += integral * (setpoint - level) + tracking * (pump - wanted)
            (level, setpoint), reward, _, done, _ = env.step([pump])
            errors.append(-reward)
    return np.mean(errors)


def tracking_error(seed, first_test=10_000):
    env = gym.make("fewtrial/Tanks-v0")
    agent = planner(env, seed)
    ft.train(agent, env, 3000, seed=seed)
    score = ft.evaluate(agent, env, seed=first_test)
    return -score.returns.sum() / score.lengths.sum()


def main(first_seed=1000):
    seeds = range(first_seed, first_seed + 10)
    for given in (True, False):
        trials = [trials_to_swing_up(seed, given) for seed in seeds]
        print(
            f"CartPoleSwingUp, reward given {given}: median {np.median(trials)} trials {trials}", flush=True
        )
    gains = minimize(pi_error, [0.1, 0.005, 0.1, 0.6], args=(0,), method="Nelder-Mead", tol=1e-3).x
    print(f"Tanks, PI with gains {gains.round(4)}: {pi_error(gains, 10_000):.3f} cm")
    errors = np.round([tracking_error(seed) for seed in seeds], 3)
    print(f"Tanks, Planner: median {np.median(errors):.3f} cm {errors}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
