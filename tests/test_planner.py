import gymnasium as gym
import numpy as np
import pytest

import fewtrial as ft
from fewtrial.agents.planner.evolution import Evolution
from fewtrial.agents.planner.experience import CAPACITY
from fewtrial.evaluation import play
from fewtrial.experiments.curve import learning_curve
from fewtrial.models.coordinates import Coordinates
from fewtrial.models.regression import Basis, fit_boundary, fit_sparse
from tests.toys import Tipping, make, own_loop, saved_state, seeded


class Mass(gym.Env):
    """A damped mass with no reward of its own, and optionally a noisy sensor or a late actuator."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gym.spaces.Box(-2.0, 2.0, (1,), np.float64)

    def __init__(self, noise=0.0, delay=0):
        self.noise, self.delay = noise, delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t, self.pipe = self.np_random.uniform(-1, 1, 2), 0, [0.0] * self.delay
        return self.x.copy(), {}

    def step(self, action):
        self.pipe.append(action[0])
        self.x, self.t = (
            self.x + 0.1 * np.array([self.x[1], self.pipe.pop(0) - self.x[1] - 0.5 * self.x[0]]),
            self.t + 1,
        )
        return self.x + self.noise * self.np_random.normal(size=2), 0.0, False, self.t >= 60, {}


def final_state(agent, env, seed=0):
    observation, controller = env.reset(seed=seed)[0], agent.controller()
    for _ in range(60):
        observation = env.step(controller.act(observation))[0]
    return observation


def near_one(observations, actions):
    return -((observations[:, 0] - 1) ** 2) - 0.001 * actions[:, 0] ** 2


@pytest.mark.parametrize(
    ("task", "steps", "threshold"),
    [
        ("CartPole-v1", 100, 475),
        ("Pendulum-v1", 200, -200),
        ("Acrobot-v1", 300, -100),
        ("MountainCar-v0", 300, -110),
        ("MountainCarContinuous-v0", 150, 90),
    ],
)
def test_one_configuration_solves_the_classic_tasks(task, steps, threshold):
    """As the benchmark scores it. Nine seeds in ten do; which ones depends on the processor's rounding."""
    env, marks = gym.make(task), [mark for mark in (50, 100, 150, 200, 300) if mark <= steps]

    def solves(seed):
        agent = make(ft.Planner, env, seed)
        curve = learning_curve(agent, env, gym.make(task), marks, seed=seed, stop_at=threshold)
        return curve[-1]["mean_return"] >= threshold

    assert sum(map(solves, range(6))) >= 4


@pytest.mark.parametrize("aim", [{"goal": [1.0, None]}, {"reward": near_one}], ids=["goal", "function"])
def test_a_supplied_aim_replaces_the_rewards(aim, tmp_path):
    ft.train(agent := make(ft.Planner, Mass, **aim), Scored(lambda x: -10 * x), 150, seed=0)
    agent.save(tmp_path / "agent")
    assert final_state(ft.load(tmp_path / "agent"), Mass()) == pytest.approx([1, 0], abs=0.1)


def test_a_reward_only_within_a_tolerance_is_found_and_held():
    class Tolerance(Mass):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, float(abs(observation[0] - 0.6) < 0.1), *rest

    ft.train(agent := make(ft.Planner, Tolerance), Tolerance(), 400, seed=0)
    assert final_state(agent, Mass())[0] == pytest.approx(0.6, abs=0.1)


class Scored(Mass):
    """The mass, with a reward and an ending that are functions of its position."""

    def __init__(self, reward, ends=lambda _: False):
        super().__init__()
        self.reward, self.ends = reward, ends

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x *= 0.3
        return self.x.copy(), {}

    def step(self, action):
        observation, _, _, truncated, info = super().step(action)
        return observation, self.reward(observation[0]), bool(self.ends(observation[0])), truncated, info


