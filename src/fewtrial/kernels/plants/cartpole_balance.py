"""The frictionless cart-pole of the IBRL3 paper's appendix, in explicit Euler steps."""

import math

from fewtrial.kernels.compiler.jit import Array, copy_into, kernel
from fewtrial.kernels.plants.base import Plant
from fewtrial.kernels.random import symmetric

GRAVITY, CART_MASS, POLE_MASS, HALF_LENGTH, PERIOD = 9.8, 1.0, 0.1, 0.5, 0.02
TRACK, FALLEN = 2.4, math.radians(12)
LEFT, RIGHT, NOISE = range(3)  # the plant's constants, in newtons


@kernel
def start(plant: Plant, observation: Array) -> None:
    x = plant.variables
    x[0], x[1] = 0.1 * symmetric(plant.random), 0.0
    x[2], x[3] = math.radians(6) * symmetric(plant.random), 0.0
    copy_into(observation, x)


@kernel
def step(plant: Plant, action: Array, observation: Array) -> tuple[float, bool]:
    x = plant.variables
    h, h_dot, theta, theta_dot = x[0], x[1], x[2], x[3]
    force = plant.constants[RIGHT if action[0] else LEFT]
    if plant.constants[NOISE]:
        force += plant.constants[NOISE] * symmetric(plant.random)
    sin, cos, per_mass = math.sin(theta), math.cos(theta), 1.0 / (CART_MASS + POLE_MASS)
    push = (force + POLE_MASS * HALF_LENGTH * theta_dot**2 * sin) * per_mass
    theta_acc = (GRAVITY * sin - cos * push) * (1.0 / (HALF_LENGTH * (4 / 3 - POLE_MASS * per_mass * cos**2)))
    h_acc = push - POLE_MASS * HALF_LENGTH * per_mass * theta_acc * cos
    x[0], x[1] = h + PERIOD * h_dot, h_dot + PERIOD * h_acc
    x[2], x[3] = theta + PERIOD * theta_dot, theta_dot + PERIOD * theta_acc
    copy_into(observation, x)
    failed = abs(x[0]) > TRACK or abs(x[2]) > FALLEN
    return -1.0 if failed else 0.0, failed
