"""What the logs can teach: the effect of each action."""

import numpy as np

from fewtrial.fitting.thinning import Turns, neighbours, radians, standardised
from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.sampling.resampling import Steps
from fewtrial.models.equations import MAX_DELAY
from fewtrial.models.model import Model
from fewtrial.models.responses import gain_doubts
from fewtrial.signals import Signals

_QUERIES = 2000
_EXPLAINED = 0.02  # of the action's standard deviation
_FIXED, _NEARLY_FIXED = 0.003, 0.05  # shares of surprising actions
_FEWEST_CHANGES = 10  # with fewer, a step test could pass for a law
_TRIED = 0.2  # the share of an action's range that the logs should span
_UNKNOWN = 0.5  # doubt in an effect, as a share of it, beyond which it may be none


def check_variation(steps: Steps, signals: Signals) -> None:
    for signal, action in zip(signals.actions, steps.logged_action.T, strict=True):
        if np.ptp(action) == 0:
            raise ValueError(
                f"The action {signal.name!r} never varies from {action[0]:g}, so its effect cannot be learned. "
                "Record it at rest for a while, and then through at least one large step"
            )


def check_excitation(steps: Steps, signals: Signals) -> list[str]:
    """Refuse logs that cannot tell an action's effect from the state's, and warn if they barely can.

    This is for plants without lags. With them, even plain feedback shows the effect, as a delayed one.
    """
    cautions = []
    inputs = "the state" + " and the other actions" * (len(signals.actions) > 1)
    advice = "Record again with some random noise added to the action"
    for i, name in enumerate(each.name for each in signals.actions):
        action, others = (
            steps.logged_action[:, i],
            np.c_[steps.logged_state, np.delete(steps.logged_action, i, axis=1)],
        )
        surprises = _surprises(action, others, signals.turns, steps.position) if np.ptp(action) else 1.0
        if surprises < _FIXED:
            raise ValueError(
                f"The action {name!r} is a fixed function of {inputs}, so its effect cannot be learned. {advice}"
            )
        if surprises < _NEARLY_FIXED:
            cautions.append(
                f"The action {name!r} is nearly a fixed function of {inputs}, so its effect cannot be "
                f"learned well. {advice}"
            )
    return cautions


def _surprises(action: Array, others: Array, angles: Turns, position: Array) -> float:
    """The share of actions that a law of the other columns fails to foretell; 1 if no law shows."""
    x, action = standardised(others, angles), (action - action.mean()) / action.std()
    count = 2 * x.shape[1] + 6
    if len(x) < 4 * count:
        return 1.0
    # A clipped linear law shows exactly, however thinly many dimensions are covered.
    turns = radians(others, angles)
    design = np.column_stack([np.ones(len(x)), x, turns % (2 * np.pi), (turns + np.pi) % (2 * np.pi)])
    free = (action > action.min()) & (action < action.max())
    if free.sum() >= 4 * count:
        law = design @ np.linalg.lstsq(design[free], action[free], rcond=1e-9)[0]
        if np.std(action - np.clip(law, action.min(), action.max())) < _EXPLAINED:
            return 0.0
    if np.sum(np.abs(np.diff(action)) > _EXPLAINED) < _FEWEST_CHANGES:
        return 1.0
    # But for its jumps, any other law is linear among the steps that had nearly this state at other times.
    queries = np.arange(0, len(x), 1 + len(x) // _QUERIES)
    near = neighbours(x, position, queries, count)
    local = np.concatenate([np.ones((*near.shape, 1)), x[near] - x[queries, None]], axis=2)
    laws = np.linalg.pinv(local, rcond=1e-7) @ action[near, None]
    lawful = np.abs((local @ laws)[..., 0] - action[near]).max(axis=1) < 2 * _EXPLAINED
    wrong = np.abs(laws[:, 0, 0] - action[queries]) > 5 * _EXPLAINED
    return float(wrong[lawful].mean()) if lawful.mean() > 0.7 else 1.0


def check_effects(model: Model) -> list[str]:
    """Refuse a model that no action moves. Warn of an action that does not, was barely tried or acts too late."""
    codes, doubts, idle, narrow = model.codes, gain_doubts(model), [], []
    for i, signal in enumerate(model.signals.actions):
        own = np.flatnonzero(codes.entries == i)
        # Slopes say little of a plant that is far from linear, so there any term of the action counts.
        doubt = min((value for (_, j), value in doubts.items() if j in own), default=np.inf)
        if not any(tap.input in own for tap in model.dynamics.used_taps) or (
            model.dynamics.is_linear and doubt > _UNKNOWN
        ):
            idle.append(
                f"The action {signal.name!r} shows no effect on the state, so its effect cannot be learned from these "
                "logs. Record a few large steps of it in open loop, each held until the measurements have answered"
            )
        if not codes.categorical and np.ptp(np.clip(model.habit.tried[:, i], -1, 1)) < 2 * _TRIED:
            low, high = codes.decode(model.habit.tried)[:, i]
            narrow.append(
                f"The action {signal.name!r} varies from {low:.3g} to {high:.3g}, which covers little of "
                "its limits. Its effect cannot be learned beyond that"
            )
    if len(idle) == len(model.signals.actions):
        raise ValueError(idle[0])
    late = (
        f"The dead time seems to be {MAX_DELAY} steps or more, which is all that a model can hold. "
        "Choose a longer period, or leave it out"
    )
    return idle + narrow + [late] * (model.dynamics.longest_delay >= MAX_DELAY)
