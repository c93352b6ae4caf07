"""Exported C: its return against the Python agent's, and its cost on an emulated Cortex-M4F and ATmega328P.

    python -m benchmarks.chip [--rig FOLDER]

It needs the Debian packages in .ci/run. FOLDER is that of benchmarks/rig.py.
"""

import argparse
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np

import fewtrial as ft
from benchmarks.chip_avr import HERTZ, run_on_avr
from benchmarks.chip_builds import HostController, run_on_chip
from benchmarks.loop_plants import LOOPS, Loop, LoopEnv, lags

SWING_UP = "fewtrial/PendulumSwingUp-v0"
PLANTS = {
    "oven": LOOPS["oven"],
    "dead time 50": Loop((lags(1.0, 30, 8, dead=50),), 50, (30, 70), 0.1, 0.1, 400),
}
CASES = [
    ("Planner", "CartPole-v1", 1000, {}),
    ("Planner", "Pendulum-v1", 700, {}),
    ("Planner", "Acrobot-v1", 1500, {}),
    ("Planner", SWING_UP, 2000, {"angles": [0], "memory": ft.History()}),
    ("Planner", SWING_UP, 2000, {"angles": [0], "memory": ft.Reservoir()}),
    ("Planner", "oven", 1200, {"track": {0: 1}}),
    ("Planner", "dead time 50", 1600, {"track": {0: 1}, "limits": {0: (None, 90)}}),
    ("IBRL3", "CartPole-v1", 30_000, {}),
    ("IGMNQ", SWING_UP, 30_000, {"angles": [0], "memory": ft.History()}),
]


def closed_loop(controller, agent, env, seed):
    """The return of one episode under compiled C, and its observations."""
    controller.reset()
    observations, total, ended = [env.reset(seed=seed)[0]], 0.0, False
    while not ended:
        action = agent.actions.read(controller.act(observations[-1]))
        observation, reward, *endings, _ = env.step(action)
        observations.append(observation)
        total, ended = total + reward, any(endings)
    return total, observations


def cost(export, observations, actions):
    run = run_on_chip(export, observations, actions)
    avr = run_on_avr(export, observations[:50], actions)
    assert run.self_test == avr.self_test == 0
    arm = f"{run.instructions.mean():,.0f} | {run.instructions.max():,} | {run.flash:,} | {run.ram:,} |"
    return f"{arm} {1e3 * avr.cycles.max() / HERTZ:.1f} | {avr.flash:,} | {avr.ram:,} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rig", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    arm, avr = "Instructions, mean | Most | Flash, B | RAM, B", "AVR, ms | Flash, B | RAM, B"
    print(f"| Agent | Task | Return, Python | Return, C | {arm} | {avr} |")
    with tempfile.TemporaryDirectory() as folder:
        header = Path(folder, "controller.h")
        for kind, task, steps, settings in CASES:
            env = LoopEnv(PLANTS[task]) if task in PLANTS else gym.make(task)
            agent = getattr(ft, kind)(env.observation_space, env.action_space, seed=100, **settings)
            ft.train(agent, env, steps, seed=100)
            export = ft.export_c(agent, header, force=True)
            compiled = HostController(export, agent.actions.size)
            totals, seen = zip(
                *(closed_loop(compiled, agent, env, 10_000 + i) for i in range(20)), strict=True
            )
            python = ft.evaluate(agent, env, 20, seed=10_000).mean
            label = kind + (f", {type(agent.memory).__name__}" if agent.memory else "")
            label += "".join(f", {option}=" for option in ("track", "limits") if option in settings)
            row = f"| {label} | {task} | {python:.2f} | {np.mean(totals):.2f} |"
            print(row, cost(export, seen[0], agent.actions.size), flush=True)
        if options.rig:
            print(rig_row(options.rig, header))


def rig_row(folder, header):
    from benchmarks import rig  # the tests import this module, and need none of that one

    in_python = in_c = 0
    for seed in range(100, 110):
        agent = rig.fit(folder, rig.NAMES, seed)
        export = ft.export_c(agent, header, force=True)
        in_python += rig.holds(rig.swing_up(agent.controller().act)[0])
        observations, _ = rig.swing_up(HostController(export, 1).act)
        in_c += rig.holds(observations)
    row = f"| Planner, fitted | The rig's model | holds {in_python}/10 | holds {in_c}/10 |"
    return f"{row} {cost(export, observations, 1)}"


if __name__ == "__main__":
    main()
