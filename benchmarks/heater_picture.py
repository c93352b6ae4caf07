"""Draws docs/images/heater.png: the demo's controller beside the best PID, as its report has them.

python -m benchmarks.heater_picture
"""

from pathlib import Path

from matplotlib.figure import Figure

import fewtrial as ft
from fewtrial.report.loop_sections import draw_responses

ROOT = Path(__file__).parent.parent


def main():
    agent, _ = ft.fit(
        ROOT / "examples" / "heater" / "step_test.csv",
        state="temp",
        action="power",
        track="temp",
        limits={"power": (0, 100), "temp": (None, 80)},
        period=2,
        seed=0,
    )
    evidence, figure = agent.evidence(), Figure((9, 3.6), layout="constrained")
    responses = {name: evidence.controllers[name].responses[0] for name in ("Planner", "PID")}
    for part, title, which in zip(
        figure.subfigures(1, 2), ("A setpoint step", "A load"), ("after_step", "after_load"), strict=True
    ):
        curves = {name: getattr(each, which) for name, each in responses.items()}
        draw_responses(curves, [0], [0], evidence.signals, part.subplots(2, sharex=True))
        part.suptitle(title)
    figure.savefig(ROOT / "docs" / "images" / "heater.png", dpi=100)
    print(evidence.comparison)


if __name__ == "__main__":
    main()
