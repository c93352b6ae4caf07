"""Finding wild readings in hindsight, among recorded steps and those that came before any scale was known."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fewtrial.agents.screening import clear
from fewtrial.kernels import screen as rules
from fewtrial.kernels.compiler.jit import Array, bind
from fewtrial.kernels.context import watch_of
from fewtrial.kernels.journal import A_GAP, A_STEP, DUE, EARLY, OPEN
from fewtrial.kernels.screen import HIGH, LEEWAY, LOW, MOVES, SEEN, STEP, Screen

if TYPE_CHECKING:
    from fewtrial.agents.base import Agent

_SOUND_SHARE = 0.7  # of a column's values, at least
_GAP = 5.0  # between the distances of those and of outlying ones from the median


class Steps(NamedTuple):
    """Transitions, one to a row, in the user's units."""

    observations: Array
    actions: Array
    rewards: Array
    following: Array
    terminated: Array

    def values(self) -> Array:
        """(before and after the step, steps, columns). The last column is the reward, unless it ends an episode."""
        rewards = np.where(self.terminated, 0.0, self.rewards)[:, None]
        return np.array(
            [np.concatenate([each, rewards], axis=1) for each in (self.observations, self.following)]
        )


def review(agent: "Agent") -> bool:
    """If the agent's early steps hold a wild value, have it learn them anew without. Returns whether they did."""
    rows, size = agent.journal.early[: agent.journal.counts[EARLY]].copy(), agent.observations.size
    steps = Steps(
        rows[:, -2 * size : -size], rows[:, 3 : -2 * size], rows[:, 2], rows[:, -size:], rows[:, 1] > 0
    )
    values, preceded_by = steps.values(), rows[:, 0]
    if not _outlying(values).any():
        return False
    screen = copy.deepcopy(agent.screen)
    clear(screen)
    wild = survey(screen, steps)
    if not wild.any():
        return False
    sound = ~np.max(wild, axis=(0, 2))
    preceded_by[1:][~sound[:-1] & (preceded_by[1:] == A_STEP)] = A_GAP
    _learn_anew(agent, steps, sound, preceded_by)
    wild[0, 1:] &= values[0, 1:] != values[1, :-1]  # a reading ends one step and begins the next
    wild[0, :, -1] = False
    for row, side in np.argwhere(np.max(wild, axis=2).T):
        column = int(wild[side, row].argmax())
        rules.report(watch_of(agent.kernel_arguments[0]), column, values[side, row, column])
    return True


def _learn_anew(agent: "Agent", steps: Steps, sound: Array, preceded_by: Array) -> None:
    """Replay the sound steps. The journal goes on telling what really happened."""
    journal, (context, *_, following, _) = copy.deepcopy(agent.journal), agent.kernel_arguments
    watch = watch_of(context)
    watched, latest = watch.copy(), following.copy()
    agent._unlearn()
    agent.journal.counts[:], agent.journal.episodes[:] = 0, 0
    try:
        for n in np.flatnonzero(sound):
            context.observation[:], context.action[:] = steps.observations[n], steps.actions[n]
            following[:] = steps.following[n]
            if preceded_by[n] != A_STEP:
                agent._begin_episode()
            if preceded_by[n] == A_GAP:
                watch[rules.STAGE], watch[rules.LAST :] = rules.FIRST, context.observation
                watch[rules.UNSETTLED] = agent.layout.lags
            agent._observe(float(steps.rewards[n]), bool(steps.terminated[n]), False)
            agent.attend()
        if not (journal.counts[OPEN] and sound[-1]):
            agent._begin_episode()
    finally:
        agent.journal.counts[:DUE], agent.journal.episodes[:] = journal.counts[:DUE], journal.episodes
        watch[rules.STAGE :], following[:] = watched[rules.STAGE :], latest


def survey(screen: Screen, steps: Steps) -> Array:
    """Take recorded steps into what the columns have shown, but for wild values. Returns where those are."""
    values = steps.values()
    wild = _outlying(values)
    suspect = np.max(wild, axis=(0, 2))
    _widen(screen, values[:, ~suspect], steps.actions[~suspect])
    for row, side, j in np.argwhere(wild.transpose(1, 0, 2)).tolist():
        value, other = values[side, row, j], values[1 - side, row, j]
        if not side and row and value == values[1, row - 1, j]:
            wild[0, row, j] = wild[1, row - 1, j]
        elif wild[1 - side, row, j]:
            # With no sound neighbour, the nearest known value stands in. An episode may begin anywhere, though.
            nearest, stage = (
                np.clip(other, *screen.columns[j, [LOW, HIGH]]),
                rules.STEADY if side else rules.FIRST,
            )
            wild[side, row, j] = _is_wild(screen, j, value, nearest, stage)
        else:
            wild[side, row, j] = _is_wild(screen, j, value, other, rules.STEADY)
    cleared = suspect & ~np.max(wild, axis=(0, 2))
    _widen(screen, values[:, cleared], steps.actions[cleared])
    return wild


def _is_wild(screen: Screen, j: int, value: float, neighbour: float, stage: int) -> bool:
    column = screen.columns[j]
    if j == len(screen.columns) - 1:
        return not column[LEEWAY] and rules.is_absurd(value, rules.size_of(column), rules.ABSURD)
    return judgement(screen)(j, float(value), float(neighbour), stage, False, False)


def judgement(screen: Screen) -> Callable[..., bool]:
    return bind(rules.is_impossible, screen, rest=(0, 0.0, 0.0, 0, False, False))


def _outlying(values: Array) -> Array:
    """Which values (2, steps, columns) lie beyond a wide gap, for no longer than a burst, and are then left again."""
    if not values.size:
        return values > 0
    distances = np.abs(values - np.sort(values[1], axis=0)[values.shape[1] // 2])
    ordered = np.sort(distances.reshape(-1, values.shape[2]), axis=0)[
        int(_SOUND_SHARE * 2 * values.shape[1]) :
    ]
    edge = np.where(ordered[1:] > _GAP * ordered[:-1], ordered[:-1], np.inf).min(axis=0, initial=np.inf)
    outlying = distances > edge
    for j in np.flatnonzero(outlying.any(axis=(0, 1))):
        runs = np.flatnonzero(np.diff(np.r_[0, outlying[:, :, j].any(axis=0), 0])).reshape(-1, 2)
        for start, end in runs:
            if end - start > rules.PATIENCE + 1 or (end == values.shape[1] and outlying[1, -1, j]):
                outlying[:, start:end, j] &= np.isin(values[:, start:end, j], rules.SATURATED + rules.MARKERS)
    return outlying


def _widen(screen: Screen, values: Array, actions: Array) -> None:
    columns, changes = screen.columns, np.abs(values[1] - values[0])
    for table, rows in ((columns, values.reshape(-1, len(columns))), (screen.actions, actions)):
        table[:, LOW] = np.minimum(table[:, LOW], rows.min(axis=0, initial=np.inf))
        table[:, HIGH] = np.maximum(table[:, HIGH], rows.max(axis=0, initial=-np.inf))
    columns[:, STEP] = np.maximum(columns[:, STEP], changes.max(axis=0, initial=0))
    columns[:, MOVES] += np.count_nonzero(changes, axis=0)
    screen.counts[SEEN] += len(actions)
