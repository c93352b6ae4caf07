"""`ft.run`: what reaches the plant, what the agent learns, and every way out."""

import signal
import threading
import time

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core import event

import fewtrial as ft
from fewtrial.agents.planner.policy import Wiring
from fewtrial.cli import main
from fewtrial.rig import clock
from fewtrial.rig.safety import Guard
from fewtrial.spaces import Actions
from tests.toys import Tipping, make, saved_state, with_policy

SAFE = 0.125


class Lag(gym.Env):
    """A first-order plant that keeps each action, and calls `trouble` during its fifth step."""

    observation_space = gym.spaces.Box(-9.0, 9.0, (1,), np.float64)
    action_space = gym.spaces.Box(-1.0, 1.0, (1,), np.float64)

    def __init__(self, trouble=lambda env: None):
        self.trouble, self.applied, self.x, self.reward = trouble, [], np.zeros(1), 0.0

    def reset(self, *, seed=None, options=None):
        self.x[:] = 0
        return self.x, {}

    def step(self, action):
        self.applied.append(action.item())
        self.x += 0.3 * (action - self.x)  # in place, as some environments do
        if len(self.applied) == 5:
            self.trouble(self)
        return self.x, self.reward, False, False, {}


class Bench(ft.Rig):
    observation_space, action_space = Lag.observation_space, Lag.action_space

    def __init__(self):
        self.events = []

    def actuate(self, action):
        self.events.append((action.item(), time.perf_counter()))

    def sense(self):
        self.events.append(("sense", time.perf_counter()))
        return np.zeros(1), 0.0, False


def run(agent, env, **options):
    return ft.run(agent, env, **{"period": 0.001, "safe_action": SAFE, "timeout": 20} | options)


def storing(env, **options):
    return make(ft.Planner, env, improves="never", **options)


def with_law(agent, law):
    """A gated law of the features as they are, with no noise."""
    scaling = np.outer([0.0, 1.0], np.ones(agent.layout.feature_size))
    with_policy(agent, Wiring(scaling, 1).policy("gated", 2, np.tile(law.ravel(), (2, 1))))


WAYS_OUT = {
    "error": (lambda env: 1 / 0, ZeroDivisionError),
    "NaN observation": (lambda env: env.x.fill(np.nan), ValueError),
    "NaN reward": (lambda env: setattr(env, "reward", np.nan), ValueError),
    "Ctrl-C": (lambda env: signal.raise_signal(signal.SIGINT), KeyboardInterrupt),
    "SIGTERM": (lambda env: signal.raise_signal(signal.SIGTERM), SystemExit),
}


@pytest.mark.parametrize("learn", [False, True])
@pytest.mark.parametrize("way", WAYS_OUT)
def test_every_way_out_sends_the_safe_action_and_saves(way, learn, tmp_path):
    trouble, raised = WAYS_OUT[way]
    env, handler = Lag(trouble), signal.getsignal(signal.SIGTERM)
    with pytest.raises(raised) as caught:
        run(storing(env), env, learn=learn, rate_limit=1, override=lambda *_: -1, checkpoint=tmp_path / "a")
    assert env.applied[-1] == SAFE != env.applied[-2] and caught.value.report.safe_action_sent
    assert ft.load(tmp_path / "a").steps == learn * caught.value.report.steps
    assert signal.getsignal(signal.SIGTERM) is handler


def test_a_plant_that_hangs_is_made_safe_and_stays_so():
    release = threading.Event()
    env = Lag(lambda env: (release.wait(20), env.applied.append("late")))
    with pytest.raises(TimeoutError, match="silent"):
        run(storing(env), env, timeout=0.3)
    assert env.applied[5:] == [SAFE]
    release.set()
    for thread in threading.enumerate():
        if thread.name == "control":
            thread.join(20)
    assert env.applied[5:] == [SAFE, "late", SAFE]


