"""Log each episode through a callback (pip install tensorboardX). Then run `tensorboard --logdir runs`."""

import gymnasium as gym
from tensorboardX import SummaryWriter

import fewtrial as ft

env, second_env = gym.make("Pendulum-v1"), gym.make("Pendulum-v1")
agent = ft.Planner(env.observation_space, env.action_space, seed=0)

with SummaryWriter("runs/pendulum") as writer:

    def log(agent, episode):
        writer.add_scalar("return/training", episode.total_reward, episode.total_steps)
        writer.add_scalar("return/evaluation", ft.evaluate(agent, second_env, 3).mean, episode.total_steps)

    report = ft.train(agent, env, steps=400, seed=0, callbacks=[log])

print(f"Episodes logged to runs/pendulum: {len(report.returns)}")
