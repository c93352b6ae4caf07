import math

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

import fewtrial as ft
from fewtrial.kernels.papers import neighbours
from tests.toys import Tipping, make


def agent_for(columns, actions=2, **options):
    return ft.IBRL3(
        gym.spaces.Box(-np.inf, np.inf, (columns,)), gym.spaces.Discrete(actions), seed=0, **options
    )


def show_trial(agent, inputs, actions, failed=True):
    for k, (x, y) in enumerate(zip(inputs, actions, strict=True)):
        last = k == len(actions) - 1
        agent.observe(np.atleast_1d(x), int(y), 0.0, np.atleast_1d(x), last and failed, last and not failed)


def memory(agent):
    inputs, actions, preferences = agent.instances()
    return np.array(sorted(np.c_[actions, inputs, preferences].tolist()))


def test_a_worked_example():
    agent = agent_for(1)
    show_trial(agent, [0.0, 1.0, 2.0], [0, 1, 0])
    assert memory(agent).tolist() == [[0, 0, 2], [0, 2, 0], [1, 1, 1]]
    assert agent.state.expected[0] == pytest.approx(0.2 * 0.5 * 3)
    # The variance is 1, so D = (u - x)^2 / 2. These steps replace, add, and reduce with weight 1 - sqrt(0.02).
    show_trial(agent, [2.1, 5.0, 0.2], [0, 1, 0])
    assert memory(agent) == pytest.approx(
        np.array([[0, 0, 2 / (2 - math.sqrt(0.02))], [0, 2.1, 2], [1, 1, 1], [1, 5, 1]])
    )


def test_a_truncated_trial_only_raises_preferences():
    agent = agent_for(1)
    show_trial(agent, np.arange(9.0), [0] * 9)
    before = memory(agent)
    show_trial(agent, [0.1], [0], failed=False)
    assert memory(agent).tolist() == before.tolist()
    show_trial(agent, [0.1], [0], failed=True)
    assert memory(agent)[0, -1] < before[0, -1]
    show_trial(agent, [8.1] * 20, [0] * 20, failed=False)
    assert memory(agent)[-1].tolist() == [0, 8, 39]


class ByTheBook:
    """Algorithms 2 and 3 on lists, with no care for speed."""

    def __init__(self, actions, rho):
        self.sets, self.rho, self.expected = [[] for _ in range(actions)], rho, 0.0

    def nearest(self, x, y):
        if not self.sets[y]:
            return None, math.inf
        variance = np.var([each["u"] for own in self.sets for each in own], axis=0, ddof=1)
        distances = [np.sum((each["u"] - x) ** 2 / variance) / (2 * len(x)) for each in self.sets[y]]
        return (
            (self.sets[y][np.argmin(distances)], min(distances)) if min(distances) <= 1 else (None, math.inf)
        )

    def policy(self, x):
        found = [self.nearest(x, y)[0] for y in range(len(self.sets))]
        return np.argmax([each["P"] if each else self.expected for each in found])

    def trial(self, inputs, actions):
        queue, worse = [(x, y, *self.nearest(x, y)) for x, y in zip(inputs, actions, strict=True)], {}
        for k, (x, y, instance, d) in enumerate(queue, 1):
            new, places = {"u": x, "P": len(queue) - k}, [id(each) for each in self.sets[y]]
            if d >= self.rho:
                self.sets[y].append(new)
            elif new["P"] <= instance["P"]:
                worse.setdefault(id(instance), (instance, []))[1].append((new["P"], 1 - math.sqrt(d)))
            elif id(instance) in places:
                self.sets[y][places.index(id(instance))] = new
        for instance, steps in worse.values():
            values, weights = zip((instance["P"], 1), *steps, strict=True)
            instance["P"] = np.average(values, weights=weights)
        self.expected = 0.8 * self.expected + 0.2 * 0.5 * len(queue)


@given(st.integers(1, 9), st.integers(2, 4), st.floats(0.05, 1), st.integers(0, 999))
def test_matches_the_algorithms_as_printed(columns, actions, rho, seed):
    rng, agent, book = (
        np.random.default_rng(seed),
        agent_for(columns, actions, rho=rho),
        ByTheBook(actions, rho),
    )
    for length in rng.integers(3, 15, size=5):
        inputs, taken = rng.normal(size=(length, columns)), rng.integers(actions, size=length)
        assert [agent.act(x, explore=False) for x in inputs] == [book.policy(x) for x in inputs]
        show_trial(agent, inputs, taken)
        book.trial(inputs, taken)
    expected = sorted([y, *each["u"], each["P"]] for y, own in enumerate(book.sets) for each in own)
    assert memory(agent) == pytest.approx(np.array(expected))


def test_the_index_finds_what_scipy_finds(tmp_path):
    rng, agent = np.random.default_rng(0), agent_for(5, rho=0.001)
    for length in (30_000, 500):  # the second trial replaces some instances, and leaves others unordered
        show_trial(agent, rng.normal(size=(length, 5)) * [1, 10, 100, 1e-3, 1], rng.integers(2, size=length))
    agent.save(tmp_path / "large")
    inputs, actions, preferences = agent.instances()
    assert agent.state.counts.min() > neighbours.INDEXED_FROM
    queries, scale = inputs[::100] * rng.uniform(0.8, 1.2, 5), inputs.std(axis=0)
    nearest = [
        preferences[own][KDTree(inputs[own] / scale).query(queries / scale)[1]]
        for own in (actions[:, 0] == 0, actions[:, 0] == 1)
    ]
    for each in (agent, ft.load(tmp_path / "large")):
        assert [each.act(x, explore=False) for x in queries] == np.argmax(nearest, axis=0).tolist()


def test_learns_to_balance_for_ten_thousand_steps():
    env = gym.make("fewtrial/CartPoleBalance-v0")
    reports = [
        ft.train(make(ft.IBRL3, env, s), env, episodes=400, target_return=0, seed=s) for s in range(20)
    ]
    assert all(report.lengths[-1] == 10_000 for report in reports)
    assert 25 < np.mean([len(report.lengths) for report in reports]) < 75  # the paper: 42


def test_says_when_a_task_has_no_failures():
    env = gym.make("Pendulum-v1")
    with pytest.warns(UserWarning, match="only from failures"):
        ft.train(make(ft.IBRL3, env), env, 400, seed=0)
    assert ft.train(agent := make(ft.IBRL3, Tipping), Tipping(), 400, seed=0).terminated.any()
    assert agent.advice() is None
