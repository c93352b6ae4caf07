"""Missed deadlines of `ft.run` while the Planner learns, beside those of an empty loop.

    python -m benchmarks.realtime [--seconds 60] [--rate 100]

Run it on a quiet machine. Both loops are judged from outside, by when their steps reach the plant.
"""

import argparse
import time

import gymnasium as gym
import numpy as np

import fewtrial as ft


class Stamped(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.stamps = []

    def step(self, action):
        self.stamps.append(time.perf_counter())
        return self.env.step(action)


def empty_loop(period, steps):
    stamps, tick = [], time.perf_counter()
    for _ in range(steps):
        stamps.append(time.perf_counter())
        tick = max(tick + period, stamps[-1])
        time.sleep(max(0.0, tick - time.perf_counter()))
    return stamps


def describe(stamps, period):
    """A deadline is missed when a step comes a whole period after it was due; the count then starts anew."""
    due, late = stamps[0], []
    for stamp in stamps:
        late.append(max(0.0, stamp - due))
        due = max(due + period, stamp)
    missed, (median, p99, most) = (
        int(np.sum(np.array(late) // period)),
        1e3 * np.quantile(late, [0.5, 0.99, 1]),
    )
    return f"missed {missed} of {len(stamps):,}; late by {median:.2f} ms, 99% {p99:.2f}, at most {most:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--rate", type=float, default=100)
    options = parser.parse_args()
    period, steps = 1 / options.rate, round(options.seconds * options.rate)
    print("Empty loop:", describe(empty_loop(period, steps), period), flush=True)

    # One endless episode, so that no pause between episodes gives learning time of its own.
    plant = Stamped(gym.make("Pendulum-v1", max_episode_steps=steps + 1))
    agent = ft.Planner(plant.observation_space, plant.action_space, seed=0)
    report = ft.run(agent, plant, period=period, safe_action=0, steps=steps, learn=True, seed=0)
    print("Learning:  ", describe(plant.stamps[:steps], period))
    print(report)
    print(f"Return afterwards: {ft.evaluate(agent, gym.make('Pendulum-v1'), 20, seed=10_000).mean:.0f}")


if __name__ == "__main__":
    main()
