"""Noticing that the plant has changed for good, so that the steps from before can give way."""

import numpy as np

from fewtrial.agents.planner.experience import Experience
from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.coordinates import differences
from fewtrial.models.linear import changes
from fewtrial.models.mixture import gaps
from fewtrial.models.model import Model
from fewtrial.models.record import Record
from fewtrial.models.running import Runner

_AHEAD = 4  # steps
_EXAMINED = 3000


def _errors(model: Model, record: Record) -> Array:
    """(steps, sensed channels): of predictions a few steps ahead, fewer at the end of a run."""
    equations, frame, rows = model.dynamics, model.dynamics.frame, record.steps
    lengths = np.minimum(record.left, _AHEAD)
    if equations.hidden or equations.has_lags:
        return Runner(equations, record).errors(lengths)[np.cumsum(lengths[rows]) - 1, :, 0]
    z, taps = record.measured, record.inputs[rows][:, [tap.input for tap in equations.taps]]
    misses = differences(frame.channels, z[rows + 1], z[rows]) - changes(
        equations, z[rows], taps, equations.coefficients
    )
    sums, steps = np.cumsum(np.vstack([0 * misses[0], misses]), axis=0), np.arange(len(rows))
    return (sums[steps + lengths[rows]] - sums[steps])[:, frame.sensed]


def first_changed(model: Model, experience: Experience, new: int) -> int | None:
    """The first step of a plant that this model no longer predicts, if there is one. It has not seen the `new` steps.

    A load passes in a few steps, and an error in a novel state may be the model's own. Neither counts.
    """
    skipped = max(len(experience.rewards) - _EXAMINED, 0)
    record = model.standardised(experience.take(slice(skipped, None)).record(model.embedding.size))
    equations, frame, rows = model.dynamics, model.dynamics.frame, record.steps
    known = len(rows) - new
    young = max(
        SETTINGS.known_steps, SETTINGS.steps_per_term * len(equations.entries) * (not equations.is_linear)
    )
    if known < young or new <= 0 or not equations.used_taps:
        return None
    errors, z = np.abs(_errors(model, record)), record.measured
    motion = np.abs(differences(frame.channels[frame.sensed], z[rows + 1], z[rows]))[:known].mean(axis=0)
    noise = np.sqrt(2 * equations.sensors[frame.sensed])
    usual = np.max([np.quantile(errors[:known], 0.8, axis=0), noise, 0.02 * _AHEAD * motion + 1e-9], axis=0)
    surprised = (errors > SETTINGS.surprise * usual).any(axis=1)
    if loads := equations.channels[equations.hidden_channels("load"), 0].tolist():
        # A filter explains even a reversed gain as a load, but as one larger than the actuator could answer.
        sizes = np.abs(model.states(record)[rows][:, loads])
        surprised |= (sizes > np.maximum(1.0, 2 * sizes[:known].max(axis=0))).any(axis=1)
    counted = np.ones(len(rows), bool)
    if not equations.is_linear and surprised[known:].sum() > SETTINGS.surprises:
        states = np.delete(model.states(record)[rows], loads, axis=1)
        near = gaps(states[known:], states[:known]) < SETTINGS.revisit**2
        # Where the model has always missed, as at a contact, missing is no news.
        counted[known:] = near @ np.where(surprised[:known], -3.0, 1.0) > 3
    # Page's test, from the end: the point from which surprises most exceed their allowance.
    excess = np.cumsum(((surprised - SETTINGS.surprising_share) * counted)[::-1])[
        : min(2 * new, len(rows) - SETTINGS.known_steps)
    ]
    if not len(excess) or excess.max() < SETTINGS.surprises + equations.longest_delay:
        return None
    return skipped + len(rows) - 1 - int(excess.argmax()) + _AHEAD
