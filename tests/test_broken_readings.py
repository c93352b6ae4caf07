"""Readings that a plant cannot have produced are kept from every agent, and those that it can are not."""

import copy
import functools
import itertools
import shutil

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box

import fewtrial as ft
from benchmarks.chip_builds import HostController
from fewtrial.kernels.screen import PATIENCE
from tests.saved.make import FOLDER
from tests.toys import Tipping, make, own_loop, saved_state, seeded

pytestmark = pytest.mark.filterwarnings("ignore:IBRL3 learns only")
main_agents = pytest.mark.parametrize("kind", [ft.Planner, ft.IBRL3, ft.IGMNQ])
ANY = Box(-np.inf, np.inf, (1,), float)


class Faulty(gym.Wrapper):
    """Puts `values` in place of the last column, or of the reward, from the reading with number `at` on."""

    def __init__(self, env, at, values, reward=False):
        super().__init__(env)
        self.faults, self.count, self.in_reward = dict(enumerate(values, at)), itertools.count(), reward

    def reset(self, **options):
        return self._spoilt(self.env.reset(**options)[0], 0.0)[0], {}

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return *self._spoilt(observation, reward), *rest

    def _spoilt(self, observation, reward):
        value = self.faults.get(next(self.count))
        if value is None:
            return observation, reward
        return (observation, value) if self.in_reward else (np.r_[observation[:-1], value], reward)


def pendulum():
    return gym.make("fewtrial/PendulumSwingUp-v0", observe_velocity=True, max_episode_steps=50)


def quick(kind, env, **options):
    return make(kind, env, **options, **({"improves": "never"} if kind is ft.Planner else {}))


def largest_learned(agent):
    """The largest observation or reward that the learner has stored."""
    if isinstance(agent, ft.Planner):
        stored = agent.experience.features, agent.experience.next_features, agent.experience.rewards
    else:
        stored = agent.instances()[:1] if isinstance(agent, ft.IBRL3) else (agent.state.steps,)
    return max(np.abs(each).max() for each in stored)


# Reading 0 is the agent's very first, 20 to 40 straddle its first review, and 204 begins an episode.
@main_agents
@pytest.mark.parametrize("at", [0, 1, 3, 20, 31, 40, 62, 150, 204, 205])
@pytest.mark.parametrize("values", [[4095], [-3000.5], [700], [900] * 4, [5e4, -8e5, 2e9]], ids=str)
def test_a_wild_reading_or_burst_is_reported_and_not_learned(kind, at, values):
    agent = quick(kind, pendulum())
    with pytest.warns(UserWarning, match=r"Broken readings.*observation\[1\] read"):
        assert ft.train(agent, Faulty(pendulum(), at, values), 250, seed=0).lengths.tolist() == [50] * 5
    assert largest_learned(agent) < 20 and 1 <= agent.broken_readings <= len(values)
    assert agent.screen.counts[0] >= 250 - len(values) - 1


@pytest.mark.parametrize("kind", [ft.Planner, ft.IGMNQ])
@pytest.mark.parametrize("at", [2, 40, 130])
@pytest.mark.parametrize("values", [[65535.0], [-1e5] * 3], ids=str)
def test_a_wild_reward_is_not_learned(kind, at, values):
    agent = quick(kind, pendulum())
    with pytest.warns(UserWarning, match="the reward read"):
        ft.train(agent, Faulty(pendulum(), at, values, reward=True), 200, seed=0)
    assert largest_learned(agent) < 20 and agent.broken_readings == len(values)


@pytest.mark.filterwarnings("ignore:Broken readings")
@pytest.mark.parametrize("at", [5, 100])
def test_a_memory_is_not_learned_from_until_it_has_got_over_the_gap(at):
    agent = quick(ft.Planner, pendulum(), memory=ft.History(1, 0, 0))
    ft.train(agent, Faulty(pendulum(), at, [3000, 3000]), 150, seed=0)
    steps = agent.experience
    np.testing.assert_allclose(steps.next_features[:, 2:], steps.next_features[:, :2] - steps.features[:, :2])
    clean = quick(ft.Planner, pendulum(), memory=ft.History(1, 0, 0))
    ft.train(clean, pendulum(), 150, seed=0)
    still = [np.all(each.experience.features[:, 2:] == 0, axis=1).sum() for each in (agent, clean)]
    assert still[0] == still[1] == 3  # only where an episode began


