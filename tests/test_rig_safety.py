"""A rig is left at rest whatever wraps it, and teaches an agent no rewards that it does not have."""

from collections import deque

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from hypothesis import given
from hypothesis import strategies as st

import fewtrial as ft
from fewtrial.cli import main
from fewtrial.rig.plant import NO_REWARD
from tests.test_rig_run import SAFE, Lag, run, storing
from tests.toys import make


class Switch(ft.Rig):
    """Its failure flag goes up at the third full action, and stays up unless `prepare` clears it."""

    observation_space, action_space = Lag.observation_space, Lag.action_space

    def __init__(self, recovers=False, pushes=0, reward=0.0):
        self.recovers, self.pushes, self.reward = recovers, pushes, reward
        self.sent, self.while_failed = [], []

    def prepare(self):
        self.pushes *= not self.recovers

    def actuate(self, action):
        self.sent.append(action.item())
        if self.pushes >= 3:
            self.while_failed.append(action.item())
        self.pushes += abs(action.item()) > 0.5

    def sense(self):
        return np.zeros(1), self.reward, self.pushes >= 3


class Delayed(gym.ActionWrapper):
    def reset(self, **options):
        self.queue = deque([np.zeros(1)] * 3)
        return super().reset(**options)

    def action(self, action):
        self.queue.append(action)
        return self.queue.popleft()


class Smoothed(gym.ActionWrapper):
    level, weight = 0.0, 0.3

    def action(self, action):
        self.level += self.weight * (action - self.level)
        return self.level.copy()


class Sluggish(Smoothed):
    weight = 0.002


class Dithered(gym.ActionWrapper):
    def action(self, action):
        return action + self.np_random.normal(0, 0.01)


class Reversed(gym.Wrapper):
    def step(self, action):
        return self.env.step(-action)


class Deaf(gym.Wrapper):
    def step(self, action):
        observation, reward, _, truncated, info = self.env.step(action)
        return observation, reward, False, truncated, info


WRAPPERS = [
    wrappers.Autoreset,
    lambda env: wrappers.StickyAction(env, 0.9),
    lambda env: wrappers.MaxAndSkipObservation(env, 2),
    lambda env: wrappers.TimeLimit(env, 4),
    wrappers.OrderEnforcing,
    *(Delayed, Smoothed, Sluggish, Dithered, Reversed, Deaf),
]


def push(env, **options):
    return run(storing(env), env, override=lambda *_: 1, seed=0, **options)


@given(st.lists(st.sampled_from(WRAPPERS), max_size=3))
def test_whatever_wraps_a_rig_it_ends_at_rest_and_is_not_driven_once_failed(stack):
    env = rig = Switch()
    for wrap in stack:
        env = wrap(env)
    try:
        report = push(env, steps=12)
    except ValueError as error:
        assert "reports failure" in str(error)
        report = error.report
    safe = SAFE * (-1) ** stack.count(Reversed)
    assert rig.sent[-1] == safe and set(rig.while_failed) <= {safe} and report.safe_action_sent


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_each_wrapper_lets_the_safe_action_reach_any_environment(wrap):
    env = Lag()
    push(wrap(wrappers.TimeLimit(env, 6)), episodes=1)
    assert env.applied[-1] == (-SAFE if wrap is Reversed else SAFE)


@pytest.mark.parametrize("wrap", [lambda rig: rig, wrappers.Autoreset, Deaf])
def test_a_rig_that_stays_failed_stops_the_run(wrap):
    rig = Switch()
    with pytest.raises(ValueError, match="reports failure") as caught:
        push(wrap(rig), seconds=20)
    assert rig.sent[:3] == [1, 1, 1] and set(rig.sent[3:]) == {SAFE} and caught.value.report.steps == 3


def test_a_rig_that_recovers_goes_on():
    assert push(Switch(recovers=True), episodes=3).lengths.tolist() == [3, 3, 3]


def test_the_command_says_why_it_leaves_a_failed_rig_alone(tmp_path, capfd):
    storing(Switch()).save(file := str(tmp_path / "agent"))
    flags = ["--env-option", "pushes=3", "--safe-action", "0", "--period", "0.001", "--seconds", "20"]
    assert main(["run", file, f"{__file__}:Switch", *flags]) == 2
    assert "reports failure" in capfd.readouterr().err


def test_a_wrapper_that_breaks_does_not_block_the_safe_action():
    class Breaking(gym.Wrapper):
        def step(self, action):
            assert not rig.sent, "broken"
            return self.env.step(action)

    with pytest.raises(AssertionError, match="broken") as caught:
        push(Breaking(rig := Switch()))
    assert rig.sent == [1, SAFE] and caught.value.report.safe_action_sent


def test_a_wrapper_with_no_steady_safe_action_is_refused_before_any_action():
    rig, rng = Switch(), np.random.default_rng(0)
    env = wrappers.TransformAction(rig, lambda a: a / 9 + rng.normal(), gym.spaces.Box(-9, 9, (1,), float))
    with pytest.raises(ValueError, match="steady") as caught:
        push(env)
    assert rig.sent == [] and not caught.value.report.safe_action_sent


def trained(kind=ft.Planner, reward=-1.0, **options):
    env = Lag()
    env.reward = reward
    agent = storing(env, **options) if kind is ft.Planner else make(kind, env)
    ft.train(agent, env, 30, seed=0)
    return agent


def learn(agent, env):
    """Learn until the rig has been read 25 times, and return how many steps the agent was offered."""
    before, report = agent.steps, run(agent, env, learn=True, steps=25, override=lambda *_: 0)
    return agent.steps - before + report.unlearned


@pytest.mark.parametrize(
    ("kind", "reward", "wrap", "most_actions"),
    [
        (ft.Planner, NO_REWARD, lambda rig: rig, 0),
        (ft.IGMNQ, NO_REWARD, lambda rig: wrappers.TransformReward(rig, lambda r: 2 * r), 0),
        (ft.IGMNQ, NO_REWARD, Reversed, 1),
        (ft.Planner, 0.0, lambda rig: rig, 20),
    ],
)
def test_an_agent_trained_on_rewards_does_not_learn_without_them(kind, reward, wrap, most_actions):
    agent, rig = trained(kind), Switch(reward=reward)
    with pytest.raises(ValueError, match="trained on rewards"):
        learn(agent, wrap(rig))
    assert agent.steps == 30 and len(rig.sent) == most_actions + 1
    assert run(agent, rig, steps=2).steps == 2


def test_rewards_are_not_asked_of_a_rig_where_they_are_not_needed():
    class Rewarding(gym.Wrapper):
        def step(self, action):
            observation, _, *rest = self.env.step(action)
            return observation, -1.0, *rest

    aimed = [trained(goal=[0.0]), trained(reward=0.0), storing(Lag())]
    for agent in [*aimed, make(ft.Planner, Lag(), reward=lambda x, _: x[:, 0], improves="never")]:
        assert learn(agent, Switch(reward=NO_REWARD)) == 25
    assert learn(trained(), Rewarding(Switch(reward=NO_REWARD))) == 25
