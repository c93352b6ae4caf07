"""Exported policies that have a state, against the Python agent over long runs in closed loop."""

import functools
import shutil
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import fewtrial as ft
from benchmarks.chip_avr import run_on_avr
from benchmarks.chip_builds import WARNINGS, HostController, call
from fewtrial.agents.planner import gated
from fewtrial.agents.planner.policy import ONE, Wiring
from fewtrial.kernels.planner.policy import AFTER, BEFORE, START, parameter_count
from tests.test_export import build, needs_avr
from tests.toys import Oven, Tipping, make, with_policy

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
TRACK = {"track": {0: 2}, "disturbances": [1]}


LOOPS = {
    "setpoint": (Oven, TRACK),
    "goal": (Oven, {"goal": [60, None, None], "disturbances": [1, 2]}),
    "limit": (Oven, TRACK | {"limits": {0: (None, 70)}}),
    "whole numbers": (lambda: Oven(action_space=spaces.Box(0, 100, (1,), np.int64)), TRACK),
    "relay": (lambda: Oven(action_space=spaces.Discrete(2)), TRACK),
    "history": (Oven, TRACK | {"memory": ft.History()}),
    "reservoir": (Oven, TRACK | {"memory": ft.Reservoir(4)}),
    "long dead time": (lambda: Oven(delay=50, lag=30), TRACK | {"limits": {0: (None, 110)}}),
}


@functools.cache
def tuned(name):
    """From one open-loop test of random levels."""
    plant, options = LOOPS[name]
    env, rng = plant(), np.random.default_rng(0)
    agent, observation = make(ft.Planner, env, improves="never", **options), env.reset(seed=0)[0]
    hold = 6 + env.unwrapped.delay // 2
    for level in np.repeat(rng.random(40), hold):
        level *= agent.actions.high
        action = agent.actions.read(np.rint(level) if agent.actions.integer else level)
        following, reward, *_ = env.step(action)
        agent.observe(observation, action, reward, following, False)
        observation = following
    agent.improve(0.1)
    return agent


def in_c(compiled, agent, env, steps, meddle=lambda t, action: action):
    """C drives the plant, and Python is told what was applied. Returns the observations and both's actions."""
    controller, observation, rows = agent.controller(), env.reset(seed=1)[0], []
    compiled.reset()
    for t in range(steps):
        ours, theirs = compiled.act(observation), controller.act(observation)
        applied = np.float32(meddle(t, ours))
        if np.any(applied != ours):
            compiled.library.applied(applied.ctypes)
        controller.applied(applied)
        rows.append((observation, ours.item(), np.ravel(theirs).item(), compiled.broken))
        observation = env.step(agent.actions.read(applied))[0]
    return map(np.array, zip(*rows, strict=True))


@pytest.mark.parametrize("name", LOOPS)
def test_a_regulator_in_c_acts_as_python_does(name, tmp_path):
    agent, env = tuned(name), LOOPS[name][0]()
    export = ft.export_c(agent, tmp_path / "oven.h", force=True)
    compiled = HostController(export, 1, ["-O1"])
    call("g++", "-x", "c++", *WARNINGS, "-fsyntax-only", "entry.c", folder=compiled.folder)
    assert agent.best_policy.kind == "regulator"
    assert compiled.library.self_test() == 0 and compiled.library.state_bytes() == export.state_bytes

    def meddle(t, action):
        env.unwrapped.load = 8.0 * (t > 2000)
        return action * (not 1000 < t < 1040)

    seen, ours, theirs, status = in_c(compiled, agent, env, 4000, meddle)
    misses = np.abs(ours - theirs)[status == 0] > 1e-3 * agent.actions.high
    assert np.mean(status == 0) > 0.9 and misses.mean() <= 0.003 * agent.actions.integer
    aim = 60 if name == "goal" else np.minimum(seen[:, 2], agent.signals.observations[0].limits[1])
    assert np.median(np.abs(seen[:, 0] - aim)[2500:]) < (1.5 if name != "relay" else 4)


def test_narrower_action_limits_wind_nothing_up(tmp_path):
    """Half power cannot reach 110 degrees. However long that was asked for, the way back is the same."""
    agent = tuned("setpoint")
    agent.save(tmp_path / "agent")
    agent = ft.load(tmp_path / "agent")
    agent.signals = agent.signals.with_action_limits([0], [50])
    compiled, ways = build(agent, tmp_path), []
    for held in (150, 3000):
        compiled.reset()
        env, way = Oven(), []
        observation = env.reset(seed=0)[0]
        for t in range(-held, 60):
            action = compiled.act([observation[0], 20, 110 if t < 0 else 60])
            env.ambient = 20
            assert action <= 50
            observation = env.step(action)[0]
            way.append(observation[0])
        ways.append(way[-60:])
    assert ways[0] == pytest.approx(ways[1], abs=0.5) and ways[1][-1] == pytest.approx(60, abs=0.5)


