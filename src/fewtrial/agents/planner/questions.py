"""Questions to the Planner's model: what would happen, and how wrong has it been?"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fewtrial.agents.planner.experience import Experience
from fewtrial.agents.planner.features import FeatureMap
from fewtrial.agents.planner.model import MEMBERS, SHOCKS, Model
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import LANES
from fewtrial.kernels.planner.rollout import SENSOR

MAX_STEPS = 10_000
_SAMPLES = 48
_STRETCHES = 300


class Trajectory(NamedTuple):
    """The predicted observation after each action: arrays (steps, columns) in the user's units."""

    mean: Array
    std: Array  # from the doubt in the model's coefficients and the noise that it could not explain
    # (steps,): of the strangest state or action so far. Well above 1, `std` is too small.
    unfamiliarity: Array


class ModelError(NamedTuple):
    """Errors on held-out experience: arrays (steps ahead, columns) in the user's units."""

    median: Array  # of the absolute error
    rms: Array
    stretches: int  # how many were predicted


def _follow(model: Model, start: Array, actions: Array, draw: Array) -> Array:
    """Standardised states (steps, features) after each action. `draw` is (1, 2): a member and a first shock."""
    script = model.codes.encode(np.vstack([actions, actions[:1]]))
    record = np.empty((model.size + model.codes.size + 1, len(script) * LANES), np.float32)
    model.roll_out(None, model.coordinates.standardise(start[None]), draw, len(script), record, script)
    return record[: model.size, LANES::LANES].T.astype(float, order="C")


def _observations(model: Model, feature_map: FeatureMap, z: Array) -> Array:
    return feature_map.observations(model.coordinates.restore(z))


def _expected(model: Model, start: Array, actions: Array) -> Array:
    """The states that the best fit predicts, without noise."""
    return _follow(model.quietened(0, 0), start, actions, np.zeros((1, 2), np.int64))


def predict(model: Model, feature_map: FeatureMap, start: Array, actions: Array) -> Array:
    """The observations (steps, columns) that the best fit predicts from these features and rows of actions."""
    return _observations(model, feature_map, _expected(model, start, actions))


def simulate(model: Model, feature_map: FeatureMap, observation: Any, actions: Sequence[Any]) -> Trajectory:
    if not 0 < len(actions) <= MAX_STEPS:
        raise ValueError(f"simulate takes 1 to {MAX_STEPS:,} actions, not {len(actions)}")
    start, rows = feature_map.at_start(observation), feature_map.actions(actions)
    rng = np.random.default_rng(0)
    expected, sensor = _expected(model, start, rows), model.world.columns[SENSOR]
    # The start was measured, and so will each later state be.
    starts = start + sensor * model.coordinates.scale * rng.standard_normal((_SAMPLES, model.size))
    draws = rng.integers([MEMBERS, SHOCKS], size=(_SAMPLES, 1, 2))
    samples = np.stack([_follow(model, each, rows, draw) for each, draw in zip(starts, draws, strict=True)])
    samples += sensor * rng.standard_normal(samples.shape)
    mean = _observations(model, feature_map, expected)
    spread = np.sqrt(
        (feature_map.difference(_observations(model, feature_map, samples), mean) ** 2).mean(axis=0)
    )
    visited = np.vstack([model.coordinates.standardise(start), expected[:-1]])
    strangeness = np.sqrt(model.gates(visited)[1]) / model.world.familiar
    surprise = model.action_surprise(visited, model.codes.encode(rows))
    return Trajectory(mean, spread, np.maximum.accumulate(np.maximum(strangeness, surprise)))


def held_out_error(
    fit: Callable[[Experience], Model], experience: Experience, feature_map: FeatureMap, steps: int
) -> ModelError:
    """Fit without every fourth block of transitions, and predict the unbroken stretches within those blocks."""
    rows = np.arange(len(experience.rewards))
    held_out = rows // max(2 * steps, len(rows) // 16) % 4 == 1
    run = np.cumsum(np.r_[True, ~(experience.continues() & held_out[1:] & held_out[:-1])])[: len(rows)]
    firsts = rows[: max(len(rows) - steps + 1, 0)]
    firsts = firsts[held_out[firsts] & (run[firsts] == run[firsts + steps - 1])]
    if len(firsts) == 0:
        raise ValueError(
            f"The experience has no unbroken stretch of {steps} steps to hold out; ask for fewer"
        )
    model, errors = fit(experience.take(~held_out)), []
    for first in firsts[:: 1 + len(firsts) // _STRETCHES]:
        stretch = experience.take(slice(first, first + steps))
        predicted = predict(model, feature_map, stretch.features[0], stretch.actions)
        errors.append(feature_map.difference(predicted, feature_map.observations(stretch.next_features)))
    return ModelError(
        np.median(np.abs(errors), axis=0), np.sqrt(np.mean(np.square(errors), axis=0)), len(errors)
    )
