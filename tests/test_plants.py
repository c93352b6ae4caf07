import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.integrate import solve_ivp

import fewtrial as ft
from tests.toys import make, saved_state

PLANTS = [name for name in gym.registry if name.startswith("fewtrial/")]


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")  # actions are in physical units
@pytest.mark.parametrize("name", PLANTS)
def test_passes_gymnasiums_checks_and_draws_its_state(name):
    env = gym.make(name, render_mode="rgb_array").unwrapped
    check_env(env)
    env.reset(seed=0)
    first = env.render()
    for _ in range(8):
        env.step(env.action_space.high if isinstance(env.action_space, gym.spaces.Box) else 1)
    assert not np.array_equal(env.render(), first)


@pytest.mark.parametrize(("case", "forces"), [(1, (10, 10)), (2, (10, 5))])
def test_the_cartpole_moves_as_gymnasiums_does(case, forces):
    ours, theirs = gym.make("fewtrial/CartPoleBalance-v0", case=case), gym.make("CartPole-v1").unwrapped
    rng = np.random.default_rng(0)
    for seed in range(20):
        theirs.reset()
        theirs.state, failed = ours.reset(seed=seed)[0], False
        assert np.all(np.abs(theirs.state) <= [0.1, 0, np.radians(6), 0])
        while not failed:
            action = int(rng.integers(2))
            theirs.force_mag = forces[action]
            observation, reward, failed, _, _ = ours.step(action)
            assert theirs.step(action)[2] == failed == (reward == -1)
            assert observation == pytest.approx(theirs.state, abs=1e-12)


def test_case_3_adds_uniform_noise_of_two_newtons():
    plain, noisy = (gym.make("fewtrial/CartPoleBalance-v0", case=case) for case in (1, 3))
    forces = []
    for seed in range(300):
        plain.reset(seed=seed), noisy.reset(seed=seed)
        forces.append(
            (noisy.step(1)[0][1] - plain.step(1)[0][1]) / 0.02 * 1.025
        )  # the effective mass is 1.025
    assert (min(forces), max(forces), np.std(forces)) == pytest.approx((-2, 2, 2 / 3**0.5), abs=0.1)


def test_the_swing_up_follows_its_lagrangian():
    def slope(_, x, force):
        _, v, angle, rate = x
        mass = [[1.0, 0.125 * np.cos(angle)], [0.125 * np.cos(angle), 0.5 * 0.25 / 3]]
        forces = [force - 0.1 * v + 0.125 * rate**2 * np.sin(angle), 0.125 * 9.81 * np.sin(angle)]
        cart, pole = np.linalg.solve(mass, forces)
        return v, cart, rate, pole

    env = gym.make("fewtrial/CartPoleSwingUp-v0", noise=0)
    env.reset(seed=0)
    x = env.unwrapped.plant.variables.copy()
    for force in np.random.default_rng(0).uniform(-10, 10, 20):
        x = solve_ivp(slope, (0, 0.05), x, args=(force,), rtol=1e-10, atol=1e-10).y[:, -1]
        observation, reward, *_ = env.step([force])
        assert observation == pytest.approx([x[0], x[1], np.cos(x[2]), np.sin(x[2]), x[3]], abs=2e-3)
        assert reward == pytest.approx(env.unwrapped.reward(observation[None], None)[0])


def test_the_tanks_answer_two_steps_late_and_settle_by_torricellis_law():
    runs = []
    for pump in (0.5, 0.7):
        env = gym.make("fewtrial/Tanks-v0")
        env.reset(seed=0)
        runs.append(np.array([env.step([pump])[0] for _ in range(200)]))
        assert runs[-1][-50:, 0].mean() == pytest.approx((1.2 * pump / 0.24) ** 2, abs=0.05)
    assert np.flatnonzero(runs[0][:, 0] != runs[1][:, 0])[0] == 2
    assert np.flatnonzero(np.diff(runs[0][:, 1])).tolist() == [48, 98, 148, 198]


def test_continuous_actions_are_the_same_in_both_loops(tmp_path):
    states = []
    for wrap in (lambda env: env, gym.Wrapper):
        env = wrap(gym.make("fewtrial/Tanks-v0"))
        ft.train(agent := make(ft.Planner, env, memory=ft.History()), env, 70, seed=0)
        states.append(saved_state(agent, tmp_path))
    assert states[0] == states[1]
