"""`ft.fit`: from logs and a goal to a Planner."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from fewtrial.agents.memory import Memory
from fewtrial.agents.planner.agent import Planner
from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs import actions, diagnosis, thinning
from fewtrial.logs.columns import Columns, Name, Names
from fewtrial.logs.goal import coverage_warning, holding_warning, settled_error
from fewtrial.logs.record import load
from fewtrial.logs.report import FitReport
from fewtrial.logs.sampling.resampling import Steps
from fewtrial.options import one_of, real

STEPS_AHEAD = 10


def fit(
    logs: Any,
    *,
    state: Names,
    action: Names,
    period: float,
    goal: Mapping[str, float] | None = None,
    limits: Mapping[str, tuple[float, float]] | None = None,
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
    """Make a Planner from recorded data alone. It observes the `state` columns, in the first log's units.

    Args:
        logs: A file (text, a workbook or Parquet), a data frame or a dict of arrays, or a list of them.
        state, action: Names of columns, or their numbers from 1 if there is no header. An action holds from
            its row's time until the next row's.
        period: Seconds between the controller's actions. The logs may have other rates.
        goal: The state to reach and hold, by name. Columns that are not named do not matter.
        limits: (low, high) for each action, by name. The default is the range in the logs.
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
        memory: `History` or `Reservoir`, where the state is partly hidden or actions are delayed.
        effort: Scales the length of the search for a policy.
    """
    columns = Columns.checked(
        state,
        action,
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
    measured, driven = list(columns.state), list(columns.action)
    period, effort = real("period", period, 1e-6, 1e6), real("effort", effort, 0.01, 1000)
    if (goal is not None and reward is not None) or (goal is None and reward is None and failure is None):
        raise ValueError("Say what to aim for: either a goal or a reward, or else a failure column to avoid")
    target = None if goal is None else _by_name("goal", goal, measured, ())
    bounds = _by_name("limits", {} if limits is None else limits, driven, (2,))
    if discrete and limits:
        raise ValueError("Discrete actions take the values in the logs, so they have no limits")

    # A memory looks at successive readings, so it must learn from ones that do not overlap.
    record = load(logs, columns, period, smoothing=0.0 if discrete else 0.5 if memory else np.inf)
    tally, turning = record.tally, record.signals.turns
    steps = thinning.moving(record.steps, turning, tally)
    applied = steps.logged[:, len(measured) :]
    space = actions.discrete(applied, driven) if discrete else actions.continuous(record.action_range, bounds)
    steps = thinning.unmixed(steps, tally) if discrete else steps
    tally.warnings += diagnosis.check_excitation(steps, turning, driven)
    steps = thinning.for_planner(steps, turning, tally)
    cautions = list(dict.fromkeys(tally.warnings))
    cautions += [] if discrete else actions.switch_warnings(applied, driven)
    agent = Planner(
        gym.spaces.Box(-np.inf, np.inf, (len(measured),), np.float64),
        space,
        goal=None if target is None else target.tolist(),
        reward=reward if callable(reward) else None,
        memory=memory,
        angles=turning,
        seed=seed,
    )
    agent.signals = record.signals
    _teach(agent, steps if columns.reward else steps._replace(reward=np.ones(len(steps.reward))))
    cautions += diagnosis.check_effects(agent, driven)
    agent.improve(effort)

    verdict: dict[str, Any] = {}
    if target is not None:
        error = settled_error(agent, target)
        outside = coverage_warning(steps, turning, measured, target)
        missed = holding_warning(steps, turning, measured, error)
        cautions += filter(None, (outside, missed))
        errors = {name: float(each) for name, each in zip(measured, error, strict=True) if not np.isnan(each)}
        verdict = {"goal_covered": not outside, "goal_held": not missed, "goal_error": errors}
    for caution in cautions:
        warnings.warn(caution, stacklevel=2)
    return agent, FitReport(
        rows=record.rows,
        rows_used=int(steps.rows.sum()),
        rows_left_out=dict(+tally.left_out),
        breaks=dict(+tally.breaks),
        steps=len(steps.state),
        period=period,
        limits=dict(zip(driven, np.c_[agent.actions.low, agent.actions.high].tolist(), strict=True)),
        model_error=_model_error(agent, measured),
        warnings=cautions,
        **verdict,
    )


def _by_name(role: str, given: Mapping[str, Any], names: list[str], shape: tuple[int, ...]) -> Array:
    """One value, or one pair, for each of `names`; NaN where none is given."""
    if not isinstance(given, Mapping) or (not given and not shape):
        raise TypeError(f"{role} must be a dict by column name, such as {{{names[0]!r}: ...}}, not {given!r}")
    values = np.full((len(names), *shape), np.nan)
    for name, value in given.items():
        numbers = [real(f"The {role} of {name!r}", each, -1e30, 1e30) for each in np.ravel(value).tolist()]
        if np.shape(value) != shape or (shape and numbers[0] >= numbers[1]):
            raise ValueError(
                f"The {role} of {name!r} must be {'low, then high' if shape else 'one number'}, not {value!r}"
            )
        values[names.index(one_of(f"{role} column", str(name), names))] = value
    return values


def _teach(agent: Planner, steps: Steps) -> None:
    # The Planner takes an episode's first step for a likely start, so only a memory needs one at each break.
    ends = np.diff(steps.position) > 1 if agent.memory else steps.begins_episode[1:]
    agent.add_experience(
        steps.state, steps.action, steps.reward, steps.following, steps.failed, np.r_[ends, True]
    )


def _model_error(agent: Planner, names: list[str]) -> dict[str, list[float]]:
    for ahead in (STEPS_AHEAD, 3, 1):
        try:
            return dict(zip(names, agent.model_error(ahead).median.T.tolist(), strict=True))
        except ValueError:  # no held-out stretch is that long
            continue
    return {}
