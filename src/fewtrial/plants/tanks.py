"""Level control of two cascaded tanks, with a hidden level, a delay, noise and a changing setpoint."""

from typing import TYPE_CHECKING, Any, ClassVar

import gymnasium as gym
import numpy as np

from fewtrial.kernels.plants import tanks as physics
from fewtrial.plants.base import ACCENT, BODY, INK, CompiledPlant

if TYPE_CHECKING:
    from PIL.ImageDraw import ImageDraw


class Tanks(CompiledPlant):
    """Only the lower level is measured. The reward is minus its distance from the setpoint, in centimetres."""

    metadata: dict[str, Any] = {  # noqa: RUF012
        "render_modes": ["rgb_array"],
        "render_fps": 20,  # 80 times real time
        "period": physics.PERIOD,
        "observation_names": ["level (cm)", "setpoint (cm)"],
        "action_names": ["pump (share of full flow)"],
    }
    kernels: ClassVar = {"start": physics.start, "step": physics.step}

    def __init__(self, render_mode: str | None = None) -> None:
        pump = gym.spaces.Box(0.0, 1.0, (1,), np.float64)
        super().__init__(2, pump, [], physics.PIPE + physics.DELAY, render_mode)

    def draw(self, pen: "ImageDraw") -> None:
        upper, lower, setpoint = self.plant.variables[:3] * (130 / physics.HEIGHT)
        for left, bottom, level in ((120, 150, upper), (230, 300, lower)):
            pen.rectangle([left, bottom - level, left + 130, bottom], BODY)
            pen.rectangle([left, bottom - 130, left + 130, bottom], outline=INK, width=2)
        pen.line([(240, 150), (240, 300 - lower)], BODY, 4)
        pen.line([(220, 300 - setpoint), (370, 300 - setpoint)], ACCENT, 3)
