"""A cart with friction and a uniform pole that starts hanging, in Runge-Kutta steps.

The angle is measured from upright, positive towards positive positions.
"""

import math

from fewtrial.kernels.compiler.jit import Array, inline_kernel, kernel
from fewtrial.kernels.memory.history import wrap
from fewtrial.kernels.plants.base import Plant
from fewtrial.kernels.random import normal

GRAVITY, CART_MASS, POLE_MASS, LENGTH, FRICTION = 9.81, 0.5, 0.5, 0.5, 0.1
PERIOD, SUBSTEPS, MAX_FORCE = 0.05, 4, 10.0
START_SPREAD = 0.01
NOISE = 0  # the plant's constant: the standard deviation of each sensor


@kernel
def accelerations(v: float, theta: float, omega: float, force: float) -> tuple[float, float]:
    sin, cos = math.sin(theta), math.cos(theta)
    push = force - FRICTION * v + POLE_MASS * sin * (LENGTH / 2 * omega**2 - 0.75 * GRAVITY * cos)
    cart = push / (CART_MASS + POLE_MASS * (1 - 0.75 * cos**2))
    return cart, 1.5 * (GRAVITY * sin - cart * cos) / LENGTH


@inline_kernel
def sense(plant: Plant, observation: Array) -> None:
    x, noise = plant.variables, plant.constants[NOISE]
    angle = x[2] + noise * normal(plant.random)
    observation[0], observation[1] = x[0] + noise * normal(plant.random), x[1] + noise * normal(plant.random)
    observation[2], observation[3] = math.cos(angle), math.sin(angle)
    observation[4] = x[3] + noise * normal(plant.random)


@kernel
def start(plant: Plant, observation: Array) -> None:
    for i in range(4):
        plant.variables[i] = START_SPREAD * normal(plant.random)
    plant.variables[2] += math.pi
    sense(plant, observation)


@kernel
def step(plant: Plant, action: Array, observation: Array) -> tuple[float, bool]:
    x, force, h = plant.variables, min(max(action[0], -MAX_FORCE), MAX_FORCE), PERIOD / SUBSTEPS
    for _ in range(SUBSTEPS):
        v, theta, omega = x[1], x[2], x[3]
        a1, b1 = accelerations(v, theta, omega, force)
        a2, b2 = accelerations(v + h / 2 * a1, theta + h / 2 * omega, omega + h / 2 * b1, force)
        a3, b3 = accelerations(
            v + h / 2 * a2, theta + h / 2 * (omega + h / 2 * b1), omega + h / 2 * b2, force
        )
        a4, b4 = accelerations(v + h * a3, theta + h * (omega + h / 2 * b2), omega + h * b3, force)
        x[0] += h * (v + h / 6 * (a1 + a2 + a3))
        x[1] += h / 6 * (a1 + 2 * a2 + 2 * a3 + a4)
        x[2] += h * (omega + h / 6 * (b1 + b2 + b3))
        x[3] += h / 6 * (b1 + 2 * b2 + 2 * b3 + b4)
    sense(plant, observation)
    return math.exp(-((wrap(x[2]) / 3) ** 2) - x[0] ** 2), False