@pytest.mark.parametrize("hook", [lambda *_: np.nan, lambda *_: [0, 0]])
def test_a_bad_action_from_the_hook_is_never_sent(hook):
    env = Lag()
    with pytest.raises(ValueError, match="action"):
        run(storing(env), env, override=hook)
    assert env.applied == [SAFE]


def test_an_error_in_learning_stops_the_run():
    env = Lag()
    agent = make(ft.Planner, env, reward=lambda observations, actions: np.zeros(3))
    with pytest.raises(ValueError, match="one number a row"):
        run(agent, env, learn=True, seconds=20)
    assert env.applied[-1] == SAFE


def test_the_agent_learns_from_what_was_applied():
    env = Lag()
    agent = storing(env)
    options = {"limits": (-0.5, 0.4), "rate_limit": 200, "override": lambda x, _: -1 if x[0] > 0.1 else None}
    report = run(agent, env, steps=150, learn=True, **options)
    *applied, last = env.applied
    assert report.overridden and report.limited and last == SAFE
    assert min(applied) == -0.5 and max(applied) == 0.4
    assert np.abs(np.diff(applied, prepend=SAFE)).max() == pytest.approx(0.2)
    seen = agent.experience
    assert seen.actions.ravel().tolist() == applied
    assert seen.next_features == pytest.approx(0.7 * seen.features + 0.3 * seen.actions)


def test_the_memory_holds_the_applied_action():
    env, proposals = Lag(), []
    agent = storing(env, memory=ft.History(differences=0, actions=1))
    with_law(agent, np.random.default_rng(0).normal(0, 0.3, (7, 3)))
    run(agent, env, steps=6, override=lambda x, action: proposals.append((x, action)) or 0.7)
    for observation, proposal in proposals:
        assert agent.act(observation, explore=False) == proposal
        agent.observe(observation, [0.7], 0.0, observation, False)


def test_only_controlling_leaves_the_agent_as_it_was(tmp_path):
    agent = make(ft.IBRL3, Tipping())
    ft.train(agent, Tipping(), 300, seed=0)
    before = saved_state(agent, tmp_path)
    report = run(agent, Tipping(), safe_action=0, episodes=2, seed=5)
    assert saved_state(agent, tmp_path) == before
    assert report.returns[0] == ft.evaluate(agent, Tipping(), 1, seed=5).mean and len(report.returns) == 2


def test_steps_go_on_while_learning_is_stuck_and_then_use_its_result():
    env, release, proposals = Lag(), threading.Event(), []

    class Slow(ft.Planner):
        def _reflect(self):
            if threading.current_thread() is threading.main_thread():
                return  # the rehearsal
            assert release.wait(20)
            with_law(self, np.outer(np.arange(7) == 3, [0.5, 0]))  # the bias of the first form

    def hook(_, action):
        proposals.append(action.item())
        if len(proposals) == 150:
            release.set()
        if proposals[-3:] == [0.5] * 3:
            raise StopIteration

    with pytest.raises(StopIteration):
        run(make(Slow, env), env, learn=True, override=hook, seconds=20)
    assert len(proposals) > 150


@pytest.mark.parametrize("kind", ["Planner", "IBRL3", "IGMNQ"])
def test_nothing_is_compiled_after_the_first_action(kind):
    env, acted = gym.make("fewtrial/CartPoleBalance-v0"), []
    agent = make(getattr(ft, kind), env, memory=ft.History())
    with event.install_recorder("numba:compiler_lock") as compiling:
        run(agent, env, safe_action=0, steps=120, learn=True, override=lambda *_: acted.append(time.time()))
    assert agent.steps == 120 and [when for when, _ in compiling.buffer if when > acted[0]] == []


