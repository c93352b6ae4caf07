"""A policy at work in whichever part of its model predicts best, for the verdict and the report."""

import numpy as np

from fewtrial.agents.planner.policy import Policy
from fewtrial.agents.planner.simulation import Simulation
from fewtrial.agents.planner.task import Task
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import LANES
from fewtrial.kernels.planner.policy import step_alone
from fewtrial.models.equations import MEMBERS, REACH
from fewtrial.models.flexible import Stepper


def rehearsed(
    task: Task, policy: Policy, whole: bool, starts: Array, steps: int, noise: float = 1.0
) -> tuple[Array, Array]:
    """Standardised features and codes, each (columns, starts, steps), from at most `MEMBERS` of the task's states.

    The first start has the likeliest model. `noise` scales that of the sensors, which networks do not model.
    """
    model, runs = task.model, np.arange(len(starts))
    loop = Simulation(model, None, whole, np.random.default_rng(0), noise=noise).loop(policy)
    if not model.has_networks:
        traces, _ = loop.traces(starts, np.c_[runs % MEMBERS, 64 * runs], steps)
        return traces.features[..., 0].astype(float), traces.codes[..., 0].astype(float)
    assert model.flexible
    flexible, stepper, cells, size = model.flexible, Stepper(model, 1), loop.work.cells, model.embedding.size
    features = model.coordinates.restore(np.resize(starts[:, :size], (LANES, size)))
    codes, path = cells[1 + policy.inputs :][: model.codes.size], []
    for t in range(steps):
        cells[1 : 1 + size] = np.clip((features - policy.scaling[0]) / policy.scaling[1], -REACH, REACH).T
        step_alone(loop.law, cells, loop.work.gates, t == 0)
        path.append(np.c_[model.coordinates.standardise(features), codes.T][runs])
        z = stepper(flexible.standardise(features).T[None], codes[None], np.array([t % flexible.members]))
        features = z[0].T * flexible.scale + flexible.centre
    return np.transpose(path)[:size], np.transpose(path)[size:]
