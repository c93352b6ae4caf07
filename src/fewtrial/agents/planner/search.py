"""Policy search: improving a gated law inside the model."""

import numpy as np

from fewtrial.agents.planner.evolution import Evolution
from fewtrial.agents.planner.objective import RIVALS, Objective
from fewtrial.agents.planner.policy import Policy
from fewtrial.agents.planner.schedule import Stage
from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.agents.planner.task import Task
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.planner.policy import GATES
from fewtrial.models.codes import ActionCodes


def improved(
    task: Task, wiring: Policy, pair: Array, stage: Stage, whole: bool, rng: np.random.Generator
) -> tuple[Array, Array]:
    """From the `pair` of gated laws in use, the next best one, and the next one to explore with.

    A search exploits the model's errors. So when `wary`, its result only explores at first, and becomes the
    best if it still wins in the next model, which has seen it at work, and if it did not fail on the plant.
    """
    (best, explorer), effort = pair, stage.effort
    objective = Objective(task, wiring, whole, rng)
    if not task.has_something_to_seek:
        best = search(objective, best, effort / 8, rng) if task.rewards_actions else best
        return best, search(objective.curious(), explorer, effort / 4, rng)
    if objective.is_race and not stage.wary:
        effort *= SETTINGS.race_effort
    did_well = not (stage.setback or (objective.can_fail and stage.failed))
    if stage.wary and did_well and _lead(objective, best, explorer) > 0:
        best = explorer
    found = search(_for_exploring(objective, task, stage, rng), best, effort, rng)
    if stage.wary and found.any() and task.model.codes.categories.max() > 2:
        rivals = [found, *(_with_middle_choice(found, task.model.codes, rng) for _ in range(RIVALS - 1))]
        found = rivals[_judge(objective, rivals, effort).argmax()]
    proven = stage.age > SETTINGS.clear_until or (objective.can_fail and not stage.failed)
    if not stage.wary or (not proven and _lead(objective, best, found) > SETTINGS.clear_gain):
        best = found
    if (
        0 < task.bonuses < SETTINGS.few_bonuses
        and not task.experience.terminated.any()
        and rng.random() < 0.5
    ):
        return best, search(objective.curious(), explorer, effort / 4, rng)
    return best, found


def _for_exploring(objective: Objective, task: Task, stage: Stage, rng: np.random.Generator) -> Objective:
    """Caution alone would let a policy creep towards a distant reward, so some explorers do without it.

    A boundary drawn through a few failures may fence off the best states, and is never corrected while it is
    respected. So long after the last failure, some explorers do without that.
    """
    if not (stage.wary and objective.may_dare) or stage.failed:
        return objective
    doubted = objective.boundary_is_a_guess and not task.failed_within(stage.age // 3)
    draw = rng.random()
    return objective.bold() if draw < 0.5 else objective.fearless() if doubted and draw < 0.85 else objective


def search(objective: Objective, incumbent: Array, effort: float, rng: np.random.Generator) -> Array:
    """The best of the incumbent, what evolves from it, and what evolves from nothing."""
    trial, finalists = objective.draw(_trial_starts(effort)), [incumbent]
    if incumbent.any():
        step = SETTINGS.first_step * max(0.3, np.sqrt((incumbent**2).mean()))
        finalists.append(_evolve(objective, Evolution(incumbent, step, rng), trial, effort))
    fresh = min(RIVALS - 2, SETTINGS.fresh_runs * max(1, round(np.sqrt(effort))))
    for _ in range(fresh or 2 - len(finalists)):
        if len(finalists) > 1 and _suffices(objective, finalists[-1]):
            break
        finalists.append(
            _evolve(objective, Evolution(np.zeros_like(incumbent), SETTINGS.first_step, rng), trial, effort)
        )
    return finalists[_judge(objective, finalists, effort).argmax()]


def _with_middle_choice(law: Array, codes: ActionCodes, rng: np.random.Generator) -> Array:
    """One category wins where two others tie. No small change leads there once it has fallen out of use."""
    entry = rng.choice(np.flatnonzero(codes.categories > 2))
    rows = law.reshape(GATES + codes.size * (GATES + 1), -1).copy()
    forms, own = rows[GATES:].reshape(codes.size, GATES + 1, -1), codes.entries == entry
    scores = np.concatenate([0 * forms[:1], forms[own]])
    k = rng.integers(1, len(scores) - 1)
    scores[k] = (scores[k - 1] + scores[k + 1]) / 2
    scores[k, 0, 0] += 10 ** rng.uniform(-1.5, 0.3) * scores.std()
    forms[own] = scores[1:]
    return rows.ravel()


def _judge(objective: Objective, policies: list[Array], effort: float) -> Array:
    """Scores on starts that no search has seen."""
    return objective.compare(np.array(policies), *objective.draw(2 * _trial_starts(effort)))


def _lead(objective: Objective, best: Array, rival: Array) -> float:
    """The rival's. A race is won or lost by a swing that the model may just miss, so there a lead must be clear."""
    lead = float(np.diff(_judge(objective, [best, rival], 1))[0])
    if lead <= 0 or not objective.is_race:
        return lead
    return min(lead, np.diff(objective.from_real_starts(np.array([best, rival])))[0]) - SETTINGS.race_lead


def _trial_starts(effort: float) -> int:
    return SETTINGS.trial_starts // (2 if effort < 0.9 else 1)


def _suffices(objective: Objective, policy: Array) -> bool:
    return objective.only_failure_matters and objective.never_fails(policy)


def _evolve(objective: Objective, evolution: Evolution, trial: tuple[Array, Array], effort: float) -> Array:
    """The best mean of a run that lasts until its score on the `trial` starts has stopped rising."""
    best, highest, mark, marked_at = evolution.mean, -np.inf, -np.inf, 0
    for generation in range(RIVALS, RIVALS + round(SETTINGS.generations * effort), RIVALS):
        means = []
        for _ in range(RIVALS):
            evolution.tell(objective(evolution.ask(), *objective.draw(len(SETTINGS.start_kinds))))
            means.append(evolution.mean)
        scores = objective.compare(np.array(means), *trial)
        if scores.max() > highest:
            best, highest = means[scores.argmax()], scores.max()
        if highest > mark + SETTINGS.progress / effort:
            mark, marked_at = highest, generation
        if generation - marked_at >= max(SETTINGS.patience * len(best) * effort, marked_at / 2):
            break
        if generation >= 2 * RIVALS * effort and _suffices(objective, best):
            break
    return best
