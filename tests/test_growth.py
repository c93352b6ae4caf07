"""A Planner that grows networks. It is hurried here, so that a thousand steps show all of it."""

import copy
import functools
import shutil
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest

import fewtrial as ft
from benchmarks.chip_builds import CROSS_TOOLS, HostController, run_on_chip
from fewtrial.agents.planner.growth.lessons import Lessons
from fewtrial.agents.planner.growth.settings import SETTINGS
from fewtrial.agents.planner.growth.trials import falls_short, mean_return
from fewtrial.models.flexible import Steps
from tests.test_export import agreement
from tests.toys import make, own_loop, saved_state, seeded

HURRIED = {"earliest": 200, "latest": (200, 200), "shortfall": -1, "interval": 100, "turn": 100}


class Bounce(gym.Env):
    """A cart that bounces off walls at -1 and 1. It is to rest at 0.7."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def __init__(self, discrete=False):
        self.discrete = discrete
        self.action_space = (
            gym.spaces.Discrete(3, start=-1) if discrete else gym.spaces.Box(-1, 1, (1,), float)
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.uniform([-1, -3], [1, 3]), 0
        return self.x.copy(), {}

    @staticmethod
    def following(x, push):
        velocity = x[1] + 0.3 * push
        position = x[0] + 0.1 * velocity
        return np.array([position, velocity] if abs(position) < 1 else [np.sign(position), -0.8 * velocity])

    def step(self, action):
        self.x, self.t = self.following(self.x, np.ravel(action)[0]), self.t + 1
        return self.x.copy(), -abs(self.x[0] - 0.7), False, self.t >= 50, {}


@pytest.fixture(autouse=True)
def hurried():
    with mock.patch.multiple(SETTINGS, **HURRIED):
        yield


@functools.cache
def _grown(discrete):
    ft.train(agent := make(ft.Planner, Bounce(discrete)), Bounce(discrete), 999, seed=0)
    return agent


def grown(discrete=False):
    return copy.deepcopy(_grown(discrete))


def with_network(discrete=False):
    """As if the gated law had done badly, so that the next test replaces it."""
    agent = grown(discrete)
    object.__setattr__(agent._saved.grown.trials, "proven", -1e9)
    ft.train(agent, Bounce(discrete), 400, seed=1)
    assert agent.best_policy.kind == "network"
    return agent


def by_hand(env, seed):
    x, total = env.reset(seed=seed)[0], 0.0
    for _ in range(50):
        x, reward, *_ = env.step(np.clip(6 * (0.7 - x[0]) - 3 * x[1], -1, 1))
        total += reward
    return total


def test_networks_predict_the_bounce_that_equations_cannot():
    agent = grown()
    misses = [
        agent.simulate(x, [[0.0]]).mean[0, 1] - Bounce.following(x, 0)[1]
        for x in ([0.97, 2], [-0.97, -2], [0, 2])
    ]
    assert np.abs(misses).max() < 1.8  # a bounce changes the velocity by 3.6
    assert "Networks take the place" in agent.model().equations()
    with pytest.raises(ValueError, match="networks"):
        agent.margins()


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
@pytest.mark.parametrize("discrete", [False, True])
def test_the_network_controls_and_c_follows_it(discrete, tmp_path):
    agent, env = with_network(discrete), Bounce(discrete)
    assert ft.evaluate(agent, env, 10, seed=0).mean > 1.4 * np.mean([by_hand(Bounce(), k) for k in range(10)])
    assert len(agent.policy[2]) == 0
    export = ft.export_c(agent, tmp_path / "cart.h", force=True)
    compiled = HostController(export, 1)
    assert compiled.library.self_test() == 0 and agreement(compiled, agent, env) > 0.99
    if all(map(shutil.which, CROSS_TOOLS)) and not discrete:
        run = run_on_chip(export, [[0.1, 0.2]], 1)
        assert run.self_test == 0 and run.instructions.max() < 10_000


def test_resuming_is_exact(tmp_path):
    (agent := grown()).save(tmp_path / "agent")
    resumed = ft.load(tmp_path / "agent")
    for each in (agent, resumed):
        own_loop(each, seeded(Bounce()), 260)
    assert saved_state(agent, tmp_path) == saved_state(resumed, tmp_path)
    assert agent._learned() == resumed._learned()
    agent.model().save(tmp_path / "model")
    runs = [
        each.simulate([[0.9, 2]], np.zeros((5, 1))).mean
        for each in (agent.model(), ft.load(tmp_path / "model"))
    ]
    assert np.array_equal(*runs)


def test_the_best_policy_outlasts_bad_tests():
    agent, states = grown(), np.random.default_rng(0).normal(size=(20, 2))
    best = agent.predict(states)[0]
    ft.train(agent, gym.wrappers.TransformAction(Bounce(), lambda _: np.array([-1.0]), None), 400, seed=1)
    assert np.array_equal(agent.predict(states)[0], best)
    agent.improve(0.1, agent.model())
    assert np.array_equal(agent.predict(states)[0], best)


def test_a_best_policy_that_has_stopped_working_loses_its_record():
    agent = with_network()
    record = agent._saved.grown.trials.proven
    ft.train(agent, gym.wrappers.TransformReward(Bounce(), lambda reward: reward - 2), 800, seed=1)
    assert agent._saved.grown.trials.proven < record - 30


def test_a_network_gets_no_credit_for_the_actions_of_another():
    agent, env = grown(), seeded(Bounce())
    object.__setattr__(agent._saved.grown.trials, "proven", -1e9)
    best = agent.best_policy.networks.copy()
    for _ in range(8):
        agent.reset()
        x = env.reset()[0]
        for t in range(50):
            following, reward, *_ = env.step(action := np.array([(-1.0) ** t]))
            agent.observe(x, action, reward, x := following, False, t == 49)
    assert np.array_equal(agent.best_policy.networks, best)


def test_rare_failures_fall_short():
    class Tiring(Bounce):
        def step(self, action):
            return super().step(action)[0], 1.0, self.t > 150 + 20 * self.x[0], False, {}

    with mock.patch.multiple(SETTINGS, earliest=10**6, shortfall=0.45):
        ft.train(agent := make(ft.Planner, Tiring(), improves="never"), Tiring(), 550, seed=0)
        assert falls_short(agent.task(agent.model()))


def test_an_episode_that_was_cut_short_counts_as_a_part():
    ft.train(agent := make(ft.Planner, Bounce()), Bounce(), 75, seed=0)
    assert mean_return(agent.task(agent.model()), 75) == pytest.approx(agent.experience.rewards.sum() / 1.5)


def test_the_report_and_the_verdict_speak_of_the_networks(tmp_path):
    ft.write_report(agent := grown(), tmp_path / "page.html")
    assert "<th>Networks</th>" in (tmp_path / "page.html").read_text()
    assert "earned far less" in str(agent.verdict())  # as a negative `shortfall` has it


def test_a_plant_that_equations_serve_grows_nothing():
    env = gym.make("Pendulum-v1")
    with mock.patch.multiple(SETTINGS, **vars(type(SETTINGS)())):
        ft.train(agent := make(ft.Planner, env), env, 1300, seed=0)
    assert agent.model().flexible is None and agent.best_policy.kind == "gated"


@pytest.mark.parametrize(
    ("row", "final", "curious"), [(300, -100, True), (990, -100, False), (300, 100, False)]
)
def test_novelty_pays_once_failures_have_ceased_and_no_prize_is_known(row, final, curious):
    rng = np.random.default_rng(0)
    z, rewards, ended = rng.normal(size=(1001, 2)), rng.normal(-1, 1, 1000), np.arange(1000) == row
    steps = Steps(z[:-1], np.zeros((1000, 1)), z[1:])
    guides = Lessons(steps, rewards, ended, lambda _: np.array([final]), 0.99, 1000, rng).guides
    far = np.linalg.norm(z[1:], axis=1) > 2.5
    assert guides[far].mean() > 0.05 if curious else not guides.any()


@pytest.mark.parametrize("offset", [0, -100])
def test_the_first_record_is_what_the_gated_law_earns_without_exploring(offset):
    env = gym.wrappers.TransformReward(Bounce(), lambda reward: reward + offset)
    ft.train(agent := make(ft.Planner, env), env, 350, seed=0)
    assert agent._saved.grown.trials.proven == pytest.approx(agent.returns[4:6].mean())
    steps = agent.experience.take(slice(200, 300))
    np.testing.assert_allclose(agent.predict(steps.features)[0], steps.actions, atol=1e-6)


def test_a_goal_that_was_never_approached_fails_the_verdict():
    env = gym.wrappers.TransformAction(
        Bounce(True), lambda action: action[0] - 1, gym.spaces.MultiDiscrete([3])
    )
    ft.train(agent := make(ft.Planner, env, goal=[50, None]), env, 350, seed=0)
    assert agent._saved.grown and not agent.verdict().covered and not agent.verdict().ok
