"""From a record in the user's units to a `Model`."""

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.models.equations import REACH
from fewtrial.models.angles import Embedding
from fewtrial.models.codes import ActionCodes
from fewtrial.models.coordinates import Coordinates
from fewtrial.models.equations import Frame
from fewtrial.models.mixture import Coverage
from fewtrial.models.model import Habit, Model
from fewtrial.models.record import Record
from fewtrial.models.selection import Selection
from fewtrial.models.sparse import first_order
from fewtrial.models.validation import Evidence
from fewtrial.signals import Signals
from fewtrial.threads import one_thread

MAX_FEATURES = 64
MARGIN = 0.3  # how far the model's box reaches beyond the data, as a share of its range
_PILED = 0.01  # the share of rows at a column's very extreme from which that may be a stop


def _is_stop(z: Array, end: Array) -> Array:
    """For each column: does it stay at this extreme, having run into it? One that merely settles there creeps up."""
    at, changes = z == end, np.abs(np.diff(z, axis=0))
    arrivals = at[1:] & ~at[:-1]
    count = np.where(changes > 0, changes, np.inf).min(axis=0, initial=1e9)  # of a coarse sensor
    speed = (changes + np.roll(changes, 1, axis=0)) * arrivals
    brisk = speed.sum(axis=0) > arrivals.sum(axis=0) * np.maximum(4 * count, changes.mean(axis=0))
    return ((at[1:] & at[:-1]).sum(axis=0) >= max(3, _PILED * len(z))) & brisk


def _frame(
    signals: Signals, coordinates: Coordinates, codes: ActionCodes, z: Array, rng: np.random.Generator
) -> Frame:
    embedding, ends = Embedding(signals), np.array([z.min(axis=0), z.max(axis=0)])
    outward = np.array([[-1.0], [1.0]])
    box = np.where(coordinates.in_angle, outward, ends + MARGIN * outward * np.ptp(ends, axis=0))
    roles = np.repeat([each.role for each in signals.observations], 1 + embedding.is_angle)
    piled = np.array([_is_stop(z, end) for end in ends]) & ~coordinates.in_angle & (roles == "measured")
    return Frame(
        channels=coordinates.channels,
        sensed=np.flatnonzero(roles[coordinates.channels[:, 0]] == "measured"),
        disturbances=embedding.column[signals.columns("disturbance")],
        zeros=codes.encode(0 * codes.low),
        box=box,
        stops=np.where(piled, ends, REACH * outward),
        coverage=Coverage.fit(z, roles == "setpoint", rng),
    )


def identified(
    signals: Signals,
    codes: ActionCodes,
    raw: Record,
    rng: np.random.Generator,
    effort: str,
    lagging: bool = False,
) -> Model:
    """The model of a record of features and actions.

    Args:
        effort: "thorough" refines the equations and keeps the evidence for them. "quick" serves while
            learning. "least" is one lag for each column, which a handful of steps can show.
        lagging: Whether to try process models even if nothing seems to be missing without them.
    """
    embedding = Embedding(signals)
    if embedding.size > MAX_FEATURES:
        raise ValueError(
            f"A model takes up to {MAX_FEATURES} columns, an angle counting twice, not {embedding.size}"
        )
    with one_thread():
        coordinates = Coordinates.fit(raw.measured, embedding.pairs)
        z, inputs = coordinates.standardise(raw.measured), codes.encode(raw.inputs)
        frame = _frame(signals, coordinates, codes, z, rng)
        record = Record(z, np.hstack([inputs, z[:, frame.disturbances]]), raw.bounds)
        rows, evidence = record.steps[:: 1 + len(record) // 50_000], None
        if effort == "least":
            equations = first_order(frame, record, rng)
        else:
            selection = Selection(frame, record, rng, not codes.categorical, effort == "thorough")
            equations, held_out = selection.chosen(lagging)
            evidence = Evidence.of(selection.turns, held_out) if effort == "thorough" else None
        return Model(
            signals,
            codes,
            coordinates,
            equations,
            Habit.fit(z[rows], inputs[rows]),
            len(record.steps),
            evidence,
        )
