"""One episode in progress: what is remembered of it, and the watch that screens its readings."""

from typing import NamedTuple

from fewtrial.kernels.compiler.jit import Array, inline_kernel
from fewtrial.kernels.screen import (
    FIRST,
    JUDGED,
    LAST,
    PATIENCE,
    RUN,
    STAGE,
    UNSETTLED,
    Screen,
    is_false_start,
    is_latest,
    is_wild_reward,
    judge,
    report,
    restart,
)


class Context(NamedTuple):
    """One episode in progress, and the buffers through which Python hands values to the kernels."""

    # [is an action pending?, its observation, that action, the screen's watch, the memory's past, the tape]
    trail: Array
    observation: Array
    action: Array
    features: Array
    screen: Screen
    tape_start: int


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
