"""The Planner under tight limits, on encoders alone, on plants that change, and long after it has solved a task.

python -m benchmarks.hard_loops [--rows ROW ...] [--first-seed N] [--seeds N]

The rows begin with limit, encoders, change or longer, and `--rows limit` runs all of that kind. Each figure is the
median over seeds, followed by each seed's. CPU time is that of training, with the plant's and without compiling.
"""

from functools import partial

import gymnasium as gym
import numpy as np

import fewtrial as ft
from benchmarks import loop_tests, rows
from benchmarks.hard_plants import EncoderCartPole, Process
from benchmarks.loop_tests import FIRST_TEST, error, travel
from benchmarks.trials import planner
from benchmarks.variations import SensorNoise
from fewtrial.loops import StepLoop

TRACK, TESTS, STEPS = {0: 1}, 10, 800
LIMIT = 1.0
TRIAL_SECONDS = EncoderCartPole.STEPS * EncoderCartPole.PERIOD
SWING_UP_SECONDS = (15, 25, 50)
AFTER_CHANGE = (0, 50, 100, 200, 300, 400, 600, 800, 1200, 1600, 2400, 3200)
GOOD = 1.25  # times the cost of a Planner that has known only the changed plant
SOLVING, MULTIPLES = (25, 50, 100, 150, 200, 300, 500, 700, 1000, 1500, 2000), (1.5, 2, 3, 5, 7, 10)


class Training:
    """Learning that pauses for tests without cutting its episode short, as a second `ft.train` would."""

    def __init__(self, env, seed, **options):
        self.env, self.clock = env, rows.Clock()
        with self.clock.running():
            self.agent = planner(env, seed, **options)
        self._loop = StepLoop(self.agent, env, seed)

    def up_to(self, steps):
        with self.clock.running():
            while self.agent.steps < steps:
                self._loop.advance(int(steps) - self.agent.steps, int(steps), np.inf)
        return self.agent


class Watched(gym.Wrapper):
    """Keeps a process's true output after each step."""

    def __init__(self, env):
        super().__init__(env)
        self.outputs = []

    def step(self, action):
        result = self.env.step(action)
        self.outputs.append(self.env.x[-1])
        return result

    def breaches(self):
        """The steps spent beyond the limit, and the furthest that the output went."""
        sizes = np.abs(self.outputs)
        return np.sum(sizes > LIMIT), sizes.max()


def under_limits(make, seed):
    env, test = Watched(make()), Watched(make())
    training = Training(env, seed, track=TRACK, limits={0: (-LIMIT, LIMIT)})
    agent = training.up_to(STEPS)
    runs = loop_tests.tests(test, lambda: agent.controller().act, TRACK, TESTS)
    free = Training(make(), seed, track=TRACK).up_to(STEPS)
    unlimited = error(loop_tests.tests(make(), lambda: free.controller().act, TRACK, TESTS))
    return *env.breaches(), *test.breaches(), error(runs), unlimited, travel(runs), training.clock.seconds


def swing_ups(agent):
    """Tests whose pole is within 10 degrees of upright, and cart within 0.2 m, throughout the last second."""
    runs = loop_tests.tests(EncoderCartPole(), lambda: agent.controller().act, {}, TESTS)
    return sum(np.all(np.abs(each.observations[-100:]) < [0.2, np.radians(10)]) for each in runs)


def from_encoders(seed):
    training, successes = Training(EncoderCartPole(), seed, goal=[0, 0], angles=[1]), []
    for seconds in SWING_UP_SECONDS:
        with training.clock.running():
            trials = round(seconds / TRIAL_SECONDS) - training.agent.episodes
            ft.train(training.agent, training.env, episodes=trials, seed=None if successes else seed)
        successes.append(swing_ups(training.agent))
    return *successes, training.clock.seconds


def changed(env, change):
    for name, value in change.items():
        setattr(env.unwrapped, name, value)
    return env


def after_change(make, change, options, seed):
    """The plant changes in mid-episode. The policy is good again once it is so at two checkpoints running."""
    test, moment = changed(make(), change), STEPS - 30

    def cost(agent, env=test):
        score = ft.evaluate(agent, env, TESTS)
        return -score.returns.sum() / score.lengths.sum()

    fresh = cost(Training(changed(make(), change), seed, **options).up_to(STEPS))
    training = Training(make(), seed, **options)
    before, costs, needed = cost(training.up_to(moment), make()), [], np.inf
    changed(training.env, change)
    for i, steps in enumerate(AFTER_CHANGE):
        costs.append(cost(training.up_to(moment + steps)))
        if i and max(costs[-2:]) <= GOOD * fresh:
            needed = AFTER_CHANGE[i - 1]
            break
    return before, fresh, costs[0], costs[-1], needed, training.clock.seconds


def trained_longer(make, seed):
    """Solved is every test lasting to the time limit."""
    training, test = Training(make(), seed), make()

    def balanced(steps):
        score = ft.evaluate(training.up_to(steps), test, TESTS, seed=FIRST_TEST)
        return np.sum(score.lengths == test.spec.max_episode_steps)

    solved = next((steps for steps in SOLVING if balanced(steps) == TESTS), np.inf)
    later = [balanced(int(solved * multiple)) if solved < np.inf else 0 for multiple in MULTIPLES]
    return solved, *later, min(later), training.clock.seconds


def limited(*plant):
    """From rest, each of these passes its limit at the third step of full action."""
    return partial(under_limits, partial(Process, *plant, reach=(-0.9, 0.9)))


def changing(**change):
    return partial(after_change, partial(Process, 1.5, (10, 3), 4, load=0.1), change, {"track": TRACK})


ROWS = {
    "limit-first-order": limited(4.5, (10,)),
    "limit-two-lags": limited(11, (10, 2), 1),
    "limit-integrating": limited(0.4, (np.inf,)),
    "encoders": from_encoders,
    "change-reversed": changing(gain=-1.5),
    "change-tripled": changing(gain=4.5),
    "change-delay": changing(delay=8),
    "change-mass": partial(after_change, partial(gym.make, "Pendulum-v1"), {"m": 2.0}, {}),
    "longer-case-3": partial(trained_longer, partial(gym.make, "fewtrial/CartPoleBalance-v0", case=3)),
    "longer-noisy": partial(trained_longer, lambda: SensorNoise(gym.make("CartPole-v1"))),
}
COLUMNS = {
    "limit": (
        *("Steps in breach, learning", "Peak", "Steps in breach, tests", "Peak"),
        *("Error", "Error with no limit declared", "Travel"),
    ),
    "encoders": [f"Swing-ups of {TESTS} after {seconds} s" for seconds in SWING_UP_SECONDS],
    "change": ("Cost before", "Of a fresh Planner", "At the change", "At the end", "Steps until good again"),
    "longer": ("Steps to solve", *(f"Of {TESTS} at {multiple} times" for multiple in MULTIPLES), "Fewest"),
}


def main():
    arguments = rows.parse(rows.parser(__doc__), ROWS)
    for kind, columns in COLUMNS.items():
        if names := [name for name in arguments.rows if name.startswith(kind)]:
            rows.print_header("Plant", *columns, "CPU s")
        for name in names:
            rows.print_row(name, *np.transpose([ROWS[name](seed) for seed in arguments.seeds]))


if __name__ == "__main__":
    main()
