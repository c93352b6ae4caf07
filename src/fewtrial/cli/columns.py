"""Flags that name columns: lists, values and limits by name, and how to read them from logs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from fewtrial.experiments.agents import split_commas

Listed = Annotated[Sequence[str], Parameter(show_default=False, json_list=False)]
Logs = Annotated[
    Path, Parameter(help="Text files such as CSV, compressed or not; workbooks; or Parquet files.")
]


@Parameter(name="*", group="Reading the logs")
@dataclass(frozen=True, kw_only=True)
class Reading:
    """What `identify` and `fit` share.

    Args:
        angle: The state columns that are angles, in their header's unit or else in radians. Give a whole
            turn for other units, such as shaft=4096.
        time: The column of times. Give "" if there is none and rows are one period apart.
        time_unit: Of a numeric time: such as ms or min. The default is the header's, or else seconds.
        time_format: For dates that could be read in two ways, such as "%d/%m/%Y %H:%M:%S".
        decimal: The decimal mark, "." or ",", for numbers that could be read in two ways.
        header: Names for all the columns of files that have no header. Without it they are 1, 2, 3 and so on.
        episode: A column whose value changes with each episode. The default is episode, if a log has one.
        failure: A column that is true, or not zero, where the plant has failed.
    """

    angle: Listed = ()
    time: str = "time"
    time_unit: str | None = None
    time_format: str | None = None
    decimal: str | None = None
    header: Listed = ()
    episode: str | None = None
    failure: str | None = None

    def options(self) -> dict[str, Any]:
        """As `ft.identify`, `ft.fit` and `Model.score` take them. A model knows its angles, so those are apart."""
        given = vars(self) | {"time": self.time or None, "header": items(self.header)}
        return {name: value for name, value in given.items() if name != "angle"}

    def angles(self) -> dict[str, float | None]:
        """`a,b=360` as {"a": None, "b": 360}."""
        named = items(self.angle)
        turns = values("--angle", [item for item in named if "=" in item], "TURN")
        return {item: None for item in named if "=" not in item} | turns


AS_FOUND = Reading()


def chosen_period(given: float | None, period: float | None) -> list[str]:
    """A line that says what was chosen, if anything was."""
    if given is not None or period is None:
        return []
    return [
        f"Chose a period of {period:g} s, from the logs' rate and the plant's dynamics. --period sets another."
    ]


def require_logs(logs: Sequence[Path]) -> list[Path]:
    if not logs:
        raise ValueError("Name at least one log file")
    return list(logs)


def items(texts: Sequence[str]) -> list[str]:
    return [item.strip() for text in texts for item in split_commas(text) if item.strip()]


def values(flag: str, texts: Sequence[str], form: str = "VALUE") -> dict[str, Any]:
    """`a=1,b=2` as {"a": 1, "b": 2}."""
    return {name: value for name, (value,) in _assignments(flag, texts, form).items()}


def ranges(flag: str, texts: Sequence[str]) -> dict[str, Any]:
    """`a=1:2,b=:4` as {"a": (1, 2), "b": (None, 4)}."""
    return _assignments(flag, texts, "LOW:HIGH")


def _assignments(flag: str, texts: Sequence[str], form: str) -> dict[str, tuple[float | None, ...]]:
    found = {}
    for item in items(texts):
        name, _, text = map(str.strip, item.rpartition("="))
        try:
            numbers = tuple(float(part) if part.strip() else None for part in text.split(":"))
        except ValueError:
            numbers = ()
        if not name or len(numbers) != form.count(":") + 1 or set(numbers) == {None}:
            raise ValueError(f"{flag} takes NAME={form}, with numbers, not {item!r}")
        if name in found:
            raise ValueError(f"{flag} names {name!r} twice")
        found[name] = numbers
    return found
