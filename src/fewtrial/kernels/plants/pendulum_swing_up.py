"""A torque-limited pendulum, with the constants and the semi-implicit Euler step of Gymnasium's."""

import math

from fewtrial.kernels.compiler.jit import Array, inline_kernel, kernel
from fewtrial.kernels.memory.history import wrap
from fewtrial.kernels.plants.base import Plant
from fewtrial.kernels.random import symmetric

GRAVITY, MASS, LENGTH, PERIOD = 10.0, 1.0, 1.0, 0.05
TORQUE, TOP_SPEED = 2.0, 8.0


@inline_kernel
def _sense(plant: Plant, observation: Array) -> None:
    for j in range(len(observation)):
        observation[j] = plant.variables[j]


@kernel
def start(plant: Plant, observation: Array) -> None:
    x = plant.variables
    x[0], x[1] = math.pi * symmetric(plant.random), symmetric(plant.random)
    _sense(plant, observation)


@kernel
def step(plant: Plant, action: Array, observation: Array) -> tuple[float, bool]:
    x = plant.variables
    torque = TORQUE if action[0] else -TORQUE
    acceleration = 1.5 * GRAVITY / LENGTH * math.sin(x[0]) + 3 * torque / (MASS * LENGTH**2)
    x[1] = min(max(x[1] + PERIOD * acceleration, -TOP_SPEED), TOP_SPEED)
    x[0] = wrap(x[0] + PERIOD * x[1])
    _sense(plant, observation)
    return math.cos(x[0]), False
