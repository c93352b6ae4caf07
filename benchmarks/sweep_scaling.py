"""How much faster a sweep is on all cores than on one, and what the runner costs a job.

    python -m benchmarks.sweep_scaling [SEEDS]

Times are by the clock, so the machine must otherwise be idle. The speed-up is that of the whole command,
with the start of its workers, its statistics and its plot.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from joblib import cpu_count

from fewtrial.experiments.runner import Runner

JOBS = 5000


def timed_sweep(seeds: int, workers: int) -> tuple[float, list[float]]:
    """The seconds that the command takes in an empty folder, and the returns that it finds."""
    flags = f"CartPole-v1 Pendulum-v1 --seeds {seeds} --workers {workers} --json"
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        command = [sys.executable, "-m", "fewtrial", "sweep", *flags.split()]
        done = subprocess.run(command, cwd=folder, capture_output=True, check=True)
        return time.perf_counter() - started, [run["mean_return"] for run in json.loads(done.stdout)["runs"]]


def microseconds_a_job(workers: int, batch: int) -> float:
    """This process's CPU time for a job that does nothing, with storing it."""
    Runner(workers).map(dict, [{}])  # starts the workers
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        Runner(workers, store=Path(folder, "store")).map(dict, [{"job": i} for i in range(JOBS)], batch)
        return 1e6 * (time.process_time() - started) / JOBS


def main(seeds: int = 25) -> None:
    cores = cpu_count()
    timed_sweep(1, 1)  # fills the compile cache
    (alone, expected), (together, found) = timed_sweep(seeds, 1), timed_sweep(seeds, cores)
    print(f"{len(found)} Planner runs: {alone:.1f} s on one core, {together:.1f} s on {cores}.")
    print(
        f"Speed-up {alone / together:.2f}. The returns are {'equal' if found == expected else 'NOT equal'}."
    )
    for workers, batch in ((1, 1), (cores, 1), (cores, 20)):
        print(f"workers={workers}, batch={batch}: {microseconds_a_job(workers, batch):.0f} µs a job")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
