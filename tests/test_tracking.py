"""Setpoints, loads and limits, judged on the true plant."""

import functools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import fewtrial as ft
from benchmarks import hard_plants
from tests.processes import NAMES, Process, closed_loop, controlled, levels, noisy, open_loop
from tests.test_terminations import Slider
from tests.toys import Oven, make, own_loop, saved_state, seeded

TRACK = {"track": {0: 2}, "disturbances": [1]}
PLANTS = {
    "two lags": lambda: Process(2, [12, 3], 3),
    "reverse acting": lambda: Process(-2, [10], 15),
    "integrating": lambda: Process(0.05, [4], 2, poles=[1, 0]),
    "inverse response": lambda: Process(2, [12, 5], lead=-5),
    "resonant": lambda: Process(1.5, [], 1, poles=[16, 1.2, 1]),
    "unstable": lambda: Process(2, [], 1, poles=[15, -1]),
}


@functools.cache
def fitted(name="two lags", goal=None, **options):
    process = PLANTS[name]()
    log = closed_loop(process, (1.5, 0.05), levels(600, 30)) if name == "unstable" else open_loop(process)
    aim = {"track": "y"} if goal is None else {"goal": {"y": goal}}
    return ft.fit(log, **NAMES | aim | options, period=1, limits={"u": (-1, 1)}, effort=2, seed=0)[0]


def travel(actions):
    return np.abs(np.diff(actions)).sum()


@pytest.mark.parametrize("name", PLANTS)
def test_no_offset_under_an_unseen_load_or_a_loss_of_gain(name):
    for change in ({}, {"load": 0.25 * (np.arange(700) > 200)}, {"gain": 0.8}):
        y, _ = controlled(fitted(name), PLANTS[name](), np.full(700, 0.5), **change)
        assert np.abs(y[-100:] - 0.5).max() < 0.005
    assert fitted(name).verdict().ok


def test_a_goal_has_no_offset_either():
    y, _ = controlled(fitted(goal=0.5), PLANTS["two lags"](), np.zeros(400), load=-0.2, gain=0.8)
    assert np.abs(y[-50:] - 0.5).max() < 0.005


def test_it_beats_a_simc_tuned_pi():
    setpoints = np.repeat([0.4, -0.3, 0.1, 0.5], 100)
    # Skogestad's half rule makes this a lag of 13.5 and a dead time of 5, with half a step of hold.
    pi = closed_loop(PLANTS["two lags"](), (gain := 13.5 / (2 * 10), gain / 13.5), setpoints, noise=0)["y"]
    ours = controlled(fitted(), PLANTS["two lags"](), setpoints, noise=0.01)[0]
    assert np.abs(ours - setpoints).mean() < 0.9 * np.abs(pi - setpoints).mean()


def test_saturation_winds_nothing_up():
    """Full drive gives 2. However long 5 was asked for, the way back is the same."""
    ways = [
        controlled(fitted(), PLANTS["two lags"](), np.r_[np.full(held, 5.0), np.zeros(80)])[:, -80:]
        for held in (150, 2000)
    ]
    assert ways[0] == pytest.approx(ways[1], abs=0.02)
    assert ways[1][1, 0] < 0.5 and ways[1][0].min() > -0.3 and abs(ways[1][0, -1]) < 0.02


@pytest.mark.parametrize("name", ["two lags", "reverse acting", "inverse response", "resonant"])
def test_switching_on_at_an_operating_point_gives_no_bump(name):
    level = PLANTS[name]().rest(0.6).y
    y, u = controlled(fitted(name), PLANTS[name](), np.full(100, level), start=0.6)
    assert np.abs(u - 0.6).max() < 0.03 and np.abs(y - level).max() < 0.02


def test_smoothness_trades_error_against_travel():
    setpoints = np.repeat([0.4, -0.3, 0.1, 0.5], 100)
    (keen, busy), (slack, calm) = (
        controlled(fitted(smoothness=each), PLANTS["two lags"](), setpoints, noise=0.01) for each in (0.2, 20)
    )
    assert travel(calm) < 0.7 * travel(busy)
    assert np.abs(keen - setpoints).mean() < np.abs(slack - setpoints).mean()


