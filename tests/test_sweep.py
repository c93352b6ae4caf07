"""Sweeps, their measurements and statistics, and Table 1."""

import csv
import json
import math
from pathlib import Path

import gymnasium as gym
import pytest

import fewtrial as ft
from fewtrial.cli import main
from fewtrial.experiments import grid
from fewtrial.experiments.curve import checkpoints_up_to, learning_curve
from fewtrial.experiments.papers import table1
from fewtrial.experiments.statistics import median_interval
from fewtrial.experiments.tables import write_csv
from tests.toys import Tipping, make, saved_state

BALANCE = "fewtrial/CartPoleBalance-v0"
FRAGILE = """
from tests.toys import Tipping

class Fragile(Tipping):
    def reset(self, *, seed=None, options=None):
        assert seed != {seed}, "unlucky seed"
        return super().reset(seed=seed)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def untimed(rows):
    return [{name: value for name, value in row.items() if "cpu" not in name} for row in rows]


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_checkpoints_climb_the_ladder():
    assert checkpoints_up_to(8000) == [200, 300, 500, 700, 1000, 1500, 2000, 3000, 5000, 7000, 8000]
    assert checkpoints_up_to(200) == [200]
    assert checkpoints_up_to(1) == [1]


@pytest.mark.parametrize("name", ["CartPole-v1", BALANCE])
def test_checkpoints_leave_training_as_it_would_have_been(name, folder):
    measured, plain = (make(ft.IBRL3, gym.make(name), memory=ft.History()) for _ in range(2))
    curve = learning_curve(measured, gym.make(name), gym.make(name), [37, 200, 611], seed=1, episodes=2)
    report = ft.train(plain, gym.make(name), 611, seed=1)
    assert saved_state(measured, folder) == saved_state(plain, folder)
    assert [point["steps"] for point in curve] == [37, 200, 611]
    assert curve[-1]["episodes"] == len(report.returns)
    assert curve[-1]["mean_return"] == ft.evaluate(plain, gym.make(name), 2).mean


def test_evaluation_is_not_timed(monkeypatch):
    class Slow(Tipping):
        def step(self, action):
            clock[0] += self.cost
            return super().step(action)

    clock, env, second = [0], Slow(), Slow()
    env.cost, second.cost = 1, 1000
    monkeypatch.setattr("time.thread_time", lambda: clock[0])
    curve = learning_curve(make(ft.IBRL3, env), env, second, [20, 50], episodes=1)
    assert [point["cpu_seconds"] for point in curve] == [20, 50]


def test_results_do_not_depend_on_the_workers_and_reach_them_from_this_process():
    gym.register("OnlyHere-v0", Tipping, reward_threshold=50)
    options = dict(settings={"rho": [0.2, 0.6]}, seeds=3, steps=700, episodes=3, until_solved=True)
    try:
        one, two = (ft.sweep("OnlyHere-v0", "ibrl3", workers=workers, **options) for workers in (1, 2))
    finally:
        del gym.registry["OnlyHere-v0"]
    assert untimed(one.curves) == untimed(two.curves)
    assert any(row["solved"] for row in one.rows) and not one.failed
    for run, row in zip(one.runs, one.rows, strict=True):
        *earlier, last = (point["mean_return"] for point in run.curve)
        assert max(earlier, default=0) < 50
        assert row["steps_to_solve"] == (row["steps"] if last >= 50 else None)


def test_settings_go_to_the_agents_and_environments_that_they_belong_to():
    settings = {"rho": [0.2, 0.3], "angles": [2], "planner": {"memory": [None, ft.History(actions=2)]}}
    found = grid.combinations(
        ["CartPole-v1", BALANCE], ["ibrl3", "planner"], settings, {BALANCE: {"case": [1, 2]}}
    )
    assert len(found) == 3 * 4
    assert [each["settings"] for each in found if each["env_options"] == {"case": 2}] == [
        {"rho": 0.2, "angles": [2]},
        {"rho": 0.3, "angles": [2]},
        {"angles": [2], "memory": None},
        {"angles": [2], "memory": "history:actions=2"},
    ]


def test_the_command_reads_toml_records_a_failure_and_notices_an_edited_plant(capfd):
    Path("fragile.py").write_text(FRAGILE.format(seed=1))
    Path("plan.toml").write_text(
        'envs = ["fragile.py:Fragile"]\nagents = ["ibrl3"]\nseeds = 9\nsteps = 200\nepisodes = 1\n'
        'out = "found"\n[settings]\nrho = [0.2, 0.4]'
    )

    def sweep(seeds):
        status = main(["sweep", "plan.toml", "--seeds", seeds, "--workers", "1", "--json"])
        return status, json.loads(capfd.readouterr().out)["runs"]

    status, first = sweep("0-1")
    assert status == 1
    rows = read_csv("found/runs.csv")
    assert [(row["agent.rho"], row["seed"], "unlucky" in row["error"]) for row in rows] == [
        (rho, seed, seed == "1") for rho in ("0.2", "0.4") for seed in "01"
    ]
    assert [row["failed"] for row in read_csv("found/summary.csv")] == ["1", "1"]
    assert Path("found/comparison.png").read_bytes().startswith(b"\x89PNG")
    assert [
        row for row in sweep("3")[1] if row["seed"] < 2
    ] == first  # the very same CPU times: not run again
    Path("fragile.py").write_text(FRAGILE.format(seed=7))
    assert sweep("0,1")[0] == 0


@pytest.mark.parametrize(
    ("line", "message"), [("seed = 3", "'seeds'"), ('until_solved = "no"', "true or false")]
)
def test_a_mistake_in_the_file_is_named(line, message, capfd):
    Path("plan.toml").write_text(f'envs = ["CartPole-v1"]\n{line}')
    assert main(["sweep", "plan.toml"]) == 2
    assert message in capfd.readouterr().err


def test_the_interval_matches_order_statistics_and_counts_unsolved_runs():
    # A resampled median of 1 to 11 is at most k with probability P(Binomial(11, k / 11) >= 6): 0.7% at k = 2
    # and 5.1% at k = 3. So the exact 95% interval is [3, 9].
    assert median_interval(list(range(1, 12))) == (6, 3, 9)
    assert median_interval([*range(1, 8), *[math.inf] * 4]) == (6, 3, math.inf)
    assert median_interval([1, math.inf]).median == math.inf
    assert median_interval([5])[0] == 5 and math.isnan(median_interval([5]).low)


def test_text_stays_text_in_a_spreadsheet():
    write_csv("a.csv", [{"=name": "=1+1", "number": -1.5}], ["=name", "number"])
    assert read_csv("a.csv") == [{"'=name": "'=1+1", "number": "-1.5"}]


def test_a_run_of_table_1_counts_as_the_paper_does():
    env = gym.make(BALANCE, case=2)
    agent, instances = make(ft.IBRL3, env, seed=4, rho=0.5), [0]
    report = ft.train(
        agent,
        env,
        episodes=999,
        seed=4,
        target_return=0,
        callbacks=lambda *_: instances.append(agent.n_instances),
    )
    assert report.lengths[-1] == 10_000 > report.lengths[:-1].max()
    assert table1.one_run(2, 0.5, 4) == {
        "trials": len(report.lengths),
        "instances": instances[-2],
        "capped": False,
    }


def test_table_1_is_reproduced(capfd):
    Path("table1.png").write_text("precious")
    assert main(["reproduce", "table1", "--runs=8", "--workers=1", "--json"]) == 0
    answer = json.loads(capfd.readouterr().out)
    assert len(answer["cells"]) == 27
    assert 0.85 < answer["ratios"]["instances"] < 1.15 and 0.75 < answer["ratios"]["trials"] < 1.3
    assert Path("table1.png").read_text() == "precious"
    assert Path(answer["picture"]).read_bytes().startswith(b"\x89PNG")
