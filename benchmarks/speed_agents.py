"""The speed table's rows for the agents: learning through each interface, and acting."""

import functools
import itertools
import statistics

import gymnasium as gym
import numpy as np

import fewtrial as ft
from benchmarks import igmnq
from benchmarks.mixture import seconds
from benchmarks.peers_settings import PEERS, sb3_model
from benchmarks.speed_table import Peer, Row
from fewtrial.experiments.agents import AGENTS, make_agent

BUILT_IN, GYMNASIUM = "fewtrial/CartPoleBalance-v0", "CartPole-v1"
SEED = 1000
WITH_MEMORY = ("planner", "ibrl3", "igmn-q")


def bare_step():
    env, steps = gym.make(GYMNASIUM), 50_000
    env.reset(seed=SEED)

    def run():
        for step in range(steps):
            if any(env.step(step % 2)[2:4]):
                env.reset()

    return Peer("Gymnasium's bare CartPole step", seconds(run, 3) / steps * 1e6)


def ppo_step():
    from stable_baselines3 import PPO

    model = sb3_model(PPO, GYMNASIUM, SEED, **PEERS["sb3-ppo"][GYMNASIUM][1]).learn(256)
    return Peer("SB3 PPO's step", seconds(lambda: model.learn(5120), 1) / 5120 * 1e6)


def through_train(agent, env, steps, seed):
    ft.train(agent, env, steps, seed=seed)


def through_own_loop(agent, env, steps, seed):
    observation, _ = env.reset(seed=seed)
    for _ in range(steps):
        action = agent.act(observation)
        following, reward, terminated, truncated, _ = env.step(action)
        agent.observe(observation, action, reward, following, terminated, truncated)
        observation = following
        if terminated or truncated:
            agent.reset()
            observation, _ = env.reset()


def step_cost(name, task, loop, steps, seed=SEED):
    """Microseconds a step, the plant's included, for a new agent."""
    env = gym.make(task)
    agent = make_agent(name, env, seed=seed)
    return seconds(lambda: loop(agent, env, steps, seed), 1) / steps * 1e6


def learning():
    steps = AGENTS["ibrl3"].steps
    step_cost("ibrl3", BUILT_IN, through_train, steps)
    cost = statistics.median(step_cost("ibrl3", BUILT_IN, through_train, steps, SEED + i) for i in range(20))
    yield Row("IBRL3 learning on the built-in cart-pole", cost, "µs a step", bare_step(), 1 / 15, 1 / 50)
    bare = Peer("60,000 bare Pendulum steps", seconds(igmnq.bare_pendulum, 3))
    for memory in (ft.History(), ft.Reservoir()):
        igmnq.swing_up(memory, 0, episodes=2)
        cost = statistics.median(igmnq.seconds(igmnq.swing_up, memory, SEED + i) for i in range(5))
        yield Row(f"IGMNQ with {type(memory).__name__}, 300 episodes", cost, "s", bare, 4, 1 / 2)


