"""Judging equations by free runs on stretches that they were not fitted to."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.coordinates import differences
from fewtrial.models.equations import Equations
from fewtrial.models.record import Record
from fewtrial.models.running import SETTLING, Runner, predicted_rows

if TYPE_CHECKING:
    from fewtrial.models.model import Model

_SHOWN = 1000  # steps of the example
_ORIGINS = 8  # in a stretch
_LONGEST = 4000  # rows of a stretch


class HeldOut:
    """Every fourth stretch of a record, in one of four `turn`s.

    Runs set out from several rows of each stretch, and go on to its end. Others set out near the start of the
    record's own runs, and count only where they pass through a stretch.
    """

    def __init__(self, record: Record, turn: int = 2) -> None:
        self.record, rows = record, np.arange(len(record))
        stretch = int(np.clip(len(record) // 12, 4, _LONGEST))
        self.rows = rows // stretch % 4 == turn
        to_end = np.minimum(record.left, stretch - (rows + 1) % stretch)
        origins = np.roll(self.rows, -1) & ((rows + 1) % stretch % max(1, stretch // _ORIGINS) == 0)
        settled = np.minimum(SETTLING, (record.age + record.left) // 8)
        self.near, self.far = (
            to_end * (origins & (record.age >= settled)),
            record.left * (record.age == settled),
        )
        self._counted = self.rows[predicted_rows(self.far)[0]]
        self.ahead = predicted_rows(self.near)[1]

    def errors(self, equations: Equations) -> tuple[Array, Array]:
        """Of the near runs and of the far ones: (steps, sensed channels)."""
        runner = Runner(equations, self.record)
        return runner.errors(self.near)[..., 0], runner.errors(self.far)[self._counted, :, 0]


def score(turns: Sequence[HeldOut], fits: Sequence[Equations]) -> float:
    """The logarithm of the held-out error, averaged over the channels and over octaves of steps ahead.

    Far octaves weigh most. An error counts up to the channel's spread, so that the true model of an unstable
    plant, which soon strays in free run, still wins on the near ones.
    """
    near, far = map(np.vstack, zip(*map(HeldOut.errors, turns, fits), strict=True))
    octaves = np.log2(np.concatenate([turn.ahead for turn in turns])).astype(int)
    groups = [near[octaves == k] for k in range(octaves.max(initial=-1) + 1)]
    weights = [*range(1, len(groups) + 1), len(groups) ** 2 / 2 + 1]
    logs = [
        np.log(np.fmin(each**2, 1).mean(axis=0) + 1e-8).mean() if len(each) else 0.0
        for each in (*groups, far)
    ]
    return float(np.average(logs, weights=weights)) / 2


def first_error(turns: Sequence[HeldOut], fits: Sequence[Equations]) -> Array:
    """For each sensed channel, the median held-out error one step ahead."""
    errors = [turn.errors(fit)[0][turn.ahead == 1] for turn, fit in zip(turns, fits, strict=True)]
    return np.median(np.abs(np.vstack(errors)), axis=0)


class Evidence(NamedTuple):
    """How well the held-out rows were predicted. The last axis is the sensed channels, in standard units."""

    by_step: Array  # (2, steps ahead, channels): the median absolute error, and the root mean square
    # (2, octaves of steps ahead, channels): the root-mean-square error, and that of predicting no change at all
    by_octave: Array
    measured: Array  # the features along one run
    predicted: Array

    @classmethod
    def of(cls, turns: Sequence[HeldOut], fits: Sequence[Equations]) -> "Evidence | None":
        ahead, record, frame = np.concatenate([turn.ahead for turn in turns]), turns[0].record, fits[0].frame
        if not len(ahead):
            return None
        errors = np.abs(np.vstack([turn.errors(fit)[0] for turn, fit in zip(turns, fits, strict=True)]))
        rows = np.concatenate([predicted_rows(turn.near)[0] for turn in turns])
        moves = differences(
            frame.channels[frame.sensed], record.measured[rows], record.measured[rows - ahead]
        )
        groups = [errors[ahead == k] for k in range(1, min(ahead.max(), 10) + 1)]
        by_step = np.array([[np.median(each, axis=0) for each in groups], [_rms(each) for each in groups]])
        # The example is the run in which the plant moves most.
        firsts = np.flatnonzero(ahead == 1)
        first = firsts[np.add.reduceat((moves**2).sum(axis=1), firsts).argmax()]
        k = int(np.searchsorted(np.cumsum([len(turn.ahead) for turn in turns]), first, side="right"))
        lengths = turns[k].near * (np.arange(len(record)) == rows[first] - 1)
        path = Runner(fits[k], record).paths(lengths)[:_SHOWN, : frame.features, 0]
        measured = record.measured[rows[first] :][: len(path)]
        octaves = np.log2(ahead).astype(int)
        by_octave = np.array(
            [[_rms(each[octaves == k]) for k in range(octaves.max() + 1)] for each in (errors, moves)]
        )
        return cls(by_step, by_octave, measured, path)


class ModelError(NamedTuple):
    """Errors on held-out experience: arrays (steps ahead, columns) in the user's units."""

    median: Array  # of the absolute error
    rms: Array
    stretches: int  # how many were predicted


