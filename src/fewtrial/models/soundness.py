"""Checking a model that was read from a file, since kernels check no bounds."""

from typing import TYPE_CHECKING

import numpy as np

from fewtrial.archive import require_range, require_shapes
from fewtrial.models.equations import MAX_DELAY, MEMBERS
from fewtrial.models.regression import MAX_DEGREE

if TYPE_CHECKING:
    from fewtrial.models.model import Model


def check_model(model: "Model") -> None:
    equations, codes, coordinates = model.dynamics, model.codes, model.coordinates
    frame, features, entries = equations.frame, model.embedding.size, len(model.signals.actions)
    given, components = len(frame.channels), len(frame.coverage.means)
    require_range("a count of categories", codes.categories, 0, 65)
    require_shapes(
        float,
        limits=([codes.low, codes.high], (entries,)),
        scales=([coordinates.centre, coordinates.scale], (features,)),
        box=([frame.box, frame.stops], (2, features)),
        hidden_box=([equations.hidden_box], (2, len(equations.hidden))),
        means=([frame.coverage.means], (components, features)),
        covariances=([frame.coverage.covariances], (components, features, features)),
        coefficients=([equations.members], (MEMBERS, len(equations.entries))),
        process_noise=([equations.process], (given + len(equations.hidden),)),
        sensor_noise=([equations.sensors], (given,)),
        habit=([model.habit.trend], (1 + features, codes.size)),
    )
    require_shapes(
        np.int64,
        categories=([codes.categories], (entries,)),
        channels=([frame.channels, coordinates.channels], (given, 2)),
        sensed=([frame.sensed], (max(frame.sensed.size, 1),)),
        disturbances=([frame.disturbances], (frame.disturbances.size,)),
    )
    if sorted(frame.channels[frame.channels != -1]) != [*range(features)] or frame.channels[:, 0].min() < 0:
        raise ValueError("its channels do not match its columns")
    if len(equations.terms) != len(equations.channels) or frame.codes != codes.size or not components:
        raise ValueError("its equations do not match its columns")
    for name, values, high in (
        ("a scale", coordinates.scale - 5e-324, np.inf),
        ("a channel", frame.sensed, given - 1),
        ("a disturbance", frame.disturbances, features - 1),
        ("a hidden state", [each.of for each in equations.hidden], max(given, frame.inputs) - 1),
        ("a rate", [each.of for each in equations.hidden if each.kind == "rate"], given - 1),
        ("an input", [tap.input for tap in equations.taps], frame.inputs - 1),
        ("a dead time", [tap.delay for tap in equations.taps], MAX_DELAY + 1),
        ("a saturation", [each.variable for each in equations.saturations], equations.size + len(equations.taps) - 1),
        ("a width", [each.width - 1e-9 for each in equations.saturations], np.inf),
        ("a variable", [*equations.variables], equations.first_gate + components - 1),
        ("a degree", [len(term) for _, term in equations.entries], MAX_DEGREE),
    ):
        require_range(name, np.array(values), 0, high)
