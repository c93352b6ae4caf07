"""Plants for the benchmarks alone, each with an LQR controller that is designed on its true equations.

The Planner's defaults were chosen on TUNING. HELD_OUT is only ever reported on.
"""

import gymnasium as gym
import numpy as np
from numpy import cos, sin
from scipy.linalg import solve_discrete_are


class Regulated(gym.Env):
    """Bring the state to `goal`, from a start within `spread` of it. Leaving `safe` is a failure."""

    period, steps, substeps = 0.05, 150, 2
    goal = trim = 0.0  # the state, and the action that holds it
    safe = np.inf
    levels = 0  # more than 0 makes the action discrete

    def __init__(self):
        self.spread, self.tolerance, self.limit = map(np.array, (self.spread, self.tolerance, self.limit))
        self.goal, self.trim = self.goal + 0 * self.spread, self.trim + 0 * self.limit
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, self.spread.shape, np.float64)
        box = gym.spaces.Box(self.trim - self.limit, self.trim + self.limit, dtype=np.float64)
        self.action_space = gym.spaces.Discrete(self.levels) if self.levels else box

    def advance(self, x, u):
        h = self.period / self.substeps
        for _ in range(self.substeps):
            x = x + h * np.array(self.slope(x + h / 2 * np.array(self.slope(x, u)), u))
        return x

    def reward(self, cost):
        return np.exp(-cost)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.goal + self.np_random.uniform(-self.spread, self.spread), 0
        return self.x.copy(), {}

    def step(self, action):
        share = 2 * action / (self.levels - 1) - 1 if self.levels else (action - self.trim) / self.limit
        self.x, self.t = self.advance(self.x, self.trim + self.limit * np.clip(share, -1, 1)), self.t + 1
        cost = np.sum(((self.x - self.goal) / self.tolerance) ** 2) + 0.02 * np.sum(np.square(share))
        failed = bool(np.any(np.abs(self.x - self.goal) > self.safe))
        return self.x.copy(), float(self.reward(cost)), failed, self.t >= self.steps, {}

    def lqr(self):
        """The reference controller, as a function of the observation."""
        point, scale, n = np.r_[self.goal, self.trim], np.r_[self.spread, self.limit] * 1e-5, len(self.goal)
        moved = [
            self.advance(*np.split(point + d, [n])) - self.advance(*np.split(point - d, [n]))
            for d in np.diag(scale)
        ]
        a, b = np.split(np.transpose(moved) / (2 * scale), [n], axis=1)
        q, r = np.diag(self.tolerance**-2.0), np.diag(0.2 / self.limit**2)
        p = solve_discrete_are(a, b, q, r)
        gain = np.linalg.solve(r + b.T @ p @ b, b.T @ p @ a)

        def control(x):
            share = np.clip(-gain @ (x - self.goal) / self.limit, -1, 1)
            return (
                round((share[0] + 1) / 2 * (self.levels - 1))
                if self.levels
                else self.trim + self.limit * share
            )

        return control


class BallOnBeam(Regulated):
    spread, tolerance, limit = [0.3, 0.1, 0.05, 0.05], [0.2, 1.0, 0.5, 3.0], [4.0]
    safe = (0.6, np.inf, 0.6, np.inf)

    def slope(self, x, u):
        return x[1], 5 / 7 * (x[0] * x[3] ** 2 - 9.81 * sin(x[2])), x[3], u[0] - x[3]


class Levitation(Regulated):
    """A ball under an electromagnet. The only signal is the failure."""

    period, steps = 0.004, 400
    goal, trim = np.array([0.012, 0.0, 0.8]), 8.0
    spread, tolerance, limit = [0.0015, 0.01, 0.02], [0.002, 0.2, 1.0], [7.0]
    safe = (0.007, np.inf, np.inf)

    def slope(self, x, u):
        return x[1], 9.81 * (1 - (x[2] / 0.8 * 0.012 / x[0]) ** 2), (u[0] - 10 * x[2]) / 0.1

    def reward(self, cost):
        return 1.0


class DoubleWell(Regulated):
    """A mass to be held on the hump between two wells, for a cost that is a distance."""

    period = 0.1
    spread, tolerance, limit = [1.5, 0.5], [1.0, 3.0], [0.6]

    def slope(self, x, u):
        return x[1], x[0] - x[0] ** 3 - 0.2 * x[1] + u[0]

    def reward(self, cost):
        return -np.sqrt(cost)


class PlanarDrone(Regulated):
    trim = 4.9
    spread, tolerance, limit = [1.0, 1.0, 0.2, 0.3, 0.3, 0.3], [1.0, 1.0, 1.0, 4.0, 4.0, 8.0], [3.0, 3.0]
    safe = (3.0, 3.0, 1.2, np.inf, np.inf, np.inf)

    def slope(self, x, u):
        return *x[3:], -u.sum() * sin(x[2]), u.sum() * cos(x[2]) - 9.8, 4 * (u[0] - u[1])