def lengths_after_training(env, steps=300, **options):
    lengths = []
    for seed in range(3):
        ft.train(agent := make(ft.Planner, env, seed, **options), env, steps, seed=seed)
        lengths.append(ft.evaluate(agent, env, 3).lengths.mean())
    return lengths


def test_more_training_keeps_a_good_policy():
    env = Scored(lambda x: 100 - abs(x - 0.5))
    agent = make(ft.Planner, env)
    for stage in range(10):
        ft.train(agent, env, 120, seed=stage)
        assert stage == 0 or ft.evaluate(agent, env, 2).mean > 60 * 99.8


def test_a_new_policy_only_explores_once_there_is_much_experience():
    own_loop(agent := make(ft.Planner, Mass, goal=[1, 0]), seeded(Mass()), 500)
    states = np.random.default_rng(0).normal(size=(20, 2))
    best = agent.predict(states)[0]
    own_loop(agent, seeded(Mass()), 100)
    assert agent.predict(states)[0] == pytest.approx(best, abs=1e-3)


def test_the_policy_leaves_a_margin_for_a_stronger_actuator():
    stronger = gym.wrappers.TransformAction(Mass(), lambda action: 1.6 * action, None)
    for seed in range(3):
        ft.train(agent := make(ft.Planner, Mass, seed, goal=[0, 0]), Mass(), 300, seed=seed)
        actions = [step.action for step in play(agent, stronger, stronger.reset(seed=0)[0])]
        assert np.abs(np.diff(actions[-10:], axis=0)).max() < 0.05


def test_a_failure_is_no_escape_from_rewards_that_are_bad_at_first():
    env = Scored(lambda x: 1 - 20 * (x - 0.5) ** 2, lambda x: abs(x) > 0.8)
    assert min(lengths_after_training(env)) == 60


def test_a_prize_is_taken_rather_than_circled():
    env = Scored(lambda x: 200.0 if x > 1 else 1 / (2 - x), lambda x: x > 1)
    assert max(lengths_after_training(env, 480)) < 25


@pytest.mark.parametrize("aim", [{"goal": [1.0, None]}, {"reward": near_one}], ids=["goal", "function"])
def test_an_ending_is_sought_at_the_aim_and_avoided_beyond_it(aim):
    assert max(lengths_after_training(Scored(lambda _: -1.0, lambda x: x > 0.95), **aim)) < 30
    assert min(lengths_after_training(Scored(lambda _: 0.0, lambda x: abs(x) > 1.3), **aim)) == 60


def test_episodes_of_one_step():
    class Dial(Mass):
        def step(self, action):
            return self.x, -((action[0] - 0.7) ** 2), True, False, {}

    ft.train(agent := make(ft.Planner, Dial), Dial(), 50, seed=0)
    assert agent.act(np.zeros(2), explore=False)[0] == pytest.approx(0.7, abs=0.1)


def test_actions_that_were_never_tried_are_flagged():
    agent, env = make(ft.Planner, Mass, improves="never"), Mass()
    for seed in range(9):
        x = env.reset(seed=seed)[0]
        for t in range(60):
            agent.observe(x, action := [-0.5 * x.sum()], 0.0, x := env.step(action)[0], False, t == 59)
    assert agent.simulate([0, 0], [[1.0]]).unfamiliarity[0] > 10
    agent.improves = "steps"
    assert "fixed function of the state" in agent.advice()


def test_improvement_can_be_switched_on_in_an_endless_episode():
    env = Mass()
    agent = make(ft.Planner, Mass, goal=[1, 0], improves="never")
    x = env.reset(seed=0)[0]
    for t in range(70):
        if t == 60:
            agent.improves = "steps"
        agent.observe(x, action := agent.act(x), 0.0, x := env.step(action)[0], False, False)
        assert t >= 60 or not agent.has_policy
    assert agent.has_policy


