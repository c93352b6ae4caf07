"""Improving a policy inside the model."""

import numpy as np

from fewtrial.agents.planner.evolution import Evolution
from fewtrial.agents.planner.model import Model
from fewtrial.agents.planner.objective import RIVALS, START_KINDS, Objective
from fewtrial.kernels.compiler.jit import Array

GENERATIONS = 200  # at most, in one run
GAIN = 0.004  # in the score, that counts as progress
PATIENCE = 0.5  # generations without progress, for each parameter
TRIAL_STARTS = 96
STEP = 0.3
CLEAR_GAIN = 0.2  # in the score, for which even a wary agent takes an untried policy as its best


def improved(
    model: Model,
    horizon: int,
    best: Array,
    explorer: Array,
    effort: float,
    wary: bool,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """The next best policy, and the next one to explore with.

    A search exploits the model's errors. So when `wary`, its result only explores at first, and becomes the
    best if it still wins in the next model, which has seen it at work.
    """
    if not model.has_something_to_seek:
        if len(model.reward.fit.terms) > 1:
            best = search(Objective(model, horizon, rng), best, effort / 8, rng)
        return best, search(Objective(model, horizon, rng, curious=True), explorer, effort / 4, rng)
    objective = Objective(model, horizon, rng)
    if wary:
        best = (best, explorer)[_judge(objective, [best, explorer]).argmax()]
    found = search(objective, best, effort, rng)
    if not wary or np.diff(_judge(objective, [best, found]))[0] > CLEAR_GAIN:
        best = found
    return best, found


def search(objective: Objective, incumbent: Array, effort: float, rng: np.random.Generator) -> Array:
    """The best of the incumbent, what evolves from it, and what evolves from nothing."""
    trial, finalists = objective.draw(TRIAL_STARTS), [incumbent]
    if incumbent.any():
        step = STEP * max(0.3, np.sqrt((incumbent**2).mean()))
        finalists.append(_evolve(objective, Evolution(incumbent, step, rng), trial, effort))
    for _ in range(_fresh_runs(effort)):
        if len(finalists) > 1 and _suffices(objective, finalists[-1]):
            break
        finalists.append(_evolve(objective, Evolution(np.zeros_like(incumbent), STEP, rng), trial, effort))
    return finalists[_judge(objective, finalists).argmax()]


def _judge(objective: Objective, policies: list[Array]) -> Array:
    """Scores on starts that no search has seen."""
    return objective.compare(np.array(policies), *objective.draw(2 * TRIAL_STARTS))


def _fresh_runs(effort: float) -> int:
    return min(RIVALS - 2, max(1, round(np.sqrt(effort))))


def _suffices(objective: Objective, policy: Array) -> bool:
    return objective.only_failure_matters and objective.never_fails(policy)


def _evolve(objective: Objective, evolution: Evolution, trial: tuple[Array, Array], effort: float) -> Array:
    """The best mean of a run that lasts until its score on the `trial` starts has stopped rising."""
    best, highest, mark, marked_at = evolution.mean, -np.inf, -np.inf, 0
    for generation in range(RIVALS, RIVALS + round(GENERATIONS * effort), RIVALS):
        means = []
        for _ in range(RIVALS):
            evolution.tell(objective(evolution.ask(), *objective.draw(len(START_KINDS))))
            means.append(evolution.mean)
        scores = objective.compare(np.array(means), *trial)
        if scores.max() > highest:
            best, highest = means[scores.argmax()], scores.max()
        if highest > mark + GAIN / effort:
            mark, marked_at = highest, generation
        if generation - marked_at >= max(PATIENCE * len(best) * effort, marked_at / 2):
            break
        if generation >= 2 * RIVALS * effort and _suffices(objective, best):
            break
    return best
