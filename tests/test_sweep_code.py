"""A sweep's results come from the code as it is now, on every kind of worker."""

import functools
import importlib
import os
import pickle
import sys
from pathlib import Path

import gymnasium as gym
import pytest

import fewtrial as ft
from fewtrial.experiments import pinned
from fewtrial.experiments.runner import Runner
from tests.test_runner import JOBS, SQUARES, square

PLANT = """
import gymnasium as gym
from parts.prize import PRIZE

class Flat(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {{}}

    def step(self, action):
        return 0, PRIZE + {bonus}, True, False, {{}}

gym.register("Flat-v0", {entry})
"""
NAMES = [("flat:Flat-v0", "Flat"), ("flat:Flat-v0", "'flat:Flat'"), ("flat.py:Flat", "Flat")]
pytestmark = pytest.mark.filterwarnings("ignore:.*Overriding environment")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each])
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.setattr(ft.SweepResults, "write", lambda *_: None)  # plots are slow
    yield tmp_path
    gym.registry.pop("Flat-v0", None)
    for name in ("flat", "tasks", "parts", "parts.prize"):
        sys.modules.pop(name, None)


def write(prize, bonus=0, entry="Flat"):
    Path("parts").mkdir(exist_ok=True)
    Path("parts/prize.py").write_text(f"PRIZE = {prize}")
    Path("flat.py").write_text(PLANT.format(bonus=bonus, entry=entry))


def returns(name="flat:Flat-v0", **options):
    results = ft.sweep(name, "ibrl3", seeds=2, steps=3, episodes=1, **options)
    assert not results.failed
    return {row["mean_return"] for row in results.curves}


def stored():
    return len(Path("out/runs.jsonl").read_text().splitlines()) - 1


@pytest.mark.parametrize(("name", "entry"), NAMES)
def test_an_edit_to_a_plant_or_to_what_it_imports_is_run_and_nothing_else_is(name, entry):
    for prize, bonus, runs in [(1, 0, 2), (1, 0, 2), (1, 2, 4), (5, 2, 6), (1, 0, 6)]:
        write(prize, bonus, entry)
        assert returns(name, workers=1, out="out") == {prize + bonus} and stored() == runs


def test_a_plant_that_the_user_imported_before_editing_it_is_not_run_as_it_was(folder):
    write(3)
    sys.path.append(str(folder))
    importlib.invalidate_caches()
    importlib.import_module("flat")
    write(4)
    assert returns("Flat-v0", workers=1) == {4}


def test_an_edit_reaches_a_plant_whose_registering_module_imports_it_too():
    Path("tasks.py").write_text("import gymnasium, parts.prize\ngymnasium.register('Flat-v0', 'flat:Flat')")
    for prize in (6, 7):
        write(prize)
        assert returns("tasks:Flat-v0", workers=1) == {prize}


def follows_edits_and_folders(folder, **backend):
    for place, prize in [("a", 11), ("a", 12), ("b", 13)]:
        (folder / place).mkdir(exist_ok=True)
        os.chdir(folder / place)
        write(prize)
        assert returns(**backend) == {prize}


def test_reused_workers_find_the_plant_in_the_current_folder(folder):
    Runner(2).map(square, JOBS)
    follows_edits_and_folders(folder, workers=2)


@pytest.mark.parametrize("name", ["flat:Flat-v0", "flat.py:Flat"])
def test_a_worker_with_another_plant_stores_nothing(name, monkeypatch):
    def elsewhere(self, function, jobs):
        write(22)
        monkeypatch.setattr(pinned, "_loaded", {})
        return run(self, pickle.loads(pickle.dumps(function)), jobs)

    write(21)
    run = Runner.map
    monkeypatch.setattr(Runner, "map", elsewhere)
    with pytest.raises(OSError, match="other code"):
        returns(name, workers=1, out="out")
    assert stored() == 0


def test_a_cluster_runs_the_same_code_or_none_and_blames_only_the_job_that_crashed(folder, monkeypatch):
    import dask
    from distributed import LocalCluster

    options = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0", local_directory=folder)
    settings = {"distributed.scheduler.allowed-failures": 0, "distributed.scheduler.worker-saturation": "inf"}
    with dask.config.set(settings), LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        address = cluster.scheduler_address
        outcomes = Runner(dask=address).map(functools.partial(square, crashes=[1]), JOBS[:4])
        assert [outcome.result for outcome in outcomes] == [SQUARES[0], None, *SQUARES[2:4]]
        follows_edits_and_folders(folder, dask=address)
        monkeypatch.setattr(ft, "__version__", "0.0.1")
        with pytest.raises(OSError, match=r"A worker has fewtrial .*, not 0\.0\.1"):
            returns(dask=address, out="out")
        assert stored() == 0
