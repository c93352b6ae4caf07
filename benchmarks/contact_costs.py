"""The Planner's steps and CPU time to land with continuous actions, and its costs on a plant of the largest size.

python -m benchmarks.contact_costs [--rows ROW ...] [--first-seed N] [--seeds N]

The lander needs Box2D, and is scored as the discrete one is in `control`.
The largest plant has one seed, and needs the cross compiler and QEMU. "long" trains one lander for 100,000 steps.
"""

import resource
import tempfile
import timeit
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np

import fewtrial as ft
from benchmarks import rows
from benchmarks.chip_builds import run_on_chip
from benchmarks.contact_tasks import Stops
from fewtrial.experiments.curve import checkpoints_up_to, first_reaching, learning_curve

LANDER, CHECKPOINTS = "LunarLanderContinuous-v3", checkpoints_up_to(30_000)


def to_land(name, seed):
    env = gym.make(name)
    agent = ft.Planner(env.observation_space, env.action_space, seed=seed)
    point = first_reaching(
        learning_curve(agent, env, gym.make(name), CHECKPOINTS, seed=seed, stop_at=200), 200
    )
    return (point["steps"], point["cpu_seconds"]) if point else (np.inf, np.inf)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def largest(seed):
    agent = ft.Planner(Stops.observation_space, Stops.action_space, seed=seed)
    rows.print_header("Steps", "CPU s for these", "Return", "Policy")
    for stage in range(3):
        with (clock := rows.Clock()).running():
            ft.train(agent, Stops(), 2000, seed=seed + stage)
        rows.print_row(agent.steps, clock.seconds, ft.evaluate(agent, Stops()).mean, agent.best_policy.kind)
    observation = Stops().reset(seed=0)[0]
    acting = min(timeit.repeat(lambda: agent.act(observation, explore=False), number=1000))
    with tempfile.TemporaryDirectory() as folder:
        run = run_on_chip(ft.export_c(agent, Path(folder, "stops.h"), force=True), [observation], 6)
    rows.print_header("act, µs", "Cortex-M4F instructions", "Flash, B", "RAM, B", "Peak MB")
    rows.print_row(1000 * acting, f"{run.instructions.max():,}", f"{run.flash:,}", run.ram, peak_megabytes())


def long_run(seed):
    env = gym.make(LANDER)
    agent = ft.Planner(env.observation_space, env.action_space, seed=seed)
    rows.print_header("Steps", "CPU s for these", "Return", "Peak MB")
    for stage in range(5):
        with (clock := rows.Clock()).running():
            ft.train(agent, env, 20_000, seed=seed + stage)
        rows.print_row(agent.steps, clock.seconds, ft.evaluate(agent, env, 20).mean, peak_megabytes())


def main():
    arguments = rows.parse(rows.parser(__doc__, seeds=5), [LANDER, "largest", "long"])
    warnings.simplefilter("ignore")
    rows.print_header("Task", "Steps", "CPU s")
    for name in arguments.rows:
        if name == "largest":
            largest(arguments.first_seed)
        elif name == "long":
            long_run(arguments.first_seed)
        else:
            rows.print_row(name, *np.transpose([to_land(name, seed) for seed in arguments.seeds]))


if __name__ == "__main__":
    main()
