"""Two tanks in cascade. A pump fills the upper one, which drains into the lower one, which drains away.

    upper' = PUMP * u(t - DELAY) - OUTLET * sqrt(upper)
    lower' = OUTLET * (sqrt(upper) - sqrt(lower))

Levels are in centimetres and time in seconds. What does not fit in a tank spills.
"""

import math

from fewtrial.kernels.compiler.jit import Array, inline_kernel, kernel
from fewtrial.kernels.plants.base import Plant
from fewtrial.kernels.random import normal, uniform

PUMP, OUTLET, HEIGHT = 1.2, 0.24, 20.0
PERIOD, SUBSTEPS = 4.0, 8
DELAY = 2  # steps
NOISE = 0.1
SETPOINTS, HOLD = (4.0, 14.0), 50  # their range, and for how many steps each stands
UPPER, LOWER, SETPOINT, CLOCK, PIPE = range(5)  # the variables; the pipe holds the delayed actions


@inline_kernel
def any_level(plant: Plant) -> float:
    return SETPOINTS[0] + (SETPOINTS[1] - SETPOINTS[0]) * uniform(plant.random)


@inline_kernel
def sense(plant: Plant, observation: Array) -> None:
    observation[0] = plant.variables[LOWER] + NOISE * normal(plant.random)
    observation[1] = plant.variables[SETPOINT]


@kernel
def start(plant: Plant, observation: Array) -> None:
    """At rest at one level, and asked for another."""
    x = plant.variables
    x[UPPER] = x[LOWER] = any_level(plant)
    x[SETPOINT], x[CLOCK] = any_level(plant), 0
    for i in range(DELAY):
        x[PIPE + i] = OUTLET * math.sqrt(x[UPPER]) / PUMP
    sense(plant, observation)


@kernel
def step(plant: Plant, action: Array, observation: Array) -> tuple[float, bool]:
    x, h = plant.variables, PERIOD / SUBSTEPS
    slot = PIPE + int(x[CLOCK]) % DELAY
    inflow, x[slot] = PUMP * x[slot], min(max(action[0], 0.0), 1.0)
    for _ in range(SUBSTEPS):
        between, outflow = OUTLET * math.sqrt(x[UPPER]), OUTLET * math.sqrt(x[LOWER])
        x[UPPER] = min(max(x[UPPER] + h * (inflow - between), 0.0), HEIGHT)
        x[LOWER] = min(max(x[LOWER] + h * (between - outflow), 0.0), HEIGHT)
    reward = -abs(x[LOWER] - x[SETPOINT])
    x[CLOCK] += 1
    if int(x[CLOCK]) % HOLD == 0:
        x[SETPOINT] = any_level(plant)
    sense(plant, observation)
    return reward, False
