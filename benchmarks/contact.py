"""The Planner on eight DeepMind Control tasks, beside the best published returns.

python -m benchmarks.contact [--rows ROW ...] [--first-seed N] [--seeds N] [--steps N]

It needs requirements-simulators.txt. A return is the mean of 10 test episodes. Each action is held for two of the
simulator's steps, so 12,500 steps here are the papers' 25,000. CPU time is that of training, with the simulator's.
"""

import resource
import warnings

import numpy as np

import fewtrial as ft
from benchmarks import rows
from benchmarks.contact_tasks import ControlSuite

# BRO (Nauman and others, 2024) after 25,000 and 100,000 steps, from the results that SimbaV2's authors publish.
PUBLISHED = {
    "cartpole-balance_sparse": (992, 922),
    "cartpole-swingup": (848, 872),
    "cartpole-swingup_sparse": (73, 797),
    "pendulum-swingup": (649, 819),
    "acrobot-swingup": (19, 107),
    "reacher-easy": (711, 877),
    "ball_in_cup-catch": (702, 977),
    "finger-spin": (696, 979),
}


def scored(name, seed, steps):
    env, clock = ControlSuite(name), rows.Clock()
    with clock.running():
        agent = ft.Planner(env.observation_space, env.action_space, seed=seed)
        ft.train(agent, env, steps=steps, seed=seed)
    return (
        ft.evaluate(agent, env, episodes=10, seed=10_000).mean,
        clock.seconds,
        agent.best_policy.kind == "network",
    )


def main():
    parser = rows.parser(__doc__, seeds=5)
    parser.add_argument("--steps", type=int, default=12_500)
    arguments, means = rows.parse(parser, PUBLISHED), []
    warnings.simplefilter("ignore")
    rows.print_header(
        "Task", "BRO", "BRO, 4 times the steps", "Mean", "Returns", "CPU s", "Runs that ended with a network"
    )
    for name in arguments.rows:
        returns, seconds, grown = np.transpose(
            [scored(name, seed, arguments.steps) for seed in arguments.seeds]
        )
        means.append((*PUBLISHED[name], returns.mean()))
        rows.print_row(name, *means[-1], returns, seconds, grown.sum())
    rows.print_row("Mean", *np.mean(means, axis=0), "", "", "")
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB")


if __name__ == "__main__":
    main()
