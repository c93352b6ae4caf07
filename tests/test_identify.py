"""`ft.identify` on plants whose equations are known. Its figures are read from the text that users see."""

import re

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fewtrial as ft
from tests import recordings
from tests.printed import coefficients, loop
from tests.processes import NAMES, Process, closed_loop, levels, noisy, open_loop
from tests.toys import make, own_loop, seeded

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def identify(log, **options):
    return ft.identify(log, **NAMES | options)


def assert_loop(model, gain, lags, dead_time, source="u", share=0.05):
    """A spare lag of under a step may stand for a part of the dead time."""
    found, step = loop(model, source), model.period
    assert found.gain == pytest.approx(gain, rel=share)
    assert found.lags[: len(lags)] == pytest.approx(lags, rel=2 * share)
    assert found.dead_time + sum(found.lags[len(lags) :]) == pytest.approx(dead_time, abs=14 * share * step)
    return found.text


@pytest.mark.parametrize(
    ("gain", "lags", "delay", "period"),
    [(2, [10], 0, 1), (3, [40, 10], 4, 2), (-2, [20], 50, 1), (0.01, [0.03, 0.008], 25, 0.001)],
)
def test_gain_time_constants_and_dead_time(gain, lags, delay, period):
    log = open_loop(Process(gain, lags, delay, period=period), 1000, 30, 0.005 * abs(gain))
    text = assert_loop(identify(log, period=period), gain, lags, delay * period)
    assert not re.search("integrating|unstable|inverse|swing", text)


@settings(max_examples=4)
@given(st.integers(0, 10**6))
def test_a_random_process_is_predicted_on_other_inputs(seed):
    rng = np.random.default_rng(seed)
    lag, gain = rng.uniform(4, 30), rng.choice([-1, 1]) * 10 ** rng.uniform(-3, 3)
    process = Process(gain, [lag, lag * rng.uniform(0.05, 0.8)], rng.integers(40))
    model = identify(open_loop(process, 800, 30, 0.02 * abs(gain), seed), period=1)
    assert model.score(open_loop(process, 500, 20, 0, seed + 1), start=3).fit["y"] > 0.93


def test_an_integrating_plant():
    model = identify(open_loop(Process(0.05, [10], 3, poles=[1, 0], period=2)))
    assert "per s per u, integrating" in assert_loop(model, 0.05, [10], 6)


def test_a_free_mass_integrates_twice():
    model = identify(closed_loop(Process(0.01, [], poles=[1, 0, 0]), (1, 0), levels(300, 30)))
    assert "per s^2 per u, integrating twice" in assert_loop(model, 0.01, [], 0)


def test_an_unstable_plant_under_feedback():
    model = identify(closed_loop(Process(1, [], 1, poles=[10, -1]), (3, 0.1), levels(600, 30)))
    doubling = re.search(r"unstable, doubling in (\S+) s", assert_loop(model, -1, [], 1))
    assert float(doubling[1]) == pytest.approx(10 * np.log(2), rel=0.05)


def test_a_resonance():
    model = identify(open_loop(Process(1.5, [], 2, poles=[16, 2 * 0.15 * 4, 1])))
    swing = re.search(r"swing of (\S+) s with damping ratio ([\d.]+)", assert_loop(model, 1.5, [], 2))
    assert [float(swing[1]), float(swing[2])] == pytest.approx([8 * np.pi, 0.15], rel=0.07)


def test_an_undamped_swing_is_not_called_unstable():
    text = loop(identify(open_loop(Process(1, [], poles=[16, -1e-5, 1]), noise=0))).text
    assert "a swing of 25.1 s" in text and "unstable" not in text


@pytest.mark.parametrize("lead", [-8, 25])
def test_a_zero_is_no_dead_time(lead):
    text = assert_loop(identify(open_loop(Process(2, [12, 5], 4, lead=lead), noise=0.002)), 2, [12, 5], 4)
    assert ("inverse response" in text) == (lead < 0)


def test_a_short_log_of_an_inverse_response_does_not_get_the_wrong_sign():
    for seed in range(4):
        log = open_loop(Process(1, [15, 6], 1, lead=-7), 150, 10, 0.005, seed)
        assert identify(log, period=1).simulate([0.0], np.ones(150)).mean[-1, 0] == pytest.approx(1, abs=0.25)


def test_a_bent_valve():
    process, u = Process(2, [10], 3), levels(600)
    model = identify({"time": np.arange(600), "u": u, "y": noisy(process.response(np.expm1(u)), 0.01)})
    for level in (-0.8, 0, 0.8):
        settled = model.simulate([0.0], np.full(120, level)).mean[-1, 0]
        assert settled == pytest.approx(2 * np.expm1(level), abs=0.1)


@pytest.mark.parametrize("role", [{"action": ["u", "v"]}, {"disturbances": "v"}], ids=["action", "measured"])
def test_each_input_has_its_own_lag_and_dead_time(role):
    log, v = open_loop(Process(2, [10], 3)), levels(600, seed=5)
    model = identify(log | {"v": v, "y": log["y"] + Process(-1, [30], 8).response(v)}, **role)
    assert_loop(model, 2, [10], 3)
    assert_loop(model, -1, [30], 8, source="v", share=0.1)


@pytest.mark.parametrize(
    "sensor", [lambda y: noisy(y, 0.3), lambda y: np.round(2 * y) / 2], ids=["noisy", "coarse"]
)
def test_a_poor_sensor_gives_no_bias(sensor):
    log = open_loop(Process(2, [10], 3), 2000)
    assert_loop(identify(log | {"y": sensor(log["y"])}), 2, [10], 3)


