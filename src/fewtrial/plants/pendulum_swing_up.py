"""The IGMN paper's task: swing a pendulum up and hold it, without seeing its speed."""

import math
from typing import TYPE_CHECKING, Any, ClassVar

import gymnasium as gym
import numpy as np

from fewtrial.kernels.plants import pendulum_swing_up as physics
from fewtrial.plants.base import ACCENT, BODY, HEIGHT, INK, WIDTH, CompiledPlant

if TYPE_CHECKING:
    from PIL.ImageDraw import ImageDraw


class PendulumSwingUp(CompiledPlant):
    """Action 0 applies -2 N m and action 1 +2 N m, too little to lift the pendulum in one swing.

    The angle lies in [-pi, pi] and is 0 upright. The reward is its cosine after the step. An episode starts
    at any angle, with a speed within 1 rad/s, and never terminates.

    Args:
        observe_velocity: Add the speed to the observation, which is otherwise the angle alone.
    """

    metadata: dict[str, Any] = {  # noqa: RUF012
        "render_modes": ["rgb_array"],
        "render_fps": 20,
        "period": physics.PERIOD,
        "observation_names": ["angle (rad)"],
        "action_names": ["torque (0 negative, 1 positive)"],
    }
    kernels: ClassVar = {"start": physics.start, "step": physics.step}

    def __init__(self, observe_velocity: bool = False, render_mode: str | None = None) -> None:
        if observe_velocity not in (True, False):
            raise ValueError(f"observe_velocity must be True or False, not {observe_velocity!r}")
        size = 2 if observe_velocity else 1
        super().__init__(size, gym.spaces.Discrete(2), (), 2, render_mode)
        limits = np.array([math.pi, physics.TOP_SPEED][:size])
        self.observation_space = gym.spaces.Box(-limits, limits, dtype=np.float64)
        names = ["angle (rad)", "angular velocity (rad/s)"][:size]
        self.metadata = self.metadata | {"observation_names": names}

    def draw(self, pen: "ImageDraw") -> None:
        angle, x, y, reach = self.plant.variables[0], WIDTH / 2, HEIGHT / 2, 0.42 * HEIGHT
        tip = (x + reach * math.sin(angle), y - reach * math.cos(angle))
        pen.line([(x, y), (x, y - reach)], INK, 1)
        pen.line([(x, y), tip], ACCENT, 9)
        pen.ellipse([x - 10, y - 10, x + 10, y + 10], BODY)
