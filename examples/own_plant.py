"""Your own plant: a ball on a tilting beam. Run this file, or `fewtrial train own_plant.py:BallOnBeam`."""

import gymnasium as gym
import numpy as np

import fewtrial as ft


class BallOnBeam(gym.Env):
    observation_space = gym.spaces.Box(-10.0, 10.0, (2,), np.float64)
    action_space = gym.spaces.Box(-0.2, 0.2, (1,), np.float64)  # the actuator's limits
    metadata = {"observation_names": ["position (m)", "speed (m/s)"], "action_names": ["tilt (rad)"]}  # noqa: RUF012
    dt = 0.05

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.speed, self.steps = self.np_random.uniform(-0.4, 0.4), 0.0, 0
        return np.array([self.position, self.speed]), {}

    def step(self, action):
        self.speed += self.dt * 5 / 7 * 9.81 * np.sin(action[0])
        self.position += self.dt * self.speed
        self.steps += 1
        reward, fell_off = 0.25 - self.position**2, bool(abs(self.position) > 0.5)
        return np.array([self.position, self.speed]), reward, fell_off, self.steps == 100, {}


if __name__ == "__main__":
    env = BallOnBeam()
    agent = ft.Planner(env.observation_space, env.action_space, seed=0)
    ft.train(agent, env, steps=400, seed=0)
    print(f"Mean return, out of at most 25: {ft.evaluate(agent, env).mean:.1f}")
