"""`fewtrial fit`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import fewtrial as ft
from fewtrial import archive
from fewtrial.cli import flags
from fewtrial.cli.output import Output
from fewtrial.experiments.agents import make_memory, split_commas

Listed = Annotated[Sequence[str], Parameter(show_default=False, json_list=False)]


def fit(
    *logs: Path,
    state: Listed,
    action: Listed,
    period: float,
    out: Path,
    goal: Listed = (),
    limit: Listed = (),
    discrete: bool = False,
    angle: Listed = (),
    time: str = "time",
    time_unit: str | None = None,
    time_format: str | None = None,
    decimal: str | None = None,
    header: Listed = (),
    reward: str | None = None,
    episode: str | None = None,
    failure: str | None = None,
    memory: flags.Memory = None,
    effort: float = 10.0,
    seed: int = 0,
    json: flags.Json = False,
) -> Output:
    """Learn a controller from logs alone, and save it.

    Args:
        logs: Text files such as CSV, compressed or not; workbooks; or Parquet files.
        state: The columns that the controller will observe, such as position,velocity.
        action: The columns that it will set.
        period: Seconds between its actions. The logs may have other rates.
        out: Where to save the agent.
        goal: The state to reach and hold, such as position=3.1416,velocity=0.
        limit: The range of each action, such as torque=-1:1. The default is the range in the logs.
        discrete: The actions take only the whole numbers in the logs, as a relay's 0 and 1.
        angle: The state columns that are angles, in their header's unit or else in radians. Give a whole
            turn for other units, such as shaft=4096.
        time: The column of times. Give "" if there is none and rows are one period apart.
        time_unit: Of a numeric time: such as ms or min. The default is the header's, or else seconds.
        time_format: For dates that could be read in two ways, such as "%d/%m/%Y %H:%M:%S".
        decimal: The decimal mark, "." or ",", for numbers that could be read in two ways.
        header: Names for all the columns of files that have no header. Without it they are 1, 2, 3 and so on.
        reward: A column of rewards, in place of a goal.
        episode: A column whose value changes with each episode. The default is episode, if a log has one.
        failure: A column that is true, or not zero, where the plant has failed.
        effort: Scales the length of the search for a policy.
        seed: Fixes all randomness.
    """
    if not logs:
        raise ValueError("Name at least one log file")
    flags.require_distinct(out, *logs)
    archive.check_writable(out)
    agent, report = ft.fit(
        list(logs),
        state=_items(state),
        action=_items(action),
        period=period,
        goal={name: value for name, (value,) in _assignments("--goal", goal, "VALUE").items()} or None,
        limits={
            name: (low, high) for name, (low, high) in _assignments("--limit", limit, "LOW:HIGH").items()
        },
        discrete=discrete,
        angles=_turns(angle),
        time=time or None,
        time_unit=time_unit,
        time_format=time_format,
        decimal=decimal,
        header=_items(header),
        reward=reward,
        episode=episode,
        failure=failure,
        memory=None if memory is None else make_memory(memory),
        effort=effort,
        seed=seed,
    )
    agent.save(out)
    return Output({"out": out, "seed": agent.seed, **asdict(report)}, f"{report}\nSaved {out}.")


def _items(texts: Sequence[str]) -> list[str]:
    return [item.strip() for text in texts for item in split_commas(text) if item.strip()]


def _turns(texts: Sequence[str]) -> dict[str, float | None]:
    """`a,b=360` as {"a": None, "b": 360}."""
    given = _assignments("--angle", [item for item in _items(texts) if "=" in item], "TURN")
    return {item: None for item in _items(texts) if "=" not in item} | {
        name: turn for name, (turn,) in given.items()
    }


def _assignments(flag: str, texts: Sequence[str], form: str) -> dict[str, list[float]]:
    """`a=1:2,b=3:4` as {"a": [1, 2], "b": [3, 4]}, for the form LOW:HIGH."""
    values = {}
    for item in _items(texts):
        name, _, text = item.rpartition("=")
        try:
            numbers = [float(part) for part in text.split(":")]
        except ValueError:
            numbers = []
        if not name or len(numbers) != form.count(":") + 1:
            raise ValueError(f"{flag} takes NAME={form}, with numbers, not {item!r}")
        if name.strip() in values:
            raise ValueError(f"{flag} names {name.strip()!r} twice")
        values[name.strip()] = numbers
    return values