def test_a_breach_gives_the_safe_action_for_as_long_as_it_lasts(tmp_path):
    agent, env = tuned("limit"), Oven()
    export = ft.export_c(agent, tmp_path / "oven.h", safe_action=5)
    text = export.path.read_text()
    assert "observation[0], limit: at most 70" in text and "observation[0] is at most 70" in str(export)
    assert "observation[1], a measured disturbance" in text and "observation[2], a setpoint" in text

    def fire(t, action):
        env.load = 70.0 * (200 < t < 500)
        return action

    seen, ours, theirs, status = in_c(HostController(export, 1), agent, env, 800, fire)
    beyond = np.float32(seen[:, 0]) > 70
    assert beyond.sum() > 200 and status.tolist() == (-1 * beyond).tolist() and set(ours[beyond]) == {5}
    assert ours[~beyond] == pytest.approx(theirs[~beyond], abs=0.1)
    assert not beyond[560:].any() and np.median(np.abs(seen[:, 0] - np.minimum(seen[:, 2], 70))[560:]) < 1.5


def test_the_header_states_a_setpoints_known_range_which_is_no_limit(tmp_path):
    tuned("setpoint").save(tmp_path / "agent")
    agent = ft.load(tmp_path / "agent")
    agent.signals = agent.signals.changed([2], low=40.0, high=80.0)
    compiled = build(agent, tmp_path)
    assert "a setpoint; known range: from 40 to 80" in (tmp_path / "tip.h").read_text()
    assert compiled.act([50, 20, 90]) > 0 and compiled.broken == 0


@functools.cache
def balancer(categories):
    space = (
        spaces.MultiDiscrete([3, 2]) if categories else spaces.Box(np.float32([-1, 2]), np.float32([3, 7]))
    )
    env = gym.wrappers.TransformAction(Tipping(), lambda action: int(action[0] > 0.5), space)
    agent = make(ft.Planner, env, improves="never")
    ft.train(agent, env, 30, seed=0)
    agent.trust(0, 1)
    return agent


def random_policy(agent, rng):
    """Any mix of what policies are made of: copies, shifts, sums, products, bounds, cells that stay 0."""
    codes, has_law = agent.codes, agent.codes.categorical or rng.random() < 0.5
    wiring = Wiring(
        np.array([[0.3, -0.1], [0.7, 2.0]]), codes.size, ["further"], depth=int(rng.choice([0, 1, 9]))
    )
    wiring.bends = rng.choice([0, 0.3, -0.2], codes.size) * (not codes.categorical)
    own, line, wiring.nudged = [wiring.first_further, *wiring.new(4)], wiring.new(7), list(wiring.new(1))
    earlier = [wiring.earlier(c, k) for c in range(codes.size) for k in range(wiring.depth)]
    for cell in (*own, *earlier[:: wiring.depth or 1]):
        wiring.assign(START, cell, {ONE: rng.normal() * rng.integers(2), 1: rng.normal() * rng.integers(2)})
    for cell in reversed(line):
        wiring.assign(START, cell, {2: 0.5})
        wiring.assign(BEFORE, cell, {cell - 1 if cell > line[0] else 1: 1.0})
    for stage, set_too in ((BEFORE, []), (AFTER, [] if codes.categorical else [*wiring.codes] * 2)):
        read = [ONE, 1, 2, *own, *set_too, *wiring.nudged, wiring.codes.stop]
        for cell in rng.choice(own + set_too, 8).tolist():
            a, b, c = rng.choice(read, 3).tolist()
            long = {each: rng.normal(0, 0.1) for each in (*earlier, *line, a)}
            forms = [
                [],
                [{a: 1.0}],
                [{a: 0.4}, {b: 0.3}, {a: -0.4}],
                [{(1, a): 0.2, b: -0.5}, {c: 0.2}],
                [long],
            ]
            bounds = [{}, {}, {"low": -0.6, "high": 0.9}, {"low": 0.1}][rng.integers(4)]
            wiring.assign(stage, cell, *forms[rng.integers(len(forms))], **bounds)
    laws = rng.normal(0, 0.3, (2, parameter_count(3, codes.size))) if has_law else None
    return wiring.policy("gated", 2, laws)


