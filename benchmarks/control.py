"""The Planner beside other libraries on six Gymnasium tasks: steps and CPU time to solve, and the picture.

    python -m benchmarks.control [--again LEARNER ...]

Runs that benchmarks/results holds are not repeated, and a peer's library is imported only to run it.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.control_picture import draw
from benchmarks.control_runs import FIRST_SEED, LABELS, RESULTS, TASKS, stored_runs, to_solve
from benchmarks.figures import number, ratio
from benchmarks.peers import use_one_core
from benchmarks.peers_settings import PEERS
from fewtrial.experiments.tables import text_table

PICTURE = Path(__file__).parent.parent / "docs" / "images" / "peers.png"
PEER_SEEDS = 3
SLOW_SEEDS, STEPS_WITHOUT_A_FLOOR = 5, 30_000


def planner_jobs(seeds):
    """On to ten times the floor's steps, solved or not. A task without a floor stops once solved."""
    return [
        {"learner": "planner", "task": name, "seed": FIRST_SEED + i}
        | {"steps": 10 * task.floor if task.floor else STEPS_WITHOUT_A_FLOOR}
        | {"stop_at": None if task.floor else task.threshold}
        for name, task in TASKS.items()
        for i in range(seeds if task.floor else min(seeds, SLOW_SEEDS))
    ]


def peer_jobs(learner):
    return [
        {"learner": learner, "task": name, "seed": FIRST_SEED + i}
        | {"steps": steps, "stop_at": TASKS[name].threshold, "settings": settings}
        for name, (steps, settings) in PEERS[learner].items()
        for i in range(PEER_SEEDS)
    ]


def learners_table(results):
    """Medians over seeds. Compiling is that of the run that compiled most; evaluating is for a whole run."""
    rows = []
    for name, learners in results.items():
        for learner, runs in learners.items():
            steps, cpu = (to_solve(runs, TASKS[name].threshold, each) for each in ("steps", "cpu_seconds"))
            compiling = max(run["seconds"]["compiling"] for run in runs)
            rows.append(
                [
                    name,
                    LABELS[learner],
                    f"{np.isfinite(steps).sum()} of {len(runs)}",
                    number(np.median(steps)),
                    " to ".join(dict.fromkeys(map(number, (steps.min(), steps.max())))),
                    number(np.median(cpu)),
                    number(compiling) if compiling else "",
                    number(np.median([run["seconds"]["evaluating"] for run in runs])),
                ]
            )
    heading = ["Task", "Learner", "Solved", "Steps", "Range", "CPU s", "Compiling s", "Evaluating s"]
    return text_table(heading, rows, labels=2)


def _against_best(learners, threshold, measure, family=""):
    """The Planner's median as a share of the best peer's, among those whose name begins with `family`."""
    medians = {each: float(np.median(to_solve(runs, threshold, measure))) for each, runs in learners.items()}
    ours = medians.pop("planner")
    best = min((each for each in medians if each.startswith(family)), key=medians.get)
    share = ratio(ours / medians[best])
    return f"{share} ({LABELS[best]})" if share else ""


def targets_table(results):
    rows = []
    for name, learners in results.items():
        task, runs = TASKS[name], learners["planner"]
        kept = sum(run["curve"][-1]["mean_return"] >= task.threshold for run in runs)
        rows.append(
            [
                name,
                number(np.median(to_solve(runs, task.threshold, "steps"))),
                f"{task.floor:,}" if task.floor else "none",
                f"{task.goal:,}" if task.goal else "1/10 of SB3's",
                _against_best(learners, task.threshold, "steps"),
                _against_best(learners, task.threshold, "cpu_seconds", "sb3"),
                _against_best(learners, task.threshold, "cpu_seconds"),
                task.cpu_goal,
                f"{kept} of {len(runs)}" if task.floor else "",
            ]
        )
    heading = ["Planner", "Steps", "Floor", "Goal", "Steps / best peer's", "CPU / SB3's", "CPU / best peer's"]
    return text_table([*heading, "CPU goal", "Solved at ten times the floor"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--again", nargs="+", default=[], choices=LABELS, help="replace these learners' runs")
    parser.add_argument("--seeds", type=int, default=10, help="how many the Planner has")
    parser.add_argument("--picture", type=Path, default=PICTURE)
    arguments = parser.parse_args()
    use_one_core()
    results = {name: {} for name in TASKS}
    for learner in LABELS:
        jobs = planner_jobs(arguments.seeds) if learner == "planner" else peer_jobs(learner)
        store = RESULTS / f"{learner}.jsonl"
        if learner in arguments.again:
            store.unlink(missing_ok=True)
        for run in stored_runs(jobs, store):
            results[run["task"]].setdefault(learner, []).append(run)
    print(learners_table(results), targets_table(results), sep="\n\n")
    draw(results).savefig(arguments.picture)


if __name__ == "__main__":
    main()
