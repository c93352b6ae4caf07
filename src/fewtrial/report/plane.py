"""The two coordinates over which a policy is mapped, and where the others are held."""

import re
from collections.abc import Sequence

import numpy as np

from fewtrial.agents.base import Agent
from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.angles import Embedding
from fewtrial.report import knowledge
from fewtrial.report.recording import Recording, observation_from
from fewtrial.signals import Signal, Signals, labels

_PROBES = 100


def _embedding(turns: list[float | None]) -> Embedding:
    return Embedding(Signals(tuple(Signal("", turn=turn) for turn in turns), ()))


_CIRCLE = _embedding([2 * np.pi])


class NoPlaneError(ValueError):
    """The observations have too few numbers to be mapped."""


class Plane:
    """Coordinates are the observation's columns, followed by the first one's change in a step.

    A cosine next to its sine counts as one angle, in the cosine's place: varying either alone would map
    states that cannot occur. The change is used only as the partner of a lone coordinate.

    Attributes:
        pair: The two coordinates that vary.
        held: The value of every coordinate in a typical step.
        path, instances: The recording and the agent's stored instances, (count, coordinates).
    """

    def __init__(
        self, agent: Agent, recording: Recording | None, columns: Sequence[int | str] | None
    ) -> None:
        self.agent, self.signals = agent, recording.signals if recording else agent.signals
        size, self._embedding = agent.observations.size, Embedding(agent.signals)
        episode = recording.observations if recording else np.zeros((0, size))
        stored = knowledge.instances(agent)
        seen = np.vstack([episode, self._embedding.observations(stored)])
        if len(seen) == 0:
            raise ValueError("This agent stores no instances to set the map's range by; pass a recording")
        numeric = [j for j, name in enumerate(agent.observations.names) if not re.search(r"=-?\d+$", name)]
        self._circles = _circles(seen, numeric)
        self._free = [j for j in numeric if j - 1 not in self._circles]
        turns = agent.signals.turns | dict.fromkeys(self._circles, 2 * np.pi)
        self.difference = _embedding([turns.get(j) for j in range(size + 1)]).difference
        self.names = _names(labels(self.signals.observations), self._circles)

        self.path = self._polar(np.column_stack([episode, np.zeros(len(episode))]))
        self.path[1:, -1] = self.difference(self.path[1:], self.path[:-1])[:, 0]
        self.instances = self.of_features(stored)
        self.held = _typical((self.path if recording else self.instances)[:, :-1])
        self.pair = self._default_pair() if columns is None else self._chosen(columns)

    @property
    def others(self) -> dict[str, float]:
        """The held coordinates, by name."""
        shown = [j for j in range(len(self.held)) if j not in self.pair and j - 1 not in self._circles]
        return {self.names[j]: self.held[j] for j in shown}

    def of_features(self, features: Array) -> Array:
        """The coordinates of rows of the agent's features. The change is NaN if the agent keeps none."""
        observations = self._embedding.observations(features)
        return self._polar(np.column_stack([observations, knowledge.change(self.agent, features)]))

    def line(self) -> Array:
        """The recording in the pair, with NaN wherever an angle wraps, so that no line crosses the map."""
        after, before = self.path[1:], self.path[:-1]
        jumps = ~np.isclose(after - before, self.difference(after, before))[:, self.pair].all(axis=1)
        return np.insert(self.path[:, self.pair], 1 + np.flatnonzero(jumps), np.nan, axis=0)

    def actions(self, rows: Array) -> Array:
        """The action at each row of coordinates: as an episode's first, or after two steps of its change."""
        lags = (2, 1, 0) if len(self._free) == 1 == len(self.held) else (0,)
        approach = np.stack([rows[:, :-1] - lag * rows[:, -1:] for lag in lags], axis=1)
        for j in self._circles:
            approach[..., j : j + 2] = _CIRCLE.features(approach[..., [j]])
        controller, actions = self.agent.controller(screened=False), []
        for steps in approach:
            controller.reset()
            for observation in steps:
                action = controller.act(observation_from(self.agent, observation))
            actions.append(np.ravel(action))
        return np.array(actions, float)

    def _polar(self, rows: Array) -> Array:
        for j in self._circles:
            rows[:, j], rows[:, j + 1] = _CIRCLE.observations(rows[:, j : j + 2])[:, 0], 0
        return self.difference(rows, np.zeros(1))

    def _chosen(self, columns: Sequence[int | str]) -> list[int]:
        pair = [j - (j - 1 in self._circles) for j in map(self.signals.column, columns)]
        if len(pair) != 2 or pair[0] == pair[1] or not set(pair) <= set(self._free):
            raise ValueError(
                f"A map needs two different columns that hold numbers, not {list(columns)}. "
                "A cosine and its sine count as one."
            )
        return pair

    def _default_pair(self) -> list[int]:
        """The two coordinates whose shuffling changes the action most."""
        if len(self._free) == 1 == len(self.held):
            return [0, 1]
        if len(self._free) < 2:
            raise NoPlaneError("A map needs two observation columns that hold numbers")
        rows = np.nan_to_num(np.vstack([self.path, self.instances]))
        probes, others = rows[np.random.default_rng(0).integers(len(rows), size=(2, _PROBES))]
        usual, span = self.actions(probes), self.agent.actions.high - self.agent.actions.low + 1e-300
        shuffled = (np.where(np.arange(rows.shape[1]) == j, others, probes) for j in self._free)
        effects = np.array([(np.abs(self.actions(each) - usual) / span).mean() for each in shuffled])
        return sorted(self._free[i] for i in np.argsort(-effects, kind="stable")[:2])


def _circles(seen: Array, numeric: list[int]) -> list[int]:
    """The columns that always lie on the unit circle together with the next one."""
    found: list[int] = []
    for j in numeric:
        pair = seen[:, j : j + 2]
        free = j + 1 in numeric and j - 1 not in found
        if free and np.ptp(pair, axis=0).all() and np.allclose(np.hypot(*pair.T), 1, atol=1e-4):
            found.append(j)
    return found


def _names(columns: list[str], circles: list[int]) -> list[str]:
    names = [*columns, f"change of {columns[0]} in one step"]
    for j in circles:
        cosine, sine = columns[j : j + 2]
        plain = cosine.startswith("cos ") and sine == f"sin {cosine[4:]}"
        names[j] = f"{cosine[4:]} (rad)" if plain else f"atan2({sine}, {cosine})"
    return names


def _typical(rows: Array) -> Array:
    """The row nearest to the median. Being a real observation, its columns are consistent."""
    distances = np.abs(rows - np.median(rows, axis=0)) / (rows.std(axis=0) + 1e-300)
    return rows[distances.sum(axis=1).argmin()]
