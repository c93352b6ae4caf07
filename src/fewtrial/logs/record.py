"""The one way from logs to steps, with an account of every row.

record = load(["a.csv", "b.csv"], Columns.checked("temp", "power", disturbances="ambient"), period=None)
slower = record.logs.resample(5.0, smoothing=0)  # reads nothing again
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.cleaning import angles, glitches
from fewtrial.logs.columns import Columns
from fewtrial.logs.reading import sources
from fewtrial.logs.sampling import resampling, segments
from fewtrial.logs.sampling.resampling import Steps
from fewtrial.logs.sampling.smoothing import SMOOTHING, smooth
from fewtrial.logs.tally import Tally
from fewtrial.options import real
from fewtrial.signals import Signals

FEWEST_STEPS = 20
_MUCH = 0.03  # to lose more of a log than this share is worth a warning


@dataclass(frozen=True)
class Record:
    """All the steps of some logs. `rows` is `steps.rows.sum()` plus all of `tally.left_out`."""

    signals: Signals  # the state, then the disturbances, in the first log's units; and the period
    steps: Steps
    action_range: Array  # (entries, 2): the least and the most in the logs, without glitches
    rows: int
    tally: Tally
    logs: "Logs"  # to resample at another period


@dataclass(frozen=True)
class Logs:
    """Logs that were read and cleaned, each still at its own rate."""

    signals: Signals  # its period is the slowest log's interval, or None if rows are all that is counted
    parts: list[segments.Rows]
    rows: int
    tally: Tally

    def resample(self, period: float | None = None, smoothing: float = SMOOTHING) -> Record:
        """Steps of `period` seconds, by default the logs' own interval.

        `smoothing` is the periods on each side of a row over which noise is averaged; 0 turns that off.
        Where the time between rows is unknown, `period` counts rows.
        """
        period = (self.signals.period or 1.0) if period is None else real("period", period, 1e-9, 1e9)
        tally, parts = self.tally.copy(), []
        for rows in self.parts:
            runs = segments.split(rows, period, tally)
            parts.append(
                resampling.resample(runs, smooth(runs, period, self.signals.turns, smoothing), period)
            )
        kept = sum(int(part.rows.sum()) for part in parts)
        tally.left_out["shorter than a period"] += self.rows - kept - tally.left_out.total()
        if (count := sum(len(part.state) for part in parts)) < FEWEST_STEPS:
            causes = "".join(f"; {number:,} {cause}" for cause, number in (+tally.left_out).items())
            raise ValueError(
                f"The logs give {count} steps of {period:g} s, and a model needs {FEWEST_STEPS}. "
                f"They have {self.rows:,} rows{causes}" + "".join(f". {each}" for each in tally.warnings[:1])
            )
        ends = np.array([(column.min(), column.max()) for rows in self.parts for column in rows.action.T])
        ends = ends.reshape(len(self.parts), -1, 2)
        action_range = np.c_[ends[..., 0].min(axis=0), ends[..., 1].max(axis=0)]
        signals = self.signals.at_period(self.signals.period and period)
        return Record(signals, Steps.join(parts), action_range, self.rows, tally, self)


def load(logs: Any, columns: Columns, period: float | None = None, smoothing: float = SMOOTHING) -> Record:
    """Read, clean and resample a file, a data frame or a dict of arrays, or a list of them."""
    return read(logs, columns, period).resample(period, smoothing)


def read(logs: Any, columns: Columns, period: float | None = None) -> Logs:
    """Read and clean. `period` is the time between rows, and matters only if there is no time column."""
    period = None if period is None else real("period", period, 1e-9, 1e9)
    tally, parts, count = Tally(), [], 0
    for log in sources.read_all(logs, columns, period, tally):
        signals, before = log.signals, tally.left_out.copy()
        count += len(log.state) + log.above
        tally.left_out["above the header"] += log.above
        rows = segments.usable(log, glitches.sound_rows(log, tally), tally)
        lost = tally.left_out - before
        del lost["after a failure"]
        if lost.total() > _MUCH * (len(log.state) + log.above):
            causes = ", ".join(f"{number:,} {cause}" for cause, number in lost.most_common())
            share = lost.total() / (len(log.state) + log.above)
            tally.warnings.append(f"{log.name}: {share:.0%} of its rows were left out: {causes}")
        if rows is not None:
            tally.warnings += angles.unwrap(rows, signals, columns, log.assumed)
            parts.append(rows)
        del log  # or it would stay in memory while the next is read
    if count == 0:
        raise ValueError(tally.warnings[0])
    if columns.time is not None:
        # Rounding drops what jitter adds to a mean; steps still begin on rows.
        mean = max((rows.interval for rows in parts), default=period or 1)
        period = min(
            (float(f"{mean:.{digits}g}") for digits in (3, 9)), key=lambda each: abs(each / mean - 1) > 2e-4
        )
    return Logs(signals.at_period(period), parts, count, tally)
