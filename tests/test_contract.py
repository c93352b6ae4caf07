"""What every agent promises, whatever it learns by."""

import copy
import inspect
import pickle
import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import fewtrial as ft
from fewtrial.loops import CompiledLoop, fastest_loop
from tests.toys import Tipping, agent_classes, make, own_loop, saved_state, seeded

AGENTS = agent_classes()
GENERAL = [each for each in AGENTS if "memory" in inspect.signature(each).parameters]
every_agent = pytest.mark.parametrize("agent_class", AGENTS)
general_agents = pytest.mark.parametrize("agent_class", GENERAL)
with_and_without_memory = pytest.mark.parametrize(
    ("agent_class", "options"),
    [(each, {}) for each in AGENTS]
    + [(each, {"memory": ft.History(2, 1), "angles": [2]}) for each in GENERAL],
)


def cartpole():
    return gym.make("fewtrial/CartPoleBalance-v0", case=3, max_episode_steps=60)


def trained(agent_class, steps=100, **options):
    agent = make(agent_class, cartpole(), **options)
    ft.train(agent, gym.Wrapper(cartpole()), steps, seed=0)
    return agent


@with_and_without_memory
def test_saving_twice_in_mid_episode_changes_nothing(agent_class, options, tmp_path):
    unbroken = make(agent_class, cartpole(), **options)
    expected, _ = own_loop(unbroken, seeded(cartpole()), 130)
    agent, env, observation, actions = make(agent_class, cartpole(), **options), seeded(cartpole()), None, []
    for steps in (3, 68, 59):
        taken, observation = own_loop(agent, env, steps, observation)
        actions += taken
        agent.save(tmp_path / "my agent.v1.2")
        agent = ft.load(tmp_path / "my agent.v1.2")
    assert type(agent) is agent_class
    assert actions == expected
    assert saved_state(agent, tmp_path) == saved_state(unbroken, tmp_path)


@with_and_without_memory
def test_the_compiled_loop_equals_the_step_by_step_loop(agent_class, options, tmp_path):
    agent, env = make(agent_class, cartpole(), **options), cartpole()
    assert isinstance(fastest_loop(agent, env, 0), CompiledLoop)
    ft.train(agent, env, 150, seed=0)
    assert saved_state(agent, tmp_path) == saved_state(trained(agent_class, 150, **options), tmp_path)


@with_and_without_memory
def test_evaluating_and_predicting_leave_the_agent_as_it_was(agent_class, options, tmp_path):
    agent = make(agent_class, cartpole(), **options)
    own_loop(agent, seeded(cartpole()), 65)
    before = saved_state(agent, tmp_path)
    first = ft.evaluate(agent, cartpole(), episodes=3, seed=5)
    agent.predict(np.zeros((3, 4)))
    assert saved_state(agent, tmp_path) == before
    assert ft.evaluate(agent, cartpole(), episodes=2, seed=6).lengths.tolist() == first.lengths[1:].tolist()


@with_and_without_memory
def test_predict_act_and_a_controller_agree(agent_class, options):
    agent = trained(agent_class, **options)
    episodes = np.random.default_rng(0).normal(0, 0.1, (2, 12, 4))
    expected = []
    for episode in episodes:
        agent.reset()
        expected.append([agent.act(each, explore=False) for each in episode])
    controller = agent.controller()
    assert [controller.act(each) for each in episodes[0]] == expected[0]
    state = None
    for _ in range(2):
        for t in range(12):
            actions, state = agent.predict(episodes[:, t], state, episode_start=np.full(2, t == 0))
            assert actions.tolist() == [expected[0][t], expected[1][t]]
    assert agent.predict(episodes[0, 0])[0] == expected[0][0]


@every_agent
def test_one_seed_fixes_everything_and_no_global_generator_moves(agent_class, tmp_path):
    numpy_state, python_state = np.random.get_state()[1].tobytes(), random.getstate()  # noqa: NPY002
    same = [saved_state(trained(agent_class, 40, seed=seed), tmp_path) for seed in (7, np.int64(7), 8)]
    assert same[0] == same[1] != same[2]
    assert (np.random.get_state()[1].tobytes(), random.getstate()) == (numpy_state, python_state)  # noqa: NPY002


@every_agent
def test_a_copy_goes_on_alone(agent_class, tmp_path):
    agent = trained(agent_class, 30)
    before, states = saved_state(agent, tmp_path), []
    for twin in (copy.deepcopy(agent), pickle.loads(pickle.dumps(agent)), agent):
        assert saved_state(twin, tmp_path) == before
        own_loop(twin, seeded(cartpole()), 30)
        states.append(saved_state(twin, tmp_path))
    assert states[0] == states[1] == states[2] != before


