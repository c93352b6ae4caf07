"""Tests of a controller that follows setpoints, and a PID controller to compare it with."""

from typing import NamedTuple

import gymnasium as gym
import numpy as np
from scipy.optimize import minimize

FIRST_TEST = 10_000
SETTLED, SHORTEST_HOLD = 10, 25  # steps


class Run(NamedTuple):
    """One episode. An error is a tracked column after a step, less the setpoint shown before that step."""

    observations: np.ndarray  # with the one from the reset
    setpoints: np.ndarray
    errors: np.ndarray
    actions: np.ndarray  # as shares of their range
    rewards: np.ndarray
    terminated: bool


def run(env, act, track, seed, steps=1000):
    observation, _ = env.reset(seed=seed)
    seen, actions, rewards = [gym.spaces.flatten(env.observation_space, observation)], [], []
    for _ in range(steps):
        actions.append(np.array(act(observation)))
        observation, reward, terminated, truncated, _ = env.step(actions[-1].copy())
        seen.append(gym.spaces.flatten(env.observation_space, observation))
        rewards.append(reward)
        if terminated or truncated:
            break
    seen, space = np.array(seen, float), env.action_space
    setpoints, shares = seen[:-1, list(track.values())], (actions - space.low) / (space.high - space.low)
    return Run(seen, setpoints, seen[1:, list(track)] - setpoints, shares, np.array(rewards), terminated)


def tests(env, controller, track, count, first=FIRST_TEST):
    """`controller()` gives a fresh function from observations to actions."""
    return [run(env, controller(), track, first + i) for i in range(count)]


def error(runs):
    return np.abs(np.vstack([each.errors for each in runs])).mean()


def squared_error(runs):
    return np.square(np.vstack([each.errors for each in runs])).mean()


def cost(runs):
    return -np.concatenate([each.rewards for each in runs]).mean()


def travel(runs):
    changes = np.vstack([np.diff(each.actions, axis=0) for each in runs])
    return np.abs(changes).mean() if len(changes) else np.nan


def offset(runs):
    """The mean size of the error that is left at the end of a held setpoint."""
    left = []
    for each in runs:
        changes = 1 + np.flatnonzero(np.diff(each.setpoints, axis=0).any(axis=1))
        holds = [hold for hold in np.split(each.errors, changes) if len(hold) >= SHORTEST_HOLD]
        left += [np.abs(hold[-SETTLED:].mean(axis=0)) for hold in holds]
    return np.mean(left) if left else np.nan


def error_ratio(runs, references):
    """Over the steps that both controllers reached, since a trip ends an episode."""
    pairs = [(ours.errors, theirs.errors) for ours, theirs in zip(runs, references, strict=True)]
    sums = [(np.abs(a[: len(b)]).sum(), np.abs(b[: len(a)]).sum()) for a, b in pairs]
    return np.divide(*np.sum(sums, axis=0))


def pid(gains, track, env):
    """A loop from each tracked column to the action of the same rank, with back-calculation against windup.

    Each has a row of `gains`, by step: proportional, integral, the setpoint's weight, the first action, and
    optionally the derivative and its filter's time constant. It acts on departures from the first reading.
    """
    rows = np.array(gains, float).T
    proportional, integral, weight, stored = rows[:4]
    derivative, lag = rows[4:] if len(rows) > 4 else (0, 0)
    unwinding, first, smooth = np.minimum(integral / proportional, 1), None, 0.0

    def act(observation):
        nonlocal stored, first, smooth
        columns = gym.spaces.flatten(env.observation_space, observation)
        first = columns[list(track)] if first is None else first
        measured, setpoint = columns[list(track)] - first, columns[list(track.values())] - first
        slope = (measured - smooth) / (1 + lag)
        smooth, stored = smooth + slope, stored + integral * (setpoint - measured)
        wanted = proportional * (weight * setpoint - measured) + stored - derivative * slope
        action = np.clip(wanted, env.action_space.low, env.action_space.high)
        stored = stored + unwinding * (action - wanted)
        return action

    return act


def optimised(guess, track, env, objective, episodes=2):
    """The gains with the least `objective` on the true plant, in episodes that are not the tests. Signs stay."""
    guess = np.array(guess, float)

    def score(logarithms):
        gains = guess * np.exp(logarithms).reshape(guess.shape)
        return objective(tests(env, lambda: pid(gains, track, env), track, episodes, first=0))

    best = np.zeros(guess.size)
    for width in (1.0, 0.5, 0.25):  # a simplex collapses early, so it is opened again
        simplex = np.vstack([best, best + width * np.eye(guess.size)])
        options = {"initial_simplex": simplex, "maxfev": 30 * guess.size, "adaptive": True}
        best = minimize(score, best, method="Nelder-Mead", options=options).x
    return guess * np.exp(best).reshape(guess.shape)