@main_agents
def test_a_run_with_wild_readings_resumes_exactly(kind, tmp_path):
    unbroken, agent = (quick(kind, pendulum(), memory=ft.History(1, 1)) for _ in range(2))
    faulty = [Faulty(Faulty(seeded(pendulum()), 9, [800]), 80, [900] * 3) for _ in range(2)]
    own_loop(unbroken, faulty[0], 100)
    observation = None
    for steps in (20, 60, 20):
        _, observation = own_loop(agent, faulty[1], steps, observation)
        agent.save(tmp_path / "agent")
        agent = ft.load(tmp_path / "agent")
    assert agent.broken_readings == 4 and saved_state(agent, tmp_path) == saved_state(unbroken, tmp_path)


def test_a_planner_swings_up_despite_an_early_and_a_late_wild_reading():
    env = gym.make("Pendulum-v1")
    agent = make(ft.Planner, env)
    with pytest.warns(UserWarning, match="Broken readings"):
        ft.train(agent, Faulty(Faulty(env, 4, [5000]), 230, [4095]), 500, seed=0)
    assert ft.evaluate(agent, env, 10).mean > -250


@functools.cache
def oven_agent(low=0, high=100):
    """It holds 50 degrees, and its log runs from about 35 to 65."""
    power = np.repeat(np.random.default_rng(0).permutation(np.linspace(low, high, 60)), 10)
    celsius = list(itertools.accumulate(power[:-1], lambda t, u: t + 0.02 * (20 + 0.6 * u - t), initial=50))
    log = {"time": np.arange(600), "celsius": celsius, "heater": power}
    return ft.fit(log, state="celsius", action="heater", period=1, goal={"celsius": 50}, seed=0)[0]


@pytest.fixture(scope="module", params=["Python", "C"])
def oven(request, tmp_path_factory):
    """Gives the heater's power for each reading of an episode, and whether it was reported as broken."""
    controller = oven_agent().controller()
    if request.param == "C":
        if not shutil.which("gcc"):
            pytest.skip("needs gcc")
        controller = HostController(ft.export_c(oven_agent(), tmp_path_factory.mktemp("c") / "oven.h"), 1)

    def follow(readings):
        controller.reset()
        flag = "broken" if request.param == "C" else "broken_for"
        steps = [(controller.act([each]).item(), bool(getattr(controller, flag))) for each in readings]
        return map(list, zip(*steps, strict=True))

    return follow


@pytest.mark.parametrize("code", [-127, -196.6, -9999, 0, -60.5])
def test_a_dead_thermometer_never_gets_power_and_a_mended_one_does(oven, code):
    power, broken = oven([45, 45.2, 45.4] + [code] * 500 + [22, 22.5])
    assert broken == [False] * 3 + [True] * 500 + [False] * 2
    assert not any(power[3:-2]) and min(power[2], power[-1]) > 50


@pytest.mark.parametrize("first", [-127, 65535, -1e5])
def test_an_error_code_is_no_cold_start(oven, first):
    power, broken = oven([first] * 30 + [40])
    assert broken == [True] * 30 + [False] and not any(power[:-1]) and power[-1] > 50


@pytest.mark.parametrize(
    "readings",
    [[5, 6, 7, 8], [-25] * 40, [150, 149], [80, 0, 35, 120, -10], list(range(50, -130, -1))],
    ids=["cold start", "frozen", "hot start", "unrelated states", "through a code"],
)
def test_what_the_oven_can_do_is_not_broken(oven, readings):
    power, broken = oven(readings)
    assert not any(broken) and (power[-1] > 50) == (readings[-1] < 50)


def test_a_true_jump_is_believed_once_the_sensor_shows_life(oven):
    _, broken = oven([45, 45.2, *np.linspace(-20, -10, 20)])
    assert broken == [False] * 2 + [True] * PATIENCE + [False] * (20 - PATIENCE)


def test_without_zero_among_the_actions_a_dead_sensor_needs_a_safe_action(tmp_path):
    oven_agent(30, 80).save(tmp_path / "agent")
    agent = ft.load(tmp_path / "agent")
    assert [agent.act([-127], explore=False) for _ in range(PATIENCE)] == [55] * PATIENCE
    with pytest.raises(ValueError, match=r"celsius read -127.*safe_action"):
        agent.act([-127], explore=False)
    with pytest.raises(ValueError, match="not an action"):
        agent.safe_action = 90
    agent.safe_action = 30
    agent.save(tmp_path / "agent")
    agent = ft.load(tmp_path / "agent")
    assert agent.act([-127]) == agent.predict([-127])[0] == 30 and agent.broken_readings == PATIENCE + 2
    assert ft.export_c(agent, tmp_path / "oven.h").safe_action == [30]


