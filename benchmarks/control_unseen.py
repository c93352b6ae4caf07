"""The Planner alone, on the classic tasks' variations and on plants that exist only in the benchmarks.

    python -m benchmarks.control_unseen variations|tuning|held-out [--again]

Runs that benchmarks/results holds are not repeated. Each stops at the first checkpoint that solves it.
"""

import argparse

import numpy as np

from benchmarks import plants
from benchmarks.control_runs import FIRST_SEED, RESULTS, TASKS, stored_runs, to_solve
from benchmarks.figures import number
from benchmarks.peers import use_one_core
from benchmarks.variations import VARIATIONS
from fewtrial.experiments.tables import text_table

PLANT_STEPS = 7000


def _jobs(task, seeds, steps, threshold, **more):
    job = {"learner": "planner", "task": task, "steps": steps, "stop_at": threshold, **more}
    return [job | {"seed": FIRST_SEED + i} for i in range(seeds)]


def variations_table(store, seeds):
    """Median steps to solve, and how many seeds did within three times the plain task's floor."""
    rows = []
    for name, task in TASKS.items():
        if task.floor is None:
            continue
        steps = []
        for variation in (None, *VARIATIONS):
            runs = stored_runs(_jobs(name, seeds, 3 * task.floor, task.threshold, variation=variation), store)
            steps.append(to_solve(runs, task.threshold, "steps"))
        cells = [f"{number(np.median(each))} ({np.isfinite(each).sum()})" for each in steps]
        rows.append([name, *cells, number(2 * task.floor), number(1.5 * np.median(steps[0]))])
    return text_table([f"Steps (solved, of {seeds})", "plain", *VARIATIONS, "Floor", "Goal"], rows)


def plants_table(group, store, seeds):
    """Median steps to 90% of the way from random actions' return to the LQR controller's."""
    rows = []
    for plant in group:
        name, env = plant.__name__, plant()
        threshold = float(f"{plants.threshold(name):.6g}")  # rounded, since it identifies the stored runs
        runs = stored_runs(_jobs(name, seeds, PLANT_STEPS, threshold), store)
        steps, cpu = (to_solve(runs, threshold, measure) for measure in ("steps", "cpu_seconds"))
        observations, actions = len(env.spread), len(env.limit)
        targets = ("1,500", "500") if observations <= 6 and actions == 1 else ("none", "3,000")
        solved = f"{np.isfinite(steps).sum()} of {seeds}"
        costs = number(np.median(cpu)), number(np.median(steps))
        rows.append([name, observations, actions, number(threshold), solved, *costs, *targets])
    heading = ["Plant", "Observations", "Actions", "Threshold", "Solved", "CPU s", "Steps", "Floor", "Goal"]
    return text_table(heading, rows)


def main():
    groups = {"tuning": plants.TUNING, "held-out": plants.HELD_OUT}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="+", choices=["variations", *groups])
    parser.add_argument("--again", action="store_true", help="replace the stored runs")
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    use_one_core()
    for suite in arguments.suites:
        store, seeds = RESULTS / f"planner-{suite}.jsonl", arguments.seeds
        if arguments.again:
            store.unlink(missing_ok=True)
        table = (
            plants_table(groups[suite], store, seeds) if suite in groups else variations_table(store, seeds)
        )
        print(table, end="\n\n", flush=True)


if __name__ == "__main__":
    main()
