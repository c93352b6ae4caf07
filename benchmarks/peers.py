"""Other libraries' learners, each in its own loop, scored by `ft.evaluate` at the usual checkpoints."""

import functools
import os
import time
from importlib.metadata import version

import gymnasium as gym
import numpy as np

import fewtrial as ft
from benchmarks.peers_settings import sb3_model
from fewtrial.agents.base import Agent
from fewtrial.experiments.curve import checkpoints_up_to


def use_one_core():
    """Call this before a library starts its threads: JAX has no other limit on them."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def cpu_clock():
    """CPU seconds of every thread, and of finished child processes such as a compiler."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


class Policy(Agent):
    """A function from observation to action, in the form that `ft.evaluate` takes."""

    def __init__(self, env, function):
        super().__init__(env.observation_space, env.action_space, seed=0)
        self.act = function

    def controller(self):
        return self

    def _cut_episode(self):
        pass

    _check_loaded = _cut_episode


class Recorder:
    """Collects what `learning_curve` returns from a loop that a peer owns, and keeps its CPU time apart."""

    def __init__(self, task, steps, stop_at):
        self.env, self.marks, self.stop_at = gym.make(task), checkpoints_up_to(steps), stop_at
        self.curve, self.seconds = [], dict.fromkeys(("training", "compiling", "evaluating"), 0.0)
        self._since = cpu_clock()

    def book(self, account=None):
        """Charge the time since the last call to an account of `seconds`, or to none."""
        before, self._since = self._since, cpu_clock()
        if account:
            self.seconds[account] += self._since - before

    def reach(self, steps, act):
        """Score `act` at each checkpoint up to `steps`. Returns whether training should go on."""
        while self.marks and self.marks[0] <= steps:
            self.book("training")
            mean = ft.evaluate(Policy(self.env, act), self.env).mean
            self.curve.append(
                {"steps": self.marks.pop(0), "cpu_seconds": self.seconds["training"], "mean_return": mean}
            )
            self.book("evaluating")
            if mean >= self.stop_at:
                self.marks.clear()
        return bool(self.marks)


def _learn(model, steps, recorder, after_step=lambda: None):
    normalizer = model.get_vec_normalize_env()

    def act(observation):
        seen = normalizer.normalize_obs(observation) if normalizer else observation
        return model.predict(seen, deterministic=True)[0]

    def callback(*_):
        after_step()
        return recorder.reach(model.num_timesteps, act)

    model.learn(steps, callback)


def sb3(name, task, seed, steps, settings, recorder):
    import stable_baselines3

    model = sb3_model(getattr(stable_baselines3, name), task, seed, **settings)
    recorder.book()
    _learn(model, steps, recorder)


def sbx_droq(task, seed, steps, settings, recorder):
    """JAX compiles at first use, so each step during which it did is charged to compiling."""
    import jax
    import sbx

    events = []

    def after_step():
        recorder.book("compiling" if any("/compile/" in event for event in events) else "training")
        events.clear()

    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: events.append(event))
    recorder.book()
    _learn(sb3_model(sbx.SAC, task, seed, **settings), steps, recorder, after_step)


def rejax_ppo(task, seed, steps, settings, recorder):
    """Trains on gymnax's compiled copy of the task, and is scored on Gymnasium's."""
    import jax
    import rejax

    recorder.book()
    ppo = rejax.PPO.create(env=task, **settings)
    state = ppo.init_state(jax.random.PRNGKey(seed))
    iterate = jax.jit(ppo.train_iteration)
    jax.block_until_ready(iterate(iterate(state)))  # twice, because the first call changes the state's types
    best = jax.jit(lambda weights, x: ppo.actor.apply(weights, x[None], method="_action_dist").mode()[0])
    recorder.book("compiling")

    def act(observation):
        return int(best(state.actor_ts.params, observation))

    # A policy stands until the next batch is complete.
    while recorder.reach(int(state.global_step) + ppo.iteration_size - 1, act):
        state = jax.block_until_ready(iterate(state))


def _unit_actions(task, seed):
    env = gym.wrappers.RescaleAction(gym.make(task), np.float32(-1), np.float32(1))
    env.reset(seed=seed)
    return env


@functools.cache
def _rltools_module(task, steps):
    import rltools

    options = {"enable_evaluation": False, "force_blas": True, "force_recompile": True}
    return rltools.SAC(lambda: _unit_actions(task, 0), STEP_LIMIT=steps, **options)


def rltools_sac(task, seed, steps, settings, recorder):
    module, limit = _rltools_module(task, steps), recorder.env.action_space.high
    module.set_environment_factory(lambda: _unit_actions(task, seed))
    recorder.book("compiling")
    state, taken = module.State(seed), 0
    while recorder.reach(taken, lambda observation: limit * state.action(observation)):
        state.step()
        taken += 1


_LIBRARIES = {
    "sb3-ppo": ("stable-baselines3", functools.partial(sb3, "PPO")),
    "sb3-sac": ("stable-baselines3", functools.partial(sb3, "SAC")),
    "sb3-dqn": ("stable-baselines3", functools.partial(sb3, "DQN")),
    "sbx-droq": ("sbx-rl", sbx_droq),
    "rltools-sac": ("rltools", rltools_sac),
    "rejax-ppo": ("rejax", rejax_ppo),
}


def run_peer(learner, task, seed, steps, stop_at, settings):
    """One run, until it is solved or out of steps. Imports and building the model are not timed."""
    library, train = _LIBRARIES[learner]
    recorder = Recorder(task, steps, stop_at)
    train(task, seed, steps, settings, recorder)
    return {"version": f"{library} {version(library)}", "curve": recorder.curve, "seconds": recorder.seconds}