def test_a_declared_disturbance_is_answered_before_it_shows():
    plant, draught = PLANTS["two lags"](), Process(1, [12, 3], 6)
    log, v = open_loop(plant), levels(600, 25, seed=5)
    log |= {"v": v, "y": log["y"] + draught.response(v)}
    agent = ft.fit(log, **NAMES, period=1, track="y", disturbances="v", effort=2, seed=0)[0]
    step, worst = 0.8 * (np.arange(120) >= 20), []
    for told in (step, 0 * step):
        controller, errors = agent.controller(), []
        plant.rest()
        for effect, reading in zip(draught.response(step), told, strict=True):
            errors.append(plant.y + effect)
            plant.step(controller.act([errors[-1], reading, 0.0]).item())
        worst.append(np.abs(errors).max())
    assert worst[0] < 0.5 * worst[1]


def test_two_coupled_loops():
    paths = [[Process(2, [10], 2), Process(1, [14], 4)], [Process(-0.8, [8], 3), Process(1.5, [12], 1)]]
    u = [levels(800, seed=seed) for seed in (0, 1)]
    a, b = (noisy(row[0].response(u[0]) + row[1].response(u[1]), 0.01, k) for k, row in enumerate(paths))
    log = {"time": np.arange(800), "a": a, "b": b, "u": u[0], "v": u[1]}
    agent = ft.fit(log, state=["a", "b"], action=["u", "v"], track=["b", "a"], period=1, effort=2, seed=0)[0]
    controller, paths = agent.controller(), [[each.rest() for each in row] for row in paths]
    for _ in range(300):
        y = [sum(each.y for each in row) for row in paths]
        action = controller.act([*y, -0.3, 0.5])  # the setpoints come in the order of `track`
        for row in paths:
            for each, value in zip(row, action + 0.1, strict=True):
                each.step(value)
    assert y == pytest.approx([0.5, -0.3], abs=0.005)


def oven_error(agent, env):
    """The mean error over the second half of each setpoint's time."""
    controller, observation, errors = agent.controller(), env.reset(seed=9)[0], []
    for _ in range(5 * 66):
        errors.append(abs(env.unwrapped.temperature - env.unwrapped.setpoint))
        observation = env.step(controller.act(observation))[0]
    return np.reshape(errors, (5, 66))[:, 33:].mean()


def trained(env, steps=400, **options):
    ft.train(agent := make(ft.Planner, env, **options), env, steps, seed=0)
    return agent


def test_the_setpoint_is_found_from_the_rewards_alone(tmp_path):
    trained(Oven(), 500).save(tmp_path / "agent")
    agent = ft.load(tmp_path / "agent")
    assert agent.signals.columns("setpoint") == [2] and oven_error(agent, Oven()) < 1


def test_no_setpoint_is_invented_for_other_rewards():
    env = Oven()
    env = gym.wrappers.TransformReward(env, lambda _, oven=env: -abs(oven.temperature - 55))
    assert not trained(env, 200).signals.columns("setpoint")


@pytest.mark.parametrize(
    ("space", "to_power", "error"),
    [
        (spaces.Discrete(2), lambda a: 100 * a, 3),
        (spaces.Discrete(3, start=-1), lambda a: 50 * (a + 1), 2),
        (spaces.MultiDiscrete([11], start=[5]), lambda a: 10 * (a - 5), 1),
        (spaces.Box(0, 255, (1,), np.uint8), lambda a: a / 2.55, 1),
        (spaces.Box(0, 1, (1, 1), np.float32), lambda a: 100 * a, 1),
    ],
    ids=["relay", "three levels", "offset levels", "a byte", "a matrix"],
)
def test_any_action_space_follows_a_setpoint(space, to_power, error):
    def checked(action):
        assert space.contains(action)
        return to_power(np.asarray(action, float))

    env = gym.wrappers.TransformAction(Oven(), checked, space)
    assert oven_error(trained(env, **TRACK), env) < error


def test_other_units_another_order_and_idle_columns():
    """The setpoint comes first, a column is constant, one is duplicated, and all lie outside their Box."""
    env = gym.wrappers.TransformObservation(
        Oven(), lambda x: 1e6 + 1e4 * np.r_[x[2], 7, x[1], x[0], x[0]], spaces.Box(0, 0, (5,), np.float64)
    )
    assert oven_error(trained(env, track={3: 0}, disturbances=[2]), env) < 1


