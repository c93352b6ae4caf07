"""Swing a pole up from hanging and balance it, in the set-up of MC-PILCO (Amadio and others, 2022)."""

from typing import TYPE_CHECKING, Any, ClassVar

import gymnasium as gym
import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.plants import cartpole_swingup as physics
from fewtrial.options import real
from fewtrial.plants.base import CompiledPlant
from fewtrial.plants.cartpole_balance import draw_cartpole

if TYPE_CHECKING:
    from PIL.ImageDraw import ImageDraw


class CartPoleSwingUp(CompiledPlant):
    """Trials of 3 s at 20 Hz. The reward is exp(-(angle from upright / 3)^2 - position^2).

    Args:
        noise: The standard deviation of the sensors of position, angle and their velocities.
    """

    metadata: dict[str, Any] = {  # noqa: RUF012
        "render_modes": ["rgb_array"],
        "render_fps": 20,
        "period": physics.PERIOD,
        "observation_names": [
            "position (m)",
            "velocity (m/s)",
            "cosine of the angle from upright",
            "sine of the angle from upright",
            "angular velocity (rad/s)",
        ],
        "action_names": ["force (N)"],
    }
    kernels: ClassVar = {"start": physics.start, "step": physics.step}

    def __init__(self, noise: float = 0.01, render_mode: str | None = None) -> None:
        force = gym.spaces.Box(-physics.MAX_FORCE, physics.MAX_FORCE, (1,), np.float64)
        super().__init__(5, force, [real("noise", noise, 0, 1)], 4, render_mode)

    @staticmethod
    def reward(observations: Array, actions: Array) -> Array:
        """The reward for rows of observations, in the form that `Planner(reward=...)` takes."""
        angle = np.arctan2(observations[:, 3], observations[:, 2])
        return np.exp(-((angle / 3) ** 2) - observations[:, 0] ** 2)

    def draw(self, pen: "ImageDraw") -> None:
        position, _, angle, _ = self.plant.variables
        draw_cartpole(pen, position, angle, physics.LENGTH, 1.2)
