"""The tasks of the control benchmarks, one run of a learner on one of them, and the stored runs."""

import functools
import math
import time
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np

import fewtrial as ft
from benchmarks.peers import run_peer
from benchmarks.plants import PLANTS
from benchmarks.variations import vary
from fewtrial.experiments.curve import checkpoints_up_to, first_reaching, learning_curve
from fewtrial.experiments.runner import Runner
from fewtrial.kernels.compiler.jit import on_compile

RESULTS = Path(__file__).parent / "results"
FIRST_SEED = 1000
EARLY = (50, 100, 150)  # checkpoints of the Planner alone, since no peer has begun to learn by then


class Task(NamedTuple):
    """The mean return that solves a task, the Planner's most steps and goal, and its goal for CPU time."""

    threshold: float
    floor: int | None
    goal: int | None
    cpu_goal: str  # as a share of the fastest peer's


TASKS = {
    "CartPole-v1": Task(475, 200, 50, "1/2"),
    "Pendulum-v1": Task(-200, 200, 100, "1/2"),
    "Acrobot-v1": Task(-100, 200, 150, "1/5"),
    "MountainCar-v0": Task(-110, 200, 150, "1/50"),
    "MountainCarContinuous-v0": Task(90, 200, 150, "1/50"),
    "LunarLander-v3": Task(200, None, None, "1/5"),
}
LABELS = {
    "planner": "Planner",
    "rejax-ppo": "rejax PPO",
    "rltools-sac": "RLtools SAC",
    "sb3-ppo": "SB3 PPO",
    "sb3-sac": "SB3 SAC",
    "sbx-droq": "SBX DroQ",
    "sb3-dqn": "SB3 DQN",
}


def make_task(task, variation=None):
    env = PLANTS[task]() if task in PLANTS else gym.make(task)
    return vary(env, variation) if variation else env


def _timed_curve(task, variation, seed, steps, **options):
    env, second, started = make_task(task, variation), make_task(task, variation), time.thread_time()
    agent = ft.Planner(env.observation_space, env.action_space, seed=seed)
    curve = learning_curve(agent, env, second, [*EARLY, *checkpoints_up_to(steps)], seed=seed, **options)
    return curve, time.thread_time() - started


@functools.cache
def _rehearse(task):
    """Compile or load the kernels. Returns the time of this short run if it had to compile, or else 0."""
    compiled = []
    with on_compile(lambda: compiled.append(True)):
        _, seconds = _timed_curve(task, None, 0, 300, episodes=1)
    return seconds if compiled else 0.0


def run_planner(task, seed, steps, stop_at, variation=None):
    """One run of the Planner with its defaults."""
    compiling = _rehearse(task)
    curve, total = _timed_curve(task, variation, seed, steps, stop_at=stop_at)
    training = curve[-1]["cpu_seconds"]
    seconds = {"training": training, "compiling": compiling, "evaluating": total - training}
    return {"version": f"fewtrial {ft.__version__}", "curve": curve, "seconds": seconds}


def _rounded(value):
    if isinstance(value, dict):
        return {name: _rounded(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_rounded(each) for each in value]
    return round(value, 4) if isinstance(value, float) else value


def _run(learner, **job):
    return _rounded(run_planner(**job) if learner == "planner" else run_peer(learner, **job))


def stored_runs(jobs, store):
    """Each job with its result, in one dictionary. Only those that `store` lacks are run, one at a time."""
    store.parent.mkdir(parents=True, exist_ok=True)
    results = Runner(workers=1, store=store, retry_failed=True).results(_run, jobs)
    return [job | result for job, result in zip(jobs, results, strict=True)]


def to_solve(runs, threshold, measure):
    """Each run's "steps" or "cpu_seconds" at the checkpoint that solved it. Infinity stands for never."""
    points = (first_reaching(run["curve"], threshold) for run in runs)
    return np.array([point[measure] if point else math.inf for point in points])
