"""Telling a broken reading from one that the plant can have produced. export/templates/screen.h.jinja mirrors it.

A reading within what its column has shown is always sound, so the usual step costs two comparisons a column.
Beyond that, it is broken if it is a sensor's error code, absurdly large, or a jump of a column that moves smoothly.
docs/broken-readings.md gives the rules in words.
"""

import math
from typing import NamedTuple

import numpy as np

from fewtrial.kernels.compiler.jit import Array, inline_kernel, kernel

# What a column has shown: its range, its largest change in a step, and how many steps changed it. A reading
# within LEEWAY of the range is always sound: that is a turn for an angle, and infinite for a trusted column.
LOW, HIGH, STEP, MOVES, LEEWAY = range(5)
SPAN, SAFE = 2, 3  # an action has LOW and HIGH as applied, the SPAN of its limits, and its SAFE value
# Steps SEEN; the separate TIMES that a reward was absurd, and for how many steps it has been now (its RUN).
SEEN, REWARD_TIMES, REWARD_RUN = range(3)

# A watch follows one stream of readings: the COUNT of broken ones, with the last one's COLUMN and VALUE. The rest
# is zero at an episode's start: the STAGE; how many in a row are broken (the RUN); whether `observe` has JUDGED
# the reading that `act` will get; steps for which the memory is still UNSETTLED; and the LAST sound reading.
COUNT, COLUMN, VALUE, STAGE, RUN, JUDGED, UNSETTLED, LAST = range(8)
# Only STEADY readings, whose last step was of a usual size, are known to come from a plant, one period apart.
NOTHING, FIRST, UNSTEADY, STEADY = range(4)

SATURATED = (4095.0, 32767.0, -32768.0, 65535.0)  # a converter or a bus with every bit set
MARKERS = (-127.0, float(np.float32(-196.6)), -999.0, -9999.0)  # a lost DS18B20 in C and in F; "no value"
TURNS = (math.tau, 360.0)  # at which a column may wrap without being declared an angle
ABSURD = 200.0  # times the largest size so far. A pendulum that was logged upright may still start hanging.
LEAP = 0.1  # of that, for a reading that follows another, however unsteadily
JUMP = 10.0  # times the largest step so far
PATIENCE = 10  # steps. What lasts longer is no burst: the sensor is dead, or the plant really is there.
FEWEST_STEPS = 20  # from which sizes say anything


class Screen(NamedTuple):
    columns: Array  # (observation columns + 1, 5): the last row is the reward's
    actions: Array  # (action size, 4)
    counts: Array


@inline_kernel
def is_among(value: float, codes: tuple[float, ...]) -> bool:
    found = False
    for code in codes:
        found |= abs(value) < 1e6 and bool(np.float32(value) == code)
    return found


@inline_kernel
def usual_step(column: Array) -> float:
    """Logs are smoothed before an agent sees them, so a share of the range stands in for the noise."""
    return max(2.0 * column[STEP], 0.05 * (column[HIGH] - column[LOW]), column[LEEWAY])


@inline_kernel
def is_restless(screen: Screen, column: Array) -> bool:
    """Does it change at most steps? A flag, a setpoint and a coarse sensor do not."""
    return 2 * column[MOVES] > screen.counts[SEEN]


@inline_kernel
def size_of(column: Array) -> float:
    return max(-column[LOW], column[HIGH])


@inline_kernel
def margin(screen: Screen, column: Array) -> float:
    """How far past its range one step can take a column. Infinite unless it has moved smoothly.

    One that crosses its range in a few steps is a flag, a setpoint or noise at rest: its next move may have any size.
    """
    seen, span = screen.counts[SEEN], column[HIGH] - column[LOW]
    if seen < FEWEST_STEPS or not 0.0 < 4.0 * column[STEP] <= span:
        return np.inf
    untried = 1.0  # full drive moves a plant faster than the gentle actions of a log did
    for action in screen.actions:
        if action[SPAN]:
            untried = max(untried, action[SPAN] / max(action[HIGH] - action[LOW], 0.01 * action[SPAN]))
    reach = max(JUMP * column[STEP] * untried * math.sqrt(max(1.0, 500 / seen)), 0.25 * span, column[LEEWAY])
    return reach if is_restless(screen, column) else max(reach, size_of(column))


@inline_kernel
def absurdity(screen: Screen, column: Array) -> float:
    """The factor beyond which a size is absurd, or 0 if none is. An angle may have made any number of turns."""
    return ABSURD if screen.counts[SEEN] >= FEWEST_STEPS and not column[LEEWAY] else 0.0


@inline_kernel
def is_absurd(value: float, size: float, factor: float) -> bool:
    """A column of zeros has no size, and one of rounding errors has none to go by."""
    return factor > 0.0 and size > 0.0 and abs(value) > factor * max(size, 1.0)


