"""What is asked of the logs: which columns, and how to read what a file leaves open."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fewtrial.options import one_of, real

Name = str | int  # a log without a header has the columns 1, 2, 3 and so on
Names = Name | Sequence[Name]
EPISODE = "episode"  # as `ft.run` names it. Steps across a reset would spoil the model unnoticed.


@dataclass(frozen=True)
class Columns:
    """The names under which a log holds each thing. `Columns.checked` takes them as users give them.

    Attributes:
        time: Without one, rows are one period apart.
        time_unit: Of a numeric time. None takes it from the header, and otherwise seconds.
        disturbances: Measured inputs that the controller does not set.
        angles: For each angle, a whole turn; or None to take that from the header's unit, else radians.
        header: Names for all the columns of a file that has no header.
        time_format: As `strptime` takes it, for dates that could be read in two ways.
        decimal: The decimal mark, for numbers that could be read in two ways.
        units: Those to convert columns to, in place of the first log's.
    """

    state: Sequence[str]
    action: Sequence[str]
    time: str | None = "time"
    reward: str | None = None
    episode: str | None = None
    failure: str | None = None
    time_unit: str | None = None
    disturbances: Sequence[str] = ()
    angles: Mapping[str, float | None] = field(default_factory=dict)
    header: Sequence[str] = ()
    time_format: str | None = None
    decimal: str | None = None
    units: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _names("The columns", self.wanted)
        for name, turn in self.angles.items():
            one_of("angle column", name, self.observed)
            if turn is not None:
                real(f"A whole turn of {name!r}", turn, 1e-9, 1e12)
        if self.decimal is not None:
            one_of("decimal mark", self.decimal, (".", ","))
        for option in ("time_unit", "time_format"):
            if not isinstance(getattr(self, option), str | None):
                raise TypeError(f"{option} must be text, not {getattr(self, option)!r}")

    @classmethod
    def checked(
        cls,
        state: Names,
        action: Names,
        *,
        disturbances: Names = (),
        angles: Names | Mapping[Any, float | None] = (),
        header: Names = (),
        time: Name | None = "time",
        reward: Name | None = None,
        episode: Name | None = None,
        failure: Name | None = None,
        **spelling: Any,
    ) -> "Columns":
        """From one name or several for each role, and `time_unit`, `time_format` and `decimal`."""
        turning = _names("angles", angles, 0)
        turns = angles.values() if isinstance(angles, Mapping) else [None] * len(turning)
        single: dict[str, Any] = {"time": time, "reward": reward, "episode": episode, "failure": failure}
        single = {role: None if name is None else _names(role, [name])[0] for role, name in single.items()}
        return cls(
            _names("state", state),
            _names("action", action),
            disturbances=_names("disturbances", disturbances, 0),
            angles=dict(zip(turning, turns, strict=True)),
            header=_names("header", header, 0),
            **single,
            **spelling,
        )

    @property
    def observed(self) -> list[str]:
        """The state, then the disturbances."""
        return [*self.state, *self.disturbances]

    @property
    def wanted(self) -> list[str]:
        optional = (self.time, self.reward, self.episode, self.failure)
        return [*self.observed, *self.action, *(name for name in optional if name is not None)]


def _names(role: str, names: Any, fewest: int = 1) -> list[str]:
    given = list(names) if np.iterable(names) and not isinstance(names, str) else [names]
    listed = [str(name) if isinstance(name, int | np.integer) else name for name in given]
    if len(listed) < fewest or not all(isinstance(name, str) and name.strip() for name in listed):
        raise ValueError(f"{role} must be names of columns, not {names!r}")
    for i, name in enumerate(listed):
        if name in listed[:i]:
            raise ValueError(f"The column {name!r} is named twice")
    return listed
