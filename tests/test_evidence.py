"""The evidence and the PID's printed gains, against textbook controllers on the true plants."""

import re

import control
import numpy as np
import pytest

import fewtrial as ft
from tests.reference_plants import PERIOD, Process, evidence_of, fitted
from tests.toys import Tipping, make


def numbers(text):
    return [float(each) for each in re.findall(r"(?<![\w.])-?\d[\d.]*(?:e[-+]\d+)?", text)]


def textbook(forms):
    """Astrom and Hagglund's PID, from the standard form as it is printed."""
    (kp, ti, td), (b,), (tt,) = (
        numbers(forms[name]) for name in ("Standard", "Setpoint weight", "Anti-windup")
    )
    tf = numbers(forms["Derivative's filter"])[0] if td else 0.0
    integral, derivative, last = 50 + kp * (1 - b) * 20, 0.0, 20.0

    def act(y, r):
        nonlocal integral, derivative, last
        derivative, last = (tf * derivative - kp * td * (y - last)) / (tf + PERIOD), y
        integral += kp * PERIOD / ti * (r - y)
        wanted = kp * (b * r - y) + integral + derivative
        given = np.clip(wanted, 0, 100)
        integral += PERIOD / tt * (given - wanted)
        return given

    return act


def arduino(forms):
    """What Arduino's PID library does with the printed call."""
    call = forms["Arduino PID_v1"]
    *gains, milliseconds = numbers(call)
    kp, ki, kd = (
        np.array(gains) * [1, milliseconds / 1000, 1000 / milliseconds] * (-1 if "REVERSE" in call else 1)
    )
    assert numbers(forms["Per sample"]) == pytest.approx([kp, ki, kd], rel=2e-3)
    total, last, on_error = 50.0, 20.0, "P_ON_E" in call

    def act(y, r):
        nonlocal total, last
        change, last = y - last, y
        total = np.clip(total + ki * (r - y) - (0 if on_error else kp * change), 0, 100)
        return np.clip(kp * (r - y) * on_error + total - kd * change, 0, 100)

    return act


def typed_in(gains, block):
    blocks = {
        each.action.name: (["temp", "level"].index(each.column.name), block(each.forms())) for each in gains
    }
    ordered = [blocks[name] for name in sorted(blocks)]
    return lambda y, r: np.array([act(y[j], r[j]) for j, act in ordered])


def run(plant, act, setpoints, load=0.0, steps=500):
    return np.array(
        [plant.readings] + [plant.step(act(plant.readings, setpoints) + load) for _ in range(steps)]
    )


@pytest.mark.parametrize("who", ["Planner", "PID", "Plain PID"])
@pytest.mark.parametrize("name", ["heater", "cooler", "tank", "unstable", "crossed"])
def test_the_stated_figures_are_those_on_the_true_plant(name, who):
    evidence, plant, controller = evidence_of(name), Process(name), fitted(name).controller(screened=False)
    act = {
        "Planner": lambda y, r: controller.act(np.r_[y, r]),
        "PID": typed_in(evidence.gains, textbook),
        "Plain PID": typed_in(evidence.plain_gains, arduino),
    }[who]
    stated = evidence.controllers[who].responses[-1]
    end = stated.after_step.wanted
    run(plant, act, np.r_[end[:-1], stated.start])
    step = run(plant, act, end)[:, -1] - stated.start
    true = control.step_info(
        step,
        PERIOD * np.arange(len(step)),
        final_output=stated.end - stated.start,
        SettlingTimeThreshold=0.05,
    )
    assert stated.rise_time.value == pytest.approx(true["RiseTime"], rel=0.1, abs=PERIOD)
    assert stated.overshoot.value == pytest.approx(true["Overshoot"], rel=0.1, abs=1.5)
    assert stated.settling_time.value == pytest.approx(true["SettlingTime"], rel=0.15, abs=PERIOD)

    load = stated.load * np.array([each == stated.action for each in evidence.signals.actions])
    errors = np.abs(run(plant, act, end, load)[:, -1] - stated.end)
    assert stated.load_peak.value == pytest.approx(errors.max(), rel=0.05)
    recovered = PERIOD * (1 + np.flatnonzero(errors > errors.max() / 10)[-1])
    assert stated.recovery_time.value == pytest.approx(recovered, rel=0.15, abs=PERIOD)


