"""`ft.fit`, on logs of plants whose equations are known."""

import json

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

import fewtrial as ft
from fewtrial.agents.planner.experience import CAPACITY, KEPT
from fewtrial.cli import main
from fewtrial.logs.columns import Columns
from fewtrial.logs.record import load
from fewtrial.models.angles import Embedding
from tests.recordings import COLUMNS, UPRIGHT, advance, lag, pendulum, write

pytestmark = pytest.mark.filterwarnings(
    "ignore:The goal lies", "ignore:Even in its own model", "ignore:The data leaves"
)


def fit(logs, **options):
    agent, report = ft.fit(logs, **COLUMNS | UPRIGHT | {"effort": 0.01, "seed": 0} | options)
    assert report.rows == report.rows_used + sum(report.rows_left_out.values())
    assert all(count > 0 for count in report.rows_left_out.values())
    return agent, report


def fit_lag(logs, **options):
    return fit(logs, **{"state": "x", "action": "u", "period": 1, "angles": (), "goal": {"x": 0.2}} | options)


def step_errors(agent):
    """How far each stored step's velocity is from what the pendulum's equations give."""
    seen = agent.experience
    state = Embedding(agent.signals).observations(seen.features).T
    for _ in range(20):
        state = advance(*state, seen.actions[:, 0], 0.002)
    return np.abs(state[1] - seen.next_features[:, 2])


def test_from_noisy_logs_at_two_rates_to_a_swing_up_that_goes_on_learning(tmp_path, capfd):
    wrapped = pendulum(rate=125, seed=1, noise=0.1, pushes=(7, 20))
    wrapped["position"] %= 2 * np.pi
    logs = [str(write(tmp_path / "a.csv", pendulum(noise=0.1))), str(write(tmp_path / "b.csv", wrapped))]
    flags = "--state position,velocity --action torque --angle position --period 0.04 --seed 0 --json"
    flags += " --goal position=3.1416,velocity=0 --limit torque=-1:1"
    assert main(["fit", *logs, *flags.split(), "--out", str(tmp_path / "agent")]) == 0
    report, agent = json.loads(capfd.readouterr().out), ft.load(tmp_path / "agent")
    assert report["goal_held"] and report["goal_error"]["position"] < 0.2 and not report["warnings"]
    assert report["goal_covered"] and 0 < report["model_error"]["position"][-1] < 0.05
    state, heights = np.zeros(2), []
    for _ in range(250):
        following, torque = state, agent.act(state, explore=False)
        for _ in range(8):
            following = np.array(advance(*following, torque.item(), 0.005))
        agent.observe(state, torque, 0.0, following, False)
        state = following
        heights.append(-np.cos(state[0]))
    assert min(heights[-50:]) > np.cos(0.2) and agent.steps == report["steps"] + 250


@pytest.mark.parametrize("rate", [25, 60, 200, 500])
def test_resampled_steps_obey_the_equations(rate):
    agent, report = fit(pendulum(12, rate))
    assert report.steps >= 295 and np.quantile(step_errors(agent), 0.95) < 0.03


def test_spare_rows_average_noise_out():
    assert np.median(step_errors(fit(pendulum(12, 500, noise=0.2))[0])) < 0.5 * 0.67 * 0.2 * 2**0.5


def test_smoothing_does_not_weaken_an_action_that_changes_at_every_step():
    agent, _ = fit(pendulum(20, noise=0.3, hold=0.04))
    left, right = (agent.simulate([0.0, 0.0], [[torque]]).mean[0, 1] for torque in (-0.5, 0.5))
    assert right - left == pytest.approx(6 * 0.04, rel=0.05)


def test_pushes_and_glitches_are_left_out():
    log = pendulum(40, noise=0.02, pushes=(5.01, 17.3, 31.7))
    log["velocity"][[2000, 4000]], log["torque"][5000] = (1e300, 20), -9999
    agent, report = fit(log)
    assert step_errors(agent).max() < 0.3 and report.rows_left_out["push or glitch"] <= 80


