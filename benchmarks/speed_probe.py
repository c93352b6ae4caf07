"""What only a process of its own can tell: its peak memory and how many kernels it compiled.

    python -m benchmarks.speed_probe long-training
    python -m benchmarks.speed_probe COMMAND ...

The last line of output is JSON.
"""

import json
import re
import sys
from pathlib import Path

import gymnasium as gym

import fewtrial as ft
from fewtrial.cli import main as command_line
from fewtrial.kernels.compiler.jit import on_compile


def long_training():
    """Microseconds a step in each fifth of the Planner's 100,000 steps on Pendulum."""
    env = gym.make("Pendulum-v1")
    agent = ft.Planner(env.observation_space, env.action_space, seed=1000)
    return [ft.train(agent, env, 20_000, seed=1000 + i).cpu_seconds / 20_000 * 1e6 for i in range(5)]


def peak_megabytes():
    # Not getrusage, whose peak starts at that of the parent process.
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def main(arguments):
    compiled, found = [], {}
    with on_compile(lambda: compiled.append(True)):
        if arguments == ["long-training"]:
            found["step_costs"] = long_training()
        elif status := command_line(arguments):
            sys.exit(status)
    print(json.dumps(found | {"compiled": len(compiled), "megabytes": peak_megabytes()}))


if __name__ == "__main__":
    main(sys.argv[1:])