def shown(readings, rewards=None, actions=None, ends=(), prepare=lambda agent: None, **options):
    """An agent that has observed these readings of one column. Episodes end before the readings in `ends`."""
    agent = ft.IGMNQ(ANY, Box(-1, 1, (1,)), seed=0, **options)
    prepare(agent)
    for t, (now, then) in enumerate(itertools.pairwise(readings)):
        if t + 1 in ends:
            agent.reset()
            continue
        agent.act([now])
        action = (-1) ** t if actions is None else actions[t]
        agent.observe([now], [action], 0.0 if rewards is None else rewards[t], [then], False)
    return agent


def bouncing(steps):
    height, speed = 50.0, 0.0
    for _ in range(steps):
        speed = -0.9 * speed if height < 0 and speed < 0 else speed - 0.098
        height += 0.01 * speed
        yield speed


NOISE, WAVE = np.random.default_rng(0).normal(0, 1, 600), np.sin(np.arange(600) / 40)
LEGITIMATE = {
    "first step after rest": np.r_[np.zeros(300), 500 * np.arange(50)],
    "first step after noise": np.r_[1e-3 * NOISE, 3.0 * np.arange(1, 50)],
    "first step after rounding errors": np.r_[1e-17 * NOISE, np.arange(1, 50)],
    "early first step": np.r_[20 + 0.01 * NOISE[:28], 25 + 5.0 * np.arange(50)],
    "setpoint": np.repeat([50, 51, 180, 0, 0.01, 900], 100),
    "ramp and soak": np.r_[np.linspace(50, 70, 100), [70] * 300, [120] * 50, [0] * 50],
    "contact flag": np.isin(np.arange(300), [10, 200, 201]),
    "rare count": np.r_[[20] * 300, 20.5, [20] * 50, 20.5, 21],
    "angle that wraps": (3 + np.arange(900) / 100) % (2 * np.pi),
    "degrees that wrap": (200 + np.arange(900) / 3) % 360,
    "impacts": list(bouncing(1500)),
    "hard stop": np.r_[np.linspace(0, 8, 600), np.zeros(20)],
    "ever faster": np.r_[WAVE, WAVE[-1] - 0.02 * np.cumsum(1.5 ** np.arange(40))],
}


@pytest.mark.parametrize("name", LEGITIMATE)
def test_what_a_plant_can_do_is_learned(name):
    agent = shown(np.array(LEGITIMATE[name], float))
    assert agent.broken_readings == 0 and agent.state.counts[0] == agent.steps


def test_full_drive_may_move_a_plant_faster_than_gentle_actions_did():
    readings = np.r_[WAVE, WAVE[-1] + 1.5 * np.arange(1, 20)]
    assert shown(readings, actions=np.r_[0.02 * np.sign(NOISE[1:]), np.ones(20)]).broken_readings == 0
    assert shown(readings).broken_readings == PATIENCE


def test_a_cold_start_is_learned_from():
    agent = shown(np.r_[50 + WAVE, np.linspace(-5, 49, 30)], ends=[600])
    assert agent.broken_readings == 0 and agent.state.counts[0] == agent.steps


@pytest.mark.parametrize("role", ["setpoint", "disturbance", "trusted", "measured"])
def test_columns_that_come_from_outside_may_step(role, tmp_path):
    def prepare(agent):
        if role == "trusted":
            agent.trust("observation[0]")
        else:
            agent.signals = agent.signals.changed([0], role=role)

    agent = shown(np.r_[WAVE, [900] * 5], prepare=prepare)
    agent.save(tmp_path / "agent")
    agent = ft.load(tmp_path / "agent")
    agent.act([65535])
    assert agent.broken_readings == (6 if role == "measured" else 0)


def test_a_declared_angle_wraps_at_its_own_turn():
    assert shown((4000 + np.arange(900) / 4) % 4096, angles={0: 4096}).broken_readings == 0


