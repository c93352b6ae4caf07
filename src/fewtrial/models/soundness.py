"""Checking a model that was read from a file, since kernels check no bounds."""

from typing import TYPE_CHECKING

import numpy as np

from fewtrial.archive import require_range, require_shapes
from fewtrial.models.equations import MAX_DELAY, MEMBERS
from fewtrial.models.regression import MAX_DEGREE

if TYPE_CHECKING:
    from fewtrial.models.model import Model

_MOST_STATES = 512  # covariances grow with its square


def check_model(model: "Model") -> None:
    """Raise a ValueError unless the model's parts fit one another."""
    _check_shapes(model)
    _check_columns(model)
    _check_ranges(model)
    if model.flexible:
        model.flexible.check(model.embedding.size, model.codes.size, len(model.dynamics.frame.sensed))
    model.dynamics.frame.coverage.whiteners  # noqa: B018  (refuses a covariance that is none)


def _check_shapes(model: "Model") -> None:
    equations, codes, coordinates = model.dynamics, model.codes, model.coordinates
    frame, features, entries = equations.frame, model.embedding.size, len(model.signals.actions)
    given, components = len(frame.channels), len(frame.coverage.means)
    require_range("a count of categories", codes.categories, 0, 65)
    require_shapes(
        float,
        limits=([codes.low, codes.high], (entries,)),
        zeros=([frame.zeros], (codes.size,)),
        scales=([coordinates.centre, coordinates.scale], (features,)),
        box=([frame.box, frame.stops], (2, features)),
        hidden_box=([equations.hidden_box], (2, len(equations.hidden))),
        means=([frame.coverage.means], (components, features)),
        covariances=([frame.coverage.covariances], (components, features, features)),
        coefficients=([equations.members], (MEMBERS, len(equations.entries))),
        process_noise=([equations.process], (given + len(equations.hidden),)),
        sensor_noise=([equations.sensors], (given,)),
        habit=([model.habit.trend], (1 + features, codes.size)),
        spread=([model.habit.spread], (codes.size,)),
        tried=([model.habit.tried], (2, codes.size)),
    )
    if (evidence := model.evidence) is not None:
        require_shapes(
            float,
            by_step=([evidence.by_step], (2, max(evidence.by_step[0].shape[0], 1), frame.sensed.size)),
            by_octave=([evidence.by_octave], (2, max(evidence.by_octave[0].shape[0], 1), frame.sensed.size)),
            example=([evidence.measured, evidence.predicted], (max(len(evidence.measured), 1), features)),
        )
    require_shapes(
        np.int64,
        categories=([codes.categories], (entries,)),
        channels=([frame.channels, coordinates.channels], (given, 2)),
        sensed=([frame.sensed], (max(frame.sensed.size, 1),)),
        disturbances=([frame.disturbances], (frame.disturbances.size,)),
    )


def _check_columns(model: "Model") -> None:
    equations, codes, frame = model.dynamics, model.codes, model.dynamics.frame
    features, components = model.embedding.size, len(frame.coverage.means)
    if sorted(frame.channels[frame.channels != -1]) != [*range(features)] or frame.channels[:, 0].min() < 0:
        raise ValueError("its channels do not match its columns")
    if len(equations.terms) != len(equations.channels) or frame.codes != codes.size or not components:
        raise ValueError("its equations do not match its columns")
    if not np.array_equal(frame.channels, model.coordinates.channels) or np.any(np.diff(frame.sensed) <= 0):
        raise ValueError("its channels do not match one another")
    if [tap[:2] for tap in equations.taps[: codes.size]] != [(c, 0) for c in range(codes.size)]:
        raise ValueError("its equations do not match its actions")
    if codes.categorical and not np.array_equal(codes.categories, np.maximum(codes.high - codes.low + 1, 1)):
        raise ValueError("its categories do not match its actions")


def _check_ranges(model: "Model") -> None:
    equations, coordinates, frame = model.dynamics, model.coordinates, model.dynamics.frame
    features, given, components = frame.features, len(frame.channels), len(frame.coverage.means)
    for name, values, high in (
        ("the count of states", equations.size, _MOST_STATES),
        ("the count of steps", model.steps - 1, 2**62),
        ("an action's range", model.codes.high - model.codes.low, np.inf),
        ("a variance", np.r_[equations.process, equations.sensors], np.inf),
        ("a bend", [abs(tap.bend) for tap in equations.taps], 0.99),
        ("a unit", [each.unit - 1e-300 for each in equations.hidden], np.inf),
        ("a lag", [each.of for each in equations.hidden if each.kind == "lag"], frame.inputs - 1),
        ("a scale", coordinates.scale - 5e-324, np.inf),
        ("a channel", frame.sensed, given - 1),
        ("a disturbance", frame.disturbances, features - 1),
        ("a rate or a load", [each.of for each in equations.hidden if each.kind != "lag"], given - 1),
        ("an input", [tap.input for tap in equations.taps], frame.inputs - 1),
        ("a dead time", [tap.delay for tap in equations.taps], MAX_DELAY + 1),
        (
            "a saturation",
            [each.variable for each in equations.saturations],
            equations.size + len(equations.taps) - 1,
        ),
        ("a width", [each.width - 1e-300 for each in equations.saturations], np.inf),
        ("a variable", [*equations.variables], equations.first_gate + components - 1),
        ("a degree", [len(term) for _, term in equations.entries], MAX_DEGREE),
    ):
        require_range(name, np.array(values), 0, high)
