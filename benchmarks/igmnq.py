"""IGMNQ's speed beside Gymnasium's bare pendulum, and its steps to solve the five classic tasks.

python -m benchmarks.igmnq [speed|classic]
"""

import statistics
import sys
import time

import gymnasium as gym
import numpy as np

import fewtrial as ft

THRESHOLDS = {
    "CartPole-v1": 475,
    "Pendulum-v1": -200,
    "Acrobot-v1": -100,
    "MountainCar-v0": -110,
    "MountainCarContinuous-v0": 90,
}


def seconds(work, *arguments):
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started


def bare_pendulum(steps=60_000):
    env, action = gym.make("Pendulum-v1"), np.ones(1, np.float32)
    for step in range(steps):
        if step % 200 == 0:
            env.reset(seed=0 if step == 0 else None)
        env.step(action)


def swing_up(memory, seed, episodes=300):
    env = gym.make("fewtrial/PendulumSwingUp-v0")
    agent = ft.IGMNQ(env.observation_space, env.action_space, memory=memory, angles=[0], seed=seed)
    ft.train(agent, env, episodes=episodes, seed=seed)
    return agent


def act_on(agent, observations):
    for observation in observations:
        agent.act(observation, explore=False)


def speed():
    for memory in (ft.History(), ft.Reservoir()):
        first = seconds(swing_up, memory, 0, 1)
        pairs = [(seconds(swing_up, memory, seed), seconds(bare_pendulum)) for seed in range(5)]
        ours, bare = map(statistics.median, zip(*pairs, strict=True))
        agent, angles = swing_up(memory, 0), list(np.linspace(-3, 3, 50_000)[:, None])
        agent.compile()
        act = seconds(act_on, agent, angles) / len(angles)
        print(
            f"{type(memory).__name__}: 300 episodes in {ours:.3f} s, {ours / bare:.2f} of the bare steps "
            f"({bare:.3f} s); act {1e6 * act:.2f} µs; first episode, compiling or loading, {first:.1f} s"
        )


def classic():
    options = {"steps": 100_000, "threshold": THRESHOLDS, "until_solved": True, "workers": 1}
    print(ft.sweep(list(THRESHOLDS), "igmn-q", seeds=10, **options).table())


if __name__ == "__main__":
    for name in sys.argv[1:] or ["speed", "classic"]:
        {"speed": speed, "classic": classic}[name]()
