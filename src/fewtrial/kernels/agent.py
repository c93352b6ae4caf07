"""What every agent does around its learner: check, remember, count, and run against a built-in plant.

`act`, `observe`, `run` and `replay` are templates. `specialise` compiles a copy of each for one kind of memory,
learner and plant, whose kernels take the place of the names declared below.
"""

from typing import Any

import numpy as np

from fewtrial.kernels.compiler.jit import Array, all_finite, copy_into, inline_kernel
from fewtrial.kernels.context import Context, forget, past_start, screen_step, take_reading, watch_start
from fewtrial.kernels.journal import (
    CUT,
    DUE,
    EARLY,
    EPISODES,
    LENGTH,
    OPEN,
    REFLECT,
    RETURN,
    STEPS,
    TERMINATED,
    Journal,
    keep_early,
)
from fewtrial.kernels.screen import JUDGED, RUN, SAFE, UNSETTLED, is_latest, widen
from fewtrial.kernels.tape import write_action, write_features

# A memory turns observations into the learner's features. `past` is all that it knows of this episode.
perceive: Any = None  # (memory, past, observation, features)
remember: Any = None  # (memory, past, observation, action): move `past` on by one step
adapt: Any = None  # (memory, past, observation, next_observation): learn from a step, before it is remembered
# A learner. Actions are vectors in the user's units.
choose: Any = None  # (learner, tape, features, explore, action); see tape.py
learn: Any = None  # (learner, features, action, reward, next_features, terminated, truncated) -> is DUE?
# A built-in plant.
start: Any = None  # (plant, observation)
step: Any = None  # (plant, action, observation) -> (reward, terminated)

REFUSED, SOUND, BROKEN = range(3)  # what `act` made of an observation
LARGEST = 1e90  # larger values count as this, so that learners can square and sum them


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


def act(context: Context, memory: Any, learner: Any, explore: bool) -> int:
    """Choose `context.action` for `context.observation`. Returns REFUSED, changing nothing, on NaN."""
    if not all_finite(context.observation):
        return REFUSED
    saturate(context.observation)
    trail, size = context.trail, len(context.observation)
    past, tape = trail[past_start(context) : context.tape_start], trail[context.tape_start :]
    last_observation, last_action = trail[1 : 1 + size], trail[1 + size : 1 + size + len(context.action)]
    watch = context.trail[watch_start(context) : past_start(context)]
    if not (watch[JUDGED] and is_latest(watch, context.observation)):
        take_reading(context, watch, context.observation)
    watch[JUDGED] = 0.0
    if watch[RUN]:
        for i in range(len(context.action)):
            context.action[i] = context.screen.actions[i, SAFE]
        return BROKEN
    # An action is remembered late, so that `observe` can put the applied one in its place.
    if trail[0]:
        remember(memory, past, last_observation, last_action)
        write_action(tape, context.features, last_action)
    perceive(memory, past, context.observation, context.features)
    write_features(tape, context.features, last_action)
    choose(learner, tape, context.features, explore, context.action)
    if len(past) or len(tape):
        trail[0] = 1.0
        copy_into(last_observation, context.observation)
        copy_into(last_action, context.action)
    return SOUND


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
    """Learn from `context.observation` and `context.action`. Returns False, changing nothing, on NaN.

    A step with a broken reading is counted, but the learner's trial is cut short before it.
    """
    observation, action, trail = context.observation, context.action, context.trail
    past, tape = trail[past_start(context) : context.tape_start], trail[context.tape_start :]
    if not (
        all_finite(observation) & all_finite(action) & all_finite(next_observation) & np.isfinite(reward)
    ):
        return False
    saturate(observation)
    saturate(action)
    saturate(next_observation)
    counts, ended = journal.counts, terminated or truncated
    watch = context.trail[watch_start(context) : past_start(context)]
    began_well, sound, wild_reward = screen_step(context, watch, next_observation, reward, terminated)
    if began_well:
        perceive(memory, past, observation, context.features)
        if sound:
            adapt(memory, past, observation, next_observation)
        remember(memory, past, observation, action)
        write_features(tape, context.features, action)
        write_action(tape, context.features, action)
    if context.trail[0]:
        for i in range(watch_start(context)):
            context.trail[i] = 0.0

    due = 0
    if sound:
        perceive(memory, past, next_observation, next_features)
        if learn(learner, context.features, action, saturated(reward), next_features, terminated, truncated):
            due = REFLECT
        widen(context.screen, observation, action, saturated(reward), next_observation, terminated)
        if counts[EARLY] < len(journal.early):
            due |= keep_early(journal, observation, action, saturated(reward), next_observation, terminated)
        counts[OPEN] = not ended
    elif counts[OPEN]:
        due = CUT
    if watch[RUN] or not began_well:
        watch[UNSETTLED] = journal.lags

    episode = journal.episodes[counts[EPISODES]]
    counts[STEPS] += 1
    episode[RETURN] += 0.0 if wild_reward else reward
    episode[LENGTH] += 1
    if ended:
        episode[TERMINATED] = terminated
        counts[EPISODES] += 1
        if counts[EPISODES] == len(journal.episodes) - 1:
            due |= REFLECT
        forget(context, watch)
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
        if act(context, memory, learner, True) == REFUSED:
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
