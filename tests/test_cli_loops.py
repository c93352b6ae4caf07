"""`identify`, `fit`, `train` and `export` on a lagging process: what they print, save and refuse."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.signal import lfilter

import fewtrial as ft
from fewtrial.cli import main
from tests.recordings import write
from tests.toys import Tipping, make

COLUMNS = "--state temp --action power --disturbance ambient --time t --time-unit ms"
KEPT = np.exp(-2 / 30)


def oven(seed, rows=500):
    """A row every 2 s, a lag of 30 s, 6 s of dead time, and 1.5 degrees for each unit of power."""
    rng = np.random.default_rng(seed)
    power, ambient = (
        np.repeat(rng.uniform(0, 100, rows // 25), 25),
        np.repeat(rng.uniform(0, 30, 10), rows // 10),
    )
    temp = lfilter([0, 1 - KEPT], [1, -KEPT], 1.5 * np.r_[0, 0, 0, power[:-3]] + ambient)
    return {
        "t": 2000.0 * np.arange(rows),
        "temp": temp + rng.normal(0, 0.1, rows),
        "ambient": ambient,
        "power": power,
    }


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    write("a.csv", oven(0))
    return lambda line: (main(line.split()), *capfd.readouterr())


def test_identify_finds_the_plant_and_scores_it_on_another_log(command):
    other = oven(1)
    write("b.csv", other | {"temp": other["temp"] + np.resize([-2, 2], 500)})
    status, out, _ = command(f"identify a.csv {COLUMNS} --validate b.csv --plot b.png --out model --json")
    answer = json.loads(out)
    assert status == 0 and answer["period"] == 2 and answer["period_chosen"]
    assert answer["validation"]["rms"]["temp"] == pytest.approx(2, abs=0.2)
    assert list(answer["model_error"]) == ["temp"] and answer["model_error"]["temp"][0] < 0.3
    assert Image.open("b.png").width > 500
    assert ft.load("model").simulate([[0, 0]], np.full(300, 40)).mean[-1, 0] == pytest.approx(60, abs=1)
    out = command(f"identify a.csv {COLUMNS}")[1]
    assert "Chose a period of 2 s" in out and answer["equations"] in out and "held-out" in out
    for line in ("export model --out a.h", "run model Pendulum-v1 --safe-action 0"):
        status, _, errors = command(line)
        assert status == 2 and "holds a model of a plant" in errors


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--out a.csv", "named twice"),
        ("--validate b.csv --out b.csv", "named twice"),
        ("--plot a.txt", ".png"),
        ("--validate none.csv --out model", "none.csv: No such file"),
    ],
)
def test_identify_refuses_before_it_writes(command, flags, message):
    status, _, errors = command(f"identify a.csv {COLUMNS} {flags}")
    assert status == 2 and message in errors and [path.name for path in Path().iterdir()] == ["a.csv"]


def test_a_fitted_loop_passes_and_its_header_says_so(command):
    flags = "--track temp --limit power=0:100,temp=:180 --smoothness 2 --effort 1"
    status, out, _ = command(f"fit a.csv {COLUMNS} {flags} --out oven")
    assert status == 0 and "Verdict: passed" in out and "Chose a period of 2 s" in out
    agent = ft.load("oven")
    assert [each.role for each in agent.signals.observations] == ["measured", "disturbance", "setpoint"]
    assert agent.signals.observations[0].limits == (-np.inf, 180) and agent.options["smoothness"] == 2
    assert command("export oven --out oven.h")[0] == 0 and " * Verdict: passed." in Path("oven.h").read_text()


def test_a_failed_verdict_is_told_once_saved_and_exported_only_by_force(command):
    write("a.csv", {name.replace("temp", "*/temp"): column for name, column in oven(0).items()})
    flags = (
        COLUMNS.replace("temp", "*/temp") + " --goal */temp=400 --period 2 --limit power=0:100 --effort 0.3"
    )
    status, out, errors = command(f"fit a.csv {flags} --out oven")
    reasons = ft.load("oven").verdict().reasons
    assert status == 3 and "Chose" not in out
    assert reasons and all((out + errors).count(reason) == 1 for reason in reasons)
    status, _, errors = command("export oven --out oven.h")
    assert status == 2 and reasons[0] in errors and "--force" in errors and not Path("oven.h").exists()
    assert "FAILED" in command("export oven --out oven.h --force")[1]
    comment, code = Path("oven.h").read_text().split("*/", 1)
    assert "Verdict: FAILED" in comment and "outside what the logs cover" in comment
    assert re.match(r"\s*#ifndef", code)


class Deaf(Tipping):
    def step(self, action):
        return super().step(1)


def test_training_that_fails_says_so_once(command):
    with pytest.warns(UserWarning) as caught:
        ft.train(agent := make(ft.Planner, Deaf()), Deaf(), 1000, seed=0)
    assert not agent.verdict() and set(agent.verdict().reasons) <= {str(each.message) for each in caught}
    status, out, errors = command(f"train {__file__}:Deaf --steps 1000 --eval-episodes 0 --out deaf")
    assert status == 0 and "Verdict: FAILED" in out
    assert (out + errors).count(ft.load("deaf").verdict().reasons[0]) == 1
