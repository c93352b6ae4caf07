"""The IBRL3 paper's task: keep a pole on a cart from falling."""

import math
from typing import TYPE_CHECKING, Any, ClassVar

import gymnasium as gym

from fewtrial.kernels.plants import cartpole_balance as physics
from fewtrial.options import whole
from fewtrial.plants.base import ACCENT, BODY, HEIGHT, INK, WIDTH, CompiledPlant

if TYPE_CHECKING:
    from PIL.ImageDraw import ImageDraw

# Newtons: pushing left, pushing right, and the bound of the uniform noise.
_FORCES = {1: (-10, 10, 0), 2: (-10, 5, 0), 3: (-10, 10, 2)}


def draw_cartpole(pen: "ImageDraw", position: float, angle: float, length: float, track: float) -> None:
    """A cart at `position` on a track of +-`track` metres, with its pole `angle` from upright."""
    scale, rail = 0.45 * WIDTH / track, 0.6 * HEIGHT
    x = WIDTH / 2 + scale * position
    tip = (x + scale * length * math.sin(angle), rail - scale * length * math.cos(angle))
    pen.line([(0.05 * WIDTH, rail), (0.95 * WIDTH, rail)], INK, 2)
    pen.rectangle([x - 24, rail - 12, x + 24, rail + 12], BODY)
    pen.line([(x, rail), tip], ACCENT, 7)


class CartPoleBalance(CompiledPlant):
    """Action 0 pushes left and 1 right. The reward is -1 on failure and 0 otherwise.

    Args:
        case: 1 pushes with 10 N either way; 2 with only 5 N to the right; 3 adds noise of up to 2 N to case 1.
    """

    metadata: dict[str, Any] = {  # noqa: RUF012
        "render_modes": ["rgb_array"],
        "render_fps": 50,
        "period": physics.PERIOD,
        "observation_names": ["position (m)", "velocity (m/s)", "angle (rad)", "angular velocity (rad/s)"],
        "action_names": ["push (0 left, 1 right)"],
    }
    kernels: ClassVar = {"start": physics.start, "step": physics.step}

    def __init__(self, case: int = 1, render_mode: str | None = None) -> None:
        super().__init__(4, gym.spaces.Discrete(2), _FORCES[whole("case", case, 1, 3)], 4, render_mode)

    def draw(self, pen: "ImageDraw") -> None:
        position, _, angle, _ = self.plant.variables
        draw_cartpole(pen, position, angle, 2 * physics.HALF_LENGTH, physics.TRACK)
