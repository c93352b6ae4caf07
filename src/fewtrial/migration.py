"""Bringing a file of an earlier format up to the present one. docs/file-format.md lists the differences."""

import numbers
from typing import Any

import numpy as np

from fewtrial import spaces
from fewtrial.archive import Arrays
from fewtrial.signals import Signals


def upgraded(metadata: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    if metadata["format_version"] == 1 and "observation_space" in metadata:
        metadata = _with_signals(metadata)
    return metadata, arrays


def _with_signals(metadata: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept an agent's names and period among its notes."""
    notes = dict(metadata["notes"])
    signals = Signals.named(
        spaces.Observations(spaces.from_json(metadata["observation_space"])).names,
        spaces.Actions(spaces.from_json(metadata["action_space"])).names,
    )
    signals = signals.labelled(notes.get("observation_names"), notes.get("action_names"))
    signals = signals.changed(metadata["options"].get("angles", ()), turn=2 * np.pi)
    if isinstance(period := notes.get("period"), numbers.Real) and float(period) > 0:
        signals = signals.at_period(float(period))
    return metadata | {"signals": signals.to_json()}