@pytest.mark.parametrize(
    ("usual", "rare", "left_out"), [(0, 1e4, 0), (-1e-4, 100, 0), (-1, -100, 0), (-1, -1e4, 2)]
)
def test_a_rare_prize_or_penalty_is_learned(usual, rare, left_out):
    agent = shown(WAVE, rewards=np.where(np.arange(600) % 100 == 90, rare, usual))
    assert agent.broken_readings == left_out and rare in agent.state.rewards


@pytest.mark.parametrize("name", ["Planner", "IBRL3", "IGMNQ", "Planner-History"])
def test_an_old_file_is_screened_by_the_steps_that_it_stored(name):
    agent = ft.load(FOLDER / f"{name}.npz")
    agent.act([0, 0, 0, 3.0])
    assert agent.broken_readings == 0
    agent.act([0, 0, 0, 3000.0])
    assert agent.broken_readings == 1


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
@pytest.mark.parametrize(
    "options", [{}, {"memory": ft.History(2, 1), "angles": [0]}], ids=["plain", "memory"]
)
def test_c_judges_a_stream_of_faults_as_python_does(options, tmp_path):
    agent, rng = make(ft.IBRL3, Tipping(), **options), np.random.default_rng(0)
    ft.train(agent, Tipping(), 1500, seed=0)
    compiled, controller = HostController(ft.export_c(agent, tmp_path / "tip.h"), 1), agent.controller()
    x, same = np.zeros(2), []
    for _ in range(600):
        column, wild = rng.integers(2), rng.choice([-127, 4095, rng.normal() * 10 ** rng.uniform(0, 4)])
        faulty, jitter = rng.random() < 0.5, rng.choice([0, 0.01])
        for _ in range(rng.choice([1, 3, 14])):
            x = 0.9 * x + rng.normal(0, 0.05, 2)
            reading = np.float32(np.where((np.arange(2) == column) & faulty, wild + jitter * rng.normal(), x))
            same.append(compiled.act(reading) == controller.act(reading))
            assert bool(compiled.broken) == bool(controller.broken_for)
            assert not compiled.broken or f"[{compiled.broken - 1}] read" in controller.last_broken
    assert controller.broken_readings > 500 and np.mean(same) > 0.995


class Oven(gym.Env):
    """The oven of the log. Its thermometer shows `faults` by the number of the reading, and below -50 it trips."""

    observation_space, action_space = ANY, Box(0, 100, (1,), float)

    def __init__(self, faults, trips=False):
        self.faults, self.trips, self.celsius, self.power = faults, trips, 36.0, []

    def reset(self, *, seed=None, options=None):
        return np.array([self.faults.get(len(self.power), self.celsius)], float), {}

    def step(self, action):
        self.power.append(action.item())
        self.celsius += 0.02 * (20 + 0.6 * action.item() - self.celsius)
        reading = self.reset()[0]
        return reading, 1.0, self.trips and reading.item() < -50, False, {}


def run_oven(env, **options):
    agent = copy.deepcopy(oven_agent())
    agent.signals, agent.improves = agent.signals.at_period(None), "never"
    return agent, ft.run(agent, env, period=0.001, safe_action=2, steps=40, timeout=20, **options)


@pytest.mark.parametrize("learn", [False, True])
def test_a_run_gives_a_broken_reading_the_safe_action_at_once_and_goes_on(learn):
    env = Oven({10: -127, 20: 900, 21: 900})
    agent, report = run_oven(env, learn=learn, rate_limit=30_000, override=lambda observation, action: [100])
    assert [t for t, power in enumerate(env.power[:40]) if power == 2] == [10, 20, 21]
    assert report.broken_readings == 3 and "celsius read 900" in str(report)
    assert 20 < agent.experience.next_features.min() < agent.experience.next_features.max() < 80


@pytest.mark.parametrize("trips", [False, True])
@pytest.mark.parametrize("code", [-127, -60.5])
def test_a_sensor_that_stays_broken_stops_a_run(code, trips):
    env = Oven(dict.fromkeys(range(10, 99), code), trips)
    with pytest.raises(ValueError, match=f"stays broken: celsius read {code}") as caught:
        run_oven(env)
    assert env.power[9] > 50 and set(env.power[10:]) == {2} and len(env.power) < 25
    assert caught.value.report.safe_action_sent and caught.value.report.broken_readings


def test_evaluating_reports_a_broken_reading():
    with pytest.warns(UserWarning, match="celsius read -127"):
        ft.evaluate(oven_agent(), Oven({5: -127}), 1, max_steps=10)