def test_dict_observations_are_read_by_key():
    one = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    space = spaces.Dict({"ambient": one, "temp": one, "wanted": one})
    env = gym.wrappers.TransformObservation(
        Oven(), lambda x: {"wanted": x[2:], "temp": x[:1], "ambient": x[1:2]}, space
    )
    assert oven_error(trained(env, track={1: 2}, disturbances=[0]), env) < 1


def test_a_limit_holds_while_learning_although_setpoints_lie_beyond_it():
    env, hottest = Oven(), []
    watched = gym.wrappers.TransformReward(env, lambda reward: hottest.append(env.temperature) or reward)
    agent = make(ft.Planner, env, **TRACK, limits={0: (None, 65)})
    ft.train(agent, watched, 600, seed=0)
    assert np.mean(np.array(hottest) > 65) <= 0.01 and 55 < max(hottest) < 67
    controller, observation = agent.controller(), env.reset(seed=0)[0]
    for _ in range(200):
        observation = watched.step(controller.act([*observation[:2], 90]))[0]
    assert max(hottest[600:]) < 65.2 and hottest[-1] > 60


def test_a_relay_learns_under_a_limit():
    env = Oven(action_space=spaces.Discrete(2))
    assert oven_error(trained(env, 300, **TRACK, limits={0: (None, 90)}), env) < 3


def test_short_episodes_show_a_short_dead_time():
    assert oven_error(trained(Oven(length=25), **TRACK), Oven()) < 1


def test_it_learns_from_the_action_that_was_applied():
    env, agent = Oven(), make(ft.Planner, Oven(), **TRACK)
    observation, applied = env.reset(seed=0)[0], np.zeros(1)
    for _ in range(400):
        applied = np.clip(agent.act(observation), applied - 15, applied + 15)  # a rate limit
        following, reward, *_ = env.step(applied)
        agent.observe(observation, applied, reward, following, False)
        observation = following
    assert oven_error(agent, Oven()) < 1


def test_a_reading_that_is_no_number_changes_nothing():
    first, second = fitted().controller(), fitted().controller()
    for t in range(20):
        if t == 10:
            with pytest.raises(ValueError, match=r"(y setpoint|observation\[1\]) is nan"):
                first.act([0.1, np.nan])
        assert first.act([0.01 * t, 0.3]) == second.act([0.01 * t, 0.3])
    assert np.all(np.abs([first.act(each) for each in ([0, 1e300], [-1e300, 0], [0, 0])]) <= 1)


@pytest.mark.parametrize(
    "options", [TRACK | {"limits": {0: (0, 90)}, "smoothness": 3}, {}], ids=["told", "found"]
)
def test_saving_in_mid_episode_changes_nothing(options, tmp_path):
    runs = []
    for saves in (False, True):
        agent, env = make(ft.Planner, Oven(), np.int64(1), **options), seeded(Oven())
        observation = own_loop(agent, env, 80 if options else 170)[1]
        for _ in range(2 * saves):
            agent.save(tmp_path / "agent")
            agent = ft.load(tmp_path / "agent")
        runs.append(
            (np.ravel(own_loop(agent, env, 40, observation)[0]).tolist(), saved_state(agent, tmp_path))
        )
    assert runs[0] == runs[1] and agent.best_policy.kind == "regulator"


@pytest.mark.parametrize(("plant", "seed"), [((11, (10, 2), 1), 1001), ((0.4, (np.inf,)), 1000)])
def test_a_wrong_or_drifting_early_model_keeps_a_tight_limit(plant, seed):
    env = hard_plants.Process(*plant, reach=(-0.9, 0.9))
    ft.train(agent := make(ft.Planner, env, seed, track={0: 1}, limits={0: (-1, 1)}), env, 200, seed=seed)
    assert np.abs(agent.experience.next_features[:, 0]).max() < 1


def test_no_random_choice_takes_a_plant_past_its_limit():
    env = gym.wrappers.TransformAction(
        Slider(lambda x, t: (0.0, False, t >= 100)), np.atleast_1d, spaces.Discrete(3, start=-1)
    )
    ft.train(agent := make(ft.Planner, env, goal=[0.55], limits={0: (-0.9, 0.9)}), env, 600, seed=0)
    assert np.abs(agent.experience.next_features[100:]).max() < 0.9
