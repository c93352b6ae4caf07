"""Checking the observations and actions that a user hands to a model."""

from typing import Any, NamedTuple

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.angles import Embedding
from fewtrial.models.codes import ActionCodes
from fewtrial.models.record import Record
from fewtrial.signals import Signals
from fewtrial.spaces import require_finite

MAX_STEPS = 2_000_000


class Given(NamedTuple):
    # Of features and actions. Past the known rows, only setpoints and disturbances mean anything.
    record: Record
    known: int
    shown: list[int]  # the observation columns that the user gave


class Arguments:
    def __init__(self, signals: Signals, codes: ActionCodes) -> None:
        self._signals, self._codes = signals, codes

    def record(self, observations: Any, actions: Any, disturbances: Any, fewest: int = 1) -> Given:
        """Observations may leave out setpoints and disturbances. At least `fewest` rows must be left to predict."""
        signals, size = self._signals, len(self._signals.actions)
        every, outside = list(range(len(signals.observations))), signals.columns("disturbance")
        layouts = [every, sorted(signals.columns("measured") + outside), signals.columns("measured")]
        past = _rows("observations", observations, [*map(len, layouts)])
        applied = _rows("actions", actions, [size, size + len(outside)])
        shown = next(each for each in layouts if len(each) == past.shape[1])
        if not 0 < len(past) <= len(applied) - fewest:
            raise ValueError(
                "Give the first rows of a record's observations and all of its actions, so that rows are left to "
                f"predict; these are {len(past):,} observations and {len(applied):,} actions"
            )
        rows = np.zeros((len(applied), len(every)))
        rows[: len(past), shown], rows[len(past) :, shown] = past, past[-1]
        if disturbances is None and applied.shape[1] > size:
            disturbances = applied[:, size:]
        if disturbances is not None:
            if not outside:
                raise ValueError("This model has no disturbances")
            if len(values := _rows("disturbances", disturbances, [len(outside)])) != len(applied):
                raise ValueError(
                    f"There are {len(applied):,} actions, but {len(values):,} rows of disturbances"
                )
            rows[:, outside] = values
        elif not set(outside) <= set(shown):
            raise ValueError(
                f"The model needs its disturbances: {', '.join(signals.observations[j].name for j in outside)}"
            )
        applied, codes = applied[:, :size], self._codes
        names = [each.name for each in signals.observations + signals.actions]
        require_finite(names, np.abs(np.hstack([rows, applied])).max(axis=0))
        if codes.categorical and np.any(applied != np.clip(np.rint(applied), codes.low, codes.high)):
            raise ValueError(f"The actions must be whole numbers from {codes.low} to {codes.high}")
        record = Record(Embedding(signals).features(rows), applied, np.array([0, len(rows)]))
        return Given(record, len(past), shown)


def _rows(name: str, values: Any, widths: list[int]) -> Array:
    """A flat list is a column where one column will do, and otherwise one row."""
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be rows of numbers, not {values!r:.80}") from error
    if array.ndim < 2:
        array = array.reshape(-1, 1) if 1 in widths else array[None]
    if (array := array.reshape(len(array), int(np.prod(array.shape[1:])))).shape[1] not in widths:
        raise ValueError(f"{name} have {array.shape[1]} columns, but the model takes {widths[0]}")
    return array
