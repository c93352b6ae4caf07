"""`fewtrial fit`."""

from dataclasses import asdict
from pathlib import Path

import fewtrial as ft
from fewtrial import archive
from fewtrial.cli import columns, flags
from fewtrial.cli.columns import Listed, Logs, Reading
from fewtrial.cli.output import NOT_PASSED, Output, warnings_except
from fewtrial.experiments.agents import make_memory


def fit(
    *logs: Logs,
    state: Listed,
    action: Listed,
    out: Path,
    period: float | None = None,
    track: Listed = (),
    goal: Listed = (),
    disturbance: Listed = (),
    limit: Listed = (),
    smoothness: flags.Smoothness = 1.0,
    discrete: bool = False,
    reward: str | None = None,
    memory: flags.Memory = None,
    effort: float = 10.0,
    seed: int = 0,
    json: flags.Json = False,
    reading: Reading = columns.AS_FOUND,
) -> Output:
    """Learn a controller from logs alone, and save it. The exit status is 3 if its verdict fails.

    Args:
        state: The columns that the controller will observe, such as position,velocity.
        action: The columns that it will set.
        out: Where to save the agent.
        period: Seconds between its actions. The logs may have other rates. The default is chosen from the
            plant's dynamics.
        track: The state columns that are to follow a setpoint. The logs need not hold one.
        goal: The state to reach and hold, such as position=3.1416,velocity=0.
        disturbance: Measured inputs that the controller cannot move.
        limit: For actions and state columns, such as power=0:100,temp=:180. An action's default is its range in
            the logs.
        discrete: The actions take only the whole numbers in the logs, as a relay's 0 and 1.
        reward: A column of rewards, in place of a goal.
        effort: Scales the length of the search for a policy.
        seed: Fixes all randomness.
    """
    files = columns.require_logs(logs)
    flags.require_distinct(out, *logs)
    archive.check_writable(out)
    with warnings_except() as printed:
        agent, report = ft.fit(
            files,
            state=columns.items(state),
            action=columns.items(action),
            period=period,
            track=columns.items(track),
            goal=columns.values("--goal", goal) or None,
            disturbances=columns.items(disturbance),
            limits=columns.ranges("--limit", limit),
            smoothness=smoothness,
            discrete=discrete,
            angles=reading.angles(),
            reward=reward,
            memory=None if memory is None else make_memory(memory),
            effort=effort,
            seed=seed,
            **reading.options(),
        )
        printed += report.verdict.reasons
    agent.save(out)
    observes = ", ".join(each.name for each in agent.signals.observations)
    lines = [*columns.chosen_period(period, agent.signals.period), str(report)]
    return Output(
        {"out": out, "seed": agent.seed, **asdict(report)},
        "\n".join([*lines, "", f"Saved {out}. It observes: {observes}."]),
        0 if report.verdict else NOT_PASSED,
    )
