"""Stability margins and linearised models, against python-control and against loops that are pushed past them."""

from dataclasses import replace

import control
import numpy as np
import pytest

from fewtrial.agents.planner.loops.linearisation import open_loop
from fewtrial.agents.planner.loops.margins import OpenLoop, System
from fewtrial.models.equations import Saturation
from tests.reference_plants import PERIOD, PLANTS, Process, evidence_of, fitted, s

KINDS = ["heater", "tank", "unstable"]


def delayed(plant, period, steps):
    return control.c2d(control.ss(plant), period) * control.ss(control.tf([1], [1] + [0] * steps, period))


def pid(kp, ti, td, tf, period):
    difference = control.tf([1, -1], [period, 0], period)
    return control.ss(kp + kp / ti / difference) + control.ss(kp * td * difference / (1 + tf * difference))


def reference(loop):
    """python-control's crossings, reduced to the nearest of each kind."""
    speeds = np.geomspace(1e-5, np.pi, 1500) / loop.dt
    response = control.frd(loop, speeds)
    gains, phases, _, _, crossings, _ = control.stability_margins(response, returnall=True)
    gains = np.r_[gains, -1 / (loop(-1).real or 1)]  # it leaves out the crossing at half the sampling rate
    return (
        gains[(gains > 1e-3) & (gains < 1)].max(initial=0),
        gains[gains > 1].min(initial=np.inf),
        np.abs(phases).min(),
        (np.radians(phases % 360) / crossings).min(),
    )


def margins_of(plant, controller):
    return OpenLoop(*(System(*control.ssdata(each)) for each in (plant, -controller)), plant.dt).margins()


@pytest.mark.parametrize(
    ("plant", "dead", "gains"),
    [
        (1 / (20 * s + 1), 40, (0.3, 25, 0, 1)),
        (1 / (5 * s + 1), 0, (4, 5, 0, 1)),
        (1 / (500 * s) / (50 * s + 1), 5, (2, 900, 0, 1)),
        (1 / (3000 * s + 1), 3, (0.1, 3000, 0, 1)),
        (1 / (30 * s - 1), 3, (3, 60, 1, 0.5)),
        (1 / (10 * s) ** 2, 1, (0.5, 150, 25, 2)),
        (1 / (400 * s**2 + 0.4 * s + 1), 2, (0.03, 60, 40, 2)),
    ],
    ids=["dead time", "quick", "integrating", "slow", "unstable", "double integrator", "resonant"],
)
def test_textbook_loops_have_python_controls_margins(plant, dead, gains):
    plant, controller = delayed(plant, 1, dead), pid(*gains, 1)
    assert margins_of(plant, controller) == pytest.approx(reference(controller * plant), rel=0.02)


def test_a_slowly_growing_swing_is_unstable():
    plant, controller = delayed(1 / (1000 * s) ** 2, 1, 0), pid(0.5, 9000, 50, 5, 1)
    assert 1 < np.abs(control.feedback(controller * plant).poles()).max() < 1 + 1e-4
    assert margins_of(plant, controller) == (1, 1, 0, 0)


def linearised(name):
    system = fitted(name).model().linearize([20.0], [50.0])
    return control.ss(system.A, system.B, system.C, system.D, system.dt)


@pytest.mark.parametrize("name", KINDS)
def test_python_control_takes_a_linearised_model_and_finds_the_true_plant(name):
    ((plant, dead),), speeds = PLANTS[name][0], np.exp(1j * np.array([0.02, 0.1, 0.3]))
    assert linearised(name).dt == PERIOD
    assert linearised(name)(speeds) == pytest.approx(delayed(plant, PERIOD, dead)(speeds), rel=0.05)


@pytest.mark.parametrize("name", KINDS)
def test_the_pids_margins_are_python_controls_for_its_gains(name):
    evidence = evidence_of(name)
    for (gains,), stated in ((evidence.gains, evidence.pid), (evidence.plain_gains, evidence.plain_pid)):
        controller = pid(gains.kp, gains.ti, gains.td, gains.tf, PERIOD)
        assert stated.margins == pytest.approx(reference(controller * linearised(name)), rel=0.02)


@pytest.mark.parametrize("name", KINDS)
def test_the_planners_margins_are_python_controls(name):
    agent = fitted(name)
    model, loop = agent.model(), open_loop(*agent.simulated())
    controller = control.ss(*loop.controller, PERIOD) * -(
        model.codes.half_range[0] / model.coordinates.scale[0]
    )
    assert agent.margins() == pytest.approx(reference(controller * linearised(name)), rel=0.02)


def settles(name, **strain):
    """Whether a nudge dies away, with the real controller on the true plant."""
    plant, controller, size = (
        Process(name, **strain),
        fitted(name).controller(screened=False),
        len(PLANTS[name]),
    )
    actions = []
    for _ in range(900):
        actions.append(controller.act(np.r_[plant.readings, [20.2] * size]))
        plant.step(actions[-1])
    return np.ptp(actions[-100:], axis=0).max() < 0.2


@pytest.mark.parametrize("name", [*KINDS, "crossed"])
def test_the_true_loop_turns_unstable_at_the_stated_margins(name):
    low, high, _, delay = fitted(name).margins()
    assert (low > 0) == (name == "unstable")
    assert settles(name, gain=0.88 * high) and not settles(name, gain=1.12 * high)
    assert settles(name, delay=int(0.8 * delay / PERIOD)) and not settles(
        name, delay=int(1.2 * delay / PERIOD) + 1
    )
    if low:
        assert settles(name, gain=2 * low) and not settles(name, gain=0.85 * low)


def with_dynamics(name, change):
    task, policy = fitted(name).simulated()
    return fitted(name).task(replace(task.model, dynamics=change(task.model.dynamics))), policy


def strengthened(equations, factor):
    driven = [any(equations.size <= j for j in term) for _, term in equations.entries]
    return replace(equations, members=equations.members * np.where(driven, factor, 1))


@pytest.mark.parametrize("factor", [3, 5, 8, 20])
def test_a_loop_that_swings_between_its_limits_has_no_margins(factor):
    loop = open_loop(*with_dynamics("cooler", lambda equations: strengthened(equations, factor)))
    assert loop.margins() == (1, 1, 0, 0)


def test_an_action_that_rests_at_its_limit_is_not_said_to_have_endless_margins():
    def pushed(equations):
        return equations.with_entries(
            dict(zip(equations.entries, equations.coefficients, strict=True)) | {(0, ()): 1.0}
        )

    with pytest.raises(ValueError, match="stays at its limit"):
        open_loop(*with_dynamics("cooler", pushed))


def test_a_dead_zone_at_rest_does_not_flatter_the_margins():
    def deadened(equations):
        entries = dict(zip(equations.entries, equations.coefficients, strict=True))
        taps = [(c, j, weight) for (c, term), weight in entries.items() for j in term if j >= equations.size]
        entries |= {(c, (equations.first_gate + k,)): -0.4 * weight for k, (c, _, weight) in enumerate(taps)}
        return replace(
            equations, saturations=tuple(Saturation(j, 0.0, 0.5) for _, j, _ in taps)
        ).with_entries(entries)

    assert open_loop(*with_dynamics("tank", deadened)).margins() == pytest.approx(
        fitted("tank").margins(), rel=0.02
    )