def held_out_error(fit: "Callable[[Record], Model]", raw: Record, steps: int) -> ModelError:
    """Fit without every fourth stretch of a record of features and actions, and predict within those stretches."""
    held_out = np.arange(len(raw)) // max(2 * steps, len(raw) // 16) % 4 == 1
    ends = np.minimum(np.arange(len(raw)) + steps, len(raw) - 1)
    origins = np.flatnonzero(held_out & held_out[ends] & (raw.left >= steps))
    if not len(origins):
        raise ValueError(
            f"The experience has no unbroken stretch of {steps} steps to hold out; ask for fewer"
        )
    model, lengths = fit(raw.take(~held_out)), np.zeros(len(raw), np.int64)
    lengths[origins[:: 1 + len(origins) // 300]] = steps
    predicted = model.observations(Runner(model.dynamics, model.standardised(raw)).paths(lengths)[..., 0])
    errors = model.embedding.difference(
        predicted, model.embedding.observations(raw.measured[predicted_rows(lengths)[0]])
    )
    errors = np.abs(errors).reshape(-1, steps, errors.shape[1])
    return ModelError(np.median(errors, axis=0), _rms(errors), len(errors))


def _rms(errors: Array) -> Array:
    return np.sqrt((errors**2).mean(axis=0))


def steepest(equations: Equations, record: Record, channels: list[int], steps: int) -> float:
    """The greatest factor by which these channels have surely moved more than predicted, so many steps ahead.

    The rows are sorted into fifths by each channel's level and by each input. A curve that the equations have
    missed shows as a fifth that answers more strongly.
    """
    if not (channels and (lengths := steps * ((record.left >= steps) & (record.age >= steps))).any()):
        return 1.0
    lengths[
        np.flatnonzero(lengths)[np.arange(np.count_nonzero(lengths)) % (1 + lengths.sum() // 40_000) > 0]
    ] = 0
    runner, origins, greatest = Runner(equations, record), np.flatnonzero(lengths), 1.0
    errors = runner.errors(lengths)[steps - 1 :: steps, np.searchsorted(equations.frame.sensed, channels), 0]
    before, after = runner.states()[origins], record.measured[origins + steps]
    predicted = differences(equations.frame.channels[channels], after, before) - errors
    for error, move, i in zip(errors.T, predicted.T, equations.frame.channels[channels, 0], strict=True):
        for key in (before[:, i] + after[:, i], *record.inputs[origins, : equations.frame.codes].T):
            for rows in np.array_split(np.argsort(key), 5):
                if len(rows) >= 10 and (energy := move[rows] @ move[rows]) > 0.01 * (move @ move):
                    excess = error[rows] @ move[rows] / energy
                    doubt = (
                        np.sqrt(steps * np.sum(((error[rows] - excess * move[rows]) * move[rows]) ** 2))
                        / energy
                    )
                    greatest = max(greatest, 1 + excess - doubt)
    return float(greatest)


def diverges(equations: Equations, record: Record) -> bool:
    """Does a free run leave the data far behind, under inputs that jump between their extremes, quickly and slowly?"""
    low, high = record.inputs.min(axis=0), record.inputs.max(axis=0)
    rng = np.random.default_rng(0)
    holds = np.repeat([1, 4, 16, 64, 500], [100, 50, 20, 10, 8])
    inputs = np.repeat(low + (high - low) * rng.integers(2, size=(len(holds), len(low))), holds, axis=0)
    trial = Record(np.tile(record.measured[0], (len(inputs), 1)), inputs, np.array([0, len(inputs)]))
    runner = Runner(replace(equations, sensors=equations.sensors + 1e-6), trial)
    return not np.abs(runner.paths(trial.left * (trial.age == 0))).max() < 100
