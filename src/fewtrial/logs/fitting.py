"""`ft.fit`: from logs and a goal to a Planner."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from fewtrial.agents.memory import Memory
from fewtrial.agents.planner.agent import Planner
from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs import actions, diagnosis, preparing, segments
from fewtrial.logs.columns import Columns
from fewtrial.logs.goal import coverage_warning, holding_warning, settled_error
from fewtrial.logs.report import FitReport
from fewtrial.logs.resampling import Steps
from fewtrial.options import one_of, real

STEPS_AHEAD = 10


def fit(
    logs: Any,
    *,
    state: Sequence[str],
    action: str | Sequence[str],
    period: float,
    goal: Mapping[str, float] | None = None,
    limits: Mapping[str, tuple[float, float]] | None = None,
    discrete: bool = False,
    angles: str | Sequence[str] = (),
    time: str | None = "time",
    time_unit: str = "s",
    reward: str | Callable[[Array, Array], Array] | None = None,
    episode: str | None = None,
    failure: str | None = None,
    memory: Memory | None = None,
    effort: float = 10.0,
    seed: int | None = None,
) -> tuple[Planner, FitReport]:
    """Make a Planner from recorded data alone. It observes the `state` columns, in the logs' units.

    Args:
        logs: A CSV file, a data frame or a dict of arrays, or a list of them.
        state, action: Names of columns. An action holds from its row's time until the next row's.
        period: Seconds between the controller's actions. The logs may have other rates.
        goal: The state to reach and hold, by name. Columns that are not named do not matter.
        limits: (low, high) for each action, by name. The default is the range in the logs.
        discrete: The actions take only the whole numbers in the logs, as a relay's 0 and 1.
        angles: The state columns that are angles in radians, wrapped or not.
        time: The column of times, as numbers or ISO timestamps. None if rows are one period apart.
        time_unit: Of a numeric time: "s", "ms", "us" or "ns".
        reward: In place of a goal: a column with the reward for arriving at each row, or a function as
            `Planner` takes it.
        episode: A column whose value changes with each episode. By default "episode", if a log has one.
        failure: A column that is true, or not zero, where the plant has failed.
        memory: `History` or `Reservoir`, where the state is partly hidden or actions are delayed.
        effort: Scales the length of the search for a policy.
    """
    state, action = _names("state", state), _names("action", action)
    turning = [state.index(one_of("angle column", name, state)) for name in _names("angles", angles, 0)]
    period, effort = real("period", period, 1e-6, 1e6), real("effort", effort, 0.01, 1000)
    if (goal is not None and reward is not None) or (goal is None and reward is None and failure is None):
        raise ValueError("Say what to aim for: either a goal or a reward, or else a failure column to avoid")
    target = None if goal is None else _by_name("goal", goal, state, ())
    bounds = _by_name("limits", {} if limits is None else limits, action, (2,))
    if discrete and limits:
        raise ValueError("Discrete actions take the values in the logs, so they have no limits")
    reward_column = None if callable(reward) else reward
    columns = Columns(state, action, time, reward_column, episode, failure, time_unit)
    _names("The columns", [name for name, _ in columns.wanted()])

    tally = segments.Tally()
    # A memory looks at successive readings, so it must learn from ones that do not overlap.
    smoothing = 0.0 if discrete else 0.5 if memory else np.inf
    rows, steps = preparing.load(logs, columns, period, turning, smoothing, tally)
    applied = steps.logged[:, len(state) :]
    space = actions.discrete(applied, action) if discrete else actions.continuous(applied, bounds)
    steps = preparing.unmixed(steps, tally) if discrete else steps
    steps = preparing.clean(steps, turning, action, tally)
    cautions = list(dict.fromkeys(tally.warnings))
    cautions += [] if discrete else actions.switch_warnings(applied, action)
    agent = Planner(
        gym.spaces.Box(-np.inf, np.inf, (len(state),), np.float64),
        space,
        goal=None if target is None else target.tolist(),
        reward=reward if callable(reward) else None,
        memory=memory,
        angles=turning,
        seed=seed,
    )
    agent.signals = agent.signals.labelled(state, action).at_period(period)
    _teach(agent, steps if reward_column else steps._replace(reward=np.ones(len(steps.reward))))
    cautions += diagnosis.check_effects(agent, action)
    agent.improve(effort)

    verdict: dict[str, Any] = {}
    if target is not None:
        error = settled_error(agent, target)
        outside = coverage_warning(steps, turning, state, target)
        missed = holding_warning(steps, turning, state, error)
        cautions += filter(None, (outside, missed))
        errors = {name: float(each) for name, each in zip(state, error, strict=True) if not np.isnan(each)}
        verdict = {"goal_covered": not outside, "goal_held": not missed, "goal_error": errors}
    for caution in cautions:
        warnings.warn(caution, stacklevel=2)
    return agent, FitReport(
        rows=rows,
        rows_used=int(steps.rows.sum()),
        rows_left_out=dict(+tally.left_out),
        breaks=dict(+tally.breaks),
        steps=len(steps.state),
        period=period,
        model_error=_model_error(agent, state),
        warnings=cautions,
        **verdict,
    )


def _names(role: str, names: str | Sequence[str], fewest: int = 1) -> list[str]:
    listed = [names] if isinstance(names, str) else list(names)
    if len(listed) < fewest or not all(isinstance(name, str) and name.strip() for name in listed):
        raise ValueError(f"{role} must be names of columns, not {names!r}")
    for i, name in enumerate(listed):
        if name in listed[:i]:
            raise ValueError(f"The column {name!r} is named twice")
    return listed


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
        values[names.index(one_of(f"{role} column", name, names))] = value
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
