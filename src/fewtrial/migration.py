"""Bringing a file of an earlier format up to the present one. docs/file-format.md lists the differences."""

import numbers
from typing import Any

import numpy as np

from fewtrial import plain, spaces
from fewtrial.agents.hindsight import Steps, survey
from fewtrial.agents.planner.agent import Planner
from fewtrial.agents.planner.policy import Wiring
from fewtrial.agents.planner.storage import Learned
from fewtrial.agents.screening import blank_screen
from fewtrial.archive import Arrays, flatten, require_alike
from fewtrial.kernels import tape
from fewtrial.kernels.journal import EARLY_STEPS, EPISODES, LENGTH, STEPS
from fewtrial.kernels.planner.agent import BEST, EXPLORER, IMPROVED_AT, LEVEL, VALUE
from fewtrial.kernels.planner.policy import GATES
from fewtrial.kernels.screen import LAST
from fewtrial.signals import Signals


def upgraded(metadata: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    if metadata["format_version"] == 1 and "observation_space" in metadata:
        metadata = _with_signals(metadata) | {"trusted": [], "safe_action": None}
        arrays = _with_screen(metadata, arrays)
        if metadata["kind"] == "Planner":
            return _with_policy(metadata, arrays)
    return metadata, arrays


def _with_policy(metadata: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Format 1 kept a Planner's gated law among its arrays, and had one level of noise, a smaller table and no tape."""
    both = (spaces.from_json(metadata[role]) for role in ("observation_space", "action_space"))
    blank, arrays = Planner._built(*both, **metadata["options"]), dict(arrays)
    scaling, weights, noise = (arrays.pop(f"state.{name}") for name in ("scaling", "weights", "noise"))
    table, excitation, entries = blank.state.transitions, blank.state.excitation, blank.actions.size
    require_alike({"state.transitions": table}, arrays, free_axes=1)
    table[: len(arrays["state.transitions"])] = arrays["state.transitions"]
    excitation[LEVEL, :entries], excitation[VALUE, :entries] = noise[0], noise[1:]
    if not np.isfinite(np.r_[scaling.ravel(), weights.ravel()]).all():
        raise ValueError("its policy holds a value that is not finite")
    laws, trained = (
        weights[:, [BEST, EXPLORER]].T.astype(float, "C"),
        arrays["state.counts"][IMPROVED_AT] != 0,
    )
    if not trained and blank.actions.integer and not blank.actions.categorical:
        # The middle of a range may be a tie between two whole actions, which went to the even one.
        middle, biases = (
            (blank.actions.low + blank.actions.high) / 2,
            laws.reshape(2, -1, 1 + scaling.shape[1])[..., 0],
        )
        biases[:, GATES :: GATES + 1] = 1e-6 * np.sign(np.rint(middle) - middle)
    policy = Wiring(scaling, blank.codes.size).policy("gated" if trained else "none", 2, laws)

    steps = np.zeros(blank.tape_size)
    # The features of an action that awaits its outcome were not saved. Typical ones stand in.
    steps[tape.RING :][: blank.layout.feature_size] = scaling[0] * (arrays["trail"][0] != 0)
    arrays |= {
        "state.transitions": table,
        "state.excitation": excitation,
        "trail": np.r_[arrays["trail"], steps],
    }
    return metadata | {"learned": plain.to_plain(Learned(policy, 0.0, None, ()))}, arrays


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


def _with_screen(metadata: dict[str, Any], arrays: Arrays) -> Arrays:
    """Format 1 had no screen. It is set up from the steps that the learner has stored."""
    size = spaces.Observations(spaces.from_json(metadata["observation_space"])).size
    actions = spaces.Actions(spaces.from_json(metadata["action_space"]))
    screen, counts = blank_screen(size, actions), arrays["journal.counts"]
    if stored := _stored_steps(metadata["kind"], arrays, actions):
        is_angle = np.isin(np.arange(size), metadata["options"].get("angles", ()))
        at = np.cumsum(1 + is_angle) - 1 - is_angle

        before, after = (
            np.where(is_angle, np.arctan2(features[:, at + is_angle], features[:, at]), features[:, at])
            for features in (stored.observations, stored.following)
        )
        survey(screen, stored._replace(observations=before, following=after))
    is_open = arrays["journal.episodes"][counts[EPISODES], LENGTH] > 0
    return arrays | {
        **flatten(screen, "screen."),
        "trail": np.insert(arrays["trail"], 1 + size + actions.size, np.zeros(LAST + size)),
        "journal.counts": np.r_[counts, is_open, EARLY_STEPS if counts[STEPS] else 0],
        "journal.early": np.zeros((EARLY_STEPS, 3 + actions.size + 2 * size)),
    }


def _stored_steps(kind: str, arrays: Arrays, actions: spaces.Actions) -> Steps | None:
    """Steps with features in place of observations, by the layouts of format 1."""
    if kind == "IBRL3":  # instances have no successors, and so give ranges alone
        used = np.arange(arrays["state.points"].shape[2]) < arrays["state.counts"][0][:, None]
        points = arrays["state.points"].transpose(0, 2, 1)[used]
        ends, nothing = (
            np.resize([actions.low, actions.high], (len(points), actions.size)),
            np.zeros(len(points)),
        )
        return Steps(points, ends, nothing, points, nothing > 0)
    if kind not in ("Planner", "IGMNQ"):
        return None
    name, start, terminal = ("transitions", 3, 1) if kind == "Planner" else ("steps", 2, 2)
    table = arrays[f"state.{name}"][: arrays["state.counts"][0]]
    features = (table.shape[1] - start - actions.size) // 2
    before, action, after = np.split(table[:, start:], [features, -features], axis=1)
    return Steps(before, action, table[:, 0], after, table[:, 1] == terminal)
