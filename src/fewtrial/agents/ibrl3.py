"""The IBRL3 agent: allocates, grows and orders the instances that kernels/papers/ibrl3.py works on."""

from typing import Any, ClassVar

import numpy as np

from fewtrial import archive
from fewtrial.agents.base import Agent, Angles, enlarged
from fewtrial.agents.memory import Memory
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import aligned
from fewtrial.kernels.papers import ibrl3
from fewtrial.kernels.papers.ibrl3 import ACTION, DISTANCE, INPUT, INSTANCE, NOVEL, QUEUED
from fewtrial.kernels.papers.neighbours import BLOCK, INDEXED_FROM, bounding_boxes
from fewtrial.kernels.random import generator
from fewtrial.options import real

_FIRST_CAPACITY = 8 * BLOCK
_MOST_CELLS = 2**16  # which take 512 MiB at the first capacity


class IBRL3(Agent):
    """Learns not to fail, from the nearest stored instances (Unemi, 1992).

    It treats every termination as a failure and ignores rewards, so it suits balancing and staying within
    limits. It cannot learn a task that never terminates, and it avoids a goal that does.

    Args:
        rho: A step farther than this from its nearest instance becomes a new one. Smaller keeps more.
        alpha: How much of the preference for unknown states carries over from trial to trial.
        beta: That preference, as a share of a trial's length.
        levels: Into how many values each entry of a Box action is divided.
        memory: `History` or `Reservoir`, where the state is partly hidden.
        angles: The observation columns that wrap at 2 pi, or each one's whole turn, such as `{0: 360}`.
        seed: Fixes all of the agent's randomness.
    """

    state: ibrl3.Instances
    _learner_kernels: ClassVar = {"choose": ibrl3.policy, "learn": ibrl3.learn}
    _scratch = ("choices", "boxes", "query", "found", "work", "sums")

    def __init__(
        self,
        observation_space: Any,
        action_space: Any,
        *,
        rho: float = 0.3,
        alpha: float = 0.8,
        beta: float = 0.5,
        levels: int = 3,
        memory: Memory | None = None,
        angles: Angles = (),
        seed: int | None = None,
    ) -> None:
        super().__init__(observation_space, action_space, seed, memory, angles)
        choices = self.actions.choices(levels)
        constants = {
            name: real(name, value, 0, 1) for name, value in dict(rho=rho, alpha=alpha, beta=beta).items()
        }
        self.options |= {**constants, "levels": int(levels)}
        count, columns = len(choices), self.layout.feature_size
        padded = -(-columns // 4) * 4
        if count * padded > _MOST_CELLS:
            raise ValueError(
                f"IBRL3 takes up to {_MOST_CELLS} actions times inputs, not {count} times {columns}"
            )
        empty = ibrl3.Instances(
            choices=choices,
            points=np.zeros((count, padded, 0)),
            preferences=np.zeros((count, 0)),
            counts=np.zeros((2, count), np.int64),
            weights=np.ones(padded),
            expected=np.zeros(1),
            queue=np.zeros((0, INPUT + padded)),
            trial=np.zeros(2, np.int64),
            random=generator(self.seed),
            boxes=np.zeros(0),
            query=np.r_[np.nan, np.zeros(padded - 1)],
            found=np.zeros((count, 2)),
            work=np.zeros(0),
            sums=np.zeros(0),
            columns=columns,
            **constants,
        )
        self.state = _with_capacity(empty, _FIRST_CAPACITY, _FIRST_CAPACITY)

    @property
    def n_instances(self) -> int:
        """Instances in memory, over all actions."""
        return int(self.state.counts[0].sum())

    def instances(self) -> tuple[Array, Array, Array]:
        """Copies of the instances' inputs (n, features), actions (n, action size) and preferences (n,)."""
        m = self.state
        y, i = np.nonzero(np.arange(m.preferences.shape[1]) < m.counts[0][:, None])
        return m.points[y, : m.columns, i], m.choices[y], m.preferences[y, i]

    @property
    def has_policy(self) -> bool:
        return self.n_instances > 0

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"instances": self.n_instances}

    def advice(self) -> str | None:
        if self.terminations.any() or (self.episodes < 2 and self.steps < 1000):
            return None
        return (
            "IBRL3 learns only from failures (terminated=True), and this task has given it no failure. "
            "To learn from rewards, use the Planner."
        )

    def _cut_episode(self) -> None:
        if self.state.trial[QUEUED]:
            ibrl3.modify_memory(self.state, False)
            self._make_room()
            self._reflect()

    def _grown(self) -> ibrl3.Instances:
        m = self.state
        capacity, queue = m.preferences.shape[1], len(m.queue)
        if m.counts[0].max() + m.trial[NOVEL] >= capacity:
            m = _with_capacity(m, 2 * capacity, queue)
        if m.trial[QUEUED] >= queue:
            m = m._replace(queue=enlarged(m.queue, 4 * queue))
        return m

    def _reflect(self) -> None:
        """Put large sets in k-d tree order, between trials, so that the index's boxes are small."""
        m = self.state
        if m.trial[QUEUED] or m.counts[0].max() < INDEXED_FROM:
            return
        from scipy.spatial import KDTree

        points, preferences, counts = m.points.copy(), m.preferences.copy(), m.counts.copy()
        for y, count in enumerate(counts[0]):
            if ibrl3.is_unordered(m, y):
                scaled = (points[y, :, :count].T - points[y, :, 0]) * np.sqrt(m.weights)
                order = KDTree(scaled).indices
                points[y, :, :count], preferences[y, :count] = points[y][:, order], preferences[y, order]
                counts[1, y] = count
        self._replace_state(
            m._replace(points=points, preferences=preferences, counts=counts, boxes=bounding_boxes(points))
        )

    def _resize_for(self, stored: archive.Arrays) -> None:
        blocks = stored["points"].shape[-1] // BLOCK
        self.state = _with_capacity(self.state, blocks * BLOCK, len(stored["queue"]))

    def _check_loaded(self) -> None:
        m = self.state
        capacity = m.preferences.shape[1]
        archive.require_range("the length of the trial", m.trial, 0, len(m.queue) - 1)
        steps = m.queue[: m.trial[QUEUED]]
        m.trial[NOVEL] = np.sum(steps[:, DISTANCE] >= m.rho)
        archive.require_range("a count of instances", m.counts, 0, capacity - m.trial[NOVEL] - 1)
        archive.require_range("a queued action", steps[:, ACTION], 0, len(m.choices) - 1)
        archive.require_range("a queued instance", steps[:, INSTANCE], 0, capacity - 1)
        if np.any(m.weights <= 0):
            raise ValueError("a column's weight is not positive")
        m.boxes[...] = bounding_boxes(m.points)


def _with_capacity(m: ibrl3.Instances, capacity: int, queue: int) -> ibrl3.Instances:
    points = aligned((*m.points.shape[:2], capacity), float, np.inf)
    points[..., : m.points.shape[2]] = m.points
    return m._replace(
        points=points,
        preferences=enlarged(m.preferences, capacity, axis=1),
        queue=enlarged(m.queue, queue),
        boxes=bounding_boxes(points),
        work=np.zeros(capacity // BLOCK),
        sums=np.zeros((len(m.choices), capacity, 2)),
    )