def test_a_long_standstill_does_not_crowd_the_motion_out():
    position, velocity = np.random.default_rng(0).normal(0, [[0.003], [0.1]], (2, 100_000))
    still = {
        "time": np.arange(100_000) / 200,
        "position": position,
        "velocity": velocity,
        "torque": 0 * position,
    }
    moving = pendulum(10, noise=0.1)
    moving["time"] += 500.1
    _, report = fit({name: np.r_[still[name], moving[name]] for name in moving})
    assert report.rows_left_out["standstill"] > 98_000 and 240 < report.steps < 500


def test_no_step_spans_a_break():
    log = {name: np.concatenate([lag(50, seed)[name] for seed in range(5)]) for name in ("x", "u")}
    log["time"] = np.r_[np.arange(50), 51 + np.arange(50), np.arange(150)] + np.tile([0.1, -0.1], 125)
    log["run"] = np.r_[np.zeros(150), np.ones(99), 2]  # the last episode has one row
    log["x"][199] = np.nan
    agent, report = fit_lag(log, episode="run")
    seen = agent.experience
    assert seen.next_features == pytest.approx(0.8 * seen.features + 0.2 * seen.actions)
    assert report.breaks == {"gap": 1, "clock restart": 1, "new episode": 2, "bad cell": 1}
    assert report.rows_left_out == {"empty or unreadable": 1, "shorter than a period": 1}
    assert report.steps == 243 and not seen.terminated.any()


def test_rewards_and_failures_belong_to_the_row_that_is_arrived_at():
    log = lag(400)
    log |= {"r": -np.abs(log["x"]), "fault": log["x"] > 0.3}
    seen = fit_lag(log, goal=None, reward="r", failure="fault", time=None)[0].experience
    assert seen.rewards == pytest.approx(-np.abs(seen.next_features[:, 0]))
    assert seen.terminated.any() and np.array_equal(seen.terminated, seen.next_features[:, 0] > 0.3)
    assert seen.features.max() <= 0.3


def test_a_large_log_is_thinned_to_its_variety():
    log = lag(60_000)
    log["x"][30_000:30_060] += 5 * 0.8 ** np.arange(60)
    agent, report = fit_lag(log, memory=ft.History())
    assert report.steps == agent.model().steps == 59_999  # the model has seen them all
    assert len(agent.experience.rewards) <= KEPT * CAPACITY and agent.experience.features[:, 0].max() > 2
    assert len(report.model_error["x"]) == 10


def test_a_goal_that_was_never_approached_is_reported():
    with pytest.warns(UserWarning, match="outside what the logs cover"):
        _, report = fit(pendulum(10, law=lambda position, velocity, rng: rng.uniform(-1, 1)))
    assert report.goal_covered is False and "OUTSIDE" in str(report)


def test_a_goal_that_cannot_be_held_is_reported():
    # With u at most 0.1, x comes to rest at 0.1. The log has been beyond the goal, under larger actions.
    with pytest.warns(UserWarning, match="does not reach and hold the goal"):
        _, report = fit_lag(lag(200), goal={"x": 0.3}, limits={"u": (-1, 0.1)}, effort=0.3)
    assert report.goal_covered and report.goal_held is False and "Verdict: FAILED" in str(report)
    assert report.goal_error == {"x": pytest.approx(0.2, abs=0.01)}


