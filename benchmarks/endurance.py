"""A million steps for each agent on the cart-pole: cost per step and peak memory, early and late.

python -m benchmarks.endurance [AGENT ...]
"""

import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gymnasium as gym

import fewtrial as ft
from benchmarks.figures import number

AGENTS = ["IBRL3", "IGMNQ", "Boxes", "AHC", "CART", "Planner"]
STRETCHES, STEPS = 10, 100_000


def endure(name):
    """One row of the table. It needs a process of its own, since peak memory never falls."""
    env = gym.make("fewtrial/CartPoleBalance-v0", max_episode_steps=1000)
    warm_up, agent = (getattr(ft, name)(env.observation_space, env.action_space, seed=0) for _ in range(2))
    ft.train(warm_up, env, 200, seed=0)
    costs, peaks = [], []
    for stretch in range(STRETCHES):
        report = ft.train(agent, env, STEPS, seed=stretch)
        costs.append(1e6 * report.cpu_seconds / STEPS)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    with tempfile.TemporaryDirectory() as folder:
        agent.save(path := Path(folder, "agent"))
        kilobytes, loaded = path.stat().st_size / 1024, ft.load(path)
    length = ft.evaluate(loaded, env).lengths.mean()
    return costs[0], costs[-1], peaks[0], peaks[-1] - peaks[0], kilobytes, length


def main():
    print(
        "| Agent | µs a step, first tenth | Last tenth | Peak MB, first tenth | Added since | File, kB | Balances |"
    )
    print("|---" * 7 + "|")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name in sys.argv[1:] or AGENTS:
            print(f"| {name} | {' | '.join(map(number, pool.submit(endure, name).result()))} |", flush=True)


if __name__ == "__main__":
    main()
