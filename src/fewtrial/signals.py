"""What each column of a plant is: its name, unit and role, and the time between two rows."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, get_args

from fewtrial.options import one_of, real, whole

Role = Literal["measured", "disturbance", "setpoint", "action"]


@dataclass(frozen=True)
class Signal:
    """One column. A measurement answers to the actions; a disturbance or a setpoint comes from outside.

    Attributes:
        unit: As the user writes it, or "" if it is not known.
        turn: For an angle, a whole turn in its unit, such as 2 pi or 360. Otherwise None.
        low, high: Limits that the user has set on this column, beyond those of its space. None for none.
    """

    name: str
    unit: str = ""
    role: Role = "measured"
    turn: float | None = None
    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        one_of("role", self.role, get_args(Role))
        if not (isinstance(self.name, str) and isinstance(self.unit, str)):
            raise TypeError(f"A column's name and unit must be text, not {self.name!r} and {self.unit!r}")
        if self.turn is not None:
            real("A whole turn", self.turn, 1e-9, 1e12)
        limits = [real(f"A limit of {self.name}", each) for each in (self.low, self.high) if each is not None]
        if limits != sorted(limits):
            raise ValueError(f"The limits of {self.name} must be low, then high, not {limits}")

    @property
    def label(self) -> str:
        """`name (unit)`, or the name alone."""
        return f"{self.name} ({self.unit})" if self.unit else self.name

    @property
    def limits(self) -> tuple[float, float]:
        """`low` and `high`, infinite where there is none."""
        return -math.inf if self.low is None else self.low, math.inf if self.high is None else self.high

    def allows(self, value: float) -> bool:
        return self.limits[0] <= value <= self.limits[1]

    def labelled(self, label: object) -> "Signal":
        """The same column under a label such as `speed (m/s)`."""
        parts = re.fullmatch(r"(?s)(.+) \(([^()]+)\)", str(label))
        name, unit = parts.groups() if parts else (str(label), "")
        return replace(self, name=name, unit=unit)


@dataclass(frozen=True)
class Signals:
    """The columns of an observation and of an action, and the seconds that a step takes, if known."""

    observations: tuple[Signal, ...]
    actions: tuple[Signal, ...]
    period: float | None = None

    def __post_init__(self) -> None:
        if self.period is not None:
            real("period", self.period, 1e-9, 1e9)

    @classmethod
    def named(cls, observations: Iterable[str], actions: Iterable[str]) -> "Signals":
        return cls(tuple(map(Signal, observations)), tuple(Signal(name, role="action") for name in actions))

    def labelled(self, observations: Any = None, actions: Any = None) -> "Signals":
        """The same columns under other labels. A list of the wrong length changes nothing."""

        def relabel(signals: tuple[Signal, ...], labels: Any) -> tuple[Signal, ...]:
            fitting = isinstance(labels, list | tuple) and len(labels) == len(signals)
            return tuple(map(Signal.labelled, signals, labels)) if fitting else signals

        return Signals(relabel(self.observations, observations), relabel(self.actions, actions), self.period)

    def changed(self, columns: Iterable[int], **fields: Any) -> "Signals":
        """With these fields of some observation columns set anew."""
        chosen = set(columns)
        every = (replace(each, **fields) if j in chosen else each for j, each in enumerate(self.observations))
        return replace(self, observations=tuple(every))

    def at_period(self, period: float | None) -> "Signals":
        return replace(self, period=period)

    def with_action_limits(self, low: Iterable[float], high: Iterable[float]) -> "Signals":
        limits = zip(self.actions, map(float, low), map(float, high), strict=True)
        return replace(self, actions=tuple(replace(each, low=a, high=b) for each, a, b in limits))

    def columns(self, role: Role) -> list[int]:
        """The observation columns that have this role."""
        return [j for j, each in enumerate(self.observations) if each.role == role]

    @property
    def turns(self) -> dict[int, float]:
        """A whole turn for each observation column that is an angle."""
        return {j: each.turn for j, each in enumerate(self.observations) if each.turn}

    def column(self, wanted: int | str) -> int:
        """The observation column with this number, or this name, with or without its unit."""
        if not isinstance(wanted, str):
            return whole("A column", wanted, 0, len(self.observations) - 1)
        names = labels(self.observations)
        names = names if wanted in names else [each.name for each in self.observations]
        return names.index(one_of("column", wanted, names))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Signals":
        observations, actions = (
            tuple(Signal(**each) for each in data[side]) for side in ("observations", "actions")
        )
        return cls(observations, actions, data["period"])


def labels(signals: Sequence[Signal]) -> list[str]:
    return [each.label for each in signals]


def literal(text: object) -> str:
    """Text that Matplotlib shows as it is, rather than as a formula between dollar signs."""
    return str(text).replace("$", r"\$")
