"""Other people's simulators, and the controllers that come with them. Each is imported when it is used."""

import contextlib
import io
import random

import gymnasium as gym
import numpy as np


class TCLab(gym.Env):
    """`TCLabModel`, which is no environment itself, at 5 s a step. It shows the temperatures, then their setpoints."""

    PERIOD, HOLD, STEPS = 5.0, 100, 300
    LOWEST, HIGHEST = (35.0, 30.0), (50.0, 40.0)  # any such pair of setpoints can be held

    def __init__(self, heaters):
        self.heaters = heaters
        self.observation_space = gym.spaces.Box(-50, 132.2, (2 * heaters,), np.float64)
        self.action_space = gym.spaces.Box(0, 100, (heaters,), np.float64)

    def reset(self, *, seed=None, options=None):
        from tclab import TCLabModel

        super().reset(seed=seed)
        random.seed(int(self.np_random.integers(2**32)))  # the sensors draw from the global generator
        with contextlib.redirect_stdout(io.StringIO()):
            self.lab, self.t = TCLabModel(synced=False), 0
        self.lab.update(0.0)
        return self._observation(), {}

    def _observation(self):
        if self.t % self.HOLD == 0:
            self.setpoints = self.np_random.uniform(self.LOWEST, self.HIGHEST)[: self.heaters]
        return np.concatenate([self.lab.scan()[: self.heaters], self.setpoints])

    def step(self, action):
        for heater, power in zip((self.lab.Q1, self.lab.Q2), action, strict=False):
            heater(float(power))
        self.t += 1
        self.lab.update(self.t * self.PERIOD)
        shown, observation = self.setpoints, self._observation()
        reward = -float(np.abs(observation[: self.heaters] - shown).mean())
        return observation, reward, False, self.t == self.STEPS, {}


def _box(low, high):
    return {"low": np.array(low, float), "high": np.array(high, float)}


# The reactor is that of pcgym's README, and the tanks follow its training scripts. Both get 0.1% of sensor noise.
PROCESSES = {
    "cstr": {
        "N": 100,
        "tsim": 25,
        "SP": {"Ca": [0.85] * 50 + [0.9] * 50},
        "x0": np.array([0.8, 330, 0.8]),
        "o_space": _box([0.7, 300, 0.8], [1, 350, 0.9]),
        "a_space": _box([295], [302]),
    },
    "four_tank": {
        "N": 60,
        "tsim": 1000,
        "SP": {"h3": [0.5] * 30 + [0.1] * 30, "h4": [0.2] * 30 + [0.3] * 30},
        "x0": np.array([0.141, 0.112, 0.072, 0.42, 0.5, 0.2]),
        "o_space": _box([0] * 6, [0.5] * 6),
        "a_space": _box([0.1, 0.1], [10, 10]),
    },
}


class GlobalSeed(gym.Wrapper):
    """pcgym ignores the seed of `reset`, and draws its noise from NumPy's global generator."""

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            np.random.seed(seed)  # noqa: NPY002
        return self.env.reset()


def process(name):
    """In the plant's own units. pcgym's normalising scales a column and its setpoint by their separate bounds."""
    import pcgym

    units = {"normalise_a": False, "normalise_o": False}
    noise = {"noise": True, "noise_percentage": 0.001}
    return GlobalSeed(pcgym.make_env(PROCESSES[name] | units | noise | {"model": name}))


def process_mpc(env):
    """pcgym's MPC on its true equations. Like the other controllers, it is given only what the environment shows."""
    import pcgym
    from pcgym.oracle import oracle

    plant = env.unwrapped
    mpc, _ = oracle(pcgym.make_env, dict(plant.env_params), {"N": 17}).setup_mpc()
    parameters = mpc.get_p_template(1)
    mpc.set_p_fun(lambda _: parameters)
    mpc.x0, mpc.u0 = plant.x0[: plant.Nx_oracle], (env.action_space.low + env.action_space.high) / 2
    mpc.set_initial_guess()

    def act(observation):
        state, parameters["_p", 0, "SP"] = np.split(observation, [plant.Nx_oracle])
        return mpc.make_step(state).ravel()

    return act


def motor(name):
    import gym_electric_motor

    return gym_electric_motor.make(name)


def motor_pi(env):
    from gem_controllers import GemController

    controller = GemController.make(env.unwrapped, env.spec.id, block_diagram=False)
    controller.reset()
    return lambda observation: controller.control(*observation)
