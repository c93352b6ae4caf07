"""The speed table's rows for whole processes: start-up, each command, and peak memory."""

import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.peers import cpu_clock
from benchmarks.rig import PERIOD, advance
from benchmarks.speed_table import Peer, Row

ROOT = Path(__file__).parent.parent
# About the steps in which it solves the task: see benchmarks/results/sb3-ppo.jsonl.
_PPO = """
from stable_baselines3 import PPO
from benchmarks.peers_settings import PEERS, sb3_model
sb3_model(PPO, "CartPole-v1", 1000, **PEERS["sb3-ppo"]["CartPole-v1"][1]).learn(20_000)
"""
_FIT = (
    "--state position,velocity --action torque --angle position --period 0.04"
    " --goal position=3.1416,velocity=0 --limit torque=-1:1 --seed 0 --out fitted.npz"
)
# Later commands use the files of earlier ones.
COMMANDS = {
    "--help": "--help",
    "train, Planner": "train Pendulum-v1 --out planner.npz",
    "train, Planner, 10,000 steps": "train Pendulum-v1 --steps 10000 --out long.npz",
    "train, IBRL3": "train CartPole-v1 --agent ibrl3 --out ibrl3.npz",
    "train, IGMNQ": "train PendulumSwingUp-v0 --agent igmn-q --memory history --angles 0 --out igmnq.npz",
    "evaluate": "evaluate planner.npz Pendulum-v1",
    "evaluate, 200 episodes": "evaluate planner.npz Pendulum-v1 --episodes 200",
    "export": "export planner.npz --out planner.h",
    "report": "report planner.npz Pendulum-v1 --out report.html",
    "report, after 10,000 steps": "report long.npz Pendulum-v1 --out report.html",
    "fit, 2,000 rows": f"fit 2000.csv {_FIT}",
    "fit, 20,000 rows": f"fit 20000.csv {_FIT}",
    "run, 1,000 steps at 1 kHz": "run planner.npz Pendulum-v1 --safe-action 0 --period 0.001 --steps 1000",
    "sweep, 10 runs of IBRL3": "sweep CartPole-v1 --agent ibrl3 --steps 3000 --workers 1 --out sweep-{turn}",
    "reproduce table1, 10 runs": "reproduce table1 --runs 10 --workers 1",
    "reproduce table2, 1 run": "reproduce table2 --runs 1 --workers 1",
    "reproduce pendulum, 1 run": "reproduce pendulum --runs 1 --workers 1",
}


def python(arguments, folder, **variables):
    """Run the interpreter in a folder. Returns its CPU seconds and its output."""
    search = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
    variables = os.environ | {"PYTHONPATH": search} | variables
    command, started = [sys.executable, *arguments], cpu_clock()
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(arguments)} failed:\n{done.stderr}")
    return cpu_clock() - started, done.stdout


def fewtrial(command, folder, **variables):
    return python(["-m", "fewtrial", *command.split()], folder, **variables)[0]


def probe(command, folder, **variables):
    cost, output = python(["-m", "benchmarks.speed_probe", *command.split()], folder, **variables)
    return json.loads(output.splitlines()[-1]) | {"seconds": cost}


@functools.cache
def ppo_process():
    cost = statistics.median(python(["-c", _PPO], ROOT)[0] for _ in range(3))
    return Peer("SB3 PPO on CartPole, whole process", cost)


def start_up():
    command = "train CartPole-v1"
    with tempfile.TemporaryDirectory() as folder:
        cache = {"NUMBA_CACHE_DIR": str(Path(folder, "cache"))}
        first, second = (probe(command, folder, **cache) for _ in range(2))
        cached = statistics.median(fewtrial(command, folder, **cache) for _ in range(3))
    yield Row(f"fewtrial {command}, first ever", first["seconds"], "s", ppo_process(), 6, 2)
    yield Row(f"fewtrial {command}, cached", cached, "s", ppo_process(), 1 / 2, 1 / 5)
    yield Row("Compiled by that first process", first["compiled"], "functions")
    yield Row("Compiled by the second", second["compiled"], "functions", floor=0)


def write_log(path, rows):
    """The rig's physical model under random torques, each held for ten rows."""
    torques, state, table = np.random.default_rng(0).uniform(-1, 1, rows // 10).repeat(10), (0.0, 0.0), []
    for row, torque in enumerate(torques):
        table.append([row * PERIOD, *state, torque])
        state = advance(*state, torque, PERIOD, 4)
    np.savetxt(path, table, "%.6f", ",", header="time,position,velocity,torque", comments="")


def commands():
    """Each runs three times: to fill the cache, to be timed, and to count what it still compiles."""
    compiled = 0
    with tempfile.TemporaryDirectory() as folder:
        for rows in (2000, 20_000):
            write_log(Path(folder, f"{rows}.csv"), rows)
        for label, command in COMMANDS.items():
            fewtrial(command.format(turn=1), folder)
            yield Row(f"fewtrial {label}", fewtrial(command.format(turn=2), folder), "s", ppo_process())
            compiled += probe(command.format(turn=3), folder)["compiled"]
    yield Row("Compiled by those commands, run again", compiled, "functions", floor=0)


def memory():
    with tempfile.TemporaryDirectory() as folder:
        for rehearsal in ("train Pendulum-v1 --steps 300", "reproduce table1 --runs 1 --workers 1"):
            fewtrial(rehearsal, folder)
        planner, table1 = probe("long-training", folder), probe("reproduce table1 --workers 1", folder)
    _, earlier, *_, last = planner["step_costs"]
    yield Row("Planner, 100,000 steps on Pendulum, peak memory", planner["megabytes"], "MB", floor=500)
    # It must not grow; the floor leaves room for the noise of timing.
    yield Row("Its last 20,000 steps", last, "µs a step", Peer("its second 20,000", earlier), 1.2)
    yield Row("fewtrial reproduce table1, peak memory", table1["megabytes"], "MB", floor=500)
    yield Row("Its time", table1["seconds"], "s")
