"""Start from a PID controller's experience: the agent watches, and never drives the plant while it learns."""

import numpy as np
from own_plant import BallOnBeam

import fewtrial as ft


def run_pid(env, seed, watcher=None):
    """The return of one episode under a cautious PID controller."""
    rng = np.random.default_rng(seed)
    observation, _ = env.reset(seed=seed)
    integral, total, done = 0.0, 0.0, False
    while not done:
        position, speed = observation
        integral += position * env.dt
        tilt = -(0.15 * position + 0.02 * integral + 0.08 * speed)
        if watcher:  # without some dither, the action's effect could not be told from the state's
            tilt += rng.normal(0, 0.03)
        action = np.clip([tilt], env.action_space.low, env.action_space.high)
        following, reward, terminated, truncated, _ = env.step(action)
        if watcher:
            watcher.observe(observation, action, reward, following, terminated, truncated)
        observation, total, done = following, total + reward, terminated or truncated
    return total


env = BallOnBeam()
agent = ft.Planner(env.observation_space, env.action_space, improves="never", seed=0)
for seed in range(3):
    agent.reset()
    run_pid(env, seed, watcher=agent)
agent.improve()

print(f"Mean return of the PID controller: {np.mean([run_pid(env, 10_000 + i) for i in range(20)]):.2f}")
print(f"Mean return of the learned one: {ft.evaluate(agent, env, episodes=20, seed=10_000).mean:.2f}")
