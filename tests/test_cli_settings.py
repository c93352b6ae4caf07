"""Settings that name columns, as `train` and `sweep` take them."""

import math
import sys

import pytest

import fewtrial as ft
from fewtrial.cli import main

LOOP = [
    "track={0: 2}",
    "limits={0: (None, 90)}",
    "disturbances=[1]",
    "termination=time limit",
    "smoothness=2",
]
OPTIONS = {
    "track": {0: 2},
    "limits": {0: (None, 90)},
    "disturbances": [1],
    "termination": "time limit",
    "smoothness": 2,
}
SETS = [word for setting in LOOP for word in ("--set", setting)]
SWEEP = """
envs = ["oven.py:Oven"]
env_options = {length = 3}
[settings]
track = {0 = 2}
limits = {0 = [-inf, 90]}
disturbances = [1]
termination = "time limit"
smoothness = 2
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "oven.py").write_text("from tests.toys import Oven")
    (tmp_path / "sweep.toml").write_text(SWEEP)


def train(*flags):
    return main(["train", "oven.py:Oven", "--steps", "3", "--eval-episodes", "0", "--out", "agent", *flags])


def test_train_takes_the_options_of_a_loop():
    assert train(*SETS) == 0 and ft.load("agent").options.items() >= OPTIONS.items()


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (["oven.py:Oven", "--env-option", "length=3", *SETS], OPTIONS),
        (["sweep.toml"], OPTIONS),
        (["oven.py:Oven", "--env-option", "length=3", "--angles", "0=360"], {"angles": {0: 360}}),
    ],
)
def test_sweep_takes_them_too(given, expected, monkeypatch):
    seen, act = [], ft.Planner.act
    monkeypatch.setattr(
        ft.Planner, "act", lambda agent, *rest: seen.append(agent.options) or act(agent, *rest)
    )
    budget = ["--agent", "planner", "--steps", "3", "--seeds", "1", "--episodes", "1", "--workers", "1"]
    assert main(["sweep", *given, *budget, "--out", "results"]) == 0
    assert seen and all(options.items() >= expected.items() for options in seen)


def test_an_angle_may_have_a_turn_of_its_own():
    assert train("--angles", "2=360, 0") == 0 and ft.load("agent").signals.turns == {0: math.tau, 2: 360}


@pytest.mark.parametrize(
    ("text", "message"),
    [("0=0", "whole turn"), ("0=deg", "whole turn"), ("x=1", "angles"), ("0,0=1", "twice")],
)
def test_a_wrong_turn_is_named(text, message, capfd):
    assert train("--angles", text) == 2 and message in capfd.readouterr().err
