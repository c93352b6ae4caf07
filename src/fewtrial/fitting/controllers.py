"""`ft.fit`: from logs and an aim to a Planner."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from fewtrial.agents.memory import Memory
from fewtrial.agents.planner.agent import Planner
from fewtrial.fitting import actions, diagnosis, identifying, thinning
from fewtrial.fitting.report import FitReport
from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.columns import Columns, Name, Names
from fewtrial.logs.record import Record, read
from fewtrial.logs.sampling.resampling import Steps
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
    limits: Mapping[str, tuple[float | None, float | None]] | None = None,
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
    period, effort = (
        period if period is None else real("period", period, 1e-6, 1e6),
        real("effort", effort, 0.01, 1000),
    )
    tracked = [
        measured.index(one_of("column to track", str(name), measured)) for name in np.ravel(track).tolist()
    ]
    if (reward is not None) == (goal is not None or bool(tracked)) and (
        reward is not None or failure is None
    ):
        raise ValueError(
            "Say what to aim for: columns to track, a goal or a reward, or else a failure column to avoid"
        )
    if len(set(tracked)) < len(tracked):
        raise ValueError(f"track names a column twice: {track!r}")
    target = None if goal is None else _by_name("goal", goal, measured, ())
    bounds = _by_name("limits", {} if limits is None else limits, measured + driven, (2,))
    if discrete and not np.isnan(bounds[len(measured) :]).all():
        raise ValueError("Discrete actions take the values in the logs, so they have no limits")

    record = identifying.sampled(
        read(logs, columns, period),
        period,
        identifying.FOR_CONTROL,
        0.0 if discrete else identifying.SMOOTHING,
    )
    steps, tally = record.steps, record.tally
    applied = steps.logged[:, size:]
    agent = Planner(
        gym.spaces.Box(-np.inf, np.inf, (size + len(tracked),), np.float64),
        actions.discrete(applied, driven)
        if discrete
        else actions.continuous(record.action_range, bounds[len(measured) :]),
        goal=None if target is None else [*target, *[None] * (size + len(tracked) - len(target))],
        track={j: size + k for k, j in enumerate(tracked)},
        reward=reward if callable(reward) else None,
        limits={
            j: tuple(np.where(np.isnan(pair), None, pair))
            for j, pair in enumerate(bounds[: len(measured)])
            if not np.isnan(pair).all()
        },  # type: ignore[call-overload]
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
    errors = [] if model.evidence is None else model.by_column(model.evidence.by_step[0]).T.tolist()
    aimed = target is not None or bool(tracked)
    return agent, FitReport(
        rows=record.rows,
        rows_used=int(steps.rows.sum()),
        rows_left_out=dict(+tally.left_out),
        breaks=dict(+tally.breaks),
        steps=len(steps.state),
        period=record.signals.period or 1.0,
        limits=dict(zip(driven, np.c_[agent.actions.low, agent.actions.high].tolist(), strict=True)),
        equations=model.equations(),
        model_error=dict(zip(measured, errors, strict=False)),
        warnings=cautions,
        verdict=verdict,
        goal_covered=verdict.covered if aimed else None,
        goal_held=verdict.ok if aimed else None,
        goal_error={measured[j]: error for j, error in enumerate(verdict.errors) if error is not None}
        if aimed
        else None,
    )


def _signals(record: Record, tracked: list[int]) -> Signals:
    observed = record.signals.observations
    setpoints = tuple(Signal(f"{observed[j].name} setpoint", observed[j].unit) for j in tracked)
    return replace(record.signals, observations=observed + setpoints)


def _by_name(role: str, given: Mapping[str, Any], names: list[str], shape: tuple[int, ...]) -> Array:
    """One value, or one pair, for each of `names`; NaN where none is given."""
    if not isinstance(given, Mapping) or (not given and not shape):
        raise TypeError(f"{role} must be a dict by column name, such as {{{names[0]!r}: ...}}, not {given!r}")
    values = np.full((len(names), *shape), np.nan)
    for name, value in given.items():
        open_ended = [
            np.nan if shape and each in (None, np.inf, -np.inf) else each for each in np.ravel(value).tolist()
        ]
        numbers = [
            each if each is np.nan and shape else real(f"The {role} of {name!r}", each, -1e30, 1e30)
            for each in open_ended
        ]
        if np.shape(value) != shape or (shape and numbers[0] >= numbers[1]):
            raise ValueError(
                f"The {role} of {name!r} must be {'low, then high' if shape else 'one number'}, not {value!r}"
            )
        values[names.index(one_of(f"{role} column", str(name), names))] = np.reshape(numbers, shape)
    return values


def _teach(agent: Planner, steps: Steps, tracked: list[int], rewarded: bool) -> None:
    """A log has no setpoints, so each tracked column stands in for its own."""
    before, after = (np.hstack([each, each[:, tracked]]) for each in (steps.state, steps.following))
    # The Planner takes an episode's first step for a likely start, so only a memory needs one at each break.
    ends = np.diff(steps.position) > 1 if agent.memory else steps.begins_episode[1:]
    rewards = steps.reward if rewarded else np.ones(len(before))
    agent.add_experience(before, steps.action, rewards, after, steps.failed, np.r_[ends, True])