def test_a_reward_function_is_needed_again_only_to_learn(tmp_path):
    ft.train(agent := make(ft.Planner, Mass, reward=near_one), Mass(), 50, seed=0)
    agent.save(tmp_path / "agent")
    with pytest.raises(ValueError, match=r"ft.load\(path, reward="):
        ft.train(ft.load(tmp_path / "agent"), Mass(), 60, seed=1)
    resumed = ft.load(tmp_path / "agent", reward=near_one)
    for each in (agent, resumed):
        ft.train(each, Mass(), 50, seed=1)
    assert saved_state(agent, tmp_path) == saved_state(resumed, tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"goal": [1.0]}, "goal has shape"),
        ({"goal": [None, None]}, "at least one"),
        ({"goal": [1, 0], "reward": near_one}, "not both"),
        ({"improves": "episode"}, "Did you mean 'episodes'"),
        ({"reward": lambda observations, _: observations}, "one number a row"),
        ({"reward": lambda observations, _: observations[:, 0] * np.nan}, "reward returned nan"),
    ],
)
def test_a_bad_aim_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        ft.train(make(ft.Planner, Mass, **options), Mass(), 50, seed=0)


def test_history_overcomes_a_delay_and_a_hidden_velocity():
    env = gym.wrappers.TransformObservation(
        Mass(delay=2), lambda x: x[:1], gym.spaces.Box(-9, 9, (1,), np.float64)
    )
    ft.train(agent := make(ft.Planner, env, goal=[1.0], memory=ft.History()), env, 200, seed=0)
    assert final_state(agent, env)[0] == pytest.approx(1, abs=0.1)


def test_says_when_actions_seem_to_do_nothing():
    env = gym.wrappers.TransformAction(Mass(), lambda action: 0 * action, None)
    with pytest.warns(UserWarning, match="no effect of any action"):
        ft.train(make(ft.Planner, env, goal=[1, 0]), env, 500, seed=0)


def test_improvement_can_wait_for_the_end_of_an_episode():
    agent, env = make(ft.Planner, Mass, goal=[1, 0], improves="episodes"), seeded(Mass())
    _, observation = own_loop(agent, env, 59)
    assert not agent.has_policy
    own_loop(agent, env, 1, observation)
    assert agent.has_policy


def test_a_time_limit_is_no_ending_and_no_transition_spans_a_reset():
    own_loop(agent := make(ft.Planner, Mass, improves="never"), seeded(Mass()), 130)
    steps = agent.experience
    assert not steps.terminated.any()
    assert np.flatnonzero(steps.first).tolist() == [0, 60, 120]
    assert steps.next_features[:, 0] == pytest.approx(steps.features @ [1, 0.1])


def test_a_gated_law_is_the_documented_formula():
    ft.train(agent := make(ft.Planner, Mass, reward=near_one), Mass(), 50, seed=0)
    centre, scale, weights = agent.policy
    for x in np.random.default_rng(0).normal([1, 0], 0.3, (30, 2)):
        forms = weights @ np.r_[1, (x - centre) / scale]
        code = forms[3] + forms[4:] @ (forms[:3] / (1 + np.abs(forms[:3])))
        assert agent.act(x, explore=False)[0] == pytest.approx(2 * np.clip(code, -1, 1), abs=1e-3)


def test_predictions_follow_the_pendulum_and_flag_the_unknown():
    env = gym.make("Pendulum-v1")
    own_loop(agent := make(ft.Planner, env, improves="never"), seeded(env), 600)
    start, actions = env.reset(seed=1)[0], np.random.default_rng(0).uniform(-2, 2, (8, 1))
    predicted = agent.simulate(start, actions)
    assert predicted.mean == pytest.approx(np.array([env.step(action)[0] for action in actions]), abs=0.02)
    assert agent.model_error(5).median.max() < 0.01
    assert agent.simulate([1, 0, 60], actions).unfamiliarity[0] > 1.5 > predicted.unfamiliarity.max() / 1.5


