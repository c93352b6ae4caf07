"""The Planner on control loops, beside the best PID and the usual PI.

    python -m benchmarks.loops [track|log|rewards] [--steps 400 800] [--loops tuning|held-out|NAME ...]
        [--seeds 1000 1010] [--faster 10]

"track" learns online with `track=`, "log" from an open-loop log of that many rows, and "rewards" with no option.
The column "offset" is the lasting error, in sensor counts, under a load or a loss of gain that learning never saw.
`--faster` samples the Planner's plant so many times faster, for the same plant time; the references stay as they are.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np

import fewtrial as ft
from benchmarks.loop_plants import HELD_OUT, LOOPS, TUNING, LoopEnv, Plant, faster
from benchmarks.loop_references import PID, references, trial
from fewtrial.experiments.tables import text_table
from fewtrial.loops import fastest_loop

TESTS = range(10_000, 10_004)


def controller_of(agent):
    controller = agent.controller()
    return lambda y, r: controller.act(np.r_[y[0], r])[None]


def open_loop_log(loop, rows, seed):
    """Random levels, each held for a tenth to a half of the time between two setpoints."""
    rng, table = np.random.default_rng(seed), []
    plant, (action, left) = Plant(loop, rng), np.zeros((2, loop.size))
    for _ in range(rows):
        due = left <= 0
        action, left = (
            np.where(due, rng.uniform(10, 90, loop.size), action),
            np.where(due, rng.uniform(0.1, 0.5, loop.size) * loop.hold, left) - 1,
        )
        table.append(np.r_[plant.sense()[0], action])
        plant.step(action[None])
    names = [f"{kind}{j}" for kind in "yu" for j in range(loop.size)]
    return dict(zip(names, np.array(table).T, strict=True)), names[: loop.size], names[loop.size :]


def agents(loop, way, checkpoints, seed):
    """The agent at each checkpoint, with the CPU seconds so far."""
    if way == "log":
        for rows in checkpoints:
            (log, state, action), started = open_loop_log(loop, rows, seed), time.process_time()
            limits = dict.fromkeys(action, (0, 100))
            agent = ft.fit(
                log, state=state, action=action, time=None, period=1, track=state, limits=limits, seed=seed
            )[0]
            yield agent, time.process_time() - started
        return
    env, seconds = LoopEnv(loop), 0.0
    agent = ft.Planner(
        env.observation_space, env.action_space, track=env.track if way == "track" else None, seed=seed
    )
    training = fastest_loop(agent, env, seed)
    for steps in checkpoints:
        started = time.process_time()
        while agent.steps < steps:
            training.advance(steps - agent.steps, 1, np.inf)
        seconds += time.process_time() - started
        yield agent, seconds


def offset(loop, agent, load, gain):
    """The largest mean error, in sensor counts, over the last third of a run at one setpoint."""
    plant, control = Plant(loop, np.random.default_rng(TESTS[0]), gain=gain), controller_of(agent)
    setpoint, errors = np.full(loop.size, np.quantile(loop.setpoints, 0.7)), []
    for _ in range(3 * loop.hold):
        plant.step(control(plant.sense(), setpoint), load)
        errors.append(plant.true[0] - setpoint)
    return np.abs(np.mean(errors[-loop.hold :], axis=0)).max() / loop.count


def scored(loop, way, checkpoints, seed):
    """The error, the travel, the offset and the CPU seconds at each checkpoint."""
    return [
        [
            *trial(loop, partial(controller_of, agent), TESTS)[:, 0],
            max(offset(loop, agent, 1.5 * loop.load, 1.0), offset(loop, agent, 0.0, 0.8)),
            cpu,
        ]
        for agent, cpu in agents(loop, way, checkpoints, seed)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("way", nargs="?", default="track", choices=["track", "log", "rewards"])
    parser.add_argument("--steps", type=int, nargs="+", default=[400, 800])
    parser.add_argument("--loops", nargs="+", default=["held-out"])
    parser.add_argument("--seeds", type=int, nargs=2, default=(1000, 1010), metavar=("FIRST", "END"))
    parser.add_argument("--faster", type=int, default=1)
    options = parser.parse_args()
    names = [
        name for each in options.loops for name in {"tuning": TUNING, "held-out": HELD_OUT}.get(each, [each])
    ]
    warnings.simplefilter("ignore")
    list(agents(LOOPS["motor"], options.way, [200], 0))  # to compile
    rows, ratios = [], []
    for name in names:
        loop = LOOPS[name]
        (best, best_travel), (usual, _) = (
            trial(loop, lambda each=each: PID([each]), TESTS)[:, 0] for each in references(name)
        )
        loop, steps = faster(loop, options.faster), [options.faster * each for each in options.steps]
        runs = np.array([scored(loop, options.way, steps, seed) for seed in range(*options.seeds)])
        error, travel, lasting, cpu = np.median(runs, axis=0).T
        ratios.append(
            np.c_[
                error / best,
                runs[..., 0].max(axis=0) / best,
                error / usual,
                travel / best_travel,
                lasting,
                cpu,
            ].ravel()
        )
        rows.append([name, f"{best:.3g}", f"{best_travel:.2g}", *(f"{each:.2f}" for each in ratios[-1])])
    rows.append(["Geometric mean", "", "", *(f"{each:.2f}" for each in np.exp(np.log(ratios).mean(axis=0)))])
    columns = [
        f"{title} {steps}"
        for steps in options.steps
        for title in ("/PID", "worst", "/PI", "travel", "offset", "CPU s")
    ]
    print(text_table(["Loop", "PID's error", "travel", *columns], rows))


if __name__ == "__main__":
    main()