@with_and_without_memory
def test_bad_values_are_named_and_change_nothing(agent_class, options, tmp_path):
    agent = trained(agent_class, 30, **options)
    good, bad = np.zeros(4), np.array([0, 0, np.nan, 0])
    before = saved_state(agent, tmp_path)
    for call, message in [
        (lambda: agent.act(bad), r"observation\[2\] is nan"),
        (lambda: agent.act([0, np.inf, 0, 0], explore=False), r"observation\[1\] is inf"),
        (lambda: agent.act(np.zeros(1)), r"shape \(1,\).*\(4,\)"),
        (lambda: agent.act(["a"] * 4), "must be numbers"),
        (lambda: agent.observe(bad, 0, 0.0, good, False, False), r"observation\[2\]"),
        (lambda: agent.observe(good, 0, 0.0, bad, False, False), r"next observation\[2\]"),
        (lambda: agent.observe(good, 0, np.inf, good, True, False), "reward is inf"),
        (lambda: agent.observe(good, 2, 0.0, good, False, False), "action is 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert saved_state(agent, tmp_path) == before
    assert agent.act(np.full(4, 1e30)) in (0, 1)


EXTREMES = {  # what multiplies an observation's four columns and the reward, at step t
    "huge": lambda rng, t: 1e300,
    "tiny": lambda rng, t: 1e-300,
    "constant": lambda rng, t: 0.0,
    "one glitch": lambda rng, t: 1e300 if t == 13 else 1.0,
    "every size": lambda rng, t: 10.0 ** rng.integers(-300, 300, 5),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:IBRL3 learns only")
@pytest.mark.parametrize(("size", "length"), [*((name, 20) for name in EXTREMES), ("one glitch", 1)])
@pytest.mark.parametrize(
    ("agent_class", "options"),
    [(each, {}) for each in AGENTS] + [(each, {"memory": ft.Reservoir(4)}) for each in GENERAL],
)
def test_extreme_values_leave_an_agent_that_acts_and_loads(agent_class, options, size, length, tmp_path):
    space = spaces.Box(-1, 1, (1,)) if agent_class in GENERAL else spaces.Discrete(2)
    agent, rng = agent_class(cartpole().observation_space, space, seed=0, **options), np.random.default_rng(0)
    observation = np.zeros(4)
    for t in range(41):
        action = agent.act(observation)
        assert space.contains(action)
        *following, reward = rng.normal(size=5) * EXTREMES[size](rng, t)
        agent.observe(observation, action, reward, following, t % length == length - 1)
        observation = following
    agent.save(tmp_path / "agent")
    assert space.contains(ft.load(tmp_path / "agent").act(np.ones(4), explore=False))


@with_and_without_memory
def test_the_end_of_an_episode_counts_the_same_however_it_is_told(agent_class, options, tmp_path):
    """Both flags at once are a termination, and a reset in mid-episode is a truncation."""
    rng = np.random.default_rng(0)
    agents = [make(agent_class, cartpole(), **options) for _ in range(2)]
    for terminated in (True, False, True):
        rows = rng.normal(0, 0.1, (9, 4))
        for t in range(8):
            step, last = (rows[t], t % 2, 1.0, rows[t + 1]), t == 7
            agents[0].observe(*step, last and terminated, last and not terminated)
            agents[1].observe(*step, last and terminated, last and terminated)
        agents[1].reset()
    told, implied = (saved_state(agent, tmp_path) for agent in agents)
    assert [name for name in told if told[name] != implied[name]] == ["journal.counts", "journal.episodes"]
    assert agents[0].terminations.tolist() == [True, False, True]


@every_agent
def test_a_budget_of_one_step_takes_one(agent_class):
    agent = make(agent_class, cartpole())
    assert ft.train(agent, cartpole(), 1).steps == agent.steps == 1


@with_and_without_memory
def test_learning_follows_the_applied_action(agent_class, options, tmp_path):
    """Whatever `act` proposed, the result is that of an agent which was only shown the steps."""
    asked, shown = (make(agent_class, cartpole(), **options) for _ in range(2))
    env = cartpole()
    observation, _ = env.reset(seed=0)
    for t in range(70):
        asked.act(observation, explore=False)
        following, reward, terminated, truncated, _ = env.step(t // 2 % 2)
        for agent in (asked, shown):
            agent.observe(observation, t // 2 % 2, reward, following, terminated, truncated)
        observation = env.reset()[0] if terminated or truncated else following
    assert saved_state(asked, tmp_path) == saved_state(shown, tmp_path)


@every_agent
def test_an_environment_may_overwrite_one_array(agent_class, tmp_path):
    shared = np.zeros(4)
    env = gym.wrappers.TransformObservation(cartpole(), lambda x: np.add(x, 0, out=shared), None)
    agent = make(agent_class, env)
    ft.train(agent, env, 60, seed=0)
    assert saved_state(agent, tmp_path) == saved_state(trained(agent_class, 60), tmp_path)


@general_agents
@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([2, 3], start=[5, -4]),
        spaces.MultiBinary(2),
        spaces.Box(-0.1, 0.7, (1,), np.float32),
        spaces.Box(np.array([-3.0, 2.0]), np.array([1e4, 2.0]), dtype=np.float64),
        spaces.Box(-2, 5, (1,), np.int16),
        spaces.Box(-1, 1, (2, 2), np.float32),
    ],
    ids=str,
)
def test_actions_lie_in_their_space_and_reach_both_ends(agent_class, space, tmp_path):
    agent = agent_class(Tipping.observation_space, space, seed=0)
    agent.save(tmp_path / "agent")
    agent, rng, actions = ft.load(tmp_path / "agent"), np.random.default_rng(0), []
    actions += [agent.act(rng.normal(size=2)) for _ in range(200)]
    for t in range(60):
        observation = rng.normal(size=2)
        actions += [agent.act(observation, explore=False), agent.act(observation)]
        agent.observe(observation, actions[-1], rng.normal(), rng.normal(size=2), t % 30 == 29, False)
    assert all(space.contains(action) and np.shape(action) == space.shape for action in actions)
    assert {np.asarray(action).dtype for action in actions} == {space.dtype}
    flat = np.reshape(actions, (len(actions), -1))
    assert (flat.min(0).tolist(), flat.max(0).tolist()) == (
        agent.actions.low.tolist(),
        agent.actions.high.tolist(),
    )


@general_agents
def test_dict_observations_are_read_by_key(agent_class, tmp_path):
    scalar = spaces.Box(-np.inf, np.inf, (), np.float64)
    space = spaces.Dict(x=scalar, more=spaces.Tuple([scalar, spaces.Discrete(2, start=3)]))
    states = []
    for order in (1, -1):

        def nest(x, order=order):
            return dict([("x", x[0]), ("more", (x[1], 3 + int(x[0] > 0)))][::order])

        env = gym.wrappers.TransformObservation(Tipping(), nest, space)
        agent = make(agent_class, env)
        ft.train(agent, env, 60, seed=0)
        states.append(saved_state(agent, tmp_path))
    assert states[0] == states[1]
    assert ft.load(tmp_path / "state").observation_space == space


UNITS = {
    "plain": lambda x: x,
    "scaled, offset and swapped": lambda x: np.array([1e-4 * x[1], 1e4 * x[0] + 1e6]),
    "constant and duplicated": lambda x: np.array([x[0], 7.0, x[1], x[0]]),
}


@general_agents
@pytest.mark.parametrize("units", UNITS)
def test_learns_in_any_units(agent_class, units):
    widest = spaces.Box(-3.4e38, 3.4e38, UNITS[units](np.zeros(2)).shape, np.float64)
    env = gym.wrappers.TransformObservation(Tipping(), UNITS[units], widest)
    env = gym.wrappers.TransformReward(env, lambda reward: reward * (1 if units == "plain" else 1000))
    agent = make(agent_class, env)
    ft.train(agent, env, 200 if agent_class.__name__ == "Planner" else 4000, seed=0)
    assert ft.evaluate(agent, env, episodes=10).lengths.mean() >= 45  # random actions last about 14 steps


@every_agent
@pytest.mark.parametrize(
    ("observations", "actions", "message"),
    [
        (spaces.Box(0, 255, (8, 8, 3), np.uint8), spaces.Discrete(2), "Image"),
        (spaces.Text(5), spaces.Discrete(2), "Text"),
        (spaces.Graph(spaces.Discrete(2), None), spaces.Discrete(2), "Graph"),
        (type("Box", (), {"__module__": "gym.spaces.box"})(), spaces.Discrete(2), "old `gym`"),
        (spaces.Discrete(10**9), spaces.Discrete(2), "256 columns"),
        (spaces.Box(-1, 1, (4,)), spaces.Box(-np.inf, 1, (1,)), "limits"),
    ],
)
def test_unusable_spaces_are_refused_by_name(agent_class, observations, actions, message):
    with pytest.raises((TypeError, ValueError), match=message):
        agent_class(observations, actions)
