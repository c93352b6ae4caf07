"""What each memory is worth: IBRL3 on the cart-pole without velocities, and IGMNQ with a noisy angle.

python -m benchmarks.igmnq_memory
"""

import gymnasium as gym
import numpy as np

import fewtrial as ft
from fewtrial.experiments.papers.balancing import trials_to_balance

MEMORIES = {
    "none": None,
    "History()": ft.History(),
    "History(3, 2)": ft.History(3, 2),
    "Reservoir()": ft.Reservoir(),
}
RUNS, MAX_TRIALS = 20, 500


def balancing(memory, seed, hidden=True):
    env = gym.make("fewtrial/CartPoleBalance-v0")
    if hidden:
        env = gym.wrappers.TransformObservation(env, lambda x: x[::2], gym.spaces.Box(-np.inf, np.inf, (2,)))
    agent = ft.IBRL3(env.observation_space, env.action_space, memory=memory, seed=seed)
    return trials_to_balance(agent, env, seed, MAX_TRIALS)


def noisy_swing_up(memory, seed, noise=0.05):
    rng, env = np.random.default_rng([seed, 1]), gym.make("fewtrial/PendulumSwingUp-v0")
    env = gym.wrappers.TransformObservation(env, lambda x: x + rng.normal(0, noise), None)
    agent = ft.IGMNQ(env.observation_space, env.action_space, memory=memory, angles=[0], seed=seed)
    return ft.train(agent, env, episodes=300, seed=seed).returns[-50:].mean()


def main():
    cases = [
        ("velocities visible", None, False),
        *((name, memory, True) for name, memory in MEMORIES.items()),
    ]
    for name, memory, hidden in cases:
        trials, balanced = np.transpose([balancing(memory, seed, hidden) for seed in range(RUNS)])
        print(f"IBRL3, {name}: median {np.median(trials):g} trials; {balanced.sum()} of {RUNS} balanced")
    for name, memory in list(MEMORIES.items())[1:]:
        returns = [noisy_swing_up(memory, seed) for seed in range(10)]
        print(f"IGMNQ, noisy angle, {name}: {np.mean(returns):.0f} ± {np.std(returns, ddof=1) / 10**0.5:.0f}")


if __name__ == "__main__":
    main()