def test_one_step_gives_few_parameters():
    u = 1.0 * (np.arange(150) > 20)
    model = identify({"time": np.arange(150), "u": u, "y": noisy(Process(2, [20], 5).response(u), 0.02)})
    assert_loop(model, 2, [20], 5, share=0.08)
    assert model.dynamics.is_linear and len(coefficients(model, "y")) <= 5


def test_feedback_without_dither():
    assert_loop(identify(closed_loop(Process(2, [20], 5), (0.6, 0.03), levels(600, 80))), 2, [20], 5)


def test_a_fully_observed_plant_gets_no_lags():
    exact = identify(recordings.lag(200), state="x")
    assert coefficients(exact, "x") == pytest.approx({"x[k]": 0.8, "u[k]": 0.2}, abs=1e-4)
    swinging = ft.identify(recordings.pendulum(30, 25, noise=0.02), **recordings.COLUMNS, angles="position")
    assert not re.search(r"\[k-|d_|lagged", swinging.equations())


def test_the_equations_of_gymnasiums_pendulum():
    """The speed gains 0.05 (15 sin(angle) + 3 torque), and then the angle gains 0.05 of the new speed."""
    env = seeded(gym.make("Pendulum-v1"))
    own_loop(agent := make(ft.Planner, env, improves="never"), env, 600)
    agent.signals = agent.signals.labelled(["cos angle", "sin angle", "speed (rad/s)"], ["torque"])
    speed = {"speed[k]": 1, "sin(angle[k])": 0.75, "torque[k]": 0.15}
    for name, share, terms in (("speed", 1, speed), ("angle", 0.05, speed | {"angle[k]": 20})):
        found = {term: value / share for term, value in coefficients(agent.model(), name).items()}
        assert {term: found.pop(term) for term in terms} == pytest.approx(terms, rel=0.01)
        assert max(map(abs, found.values()), default=0) < 0.005  # the speed is clipped now and then


@pytest.mark.parametrize(("rows", "lag", "delay", "hold"), [(3000, 10, 150, 40), (20_000, 1000, 200, 1500)])
def test_the_period_is_chosen_to_suit_a_slow_plant(rows, lag, delay, hold):
    model = identify(open_loop(Process(2, [lag], delay), rows, hold, seed=2))
    assert model.period > 1 and f"takes {model.period:g} s" in model.equations()
    assert_loop(model, 2, [lag], delay)


def test_a_dead_time_beyond_the_models_reach_is_reported():
    with pytest.warns(UserWarning, match="Choose a longer period"):
        identify(open_loop(Process(2, [10], 120), 1500, 40), period=1)


def test_other_units_and_offsets():
    log = open_loop(Process(2, [10], 3))
    model = identify({"time (ms)": log["time"], "y (Pa)": 1e4 * log["y"] + 1e6, "u (%)": 50 * log["u"] + 50})
    assert "Pa per %" in assert_loop(model, 400, [0.01], 0.003)


@pytest.mark.parametrize("role", [{"state": ["c", "y"]}, {"disturbances": "c"}], ids=["state", "disturbance"])
def test_a_constant_column_does_no_harm(role):
    assert_loop(identify(open_loop(Process(2, [10], 3)) | {"c": np.full(600, 3.0)}, **role), 2, [10], 3)


def test_a_drift_does_not_bias_the_model():
    log = open_loop(Process(2, [10], 3))
    assert_loop(identify(log | {"y": log["y"] + 0.003 * log["time"]}), 2, [10], 3)


def test_the_same_log_gives_the_same_model_and_is_left_untouched():
    log = open_loop(Process(2, [10], 3), 200)
    for column in log.values():
        column.flags.writeable = False
    assert identify(log).equations() == identify(log, seed=np.int64(0)).equations()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"u": np.ones(200)}, {}, "never varies from 1.*one large step"),
        ({"y": np.ones(200)}, {}, "no effect.*Record a few large steps"),
        ({"y": noisy(np.zeros(200), 1)}, {}, "no effect.*Record a few large steps"),
        ({}, {"period": 0}, "period must be a number"),
        ({}, {"period": 50}, "give 3 steps"),
        ({}, {"disturbances": "u"}, "named twice"),
        ({}, {"disturbances": "ambient"}, "no column 'ambient'"),
        ({}, {"seed": -1}, "seed must be"),
    ],
)
def test_data_that_cannot_identify_a_plant_and_bad_options_are_named(change, options, message):
    with pytest.raises(ValueError, match=message):
        identify(open_loop(Process(), 200) | change, **options)


def test_a_column_that_copies_another_stays_out_of_its_equation():
    log, box = open_loop(Process(2, [10]), 120, 10, 0), gym.spaces.Box(-9, 9, (2,), np.float64)
    agent, rows = ft.Planner(box, gym.spaces.Box(-1, 1, (1,)), seed=0), np.c_[0.9 * log["y"], log["y"]]
    agent.add_experience(rows[:-1], log["u"][:-1, None], np.zeros(119), rows[1:], *np.zeros((2, 119), bool))
    online = agent._identified(agent.experience, "quick", np.random.default_rng(0))
    assert online.linearize([0, 0], [0]).A[:2, :2] == pytest.approx(np.exp(-0.1) * np.eye(2), abs=0.01)
