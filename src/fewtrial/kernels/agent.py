"""What every agent does around its learner: check, remember, count, and run against a built-in plant.

`act`, `observe`, `run` and `replay` are templates. `specialise` compiles a copy of each for one kind of memory,
learner and plant, whose kernels take the place of the names declared below.
"""

from typing import Any, NamedTuple

import numpy as np

from fewtrial.kernels.compiler.jit import Array, all_finite, copy_into, inline_kernel

# A memory turns observations into the learner's features. `past` is all that it knows of this episode.
perceive: Any = None  # (memory, past, observation, features)
remember: Any = None  # (memory, past, observation, action): move `past` on by one step
adapt: Any = None  # (memory, past, observation, next_observation): learn from a step, before it is remembered
# A learner. Actions are vectors in the user's units.
choose: Any = None  # (learner, features, explore, action)
learn: Any = None  # (learner, features, action, reward, next_features, terminated, truncated) -> is DUE?
# A built-in plant.
start: Any = None  # (plant, observation)
step: Any = None  # (plant, action, observation) -> (reward, terminated)

STEPS, EPISODES, DUE = range(3)
RETURN, LENGTH, TERMINATED = range(3)
LARGEST = 1e90  # larger values count as this, so that learners can square and sum them


class Context(NamedTuple):
    """One episode in progress, and the buffers through which Python hands values to the kernels."""

    trail: Array  # [is an action pending?, its observation, that action, the memory's past]; zeros at a start
    observation: Array
    action: Array
    features: Array


class Journal(NamedTuple):
    """What the agent has been through."""

    counts: Array  # STEPS, finished EPISODES, and whether Python's attention is DUE before the next step
    episodes: Array  # (capacity, 3): RETURN, LENGTH, TERMINATED. The row after the last is the open episode.


@inline_kernel
def past_start(context: Context) -> int:
    return 1 + len(context.observation) + len(context.action)


@inline_kernel
def forget(context: Context) -> None:
    for i in range(len(context.trail)):
        context.trail[i] = 0.0


@inline_kernel
def saturated(value: float) -> float:
    return min(max(value, -LARGEST), LARGEST)


@inline_kernel
def saturate(vector: Array) -> None:
    for i in range(len(vector)):
        vector[i] = saturated(vector[i])


@inline_kernel
def nearest_choice(choices: Array, action: Array) -> int:
    """The row of `choices` nearest to an applied action. They form a grid, so units do not matter."""
    best, least = 0, np.inf
    for row in range(len(choices)):
        distance = 0.0
        for j in range(len(action)):
            distance += (choices[row, j] - action[j]) ** 2
        if distance < least:
            best, least = row, distance
    return best


def act(context: Context, memory: Any, learner: Any, explore: bool) -> bool:
    """Choose `context.action` for `context.observation`. Returns False, changing nothing, on NaN."""
    if not all_finite(context.observation):
        return False
    saturate(context.observation)
    trail, past, size = context.trail, context.trail[past_start(context) :], len(context.observation)
    last_observation, last_action = trail[1 : 1 + size], trail[1 + size : 1 + size + len(context.action)]
    # An action is remembered late, so that `observe` can put the applied one in its place.
    if trail[0]:
        remember(memory, past, last_observation, last_action)
    perceive(memory, past, context.observation, context.features)
    choose(learner, context.features, explore, context.action)
    if len(past):
        trail[0] = 1.0
        copy_into(last_observation, context.observation)
        copy_into(last_action, context.action)
    return True


def observe(
    context: Context,
    memory: Any,
    learner: Any,
    journal: Journal,
    next_observation: Array,
    next_features: Array,
    reward: float,
    terminated: bool,
    truncated: bool,
) -> bool:
    """Learn from `context.observation` and `context.action`. Returns False, changing nothing, on NaN."""
    observation, action, past = context.observation, context.action, context.trail[past_start(context) :]
    if not (
        all_finite(observation) & all_finite(action) & all_finite(next_observation) & np.isfinite(reward)
    ):
        return False
    saturate(observation)
    saturate(action)
    saturate(next_observation)
    perceive(memory, past, observation, context.features)
    adapt(memory, past, observation, next_observation)
    remember(memory, past, observation, action)
    if context.trail[0]:
        for i in range(past_start(context)):
            context.trail[i] = 0.0
    perceive(memory, past, next_observation, next_features)
    due = learn(learner, context.features, action, saturated(reward), next_features, terminated, truncated)

    counts, episode = journal.counts, journal.episodes[journal.counts[EPISODES]]
    counts[STEPS] += 1
    episode[RETURN] += reward
    episode[LENGTH] += 1
    if terminated or truncated:
        episode[TERMINATED] = terminated
        counts[EPISODES] += 1
        due |= counts[EPISODES] == len(journal.episodes) - 1
        forget(context)
    counts[DUE] = due
    return True


def run(
    context: Context,
    memory: Any,
    learner: Any,
    journal: Journal,
    next_observation: Array,
    next_features: Array,
    plant: Any,
    time_limit: int,
    steps: int,
    episodes: int,
    pause_return: float,
) -> bool:
    """Train on a built-in plant, whose latest observation is in `next_observation`.

    Stops after so many steps or episodes, after an episode whose return reaches `pause_return`, or when
    Python's attention is due. The first episode must have been started. Returns False on NaN.
    """
    for remaining in range(steps - 1, -1, -1):
        episode = journal.episodes[journal.counts[EPISODES]]
        copy_into(context.observation, next_observation)
        if not act(context, memory, learner, True):
            return False
        reward, terminated = step(plant, context.action, next_observation)
        truncated = episode[LENGTH] + 1 >= time_limit
        if not observe(
            context, memory, learner, journal, next_observation, next_features, reward, terminated, truncated
        ):
            return False
        if journal.counts[DUE]:
            break
        if terminated or truncated:
            episodes -= 1
            if remaining == 0 or episodes == 0 or episode[RETURN] >= pause_return:
                break
            start(plant, next_observation)
    return True


def replay(
    memory: Any,
    past: Array,
    observations: Array,
    actions: Array,
    next_observations: Array,
    first: Array,
    features: Array,
    next_features: Array,
) -> None:
    """Pass recorded transitions, one to a row, through a memory. `first` marks those that begin an episode."""
    for n in range(len(first)):
        if first[n]:
            for i in range(len(past)):
                past[i] = 0.0
        perceive(memory, past, observations[n], features[n])
        adapt(memory, past, observations[n], next_observations[n])
        remember(memory, past, observations[n], actions[n])
        perceive(memory, past, next_observations[n], next_features[n])
