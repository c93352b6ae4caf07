"""Finding out from the rewards that some columns should follow others."""

import numpy as np

from fewtrial.agents.planner.experience import Experience
from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.angles import Embedding

EXPLAINED = 0.85  # the share of the rewards' variance that tracking errors must explain
_HELD = 0.8  # the share of steps at which a setpoint stays as it is
_MOST_ROWS = 1500


def tracked_pairs(experience: Experience, embedding: Embedding, candidates: list[int]) -> dict[int, int]:
    """For each observation column that is to follow another, that other; nothing if the rewards are of another kind.

    A setpoint holds still at most steps, and the reward falls with the distance from it, or with its square.
    """
    steps = experience.take(np.flatnonzero(~experience.terminated)[-_MOST_ROWS:])
    before, after = (each[:, embedding.column] for each in (steps.features, steps.next_features))
    plain = [j for j in candidates if not embedding.is_angle[j]]
    stays = (before == after).mean(axis=0) if len(before) else np.zeros(before.shape[1])
    options = [(j, k) for k in plain if stays[k] >= _HELD for j in plain if stays[j] < stays[k]]
    if not options or len(before) < 20 or np.ptp(steps.rewards) == 0:
        return {}
    target = -(steps.rewards - steps.rewards.mean()) / steps.rewards.std()
    # The reward may be for the state before the step or after it, and a setpoint may change in between.
    terms = {
        (j, k): [
            np.abs(y[:, j] - r[:, k]) ** power
            for y, r in ((before, before), (after, before), (after, after))
            for power in (1, 2)
        ]
        for j, k in options
    }
    chosen: dict[int, int] = {}
    left = 1.0
    while options := [(j, k) for j, k in options if not {j, k} & {*chosen, *chosen.values()}]:
        misfit, (j, k) = min(
            (_misfit([each for pair in (*chosen.items(), new) for each in terms[pair]], target), new)
            for new in options
        )
        if misfit > 0.8 * left or left < 0.01:
            break
        chosen[j], left = k, misfit
    return chosen if left < 1 - EXPLAINED else {}


def _misfit(terms: list[Array], target: Array) -> float:
    from scipy.optimize import nnls

    design = np.array(terms).T
    design = (design - design.mean(axis=0)) / (design.std(axis=0) + 1e-300)
    return float(nnls(design, target)[1] ** 2 / len(target))