def test_a_column_named_episode_is_heeded_unasked_in_the_logs_that_have_one():
    log = {name: np.r_[lag(50, 1)[name], lag(50, 2)[name]] for name in ("x", "u")}
    _, report = fit_lag([lag(50), log | {"time": np.arange(100), "Episode": np.arange(100) // 50}])
    assert report.breaks == {"new episode": 1} and report.steps == 147
    sparse = log | {"time": np.arange(100), "episode": ["a", *[""] * 49, "b", *[""] * 49]}
    assert fit_lag(sparse)[1].steps == 96


def test_a_relay_stays_a_relay():
    on = np.repeat(np.random.default_rng(0).integers(2, size=150), 3)  # some changes fall within a period
    log = {"time": np.arange(450) / 2, "x": lfilter([0, 0.1], [1, -0.9], on), "u": on}
    agent, report = fit_lag(log, discrete=True, goal={"x": 0.5}, effort=0.3)
    seen = agent.experience
    assert agent.action_space == Discrete(2) and report.rows_left_out["action changed within the step"] > 20
    assert seen.next_features == pytest.approx(0.81 * seen.features + 0.19 * seen.actions)
    assert [agent.act([x], explore=False) for x in (0.2, 0.8)] == [1, 0]
    with pytest.warns(UserWarning, match="fit it as discrete"):
        fit_lag(log)


LAWS = {
    "constant": lambda position, velocity: 0.5,
    "linear": lambda position, velocity: 0.04 * velocity - 0.3 * position,
    "saturated": lambda position, velocity: np.clip(0.2 * velocity, -0.3, 0.3),
    "switching": lambda position, velocity: 0.25 * np.sign(velocity),
    "nonlinear": lambda position, velocity: (
        0.3 * np.tanh(velocity * np.cos(position)) + 0.2 * np.sin(2 * position)
    ),
}


@pytest.mark.parametrize("law", LAWS)
def test_an_action_that_the_state_fixes_is_refused_until_it_is_dithered(law):
    with pytest.raises(ValueError, match="effect cannot be learned"):
        fit(pendulum(40, 25, law=lambda x, v, _: LAWS[law](x, v)))
    assert fit(pendulum(40, 25, law=lambda x, v, rng: LAWS[law](x, v) + rng.normal(0, 0.05)))[1].steps > 900


@pytest.mark.parametrize("hold", [3, 15, 60, 400])
def test_step_tests_are_not_taken_for_feedback(hold):
    levels = iter(np.repeat(np.r_[0, 0.5, np.random.default_rng(0).choice([0, 0.5], 1000)], hold))
    assert fit(pendulum(40, 25, law=lambda *_: next(levels)))[1].steps > 500


def test_an_action_that_only_its_sensor_varies_is_refused():
    log = pendulum(20, 25, noise=0.05, law=lambda *_: 0.3)
    log["torque"] += np.random.default_rng(1).normal(0, 0.02, 500)
    with pytest.raises(ValueError, match="no effect"):
        fit(log)


@pytest.mark.parametrize("limits", [(-10, 10), (2, 3)])
def test_limits_far_beyond_the_logged_actions_are_reported(limits):
    with pytest.warns(UserWarning, match="little of its limits"):
        fit_lag(lag(100), limits={"u": limits})


def test_angles_that_are_not_as_declared():
    log = pendulum(12)
    log["position"] %= 2 * np.pi
    with pytest.warns(UserWarning, match="If it is an angle"):
        assert "jumps by 2 pi" in fit(log, angles=(), goal={"velocity": 0})[1].warnings[0]
    with pytest.raises(ValueError, match="radians"):
        fit(log | {"position": np.degrees(log["position"])})


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"goal": None}, "goal or a reward"),
        ({}, {"goal": {"y": 1}}, "goal column 'y'"),
        ({}, {"limits": {"u": (1, -1)}}, "low, then high"),
        ({}, {"discrete": True}, "successive whole numbers"),
        ({}, {"discrete": True, "limits": {"u": (0, 1)}}, "no limits"),
        ({}, {"action": "x"}, "named twice"),
        ({}, {"period": 40}, "give 2 steps"),
        ({"time": np.arange(100) * 1000.0}, {}, "time unit"),
        ({"time": np.random.default_rng(0).permutation(100)}, {}, "sort the rows"),
        ({"u": np.full(100, np.nan)}, {}, "100 empty"),
    ],
)
def test_mistakes_are_named(change, options, message):
    with pytest.raises(ValueError, match=message):
        fit_lag(lag(100) | change, **options)


@given(
    st.lists(st.sampled_from([1, 1, 1, 1, 1, 1.3, 0.8, 0, 9, -50]), min_size=3, max_size=80),
    st.floats(0.5, 6),
)
def test_any_clock_gives_steps_of_about_one_period(intervals, period):
    time = np.cumsum([1] * 130 + intervals, dtype=float)
    steps = load({"time": time, "x": time, "u": time}, Columns(["x"], ["u"]), period, smoothing=0).steps
    assert steps.following - steps.state == pytest.approx(period, rel=0.31)
    assert np.all(steps.action <= steps.following) and steps.rows.sum() <= len(time)
