"""Logs as arrays, all in the units of the first."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.columns import EPISODE, Columns
from fewtrial.logs.reading import tables, units
from fewtrial.logs.reading.tables import Table
from fewtrial.logs.tally import Tally
from fewtrial.signals import Signal, Signals


@dataclass
class Log:
    """One row of each array for each row of the source. NaN marks a cell without a value."""

    name: str
    signals: Signals
    state: Array  # (rows, columns), the disturbances last
    action: Array  # (rows, entries)
    time: Array  # in seconds, or in rows if that is not known
    reward: Array | None
    episode: Array | None
    failure: Array | None


def read_all(logs: Any, columns: Columns, period: float | None, tally: Tally) -> Iterator[Log]:
    """Each log in turn. `period` is the time between rows where there is no time column."""
    sources = list(logs) if isinstance(logs, list | tuple) or hasattr(logs, "__next__") else [logs]
    if not sources:
        raise ValueError("Give at least one log")
    tables.check_size(sources)
    chosen: dict[str, str] = {}
    for number, source in enumerate(sources, 1):
        table = tables.read(source, columns, f"Data frame {number}")
        _convert(table, columns, chosen)
        yield _log(table, columns, _signals(columns, chosen), period)


def _unit(table: Table, name: str, columns: Columns) -> str:
    title = table.titles[name]
    hinted = name == columns.time or name in columns.angles
    return units.split(title)[1] or units.split(name)[1] or (units.suffix(title) if hinted else "")


def _convert(table: Table, columns: Columns, chosen: dict[str, str]) -> None:
    """Bring each column to its `chosen` unit, which is the first that any log states."""
    for name in (*columns.observed, *columns.action):
        if unit := _unit(table, name, columns):
            values = units.convert(table.values[name], unit, chosen.setdefault(name, unit))
            if values is None:
                raise ValueError(
                    f"{table.name}: {name!r} is in {unit}, which cannot be turned into {chosen[name]}"
                )
            table.values[name] = values


def _signals(columns: Columns, chosen: dict[str, str]) -> Signals:
    def signal(name: str, role: Any) -> Signal:
        each = Signal(units.split(name)[0], chosen.get(name, ""), role)
        if name not in columns.angles:
            return each
        return replace(each, turn=columns.angles[name] or units.turn(each.unit or "rad"))

    roles = ["measured"] * len(columns.state) + ["disturbance"] * len(columns.disturbances)
    return Signals(
        tuple(map(signal, columns.observed, roles)), tuple(signal(name, "action") for name in columns.action)
    )


def _log(table: Table, columns: Columns, signals: Signals, period: float | None) -> Log:
    values = table.values
    state, action = (
        np.array([values.pop(name) for name in part]).T for part in (columns.observed, columns.action)
    )
    if columns.time is None:
        time = np.arange(len(state)) * (period or 1.0)
    else:
        unit = columns.time_unit or _unit(table, columns.time, columns) or "s"
        if (seconds := units.seconds(unit)) is None:
            raise ValueError(f"Unknown time unit {unit!r}")
        time = values.pop(columns.time) * seconds
    optional = (columns.reward, columns.episode or EPISODE, columns.failure)
    return Log(table.name, signals, state, action, time, *(values.get(name or "") for name in optional))
