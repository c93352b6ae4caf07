"""What the logs can teach: the effect of each action."""

from collections.abc import Sequence

import numpy as np

from fewtrial.agents.planner.agent import Planner
from fewtrial.agents.planner.questions import predict
from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.sampling.resampling import Steps
from fewtrial.logs.thinning import Turns, neighbours, radians, standardised

_QUERIES = 2000
_EXPLAINED = 0.02  # of the action's standard deviation
_FIXED, _NEARLY_FIXED = 0.003, 0.05  # shares of surprising actions
_FEWEST_CHANGES = 10  # with fewer, a step test could pass for a law
_TRIED = 0.2  # the share of an action's range that the logs should span
_SLIGHT = 0.05  # of a usual step. Ten steps at either limit must end farther apart than this.


def check_excitation(steps: Steps, angles: Turns, names: Sequence[str]) -> list[str]:
    """Refuse logs that cannot tell an action's effect from the state's, and warn if they barely can."""
    size, cautions = steps.state.shape[1], []
    inputs = "the state" + " and the other actions" * (len(names) > 1)
    advice = "Record again with some random noise added to the action"
    for i, name in enumerate(names):
        action, others = steps.logged[:, size + i], np.delete(steps.logged, size + i, axis=1)
        varies = np.ptp(action) > 0
        surprises = _surprises(action, others, angles, steps.position) if varies else 0.0
        if surprises < _FIXED:
            cause = f"is a fixed function of {inputs}" if varies else f"never varies from {action[0]:g}"
            raise ValueError(f"The action {name!r} {cause}, so its effect cannot be learned. {advice}")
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


def check_effects(agent: Planner, names: Sequence[str]) -> list[str]:
    """Refuse a model that no action moves, and warn of each action that does not or was barely tried."""
    model, seen, idle, narrow = agent.model(), agent.experience, [], []
    observations, difference = agent.feature_map.observations, agent.feature_map.difference
    slight = _SLIGHT * np.abs(difference(observations(seen.next_features), observations(seen.features))).mean(
        axis=0
    )
    for i, name in enumerate(names):
        scripts = np.tile(np.quantile(seen.actions, 0.5, axis=0, method="nearest"), (2, 10, 1))
        scripts[0, :, i], scripts[1, :, i] = agent.actions.low[i], agent.actions.high[i]
        starts = seen.features[:: 1 + len(seen.features) // 30]
        outcomes = ([predict(model, agent.feature_map, start, each) for each in scripts] for start in starts)
        if np.all(np.mean([np.abs(difference(*pair)).max(axis=0) for pair in outcomes], axis=0) <= slight):
            idle.append(
                f"The action {name!r} shows no effect on the state, so its effect cannot be learned from "
                "these logs. Vary it more or, if it acts late, give the agent a memory"
            )
        tried, low, high = seen.actions[:, i], agent.actions.low[i], agent.actions.high[i]
        if np.ptp(np.clip(tried, low, high)) < _TRIED * (high - low):
            narrow.append(
                f"The action {name!r} varies from {tried.min():.3g} to {tried.max():.3g}, which covers little of "
                "its limits. Its effect cannot be learned beyond that"
            )
    if len(idle) == len(names):
        raise ValueError(idle[0])
    return idle + narrow