def test_the_forms_are_one_controller():
    for pid in (*evidence_of("crossed").gains, *evidence_of("heater").plain_gains):
        (kp, ki, kd), (gain, ti, td), (band,) = (numbers(text) for text in list(pid.forms().values())[:3])
        assert [gain, gain / ti, gain * td, 100 / abs(gain)] == pytest.approx([kp, ki, kd, band], rel=2e-3)
        assert str(pid) in str(evidence_of("crossed")) + str(evidence_of("heater"))


def test_each_reading_is_paired_with_the_action_that_moves_it():
    loops = [(each.column.name, each.action.name, np.sign(each.kp)) for each in evidence_of("crossed").gains]
    assert loops == [("temp", "valve", 1), ("level", "power", -1)]


def test_the_pid_beats_the_rules_of_thumb():
    """SIMC's PI for the heater: a lag of 32 s and a dead time of 4.25 s, by the half rule."""
    simc = {"Standard": f"{32 / 2.5 / 8.5} 32 0", "Setpoint weight": "1", "Anti-windup": "16"}
    errors = []
    for act in (textbook(simc), textbook(evidence_of("heater").gains[0].forms())):
        plant = Process("heater")
        errors.append(sum(np.abs(run(plant, act, 40.0, load) - 40).sum() for load in (0, -15)))
    assert errors[1] < 0.8 * errors[0]


def motor(degrees, friction):
    """A shaft's angle, from random torques that start afresh every 15 steps."""
    rng, angle, speed, rows = np.random.default_rng(0), 0.0, 0.0, []
    for t, torque in enumerate(np.repeat(rng.uniform(-8, 8, 50), 15)):
        rows.append((t, angle % 360 if degrees else angle, torque))
        speed += 0.1 * torque - 0.15 * speed
        speed -= np.clip(speed, -friction, friction)
        angle += speed
    log = dict(zip(("time", "angle", "torque"), np.array(rows).T, strict=True))
    aim = {"goal": {"angle": 0}, "angles": {"angle": 360}} if degrees else {"track": "angle"}
    return ft.fit(log, state="angle", action="torque", period=1, limits={"torque": (-8, 8)}, seed=0, **aim)[0]


@pytest.mark.parametrize(("degrees", "friction"), [(True, 0.0), (False, 0.35)])
def test_a_motors_pid_is_in_its_units_and_does_not_lean_on_friction(degrees, friction):
    evidence, z = motor(degrees, friction).evidence(), control.tf("z")
    (pid,), slope = evidence.gains, (z - 1) / z
    loop = (pid.kp + pid.ki / slope + pid.kd * slope / (1 + pid.tf * slope)) * 0.1 * z / (z - 0.85) / (z - 1)
    high = evidence.pid.margins.gain_high
    radii = [
        np.abs(control.feedback(gain * loop.minreal()).poles()).max() for gain in (1, 0.8 * high, 1.25 * high)
    ]
    assert max(radii[:2]) < 1 < radii[2]
    assert evidence.pid.margins.phase == pytest.approx(control.margin(loop.minreal())[1], rel=0.1)


def test_a_poor_log_widens_the_spread():
    good, poor = (
        each.planner.responses[0].load_peak
        for each in (evidence_of("heater"), fitted("heater", 2.0, 200).evidence())
    )
    assert poor.low < poor.value < poor.high
    assert (poor.high - poor.low) / poor.value > 5 * (good.high - good.low) / good.value


def test_it_says_when_the_pid_is_as_good_and_when_not():
    for name, as_good in (("cooler", True), ("crossed", False)):
        evidence = evidence_of(name)
        assert evidence.pid_is_as_good == ("as good as" in evidence.comparison) == as_good
        assert (sum(evidence.pid.errors) < 1.1 * sum(evidence.planner.errors)) == as_good


def test_it_says_why_no_pid_can_serve():
    evidence = evidence_of("one valve")
    assert (evidence.pid, evidence.gains, len(evidence.planner.responses)) == (None, (), 2)
    assert "needs an action of its own" in str(evidence)

    agent = make(ft.Planner, env := Tipping())
    with pytest.raises(ValueError, match="no policy yet"):
        agent.evidence()
    ft.train(agent, env, 60, seed=0)
    assert "No PID can serve: the action is a choice" in str(agent.evidence())
