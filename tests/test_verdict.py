"""Verdicts that must pass, and verdicts that must fail for the right reason."""

from unittest import mock

import gymnasium as gym
import numpy as np
import pytest

import fewtrial as ft
from fewtrial.agents.planner.policy import ONE, Wiring
from fewtrial.kernels.planner.policy import AFTER, GATES
from tests.processes import NAMES, Process, controlled, levels, noisy, open_loop
from tests.test_planner import Mass, Scored
from tests.test_terminations import Slider
from tests.toys import Oven, Tipping, make, with_policy

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FOUR = gym.spaces.Box(-np.inf, np.inf, (4,), np.float64)


def fit(log=None, **options):
    log = open_loop(Process(2, [12, 3], 3)) if log is None else log
    return ft.fit(log, **NAMES | {"period": 1, "effort": 1, "seed": 0} | options)


def trained(env, steps=200, **options):
    ft.train(agent := make(ft.Planner, env, **options), env, steps, seed=0)
    return agent


def with_law(agent, weights):
    """Its gated law becomes one linear form: a bias, and a weight for each standardised feature."""
    policy = agent.best_policy
    forms = np.zeros((len(policy.gated) // (1 + policy.inputs), 1 + policy.inputs))
    forms[GATES, : len(weights)] = weights
    return with_policy(agent, policy.with_gated(np.tile(forms.ravel(), (2, 1))))


def assert_fails(agent, reason):
    verdict = agent.verdict()
    assert not verdict and not verdict.ok and reason in " ".join(verdict.reasons)
    assert str(verdict).startswith("Verdict: FAILED")


@pytest.mark.parametrize(
    ("env", "steps", "options"),
    [
        (Tipping(), 200, {}),
        (Scored(lambda x: -abs(x - 0.5)), 400, {}),
        (Mass(noise=0.01), 300, {"goal": [0.5, None]}),
        (Oven(), 400, {"track": {0: 2}, "disturbances": [1]}),
    ],
    ids=["balance", "rewards", "goal", "setpoint"],
)
def test_a_controller_that_works_passes(env, steps, options):
    verdict = trained(env, steps, **options).verdict()
    assert verdict.reasons == [] and verdict.ok and verdict and verdict.findings


def test_the_reported_error_is_about_the_true_one():
    agent, report = fit(open_loop(Process(2, [12, 3], 3), noise=0.05), goal={"y": 0.5})
    y = controlled(agent, Process(2, [12, 3], 3), np.zeros(800), noise=0.05)[0]
    assert report.goal_held and report.verdict == agent.verdict() and not report.warnings
    assert 0.4 < report.goal_error["y"] / np.abs(y[400:] - 0.5).max() < 4


class Gear:
    """Its output follows only once the slack is taken up."""

    position = 0.0

    def __call__(self, u):
        self.position = np.clip(self.position, u - 0.15, u + 0.15)
        return self.position


@pytest.mark.parametrize(
    ("actuator", "sensor", "setpoint"),
    [
        (Gear, float, 0.5),
        (lambda: lambda u: u**3, float, 0.9),
        (lambda: float, lambda y: np.tanh(4 * y), 0.0),
    ],
    ids=["backlash", "cubic valve", "titration curve"],
)
def test_a_loop_that_keeps_swinging_on_the_plant_does_not_pass(actuator, sensor, setpoint):
    process, u, move = Process(2, [12, 3], 3), levels(600), actuator()
    y = noisy([*map(sensor, process.response([*map(move, u)]))], 0.01)
    agent, report = fit({"time": np.arange(600), "u": u, "y": y}, track="y", effort=2)
    controller, move, readings = agent.controller(), actuator(), []
    process.rest(0.3)
    for _ in range(900):
        readings.append(sensor(process.y))
        process.step(move(controller.act([readings[-1], setpoint]).item()))
    assert not report.goal_held or np.abs(np.array(readings[-200:]) - setpoint).max() < 0.1


def test_a_barely_damped_resonance_that_is_held_passes():
    process = Process(1, [], 1, poles=[16, 0.05, 1])
    agent, report = fit(open_loop(process), track="y")
    assert np.abs(controlled(agent, process, np.full(400, 0.5))[0, -100:] - 0.5).max() < 0.01
    assert report.goal_held


def test_an_untrained_planner_fails():
    assert_fails(agent := make(ft.Planner, Mass), "never been improved")
    with pytest.raises(ValueError, match="no policy yet"):
        agent.margins()


@pytest.mark.parametrize("steps", [10, 11, 13])
def test_the_fewest_steps_give_a_model_and_a_verdict(steps):
    agent = trained(Oven(), steps, track={0: 2}, disturbances=[1], limits={0: (None, 90)})
    assert "observation[0][k+1]" in agent.model().equations() and not agent.verdict()


def test_a_loop_that_settles_has_margins_beside_a_column_that_it_cannot_move():
    env = Oven()
    env = gym.wrappers.TransformObservation(env, lambda x, oven=env: np.r_[x, np.exp(oven.t / 200)], FOUR)
    assert trained(env, 300, track={0: 2}, disturbances=[1]).margins().phase > 20


def test_a_goal_out_of_reach_fails_and_is_saved_so(tmp_path):
    agent, report = fit(goal={"y": 1.2}, limits={"u": (-1, 0.3)})
    assert report.goal_covered and report.goal_held is False
    assert report.goal_error["y"] == pytest.approx(1.2 - 2 * 0.3, abs=0.05)
    agent.save(tmp_path / "agent")
    assert_fails(ft.load(tmp_path / "agent"), "does not reach and hold the goal")


def test_a_goal_far_beyond_the_logs_fails_although_the_model_would_hold_it():
    agent, report = fit(goal={"y": 6}, limits={"u": (-4, 4)})
    assert_fails(agent, "Record the plant around 6")
    assert report.goal_covered is False


@pytest.mark.parametrize("aim", [{"track": {0: 2}, "disturbances": [1]}, {}], ids=["told", "rewards"])
def test_a_dead_actuator_fails(aim):
    assert not trained(gym.wrappers.TransformAction(Oven(), lambda u: 0 * u, None), 300, **aim).verdict()


def test_a_plant_that_something_unmeasured_drives_is_refused_or_fails():
    log = open_loop(Process(0.1, [12, 3], 3), 300)
    log["y"] += Process(2, [12, 3]).response(levels(300, 6, seed=7))
    try:
        agent, _ = fit(log, track="y")
    except ValueError as error:
        assert "no effect" in str(error)
    else:
        assert_fails(agent, "Record about ten open-loop steps of u")


def test_rewards_that_never_vary_fail():
    assert_fails(trained(Mass(), 100), "nothing to learn yet")


def test_a_policy_that_seeks_failure_fails_until_the_termination_is_declared():
    env = Scored(lambda x: -12.0 if abs(x) > 0.6 else -5 - abs(x), lambda x: abs(x) > 0.6)
    with mock.patch("fewtrial.agents.planner.terminations.worths", lambda _, __, final, *___: final):
        agent = trained(env, 300)  # as if it had taken the penalty at face value
        assert ft.evaluate(agent, env, 3).lengths.max() < 60
        assert_fails(agent, 'termination="failure"')
    agent = trained(env, 300, termination="failure")
    assert ft.evaluate(agent, env, 3).lengths.min() == 60 and agent.verdict().ok


def fallen_to_the_left():
    """Its trials were cut short wherever they went far to the right, so it has seen no failure there."""
    agent, env, rng = make(ft.Planner, Tipping, improves="never"), Tipping(), np.random.default_rng(0)
    for seed in range(20):
        x, over = env.reset(seed=seed)[0], False
        while not over:
            following, _, fell, late, _ = env.step(action := rng.integers(2))
            over = fell or late or following[0] > 0.4
            agent.observe(x, action, 1.0, x := following, fell, bool(over and not fell))
    agent.improve(0.1)
    return agent


def test_a_policy_that_lets_the_plant_fall_fails():
    assert_fails(with_law(fallen_to_the_left(), [-1]), "still fails")


def test_a_policy_that_runs_away_from_the_data_fails():
    assert not with_law(fallen_to_the_left(), [1]).verdict()


@pytest.mark.parametrize(
    ("weights", "reason"),
    [([0.12], "one action whatever it sees"), ([-0.6, -0.2], "no better than"), ([30, -60, -60], "chatters")],
    ids=["constant", "useless", "chattering"],
)
def test_a_poor_law_fails(weights, reason):
    assert_fails(with_law(trained(Scored(lambda x: -abs(x - 0.5))), weights), reason)


@pytest.mark.parametrize("gain", [0.0, 0.3, 40.0], ids=["constant", "with an offset", "oscillating"])
def test_a_poor_loop_fails(gain):
    agent = fit(track="y")[0]
    (centre, scale), wiring = agent.best_policy.scaling, Wiring(agent.best_policy.scaling, 1)
    error = {2: scale[1], 1: -scale[0], ONE: centre[1] - centre[0]}
    wiring.assign(AFTER, wiring.codes[0], {cell: gain * weight for cell, weight in error.items()})
    with_policy(agent, wiring.policy("regulator", 2))
    agent._saved = agent._saved._replace(verdict=None)
    assert_fails(agent, "does not reach and hold its setpoints")


def test_a_new_policy_gets_a_new_verdict():
    agent = trained(Scored(lambda x: -abs(x - 0.5)))
    assert_fails(with_law(agent, [-0.5]), "one action")
    agent.improve(2)
    assert agent.verdict().ok


def test_asking_for_a_verdict_changes_nothing():
    agents = [trained(Oven(), 150, track={0: 2}) for _ in range(2)]
    agents[0].verdict(), agents[0].margins(), agents[0].model().equations()
    for agent in agents:
        ft.train(agent, Oven(), 100, seed=1)
    assert np.array_equal(*(agent.experience.actions for agent in agents))


def test_the_gain_margin_is_where_the_true_loop_starts_to_swing():
    agent = fit(track="y")[0]
    for share, settles in ((0.8, True), (1.25, False)):
        gain = share * agent.margins().gain_high
        y = controlled(agent, Process(2, [12, 3], 3), np.full(800, 0.05), gain=gain)[0]
        assert (np.ptp(y[-100:]) < 1e-3) == settles


def test_a_time_limit_that_is_reported_as_a_termination_is_no_failure():
    class Timed(gym.Wrapper):
        def step(self, action):
            observation, reward, _, truncated, info = self.env.step(action)
            return observation, reward, truncated, False, info

    agent = trained(Timed(gym.wrappers.TimeLimit(Oven(), 100)), 800, track={0: 2}, disturbances=[1])
    assert agent.terminations.sum() == 8 and agent.verdict().ok


def test_a_file_keeps_the_verdict_that_needed_a_reward_function(tmp_path):
    env = Slider(lambda x, t: (0.0, False, t >= 40))
    trained(env, reward=lambda x, u: -np.abs(x[:, 0] - 0.5)).save(tmp_path / "agent")
    loaded = ft.load(tmp_path / "agent")
    assert loaded.verdict().ok
    loaded.observe([0], [0], 0, [0], False)
    assert_fails(loaded, "reward=")
