"""Your own loop: the agent only answers and listens, so your code stays in charge of the plant."""

import gymnasium as gym
import numpy as np

import fewtrial as ft

env = gym.make("Pendulum-v1")
agent = ft.Planner(env.observation_space, env.action_space, seed=0)

for episode in range(3):
    agent.reset()
    observation, _ = env.reset(seed=episode)
    done = False
    while not done:
        action = agent.act(observation)
        if abs(observation[2]) > 7:  # a rule of your own: brake when the pendulum spins too fast
            action = np.float32([-2 * np.sign(observation[2])])
        following, reward, terminated, truncated, _ = env.step(action)
        agent.observe(observation, action, reward, following, terminated, truncated)  # the applied action
        observation, done = following, terminated or truncated
    print(f"Episode {episode}: return {agent.returns[-1]:.0f}")

print(f"Mean return without exploring: {ft.evaluate(agent, env).mean:.0f}")
