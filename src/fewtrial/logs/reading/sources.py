"""Logs as arrays, oldest row first, and all in the units of the first log."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.columns import EPISODE, Columns
from fewtrial.logs.reading import clock, files, frames, units
from fewtrial.logs.reading.tables import Table
from fewtrial.logs.tally import Tally
from fewtrial.signals import Role, Signal, Signals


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
    damaged: int  # rows that are empty because their lines were damaged
    above: int  # further rows, which came before the header
    assumed: Sequence[str]  # the angles that were taken for radians, for want of a unit


def read_all(logs: Any, columns: Columns, period: float | None, tally: Tally) -> Iterator[Log]:
    """Each log in turn. `period` is the time between rows where there is no time column."""
    sources = list(logs) if isinstance(logs, list | tuple) or hasattr(logs, "__next__") else [logs]
    if not sources:
        raise ValueError("Give at least one log")
    files.check_size([source for source in sources if isinstance(source, str | os.PathLike)])
    common = _CommonUnits(columns, tally)
    for number, source in enumerate(sources, 1):
        is_file = isinstance(source, str | os.PathLike)
        for table in (
            files.read(source, columns) if is_file else [frames.read(source, columns, f"Data frame {number}")]
        ):
            if table.rows:
                yield _log(table, common, clock.seconds(table, period, tally))
            else:
                tally.warnings.append(f"{table.name} has no rows below its header")


def _log(table: Table, common: "_CommonUnits", time: Array) -> Log:
    columns = table.columns
    newest_first = np.sum(time[1:] < time[:-1]) > np.sum(time[1:] > time[:-1])
    order, assumed = slice(None, None, -1 if newest_first else 1), list[str]()
    state, action = (np.empty((len(names), table.rows)).T for names in (columns.observed, columns.action))
    for name, column in zip((*columns.observed, *columns.action), (*state.T, *action.T), strict=True):
        column[order] = common.take(table, name, assumed)
    optional = (columns.reward, columns.episode or EPISODE, columns.failure)
    reward, episode, failure = (
        table.take(name)[order] if name and name in table.readers and name not in columns.observed else None
        for name in optional
    )
    return Log(
        table.name,
        common.signals(),
        state,
        action,
        time[order],
        reward,
        episode,
        failure,
        table.damaged,
        table.above,
        assumed,
    )


class _CommonUnits:
    """The unit of each column, which is the first that is stated for it."""

    def __init__(self, columns: Columns, tally: Tally) -> None:
        self.columns, self.tally = columns, tally
        self.first: dict[str, str] = {}  # as the first log has it; "" for none
        self.chosen = dict(columns.units)

    def take(self, table: Table, name: str, assumed: list[str]) -> Array:
        """A column in its common unit. An angle that is taken for radians is added to `assumed`."""
        values, asked = table.take(name), units.split(name)[1]
        if not np.isfinite(values).any():
            self.tally.warnings.append(f"{table.name}: the column {name!r} has no values")
        is_angle = name in self.columns.angles and self.columns.angles[name] is None
        for rows, titles in table.spans():
            title = titles[name]
            unit = (
                units.split(title)[1]
                or table.readers[name].unit
                or asked
                or (units.suffix(title) if is_angle else "")
            )
            if name not in self.first and asked and not units.same(unit, asked):
                raise ValueError(f"{table.name} has no column {name!r}, but {title!r} in another unit")
            if (self.first.setdefault(name, unit) and not unit) or (unit and not self.first[name]):
                taken = "radians" if is_angle else unit or self.chosen[name]
                self.tally.warnings.append(
                    f"Only some logs give a unit for {name!r}. The others are taken to be in {taken}"
                )
            if is_angle and not unit:
                unit = "rad"
                assumed.append(name)
            if is_angle and units.turn(unit) is None:
                raise ValueError(
                    f"{table.name}: the angle {name!r} is in {unit}. Give a whole turn in that unit, as "
                    f"angles={{{name!r}: 4096}} (--angle {name}=4096)"
                )
            if unit and unit != self.chosen.setdefault(name, unit):
                converted = units.convert(values[rows], unit, self.chosen[name])
                if converted is None:
                    raise ValueError(
                        f"{table.name}: {name!r} is in {unit}, which cannot be turned into "
                        f"the {self.chosen[name]} of the rows before"
                    )
                values[rows] = converted
        return values

    def signals(self) -> Signals:
        def signal(name: str, role: Role) -> Signal:
            unit, angles = self.chosen.get(name, ""), self.columns.angles
            turn = (angles[name] or units.turn(unit)) if name in angles else None
            return Signal(units.split(name)[0], self.first[name] if turn else unit, role, turn)

        observed = [signal(name, "measured") for name in self.columns.state]
        observed += [signal(name, "disturbance") for name in self.columns.disturbances]
        return Signals(tuple(observed), tuple(signal(name, "action") for name in self.columns.action))
