"""What every agent does around its learner: check, remember, count, and run against a built-in plant.

`act`, `observe`, `run` and `replay` are templates. `specialise` compiles a copy of each for one kind of memory,
learner and plant, whose kernels take the place of the names declared below.
"""

from typing import Any, NamedTuple

import numpy as np

from fewtrial.kernels.compiler.jit import Array, all_finite, copy_into, inline_kernel
from fewtrial.kernels.screen import (
    FIRST,
    JUDGED,
    LAST,
    PATIENCE,
    RUN,
    SAFE,
    STAGE,
    UNSETTLED,
    Screen,
    is_false_start,
    is_latest,
    is_wild_reward,
    judge,
    report,
    restart,
    widen,
)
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

STEPS, EPISODES, DUE, OPEN, EARLY = range(5)
# What is DUE: the learner's request, cutting its trial short, a review of the early steps.
REFLECT, CUT, REVIEW = 1, 2, 4
A_RESET, A_STEP, A_GAP = range(3)  # what came before an early step
REFUSED, SOUND, BROKEN = range(3)  # what `act` made of an observation
# Steps that come before their columns' scales are known. They are reviewed halfway and at their end.
EARLY_STEPS = 64
RETURN, LENGTH, TERMINATED = range(3)
LARGEST = 1e90  # larger values count as this, so that learners can square and sum them


class Context(NamedTuple):
    """One episode in progress, and the buffers through which Python hands values to the kernels."""

    # [is an action pending?, its observation, that action, the screen's watch, the memory's past, the tape]
    trail: Array
    observation: Array
    action: Array
    features: Array
    screen: Screen
    tape_start: int


class Journal(NamedTuple):
    """What the agent has been through."""

    # STEPS; finished EPISODES; what is DUE from Python before the next step; whether the learner has an OPEN
    # trial; and the rows of `early` in use.
    counts: Array
    episodes: Array  # (capacity, 3): RETURN, LENGTH, TERMINATED. The row after the last is the open episode.
    early: Array  # (EARLY_STEPS, ...): what came before, terminated, reward, action, both observations
    lags: int  # steps that the memory takes to get over a gap in the readings


@inline_kernel
def watch_start(context: Context) -> int:
    return 1 + len(context.observation) + len(context.action)


@inline_kernel
def past_start(context: Context) -> int:
    return watch_start(context) + LAST + len(context.observation)


def watch_of(context: Context) -> Array:
    """For Python: a kernel cannot return a view."""
    return context.trail[watch_start(context) : past_start(context)]


@inline_kernel
def forget_past(context: Context) -> None:
    for i in range(watch_start(context)):
        context.trail[i] = 0.0
    for i in range(past_start(context), len(context.trail)):
        context.trail[i] = 0.0


@inline_kernel
def forget(context: Context, watch: Array) -> None:
    forget_past(context)
    restart(watch)


@inline_kernel
def take_reading(context: Context, watch: Array, reading: Array) -> None:
    """The memory waits out a burst of broken readings. After more than that, it begins afresh."""
    if watch[RUN] >= PATIENCE:
        forget_past(context)
    judge(context.screen, watch, reading)


@inline_kernel
def screen_step(
    context: Context, watch: Array, following: Array, reward: float, terminated: bool
) -> tuple[bool, bool, bool]:
    """Was the step's first reading sound? Can the whole step be learned from? Was its reward wild?"""
    screen = context.screen
    if not is_latest(watch, context.observation):
        restart(watch)
        judge(screen, watch, context.observation)
    began_well = not watch[RUN]
    if began_well and watch[STAGE] == FIRST and is_false_start(screen, watch, context.observation, following):
        began_well = False
        forget(context, watch)
    take_reading(context, watch, following)
    sound = began_well and not watch[RUN]
    wild_reward = sound and is_wild_reward(screen, reward, terminated)
    if wild_reward:
        report(watch, len(following), reward)
    settled = watch[UNSETTLED] < 1.0
    watch[JUDGED], watch[UNSETTLED] = 1.0, 0.0 if settled else watch[UNSETTLED] - 1.0
    return began_well, sound and settled and not wild_reward, wild_reward


@inline_kernel
def keep_early(
    journal: Journal, observation: Array, action: Array, reward: float, following: Array, terminated: bool
) -> int:
    counts = journal.counts
    row = journal.early[counts[EARLY]]
    row[0] = A_STEP if counts[OPEN] else A_GAP if journal.episodes[counts[EPISODES], LENGTH] else A_RESET
    row[1], row[2] = terminated, reward
    copy_into(row[3:], action)
    copy_into(row[3 + len(action) :], observation)
    copy_into(row[3 + len(action) + len(observation) :], following)
    counts[EARLY] += 1
    return 0 if counts[EARLY] % (EARLY_STEPS // 2) else REVIEW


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
