"""IGMNQ against exactly solved problems, worked returns, and the swing-up."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import fewtrial as ft
from fewtrial import archive
from fewtrial.kernels.papers import igmnq
from tests.toys import make, own_loop, saved_state, seeded

# Four states and two actions. State 4 is the end.
NEXT = np.array([[1, 2], [0, 3], [3, 0], [4, 1]])
REWARD = np.array([[0.0, -1.0], [0.5, -0.5], [2.0, 0.0], [3.0, -2.0]])
GAMMA = 0.8


class Maze(gym.Env):
    observation_space, action_space = spaces.Discrete(5), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(4))
        return self.state, {}

    def step(self, action):
        reward, self.state = REWARD[self.state, action], int(NEXT[self.state, action])
        return self.state, reward, self.state == 4, False, {}


def exact_values(epsilon):
    """Q of the epsilon-greedy policy, by value iteration."""
    q = np.zeros((4, 2))
    for _ in range(200):
        q = REWARD + GAMMA * np.append((1 - epsilon) * q.max(1) + epsilon * q.mean(1), 0)[NEXT]
    return q


def learned_values(steps=12_000, snapshots=1, **options):
    env = gym.wrappers.TimeLimit(Maze(), 7)
    agent = make(ft.IGMNQ, env, discount=GAMMA, epsilon=0.8, epsilon_steps=0, hold=1, **options)
    ft.train(agent, env, steps, seed=0)
    values = []
    for _ in range(snapshots):
        ft.train(agent, env, 200)
        values.append([agent.q_values(state) for state in range(4)])
    return np.mean(values, axis=0)


@pytest.mark.parametrize(
    "options",
    [{}, {"action_gap": 0}, {"per_action": False}, {"interval": 1}, {"learning_rate": 0.5}],
    ids=str,
)
def test_values_match_value_iteration(options):
    np.testing.assert_allclose(learned_values(**options), exact_values(0), atol=0.1)


def test_the_papers_preset_nears_them_too():
    np.testing.assert_allclose(learned_values(30_000, preset="paper"), exact_values(0), atol=0.15)


def test_sarsa_learns_the_values_of_the_exploring_policy():
    expected = exact_values(0.8)
    assert np.abs(expected - exact_values(0)).max() > 1
    # Its targets are random, and old rows fade, so the values never settle.
    np.testing.assert_allclose(learned_values(snapshots=100, rule="sarsa"), expected, atol=0.15)


def test_a_rare_penalty_counts_by_its_probability():
    agent = ft.IGMNQ(spaces.Box(-1, 1, (1,)), spaces.Discrete(1), seed=0)
    for x, luck in np.random.default_rng(0).uniform(-1, 1, (4000, 2, 1)):
        agent.observe(x, 0, -10.0 * (luck[0] > 0.8), x, True)
    assert np.mean([agent.q_values([x]) for x in np.linspace(-1, 1, 30)]) == pytest.approx(-1, abs=0.35)


def chain_agent(**options):
    """In state 1, it knows action 0 to be worth 10 and action 1 to be worth 2."""
    space = spaces.Box(-9, 9, (1,))
    agent = ft.IGMNQ(space, spaces.Discrete(2), seed=0, discount=0.5, trace_decay=1, replay=0, **options)
    for _ in range(200):
        agent.observe([1], 0, 10, [2], True)
        agent.observe([1], 1, 2, [2], True)
    return agent


@pytest.mark.parametrize(
    ("rule", "action", "reward", "expected"),
    [("watkins", 0, 12, 1 + 0.5 * 12), ("watkins", 1, 3, 1 + 0.5 * 10), ("sarsa", 1, 3, 1 + 0.5 * 3)],
)
def test_only_watkins_cuts_the_trace_and_only_after_an_exploring_action(rule, action, reward, expected):
    agent = chain_agent(rule=rule, action_gap=0)
    agent.observe([0], 0, 1, [1], False)
    agent.observe([1], action, reward, [2], True)
    assert agent.state.row[-1] == pytest.approx(expected, abs=0.01)  # the last row taught: state 0's


@pytest.mark.parametrize(
    ("terminated", "truncated", "expected"),
    [(False, True, 6), (False, False, 6), (True, False, 1), (True, True, 1)],
)
def test_only_termination_ends_the_future_and_nothing_spans_a_reset(terminated, truncated, expected):
    agent = chain_agent(action_gap=0)
    agent.observe([0], 0, 1, [1], terminated, truncated)
    agent.reset()
    assert agent.state.row[-1] == pytest.approx(expected, abs=0.01)


def test_replay_does_not_carry_a_return_across_a_reset():
    agent = ft.IGMNQ(spaces.Box(-9, 9, (1,)), spaces.Discrete(1), seed=0, discount=0.5, trace_decay=1)
    for _ in range(300):
        agent.observe([0], 0, 1, [0], False)
        agent.reset()
        agent.observe([1], 0, 100, [1], True)
    assert agent.q_values([0]) == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("hold", [1, 10])
def test_epsilon_is_the_share_of_random_steps(hold):
    agent = chain_agent(epsilon=0.4, epsilon_steps=400, hold=hold)  # halved by now
    assert np.mean([agent.act(np.ones(1)) for _ in range(40_000)]) == pytest.approx(0.1, abs=0.015)


@pytest.mark.parametrize("levels", [5, 9])
def test_finds_the_best_continuous_action(levels):
    agent = ft.IGMNQ(
        spaces.Box(-1, 1, (1,)), spaces.Box(-2, 2, (1,)), levels=levels, epsilon=1, hold=1, seed=0
    )
    assert agent.options["per_action"] == (levels == 5)
    for x in np.random.default_rng(0).uniform(-1, 1, (3000, 1)):
        action = agent.act(x)
        agent.observe(x, action, -abs(action[0] - 2 * x[0]), x, True)
    chosen = [agent.act([x], explore=False)[0] for x in (-1, -0.5, 0, 0.5, 1)]
    np.testing.assert_allclose(chosen, [-2, -1, 0, 1, 2], atol=0.5)


def pendulum():
    return gym.make("fewtrial/PendulumSwingUp-v0")


@pytest.mark.parametrize(("memory", "swings_up"), [(ft.History(), True), (None, False)])
def test_the_swing_up_from_the_angle_alone_needs_memory(memory, swings_up):
    agents = [make(ft.IGMNQ, pendulum(), seed, memory=memory, angles=[0]) for seed in range(3)]
    returns = [ft.train(agent, pendulum(), episodes=70, seed=agent.seed).returns[-20:] for agent in agents]
    assert np.mean(returns) > 120 if swings_up else np.mean(returns) < 20
    assert max(agent.n_components for agent in agents) <= 100


def test_resumes_exactly_after_the_ring_has_wrapped(tmp_path):
    agent = make(ft.IGMNQ, pendulum(), memory=ft.History(), angles=[0])
    ft.train(agent, pendulum(), igmnq.RING + 30, seed=0)
    agent.save(tmp_path / "agent")
    twins = agent, ft.load(tmp_path / "agent")
    assert len(twins[1].state.steps) == igmnq.RING
    for twin in twins:
        own_loop(twin, seeded(pendulum()), 250)
    assert saved_state(twins[0], tmp_path) == saved_state(twins[1], tmp_path)


def test_enormous_values_leave_a_usable_agent(tmp_path):
    agent = chain_agent()
    for value in (1e300, -1e300, 1e-300) * 20:
        agent.observe([value], 0, value, [-value], False, True)
    agent.save(tmp_path / "agent")
    assert np.isfinite(ft.load(tmp_path / "agent").q_values([1])).all()


@pytest.mark.parametrize(
    ("name", "index", "value"),
    [
        ("state.counts", igmnq.SEEN, 1024),
        ("state.counts", igmnq.WAITING, 401),
        ("state.counts", igmnq.HELD, 2),
        ("state.mixtures.state", "inputs", 0),
        ("state.mixtures.state", "count", 49),
    ],
)
def test_a_file_with_an_index_out_of_range_is_refused(name, index, value, tmp_path):
    chain_agent().save(tmp_path / "agent")
    metadata, arrays = archive.read(tmp_path / "agent")
    arrays[name][index] = value
    archive.write(tmp_path / "agent", "IGMNQ", metadata, arrays)
    with pytest.raises(ValueError, match="damaged"):
        ft.load(tmp_path / "agent")


@pytest.mark.parametrize(
    "options",
    [{"discount": 1}, {"rule": "sasra"}, {"preset": "x"}, {"max_components": 1}, {"per_action": "no"}],
    ids=str,
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make(ft.IGMNQ, Maze(), **options)


@pytest.mark.parametrize(("preset", "rests"), [("default", True), ("paper", False)])
def test_steps_without_a_penalty_do_not_wash_out_what_failures_taught(preset, rests):
    agent = ft.IGMNQ(spaces.Box(-9, 9, (1,)), spaces.Discrete(2), seed=0, preset=preset)
    for action in (0, 1) * 5:
        agent.observe([0], action, action - 1, [0], True)
    before = agent.q_values([0])
    for _ in range(1000):
        agent.observe([0], 0, 0, [0], False)
    assert before[0] < -0.5 and np.array_equal(agent.q_values([0]), before) == rests