@kernel
def is_impossible(
    screen: Screen, j: int, value: float, last: float, stage: int, lasting: bool, stuck: bool
) -> bool:
    """Is this value of column j broken, after the sound value `last`?

    `lasting` says that readings have been broken for longer than a burst, and `stuck` that this one repeats.
    """
    column = screen.columns[j]
    low, high, usual = column[LOW], column[HIGH], usual_step(column)
    signed = low <= usual and high >= -usual
    if stage != NOTHING:
        low, high = min(low, last), max(high, last)
    beyond = max(low - value, value - high)
    if beyond <= usual:
        return False
    if is_among(value, SATURATED + MARKERS):
        return True
    size, factor, reach = max(-low, high), absurdity(screen, column), margin(screen, column)
    absurd = is_absurd(value, size, factor)
    if reach == np.inf:
        return absurd and not lasting
    if absurd:
        return True
    if stage == NOTHING or (lasting and not stuck) or beyond <= reach:
        return False
    if stage != STEADY:
        return is_absurd(value, size, LEAP * factor)
    for turn in TURNS:
        if abs(abs(value - last) - turn) <= 2.0 * usual and max(abs(value), abs(last)) <= turn:
            return False
    return not (signed and abs(value) <= abs(last) + usual)  # an impact reverses a speed


@inline_kernel
def report(watch: Array, column: int, value: float) -> None:
    watch[COUNT] += 1
    watch[COLUMN], watch[VALUE] = column, value


@inline_kernel
def restart(watch: Array) -> None:
    for i in range(STAGE, len(watch)):
        watch[i] = 0.0


@inline_kernel
def judge(screen: Screen, watch: Array, reading: Array) -> None:
    """Move a watch on by one reading. It was broken if the watch's RUN is not zero afterwards."""
    stage, lasting, steady = int(watch[STAGE]), watch[RUN] >= PATIENCE, True
    for j in range(len(reading)):
        column, value, last = screen.columns[j], reading[j], watch[LAST + j]
        if abs(value - last) > column[STEP]:
            steady &= abs(value - last) <= usual_step(column)
        if not column[LOW] <= value <= column[HIGH]:
            stuck = j == watch[COLUMN] and value == watch[VALUE]
            if is_impossible(screen, j, value, last, stage, lasting, stuck):
                report(watch, j, value)
                watch[RUN] += 1
                return
    if stage == NOTHING or lasting:
        watch[STAGE] = FIRST
    elif not watch[RUN]:  # a change over several steps says nothing of steadiness
        watch[STAGE] = STEADY if steady else UNSTEADY
    watch[RUN] = 0.0
    for j in range(len(reading)):
        watch[LAST + j] = reading[j]


@inline_kernel
def is_latest(watch: Array, reading: Array) -> bool:
    """Is this the reading that the watch judged last?"""
    if watch[RUN]:
        return reading[min(max(int(watch[COLUMN]), 0), len(reading) - 1)] == watch[VALUE]
    same = watch[STAGE] != NOTHING
    for j in range(len(reading)):
        same &= reading[j] == watch[LAST + j]
    return same


@inline_kernel
def is_false_start(screen: Screen, watch: Array, reading: Array, following: Array) -> bool:
    """Does the next reading cast doubt on an episode's first, which had to be taken for a cold start?"""
    familiar = True
    for j in range(len(reading)):
        column, value = screen.columns[j], reading[j]
        low, high = column[LOW] - usual_step(column), column[HIGH] + usual_step(column)
        if low <= value <= high:
            continue
        familiar, change = False, abs(following[j] - value)
        if low <= following[j] <= high and is_impossible(
            screen, j, value, following[j], STEADY, False, False
        ):
            report(watch, j, value)
            return True
        # Far from all that is known, learning waits until the column moves as a plant's does.
        reach = margin(screen, column)
        if abs(value) > 4.0 * size_of(column) + reach and not 0.0 < change < 0.1 * abs(value) + reach:
            return True
    if familiar:
        watch[STAGE] = STEADY
    return False


@inline_kernel
def is_wild_reward(screen: Screen, reward: float, terminated: bool) -> bool:
    """Prizes and penalties have any size, so an absurd reward is believed if it ends an episode, lasts or recurs."""
    column, counts = screen.columns[-1], screen.counts
    size = size_of(column)
    if abs(reward) <= ABSURD or column[LEEWAY]:
        counts[REWARD_RUN] = 0
        return False
    if is_among(reward, SATURATED) and abs(reward) > JUMP * size:
        return True
    if terminated or not is_absurd(reward, size, absurdity(screen, column)):
        counts[REWARD_RUN] = 0
        return False
    counts[REWARD_TIMES] += counts[REWARD_RUN] == 0
    counts[REWARD_RUN] += 1
    if counts[REWARD_TIMES] < 3 and counts[REWARD_RUN] <= PATIENCE:
        return True
    counts[REWARD_TIMES] = 0
    return False


@inline_kernel
def _include(column: Array, value: float) -> None:
    if not column[LOW] <= value <= column[HIGH]:
        column[LOW], column[HIGH] = min(column[LOW], value), max(column[HIGH], value)


@inline_kernel
def widen(
    screen: Screen, reading: Array, action: Array, reward: float, following: Array, terminated: bool
) -> None:
    """Take a sound step into what the columns have shown."""
    for j in range(len(reading)):
        column, change = screen.columns[j], abs(following[j] - reading[j])
        _include(column, reading[j])
        _include(column, following[j])
        if change > column[STEP]:
            # Large steps must recur to count in full, or one glitch within the range would blind the screen.
            known = screen.counts[SEEN] >= FEWEST_STEPS and is_restless(screen, column)
            column[STEP] = min(change, 1.5 * column[STEP]) if known else change
        column[MOVES] += change > 0.0
    for i in range(len(action)):
        _include(screen.actions[i], action[i])
    if not terminated:
        _include(screen.columns[-1], reward)
    screen.counts[SEEN] += 1