def interfaces():
    """Each agent on a cart-pole, for the command line's default number of steps and for ten times that."""
    ways = {
        "compiled loop": (BUILT_IN, through_train),
        "ft.train on Gymnasium": (GYMNASIUM, through_train),
        "own loop on Gymnasium": (GYMNASIUM, through_own_loop),
    }
    for name, kind in AGENTS.items():
        peer = ppo_step() if name == "planner" else bare_step()
        for way, (task, loop) in ways.items():
            step_cost(name, task, loop, kind.steps // 4)
            for steps in (kind.steps, 10 * kind.steps):
                cost = step_cost(name, task, loop, steps)
                yield Row(f"{kind.public_name}, {way}, {steps:,} steps", cost, "µs a step", peer)


@functools.cache
def trained_agents():
    """Each agent after its default steps on Gymnasium's cart-pole, and the main three with each memory."""
    agents, env = {}, gym.make(GYMNASIUM)
    for name, memory in itertools.product(AGENTS, (None, "history", "reservoir")):
        if memory is None or name in WITH_MEMORY:
            label = AGENTS[name].public_name + (f" with {memory.title()}" if memory else "")
            agents[label] = make_agent(name, env, {"memory": memory} if memory else {}, SEED)
            ft.train(agents[label], env, AGENTS[name].steps, seed=SEED)
    return agents


@functools.cache
def visited():
    """Observations of the cart-pole under random actions."""
    env = gym.wrappers.Autoreset(gym.make(GYMNASIUM))
    env.reset(seed=SEED + 1)
    return [env.step(action)[0] for action in np.random.default_rng(SEED).integers(2, size=5000)]


def call_cost(function, **options):
    def run():
        for observation in visited():
            function(observation, **options)

    function(visited()[0], **options)
    return seconds(run, 3) / len(visited()) * 1e6


def dqn():
    from stable_baselines3 import DQN

    return sb3_model(DQN, GYMNASIUM, SEED)


def dqn_predict():
    return Peer("SB3 DQN's predict", call_cost(dqn().predict, deterministic=True))


def acting():
    peer = dqn_predict()
    for label, agent in trained_agents().items():
        yield Row(
            f"act(explore=False), {label}", call_cost(agent.act, explore=False), "µs", peer, 1 / 4, 1 / 20
        )
    for name in WITH_MEMORY:
        label = AGENTS[name].public_name
        yield Row(f"predict, {label}", call_cost(trained_agents()[label].predict), "µs", peer)


def search():
    """With rho at 0 every step becomes an instance."""
    from scipy.spatial import KDTree

    env = gym.make(GYMNASIUM)
    agent, spent = make_agent("ibrl3", env, {"rho": 0.0}, SEED), 0.0
    ft.train(make_agent("ibrl3", env, seed=SEED), env, 1000)
    for size in (10_000, 100_000):
        while agent.n_instances < size:
            spent += ft.train(agent, env, size - agent.n_instances, seed=SEED + agent.steps).cpu_seconds
        label, cost = f"{agent.n_instances:,} instances", call_cost(agent.act, explore=False)
        yield Row(f"IBRL3 learning up to {label}", spent / agent.steps * 1e6, "µs a step", bare_step())
        yield Row(f"act(explore=False), IBRL3 with {label}", cost, "µs", dqn_predict(), 1 / 4, 1 / 20)
        points = agent.instances()[0]
        tree, queries = KDTree(points / points.std(0)), np.array(visited()) / points.std(0)
        batched = seconds(functools.partial(tree.query, queries)) / len(queries) * 1e6
        yield Row("The same", cost, "µs", Peer("SciPy's k-d tree, in one batch", batched))


class EvaluationSeeds(gym.Wrapper):
    """Starts each episode where `ft.evaluate` does."""

    def __init__(self, env):
        super().__init__(env)
        self._seeds = itertools.count(10_000)

    def reset(self, **_):
        return self.env.reset(seed=next(self._seeds))


def under_evaluate_policy():
    """Stable-Baselines3's own loop runs each agent, and must find the returns that `ft.evaluate` does."""
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.monitor import Monitor

    def evaluated(model, episodes=20):
        env, returns = Monitor(EvaluationSeeds(gym.make(GYMNASIUM))), []
        time = seconds(
            lambda: returns.extend(evaluate_policy(model, env, episodes, return_episode_rewards=True)[0]), 1
        )
        return np.array(returns), time / env.get_total_steps() * 1e6

    peer, differing = Peer("SB3 DQN", evaluated(dqn(), 200)[1]), 0
    for label, agent in trained_agents().items():
        expected = ft.evaluate(agent, gym.make(GYMNASIUM)).returns
        returns, cost = evaluated(agent)
        differing += int(np.sum(returns != expected))
        yield Row(f"SB3's evaluate_policy, {label}", cost, "µs a step", peer)
    yield Row("Those episodes whose return is not ft.evaluate's", differing, "episodes", floor=0)
