"""A small plant and the loops that many tests share."""

import gymnasium as gym
import numpy as np

import fewtrial as ft
from fewtrial import archive
from fewtrial.agents.planner.exploration import Excitation


class Tipping(gym.Env):
    """An unstable mass, to be kept within +-1. Actions 0 and 1 push left and right."""

    observation_space = gym.spaces.Box(-9.0, 9.0, (2,), np.float64)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.uniform(-0.2, 0.2, 2), 0
        return self.x.copy(), {}

    def step(self, action):
        position, velocity = self.x
        velocity += 0.1 * (2 * position + 3 * (2 * action - 1))
        self.x, self.t = np.array([position + 0.1 * velocity, velocity]), self.t + 1
        return self.x.copy(), 1.0, bool(abs(self.x[0]) > 1), self.t >= 50, {}


def make(agent_class, env, seed=0, **options):
    return agent_class(env.observation_space, env.action_space, seed=seed, **options)


def own_loop(agent, env, steps, observation=None):
    """The loop of the manual. Returns the actions, and the observation from which to go on."""
    actions = []
    for _ in range(steps):
        if observation is None:
            agent.reset()
            observation, _ = env.reset()
        actions.append(agent.act(observation))
        following, reward, terminated, truncated, _ = env.step(actions[-1])
        agent.observe(observation, actions[-1], reward, following, terminated, truncated)
        observation = None if terminated or truncated else following
    return actions, observation


def seeded(env, seed=0):
    env.reset(seed=seed)
    return env


def saved_state(agent, folder):
    """Everything that the agent would save, as bytes by name."""
    agent.save(folder / "state")
    return {name: array.tobytes() for name, array in archive.read(folder / "state")[1].items()}


def with_policy(agent, policy):
    """A Planner that acts by this policy, and explores without noise."""
    agent._adopt(agent._saved._replace(policy=policy), Excitation(0.0), np.random.default_rng(0))
    return agent


def agent_classes():
    """Every public agent, so that a new one comes under the contract without being listed."""
    names = [name for name in ft.__all__ if name[0].isupper() and name != "Agent"]
    classes = [getattr(ft, name) for name in names]
    return [each for each in classes if isinstance(each, type) and issubclass(each, ft.Agent)]


class Oven(gym.Env):
    """Two lags after a dead time. It shows a temperature, the ambient one and a setpoint that steps now and then.

    At full power it settles 100 degrees above the ambient. A relay's actions are 0 and 1.
    """

    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,), np.float64)

    def __init__(self, delay=3, lag=12.0, action_space=None, length=10**6):
        self.delay, self.lag, self.length, self.load = delay, lag, length, 0.0
        self.action_space = action_space or gym.spaces.Box(0.0, 100.0, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pipe, self.t, self.heater, self.temperature = [0.0] * self.delay, 0, 0.0, 20.0
        return self._seen(), {}

    def _seen(self):
        if self.t % int(5 * self.lag + 2 * self.delay) == 0:
            self.setpoint = self.np_random.uniform(40, 80)
        self.ambient = 20 + 4 * np.sign(np.sin(self.t / 3.7 / self.lag))
        return np.array([self.temperature + self.np_random.normal(0, 0.05), self.ambient, self.setpoint])

    def step(self, action):
        self.pipe.append(float(np.ravel(action)[0]) * (1 if hasattr(self.action_space, "high") else 100))
        self.heater += (self.pipe.pop(0) + self.load - self.heater) * 4 / self.lag
        self.temperature += (self.ambient + self.heater - self.temperature) / self.lag
        self.t += 1
        return self._seen(), -abs(self.temperature - self.setpoint), False, self.t >= self.length, {}
