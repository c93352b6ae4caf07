"""`ft.tune` and `fewtrial tune`, judged by what the simulated plants themselves went through."""

import json
import signal
import sys
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import fewtrial as ft
from benchmarks.chip_builds import HostController
from fewtrial.cli import main
from fewtrial.rig.background import Learner
from fewtrial.rig.clock import Clock
from fewtrial.tuning.confirmation import Response, StepTest
from tests import tunable
from tests.test_rig_serial import no_bootloader, plug_in  # noqa: F401
from tests.toys import Oven, make

HEATER = {
    "state": "temp (C)",
    "action": "power",
    "track": "temp",
    "safe_action": 0,
    "period": 1e-4,
    "timeout": 60,
}


@pytest.fixture(autouse=True)
def plants_keep_time(monkeypatch, tmp_path):
    """These plants advance only when driven, so no step of theirs is late."""
    monkeypatch.setattr(Clock, "on_time", property(lambda _: True, lambda *_: None), raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def lockstep(monkeypatch):
    """The plant waits for the learner, as a slow one would, whatever the machine's load."""
    teach = Learner.teach

    def teach_and_wait(self, *step):
        teach(self, *step)
        self.submit((done := threading.Event()).set)
        while not (done.wait(0.05) or self.error):
            pass

    monkeypatch.setattr(Learner, "teach", teach_and_wait)


@pytest.fixture
def no_page(monkeypatch):
    monkeypatch.setattr(ft, "write_report", lambda _, path: path.write_text("page"))


class Heated(ft.Rig):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gym.spaces.Box(0, 100, (1,), np.float32)

    def __init__(self, meddle=lambda rig: None):
        self.plant, self.rows, self.meddle = tunable.Heater(), [], meddle

    def actuate(self, action):
        self.plant.apply(action.item())
        self.rows.append((action.item(), self.plant.value))

    def sense(self):
        self.meddle(self)
        return np.array(self.plant.read()), 0.0, False


def closed_loop(act, plant, setpoint, load=0.0):
    for _ in range(250):
        plant.apply(act([*plant.read(), setpoint]).item() + load)
    return plant.value


def tune_board(plug_in, capfd, name, flags):  # noqa: F811
    port, _ = plug_in(sys.executable, tunable.__file__, name, "true.txt")
    status = main(["tune", "--port", port, "--safe-action", "0", "--timeout", "60", "--json", *flags.split()])
    out, errors = capfd.readouterr()
    assert status == 0, out + errors
    return json.loads(out), errors, *np.loadtxt("true.txt").T


def test_a_heater_on_a_serial_port_gets_a_header_that_holds_it(plug_in, capfd):  # noqa: F811
    flags = "--state temp --action power --track temp --limit power=0:100,temp=:90 --setpoint temp=40:70"
    answer, shown, power, temp = tune_board(plug_in, capfd, "heater", f"{flags} --period 0.004 --out oven")
    assert answer["ok"] and answer["stopped_by"] == "verdict" and answer["setpoints"] == {"temp": [40, 70]}
    assert power[:10].max() < 15 and power[-1] == 0 and temp.max() < 90
    assert "Exploring, step" in shown and "temp setpoint" in shown and "verdict passes" in shown
    assert answer["files"] == {
        "log": "oven.csv",
        "agent": "oven.npz",
        "report": "oven.html",
        "header": "oven.h",
    }
    assert "<html" in Path("oven.html").read_text() and "Verdict: passed" in Path("oven.h").read_text()
    log = np.genfromtxt("oven.csv", delimiter=",", names=True)
    assert abs(len(log) - answer["steps"]) < 5 and log["power"][:100] == pytest.approx(power[:100], abs=1e-4)

    last = answer["confirmation"]["steps"][-1]
    hold = np.argmax(log["temp_setpoint"][::-1] != last["end"]) - 1
    assert last["plant"]["error"] == pytest.approx(
        np.abs(temp[-hold - 2 : -2] - last["end"]).mean(), abs=0.15
    )

    written = Path("oven.h").read_text()
    export = ft.export_c(ft.load("oven.npz"), "oven.h")
    assert export.path.read_text() == written
    assert closed_loop(HostController(export, 1).act, tunable.Heater(1), 62, load=8) == pytest.approx(
        62, abs=0.5
    )


def test_a_motor_on_a_serial_port_stays_within_its_travel(plug_in, capfd, lockstep, no_page):  # noqa: F811
    flags = "--state position --action volts --track position --limit volts=-12:12,position=-150:300"
    answer, _, volts, position = tune_board(plug_in, capfd, "motor", f"{flags} --period 0.0001")
    low, high = answer["setpoints"]["position"]
    assert answer["ok"] and -150 < position.min() <= low + 1 < -30 and 100 < high - 1 <= position.max() < 300
    assert np.abs(volts[:10]).max() < 2 and volts[-1] == 0
    assert closed_loop(ft.load("tuned.npz").controller().act, tunable.Motor(), 100) == pytest.approx(
        100, abs=3
    )


def test_exploring_widens_until_a_stuck_shaft_breaks_free(lockstep, no_page):
    rig = Heated()
    rig.plant, rig.action_space = tunable.Motor(), gym.spaces.Box(-2, 2, (1,), np.float64)
    ft.tune(rig, **HEATER, setpoints={"temp": (-300, 900)}, steps=60)
    assert not any(position for _, position in rig.rows[:10]) and any(position for _, position in rig.rows)


def test_a_plant_that_changes_before_its_test_is_not_confirmed(lockstep, no_page, monkeypatch):
    rig, schedule = Heated(), StepTest.schedule
    monkeypatch.setattr(StepTest, "schedule", lambda test: vars(rig.plant).update(gain=0.3) or schedule(test))
    agent, report = ft.tune(rig, **HEATER, setpoints={"temp": (40, 70)}, steps=180)
    assert not report.ok and not report.confirmation.ok and "worse than its model" in report.reasons[0]
    assert "NOT confirmed" in str(report) and "header" not in report.files and not Path("tuned.h").exists()
    assert not ft.load("tuned.npz").verdict()
    assert agent.steps == report.steps == ft.load("tuned.npz").steps
    # The setpoints kept exploring far from the 220 degrees of full power, and left no limit behind.
    assert max(temp for _, temp in rig.rows) < 100 and "limits" not in agent.options


def test_without_any_limit_it_drives_by_half_and_a_budget_leaves_no_header(lockstep, no_page):
    Path("oven.h").write_text("earlier")
    with pytest.warns(UserWarning, match="half of the actions' range"):
        _, report = ft.tune(rig := Heated(), **HEATER, steps=4, out="oven.npz")
    assert not report.ok and report.stopped_by == "budget" and report.steps == 4 and report.reasons
    assert report.files == {"log": Path("oven-2.csv"), "agent": Path("oven-2.npz")}
    assert Path("oven.h").read_text() == "earlier"

    def stop(rig):
        if len(rig.rows) == 130:
            raise OSError("unplugged")

    with pytest.warns(UserWarning), pytest.raises(OSError, match=r"Kept tuned\.csv, tuned\.npz"):
        ft.tune(rig := Heated(stop), **HEATER)
    assert max(power for power, _ in rig.rows) == 50


@pytest.mark.parametrize("when", ["starting", "exploring", "judging", "confirming", "writing"])
def test_ctrl_c_is_safe_and_keeps_what_was_gathered(when, lockstep, monkeypatch):
    def press(*_):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    def confirming(test, schedule=StepTest.schedule):
        for step, levels in enumerate(schedule(test)):
            yield press() or levels if step == 9 else levels

    rig = Heated(lambda rig: when == "exploring" and len(rig.rows) == 12 and press())
    if when in ("starting", "judging"):  # the first verdict is a rehearsal
        verdict = ft.Planner.verdict
        monkeypatch.setattr(
            ft.Planner,
            "verdict",
            lambda agent: (bool(rig.rows) == (when == "judging") and press()) or verdict(agent),
        )
    elif when == "confirming":
        monkeypatch.setattr(StepTest, "schedule", confirming)
    monkeypatch.setattr(ft, "write_report", press)
    with pytest.raises(KeyboardInterrupt) as stop:
        ft.tune(rig, **HEATER, setpoints={"temp": (30, 40)}, steps=20 if when == "writing" else 1000)
    if when == "starting":
        assert not rig.rows and not any(Path().iterdir())
        return
    report, agent = stop.value.report, ft.load("tuned.npz")
    assert report.stopped_by == "interrupt" and report.safe_action_sent and rig.rows[-1][0] == 0
    assert len(Path("tuned.csv").read_text().splitlines()) >= len(rig.rows) - 1
    assert agent.has_policy and agent.steps >= len(rig.rows) - (40 if when == "confirming" else 3)
    assert not Path("tuned.h").exists()


def test_a_plant_that_the_safe_action_leaves_beyond_a_limit_ends_the_tuning(no_page):
    def fire(rig):
        rig.plant.value = 20 + len(rig.rows)

    with pytest.raises(
        ValueError, match=r"beyond its limit of 25, and the safe action does not bring it back"
    ):
        ft.tune(rig := Heated(fire), **HEATER, limits={"temp": (None, 25)})
    assert len(rig.rows) < 120 and {power for power, _ in rig.rows[7:]} == {0}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"track": "tmp"}, "Did you mean 'temp'"),
        ({"state": ["temp", "flow"]}, "not one value for each of temp, flow"),
        ({"action": "temp"}, "two columns named 'temp'"),
        ({"period": None}, "Give the period"),
        ({"limits": {"temp": (30, 90)}}, "reads 20.*beyond its limit of 30, before tuning has begun"),
        ({"limits": {"temp": (None, 60), "power": (10, 50)}}, "safe_action 0 is not an action"),
        ({"setpoints": {"temp": (40, 95)}}, "inside its limits"),
        ({"setpoints": {"temp": (40, None)}}, "both ends"),
        ({"steps": 0}, "steps must be"),
        ({"out": "no/such/folder"}, "no/such"),
        ({"plant": "no-port"}, "both limits of the action 'power'"),
    ],
)
def test_a_mistake_is_named_before_the_plant_is_driven(options, message):
    rig = Heated()
    with pytest.raises((ValueError, OSError), match=message):
        ft.tune(**{"plant": rig, "limits": {"temp": (None, 90)}} | HEATER | options)
    assert not any(power for power, _ in rig.rows) and not any(Path().iterdir())


def test_a_slow_reason_to_stop_does_not_hold_the_loop_up():
    env, moved_on = Oven(), threading.Event()
    report = ft.run(
        make(ft.Planner, env, improves="never"),
        env,
        period=1e-4,
        safe_action=0,
        learn=True,
        steps=10**5,
        timeout=60,
        override=lambda *_: moved_on.set() if env.t == 50 else None,
        until=lambda agent: agent.steps == 3 and moved_on.wait(30),
    )
    assert 50 <= report.steps < 10**5 and report.safe_action_sent


def test_the_figures_of_a_step():
    response = Response.of(np.array([10, 4, -2, -0.6, 0.4, 0.2, -0.2, 0.6]), step=-10, noise=0.04, period=2)
    assert vars(response) == pytest.approx(
        {"error": 2.25, "final_error": 0.4, "overshoot": 0.2, "settling": 6}
    )
    assert Response.of(np.array([10, 0, 0, 1]), step=-10, noise=0, period=2).settling == np.inf