class Quadrotor(Regulated):
    trim = 2.45
    spread, tolerance, limit = np.repeat([0.5, 0.1, 0.2, 0.2], 3), np.repeat([1.0, 1.5, 4, 8], 3), [1.0] * 4
    safe = np.repeat([3.0, 1.2, np.inf, np.inf], 3)

    def slope(self, x, u):
        (roll, pitch, yaw), (p, q, r) = x[3:6], x[9:]
        turn = q * sin(roll) + r * cos(roll)
        up = np.array(
            [
                cos(roll) * sin(pitch) * cos(yaw) + sin(roll) * sin(yaw),
                cos(roll) * sin(pitch) * sin(yaw) - sin(roll) * cos(yaw),
                cos(roll) * cos(pitch),
            ]
        )
        rates = p + turn * np.tan(pitch), q * cos(roll) - r * sin(roll), turn / cos(pitch)
        torques = 6 * (u[1] - u[3]) - q * r, 6 * (u[2] - u[0]) + p * r, u[0] - u[1] + u[2] - u[3]
        return *x[6:9], *rates, *(u.sum() * up - [0, 0, 9.8] - 0.2 * x[6:9]), *torques


class Reactor(Regulated):
    """A stirred tank with an exothermic reaction, held at its unstable middle state by the coolant."""

    period, substeps = 0.02, 8
    goal, trim = np.array([0.5, 350.0]), 300.0
    spread, tolerance, limit = [0.1, 5.0], [0.2, 5.0], [30.0]
    safe = (np.inf, 30.0)

    def slope(self, x, u):
        rate = 7.2e10 * np.exp(-8750 / x[1]) * x[0]
        return 1 - x[0] - rate, 350 - x[1] + 209.2 * rate + 2.092 * (u[0] - x[1])


class Crane(Regulated):
    """A trolley to be parked without swinging its load, for a quadratic cost."""

    period = 0.1
    spread, tolerance, limit = [2.0, 0.2, 0.2, 0.2], [1.0, 3.0, 0.3, 2.0], [2.0]

    def slope(self, x, u):
        push = u[0] - 0.3 * x[1] + 0.5 * sin(x[2]) * (2 * x[3] ** 2 + 9.81 * cos(x[2]))
        acceleration = push / (1 + 0.5 * sin(x[2]) ** 2)
        return x[1], acceleration, x[3], -(acceleration * cos(x[2]) + 9.81 * sin(x[2])) / 2

    def reward(self, cost):
        return -cost


class Bicycle(Regulated):
    """Stay upright and in lane by steering in three steps. The only signal is the failure."""

    period, steps, levels = 0.025, 400, 3
    spread, tolerance, limit = [0.05, 0.1, 0.02, 0.05, 0.3], [0.1, 1.0, 0.3, 0.3, 1.0], [1.5]
    safe = (0.4, np.inf, 0.8, np.inf, 2.0)

    def slope(self, x, u):
        lean, lean_rate, steer, heading, _ = x
        tipping = 9.81 * sin(lean) - (16 * np.tan(steer) + 1.6 * u[0]) * cos(lean) / 1.1
        return lean_rate, tipping, u[0], 4 * np.tan(steer) / 1.1, 4 * sin(heading)

    def reward(self, cost):
        return 1.0


class FlexibleArm(Regulated):
    """A link under gravity, driven through a spring by a motor with dry friction and a lagging current."""

    spread, tolerance, limit = [1.0, 0.3, 1.0, 0.3, 0.1], [0.5, 6.0, 3.0, 10.0, 20.0], [6.0]

    def slope(self, x, u):
        spring = 12 * (x[2] - x[0])
        motor = 3 * x[4] - spring - 0.5 * x[3] - 0.3 * np.tanh(5 * x[3])
        return x[1], spring - 5 * sin(x[0]) - 0.05 * x[1], x[3], motor, 12 * (u[0] - x[4])

    def reward(self, cost):
        return 1 / (1 + cost)


class MassChain(Regulated):
    """Six masses on hardening springs, four of them driven."""

    period = 0.1
    spread, tolerance, limit = [1.0] * 6 + [0.5] * 6, [1.0] * 6 + [2.0] * 6, [2.0] * 4

    def slope(self, x, u):
        stretch = np.diff(np.r_[0, x[:6], 0])
        return *x[6:], *(np.diff(stretch + 0.3 * stretch**3) - 0.02 * x[6:] + np.insert(u, [1, 3], 0))

    def reward(self, cost):
        return -cost


TUNING = (BallOnBeam, Levitation, DoubleWell, PlanarDrone, Quadrotor)
HELD_OUT = (Reactor, Crane, Bicycle, FlexibleArm, MassChain)
PLANTS = {plant.__name__: plant for plant in TUNING + HELD_OUT}


def mean_return(env, control, episodes=20, seed=10_000):
    total = 0.0
    for i in range(episodes):
        observation, done = env.reset(seed=seed + i)[0], False
        while not done:
            observation, reward, terminated, truncated, _ = env.step(control(observation))
            total, done = total + reward, terminated or truncated
    return total / episodes


def threshold(name, episodes=20, seed=10_000):
    """The return 90% of the way from that of random actions to that of the LQR controller."""
    env = PLANTS[name]()
    env.action_space.seed(0)
    chance = mean_return(env, lambda _: env.action_space.sample(), episodes, seed)
    return chance + 0.9 * (mean_return(env, env.lqr(), episodes, seed) - chance)
