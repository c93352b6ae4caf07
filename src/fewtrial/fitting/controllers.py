"""`ft.fit`: from logs and an aim to a Planner."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from fewtrial.agents.memory import Memory
from fewtrial.agents.planner.agent import Planner
from fewtrial.agents.planner.aim import Limit, checked_limit
from fewtrial.fitting import actions, diagnosis, identifying, thinning
from fewtrial.fitting.report import FitReport, held_out_errors
from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.columns import Columns, Name, Names
from fewtrial.logs.record import Record, read
from fewtrial.logs.sampling.resampling import Steps
from fewtrial.logs.sampling.smoothing import SMOOTHING
from fewtrial.options import one_of, real
from fewtrial.signals import Signal, Signals

_TAUGHT = 100_000  # steps that pass through the agent, which keeps fewer still


def fit(
    logs: Any,
    *,
    state: Names,
    action: Names,
    period: float | None = None,
    track: Names = (),
    goal: Mapping[str, float] | None = None,
    disturbances: Names = (),
    limits: Mapping[str, Limit] | None = None,
    smoothness: float = 1.0,
    discrete: bool = False,
    angles: Names | Mapping[str, float | None] = (),
    time: Name | None = "time",
    time_unit: str | None = None,
    time_format: str | None = None,
    decimal: str | None = None,
    header: Names = (),
    reward: Name | Callable[[Array, Array], Array] | None = None,
    episode: Name | None = None,
    failure: Name | None = None,
    memory: Memory | None = None,
    effort: float = 10.0,
    seed: int | None = None,
) -> tuple[Planner, FitReport]:
    """Make a Planner from recorded data alone, in the first log's units.

    It observes the `state` columns, then the `disturbances`, and then a setpoint for each column of `track`.

    Args:
        logs: A file (text, a workbook or Parquet), a data frame or a dict of arrays, or a list of them.
        state, action: Names of columns, or their numbers from 1 if there is no header. An action holds from
            its row's time until the next row's.
        period: Seconds between the controller's actions. The logs may have other rates. The default is chosen
            from the plant's dynamics.
        track: The state columns that are to follow a setpoint. The logs need not hold one.
        goal: The state to reach and hold, by name. Columns that are not named do not matter.
        disturbances: Measured inputs that the controller cannot move. It answers them before they show.
        limits: (low, high) for actions and for state columns, by name, with None for an open end. An action's
            default is its range in the logs.
        smoothness: How much the actuator's travel counts against the error. More is calmer.
        discrete: The actions take only the whole numbers in the logs, as a relay's 0 and 1.
        angles: The state columns that are angles, wrapped or not, in their header's unit or else in radians.
            A dict gives a whole turn for each, such as 360, or an encoder's 4096.
        time: The column of times, as numbers, dates or times of day. None if rows are one period apart.
        time_unit: Of a numeric time: such as "ms" or "min". The default is the header's, or else seconds.
        time_format: For dates that could be read in two ways, such as "%d/%m/%Y %H:%M:%S".
        decimal: The decimal mark, "." or ",", for numbers that could be read in two ways.
        header: Names for all the columns, in order, of files that have no header.
        reward: In place of a goal: a column with the reward for arriving at each row, or a function as
            `Planner` takes it.
        episode: A column whose value changes with each episode. By default "episode", if a log has one.
        failure: A column that is true, or not zero, where the plant has failed.
        memory: `History` or `Reservoir`, in place of the lags that the model would find by itself.
        effort: Scales the length of the search for a policy.
    """
    columns = Columns.checked(
        state,
        action,
        disturbances=disturbances,
        angles=angles,
        time=time,
        reward=None if callable(reward) else reward,
        episode=episode,
        failure=failure,
        time_unit=time_unit,
        time_format=time_format,
        decimal=decimal,
        header=header,
    )
    measured, driven, size = list(columns.state), list(columns.action), len(columns.observed)
    period = period if period is None else real("period", period, 1e-6, 1e6)
    effort, smoothness = real("effort", effort, 0.01, 1000), real("smoothness", smoothness, 0, 100)
    tracked, targets = _tracked(track, measured), {} if goal is None else _goal(goal, measured)
    aimed, bounds = bool(tracked or targets), ranges_by_name("limits", limits, measured + driven)
    if aimed and reward is not None:
        raise ValueError(f"Give {'columns to track' if tracked else 'a goal'} or a reward, not both")
    if not aimed and reward is None and failure is None:
        raise ValueError(
            "Say what to aim for: columns to track, a goal or a reward, or else a failure column to avoid"
        )
    if discrete and set(bounds) & set(driven):
        raise ValueError("Discrete actions take the values in the logs, so they have no limits")

    smoothing = 0.0 if discrete else SMOOTHING
    record = identifying.sampled(read(logs, columns, period), period, identifying.FOR_CONTROL, smoothing)
    steps, tally = record.steps, record.tally
    applied, width = steps.logged_action, size + len(tracked)
    agent = Planner(
        gym.spaces.Box(-np.inf, np.inf, (width,), np.float64),
        actions.discrete(applied, driven)
        if discrete
        else actions.continuous(record.action_range, driven, bounds),
        goal=[targets.get(j) for j in range(width)] if targets else None,
        track={j: size + k for k, j in enumerate(tracked)},
        reward=reward if callable(reward) else None,
        limits={j: bounds[name] for j, name in enumerate(measured) if name in bounds},
        disturbances=range(len(measured), size),
        smoothness=smoothness,
        memory=memory,
        angles=record.signals.turns,
        signals=_signals(record, tracked),
        seed=seed,
    )
    tally.warnings += [] if discrete else actions.switch_warnings(applied, driven)
    steps = identifying.usable(record, thinning.unmixed(steps, tally) if discrete else steps, agent.codes)
    model = identifying.modelled(agent.signals, agent.codes, steps, np.random.default_rng(agent.seed))
    cautions = list(dict.fromkeys(tally.warnings + diagnosis.check_effects(model)))
    _teach(agent, steps.take(thinning.varied_steps(steps, _TAUGHT)), tracked, bool(columns.reward))
    agent.improve(effort, model)

    verdict = agent.verdict()
    cautions += verdict.reasons
    for caution in cautions:
        warnings.warn(caution, stacklevel=2)
    distances = {measured[j]: error for j, error in enumerate(verdict.errors) if error is not None}
    return agent, FitReport(
        rows=record.rows,
        rows_used=int(steps.rows.sum()),
        rows_left_out=dict(+tally.left_out),
        breaks=dict(+tally.breaks),
        steps=len(steps.state),
        period=record.signals.period or 1.0,
        limits=dict(zip(driven, np.c_[agent.actions.low, agent.actions.high].tolist(), strict=True)),
        equations=model.equations(),
        model_error=held_out_errors(model),
        warnings=cautions,
        verdict=verdict,
        goal_covered=verdict.covered if aimed else None,
        goal_held=verdict.ok if aimed else None,
        goal_error=distances if aimed else None,
    )


def _signals(record: Record, tracked: list[int]) -> Signals:
    observed = record.signals.observations
    setpoints = tuple(Signal(f"{observed[j].name} setpoint", observed[j].unit) for j in tracked)
    return replace(record.signals, observations=observed + setpoints)


def _tracked(track: Names | None, measured: list[str]) -> list[int]:
    if isinstance(track, Mapping):
        raise TypeError(
            f"track takes names of state columns, whose setpoints the logs need not hold: {track!r}"
        )
    names = [] if track is None else [str(name) for name in np.ravel(track)]
    if len(set(names)) < len(names):
        raise ValueError(f"track names a column twice: {track!r}")
    return [measured.index(one_of("column to track", name, measured)) for name in names]


def _goal(goal: Mapping[str, float], measured: list[str]) -> dict[int, float]:
    return {
        measured.index(name): real(f"The goal of {name!r}", value, -1e30, 1e30)
        for name, value in _by_name("goal", goal, measured).items()
    }


def ranges_by_name(option: str, limits: Mapping[str, Limit] | None, names: list[str]) -> dict[str, Limit]:
    given = _by_name(option, {} if limits is None else limits, names)
    return {name: checked_limit(repr(name), pair) for name, pair in given.items()}


def _by_name(option: str, given: Any, names: list[str]) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise TypeError(
            f"{option} must be a dict by column name, such as {{{names[0]!r}: ...}}, not {given!r}"
        )
    return {one_of(f"{option} column", str(name), names): value for name, value in given.items()}


def _teach(agent: Planner, steps: Steps, tracked: list[int], rewarded: bool) -> None:
    """A log has no setpoints, so each tracked column stands in for its own."""
    before, after = (np.hstack([each, each[:, tracked]]) for each in (steps.state, steps.following))
    # The Planner takes an episode's first step for a likely start, so only a memory needs one at each break.
    ends = np.diff(steps.position) > 1 if agent.memory else steps.begins_episode[1:]
    rewards = steps.reward if rewarded else np.ones(len(before))
    agent.add_experience(before, steps.action, rewards, after, steps.failed, np.r_[ends, True])