@settings(max_examples=12)
@given(seed=st.integers(0, 10**6), categories=st.booleans())
def test_any_policy_in_c_acts_as_the_kernel_does(seed, categories, tmp_path):
    rng, agent = np.random.default_rng(seed), balancer(categories)
    compiled = build(with_policy(agent, random_policy(agent, rng)), tmp_path, safe_action=agent.actions.low)
    controller = agent.controller()
    for t, row in enumerate(np.float32(rng.uniform(-1, 1, (150, 2)))):
        if t == 100:
            compiled.reset(), controller.reset()
        assert compiled.act(row) == pytest.approx(controller.act(row), abs=1e-3)
        applied = np.float32(agent.actions.low + rng.integers(2, size=2))
        compiled.library.applied(applied.ctypes), controller.applied(applied)


def trimmed(folder):
    """A proportional law that misses the goal of 60 by itself."""
    tuned("goal").save(folder / "agent")
    agent = ft.load(folder / "agent")
    model, scaling = agent._saved.model, agent.best_policy.scaling
    wiring = gated.Inputs(model, scaling, None).wiring(simulated=False, depth=1)
    gated.write_trim(wiring, agent.task(model), np.full((1, 1, 3), -0.02), False)
    laws = np.random.default_rng(0).normal(0, 0.01, (2, 7, 4 + len(wiring.further)))
    laws[:, 3, :2] = 0.5 * agent.task(model).goal[0][0] - 0.1, -0.5
    assert {name.split()[0] for name in wiring.further} >= {"rate", "pipe"}
    return with_policy(agent, wiring.policy("gated", 2, laws.reshape(2, -1)))


def test_a_gated_law_with_a_rate_a_pipe_and_a_trim_acts_as_python_does(tmp_path):
    agent = trimmed(tmp_path)
    seen, ours, theirs, _ = in_c(build(agent, tmp_path), agent, Oven(), 3000)
    assert ours == pytest.approx(theirs, abs=0.05) and seen[500:, 0].mean() == pytest.approx(60, abs=0.3)


def test_a_trim_does_not_wind_up_while_its_action_is_held_back(tmp_path):
    """The goal takes 40% of the power, and for a long time the plant gets no more than 35%."""
    agent = trimmed(tmp_path)
    seen, ours, theirs, _ = in_c(
        build(agent, tmp_path),
        agent,
        Oven(),
        1700,
        lambda t, action: np.minimum(action, 35 if t < 1500 else 100),
    )
    assert ours == pytest.approx(theirs, abs=0.05) and seen[1500:, 0].max() < 66


def test_what_only_exploring_needs_is_left_out(tmp_path):
    """Under limits the exploring variant of a gated law has an observer and a guard. The best one has neither."""
    env = Oven(delay=0, lag=4.0)
    agent = make(
        ft.Planner,
        env,
        reward=lambda seen, _: -np.abs(seen[:, 0] - 50),
        limits={0: (None, 90)},
        memory=ft.History(),
        improves="never",
    )
    agent.add_experience(*open_loop(env, 120))
    agent.improve(0.01)
    guarded, policy = ft.export_c(agent, tmp_path / "a.h", force=True).path.read_text(), agent._saved.policy
    assert policy.kind == "gated" and policy.has_state
    bare = replace(Wiring(policy.scaling, 1).policy("gated", 2), gated=policy.gated)
    plain = ft.export_c(with_policy(agent, bare), tmp_path / "a.h", force=True).path.read_text()
    assert guarded.split("stored episode")[0] == plain.split("stored episode")[0]


def open_loop(env, steps):
    actions = np.repeat(np.random.default_rng(0).uniform(0, 60, steps // 3), 3)
    seen = np.array([env.reset(seed=0)[0], *(env.step(action)[0] for action in actions)])
    return seen[:-1], actions, np.zeros(steps), seen[1:], np.zeros(steps), np.zeros(steps)


@needs_avr
def test_a_loop_with_a_dead_time_of_50_steps_fits_an_atmega328p(tmp_path):
    agent = tuned("long dead time")
    export = ft.export_c(agent, tmp_path / "oven.h", force=True)
    seen, _, theirs, _ = in_c(HostController(export, 1), agent, Oven(delay=50, lag=30), 150)
    run = run_on_avr(export, seen, 1)
    assert agent.best_policy.depth >= 50 and run.self_test == 0 and run.variables == export.state_bytes
    assert run.actions.ravel() == pytest.approx(theirs, abs=0.1)
    assert (
        run.flash < 10_000 and run.ram < 600 and run.cycles.max() < 160_000
    )  # a third of the chip, and 10 ms