def test_sensor_noise_shows_in_the_band_but_does_not_bias_the_model():
    own_loop(agent := make(ft.Planner, Mass, improves="never"), seeded(Mass(noise=0.05)), 1200)
    noisy, errors = Mass(noise=0.05), []
    for seed in range(12):
        start, actions = noisy.reset(seed=seed)[0], np.random.default_rng(seed).uniform(-2, 2, (15, 1))
        predicted = agent.simulate(start + np.random.default_rng(seed).normal(0, 0.05, 2), actions)
        errors.append(
            (np.array([noisy.step(action)[0] for action in actions]) - predicted.mean) / predicted.std
        )
    assert 0.6 < np.std(errors) < 1.5


def test_the_table_is_bounded_and_keeps_rare_steps():
    agent, rows = make(ft.Planner, Tipping), 50_000
    states = np.random.default_rng(0).normal(0, 1e-3, (rows, 2))
    states[::1000] = np.random.default_rng(1).uniform(1, 9, (50, 2))
    failed = np.arange(rows) % 10_000 == 77
    agent.add_experience(states, np.zeros(rows), np.zeros(rows), states, failed, np.zeros(rows, bool))
    agent.improves = "never"
    own_loop(agent, seeded(Tipping()), CAPACITY)
    kept = agent.experience
    assert len(kept.rewards) < CAPACITY
    assert np.sum(kept.features.min(axis=1) > 1.5) >= 0.9 * np.sum(states.min(axis=1) > 1.5)
    assert np.sum(kept.terminated & (np.abs(kept.features).max(axis=1) < 0.01)) >= 4


def test_sparse_regression_recovers_a_law_despite_outliers():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5, 400))
    y = 2 - x[0] + 0.5 * x[1] * x[2] ** 2 + rng.normal(0, 0.01, 400) + 20 * (np.arange(400) % 80 == 0)
    fit = fit_sparse(Basis(x), y, np.ones(400))
    large = {
        term: value for term, value in zip(fit.terms, fit.coefficients, strict=True) if abs(value) > 0.02
    }
    assert large == pytest.approx({(): 2, (0,): -1, (1, 2, 2): 0.5}, abs=0.01)


def test_the_boundary_finds_a_two_sided_limit():
    x, probes = np.random.default_rng(0).normal(size=(3, 500)), np.array([[0, 0, 2], [3, -3, 0], [0, 0, 2.0]])
    fit = fit_boundary(Basis(x), np.abs(x[1]) > 2.2)
    assert (fit.coefficients @ Basis(probes).values(fit.terms) > 0).tolist() == [True, True, False]


def test_a_one_sided_limit_gets_no_second_side():
    x = np.random.default_rng(0).uniform(-1, 1, (2, 500))
    fit = fit_boundary(Basis(x), x[0] > 0.97)
    assert max(map(len, fit.terms)) == 1


def test_circles_are_found_in_any_units_and_not_invented():
    rng = np.random.default_rng(0)
    angle, free = rng.uniform(0, 1, 200), rng.normal(size=200)
    columns = np.c_[1e4 * np.sin(angle) + 1e6, free, 3 * free, 0.01 * np.cos(angle), np.minimum(free, 1)]
    found = Coordinates.fit(columns, [])
    assert found.channels.tolist() == [[0, 3], [1, -1], [2, -1], [4, -1]]
    assert found.standardise(columns)[:, [0, 3]] == pytest.approx(
        np.c_[np.sin(angle), np.cos(angle)], abs=1e-5
    )


def test_evolution_finds_the_bottom_of_a_narrow_valley():
    evolution, widths = Evolution(np.zeros(8), 0.3, np.random.default_rng(0)), np.logspace(0, 2, 8)
    for _ in range(120):
        evolution.tell(-((((evolution.ask() - 1) @ np.tri(8)) * widths) ** 2).sum(axis=1))
    assert evolution.mean == pytest.approx(np.ones(8), abs=1e-3)