def test_a_rig_is_read_a_period_after_each_action_and_through_its_wrappers():
    rig = Bench()
    env = gym.wrappers.TimeLimit(gym.wrappers.RescaleAction(rig, np.zeros(1), np.full(1, 10.0)), 3)
    started = time.perf_counter()
    run(storing(env), env, period=0.02, safe_action=5, override=lambda *_: 10, episodes=1)
    assert [what for what, _ in rig.events] == ["sense", 1, "sense", 1, "sense", 1, "sense", 0]
    assert rig.events[-2][1] - rig.events[0][1] >= 0.06 and rig.events[0][1] > started
    assert not {"wait", "step", "period"} & set(vars(rig))


def test_late_steps_are_counted_and_not_made_up_for(monkeypatch):
    class Time:
        now = 0.0

        def perf_counter(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds + 1e-4

    monkeypatch.setattr(clock, "time", fake := Time())
    ticks, woke, on_time = clock.Clock(0.01), [], []
    ticks.resume()
    for work in (0.001, 0.001, 0.025, 0.001, 0.001):
        fake.now += work
        ticks.wait()
        woke.append(fake.now)
        on_time.append(ticks.on_time)
    assert woke == pytest.approx([0.0101, 0.0201, 0.0451, 0.0552, 0.0652])
    assert ticks.missed == 2 and on_time == [True, True, False, True, True]
    assert ticks.longest == pytest.approx(0.0251) and ticks.latency(0.5) == pytest.approx(0.0011, rel=0.03)


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=20), st.floats(0.01, 1), st.floats(0.01, 3))
def test_no_proposal_passes_the_limits(proposals, limit, rate):
    guard = Guard(Actions(gym.spaces.Box(-1, 1, (1,))), 0.1, 0, (-limit, limit), rate, None)
    sent = np.array([guard.apply(None, [proposal]) for proposal in proposals]).ravel()
    assert np.abs(sent).max() <= limit and np.abs(np.diff(sent, prepend=0)).max() <= 0.1 * rate + 1e-7


def test_the_log_is_appended_to_and_fit_reads_it(tmp_path):
    env, log = Lag(), tmp_path / "log.csv"
    agent = storing(env)
    agent.signals = agent.signals.labelled(["=level"], ["pump"])
    for _ in range(2):
        run(agent, env, steps=60, learn=True, log=log)
    assert log.read_text().startswith("time,episode,'=level,pump,reward,failure")
    columns = {"state": "=level", "action": "pump", "episode": "episode", "failure": "failure"}
    fitted, report = ft.fit(log, **columns, period=0.001, goal={"=level": 0.3}, effort=0.1, seed=0)
    assert report.rows == 122 and report.breaks["clock restart"] == 1
    assert fitted.simulate([0.0], [[1.0]]).mean.item() == pytest.approx(0.3, abs=0.1)
    kept = log.read_bytes()
    with pytest.raises(ValueError, match="other columns"):
        run(storing(env), env, steps=1, log=log)
    assert log.read_bytes() == kept


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"safe_action": 2}, "not an action"),
        ({"safe_action": None}, "safe_action must be"),
        ({"limits": (0.5, 1)}, "between them"),
        ({"limits": 1}, "pair"),
        ({"rate_limit": 0}, "rate_limit"),
        ({"period": None}, "period"),
        ({"period": -1}, "period"),
        ({"steps": 0.5}, "steps"),
    ],
)
def test_bad_settings_are_refused_before_any_action(options, message):
    env = Lag()
    with pytest.raises(ValueError, match=message):
        run(storing(env), env, **options)
    assert env.applied == []


def test_a_rig_is_not_run_at_another_period_than_was_learned():
    agent = storing(Bench())
    agent.signals = agent.signals.at_period(0.04)
    with pytest.raises(ValueError, match=r"0\.04 s"):
        run(agent, Bench(), steps=1)


def test_the_command_needs_one_plant(tmp_path, capfd):
    storing(Lag()).save(tmp_path / "agent")
    assert main(["run", str(tmp_path / "agent"), "--safe-action", "0"]) == 2
    assert "--port" in capfd.readouterr().err
