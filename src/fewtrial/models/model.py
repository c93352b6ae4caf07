"""`ft.Model`: a plant's equations in the user's names and units, and what can be asked of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

import fewtrial
from fewtrial import archive, plain
from fewtrial.kernels.compiler.jit import Array
from fewtrial.models import printing, state_space
from fewtrial.models.angles import Embedding
from fewtrial.models.arguments import MAX_STEPS, Arguments
from fewtrial.models.codes import ActionCodes
from fewtrial.models.comparison import Comparison, compare
from fewtrial.models.coordinates import Coordinates
from fewtrial.models.equations import Equations
from fewtrial.models.flexible import Flexible, free_runs
from fewtrial.models.record import Record
from fewtrial.models.running import Runner
from fewtrial.models.soundness import check_model
from fewtrial.models.validation import Evidence
from fewtrial.signals import Signals

if TYPE_CHECKING:
    from scipy.signal import StateSpace


class Trajectory(NamedTuple):
    """Predicted observations: arrays (steps, columns) in the user's units."""

    mean: Array
    std: Array  # from the doubt in the model's coefficients and the noise that it could not explain
    # (steps,): of the strangest state or action so far. Well above 1, `std` is too small.
    unfamiliarity: Array


class Habit(NamedTuple):
    """Which actions were tried: their linear trend with the state, how far they strayed from it, and their range."""

    trend: Array
    spread: Array
    tried: Array  # (2, codes)

    @classmethod
    def fit(cls, z: Array, codes: Array) -> "Habit":
        design = np.c_[np.ones(len(z)), z]
        trend = np.linalg.lstsq(design, codes)[0]
        return cls(
            trend,
            np.abs(codes - design @ trend).max(axis=0) + 1e-3,
            np.array([codes.min(axis=0), codes.max(axis=0)]),
        )

    def surprise(self, z: Array, codes: Array) -> Array:
        """How far each action is from those that were tried in such a state. About 1 at their edge."""
        return (np.abs(codes - np.c_[np.ones(len(z)), z] @ self.trend) / self.spread).max(axis=1, initial=0)


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """How a plant's measurements answer to its inputs. Get one from `ft.identify` or `Planner.model`.

    Attributes:
        signals: Each column's name, unit and role, and the period.
        steps: How many its equations were fitted to.
        flexible: Networks for what those cannot explain, if a Planner has grown any.
    """

    signals: Signals
    codes: ActionCodes
    coordinates: Coordinates
    dynamics: Equations
    habit: Habit
    steps: int
    evidence: Evidence | None
    flexible: Flexible | None = None

    @property
    def period(self) -> float | None:
        """The seconds that a step takes, if known."""
        return self.signals.period

    @cached_property
    def embedding(self) -> Embedding:
        return Embedding(self.signals)

    @property
    def has_networks(self) -> bool:
        """Whether networks have taken the place of any equation."""
        return self.flexible is not None and bool(self.flexible.chosen(self).any())

    def equations(self) -> str:
        """The equations as text, and for each loop its gain, time constants and dead time."""
        return printing.describe(self)

    def __str__(self) -> str:
        return self.equations()

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(each.name for each in side)
            for side in (self.signals.actions, self.signals.observations)
        )
        return f"<Model from {inputs} to {outputs}: {len(self.dynamics.entries)} terms, {self.steps:,} steps>"

    def simulate(self, observations: Any, actions: Any, disturbances: Any = None) -> Trajectory:
        """The rest of a record, from its first k observations and all its n actions: n - k rows.

        An action holds from its row until the next, so the last one has no effect. The longer the given past,
        the better hidden states are known; with one row, the plant is taken to have been at rest.

        Args:
            disturbances: All n rows of the measured disturbances, if the model has any. They may also come
                as further columns of `actions`. Otherwise they stay as last observed.
        """
        given = Arguments(self.signals, self.codes).record(observations, actions, disturbances)
        if len(given.record) - given.known > MAX_STEPS:
            raise ValueError(
                f"simulate takes up to {MAX_STEPS:,} steps, not {len(given.record) - given.known:,}"
            )
        trajectory = self.continuation(self.standardised(given.record), given.known)
        return Trajectory(
            trajectory.mean[:, given.shown], trajectory.std[:, given.shown], trajectory.unfamiliarity
        )

    def linearize(self, observation: Any, action: Any, *, disturbances: bool = False) -> "StateSpace":
        """The discrete linear system from actions to observations near this point, lags and dead times included.

        Both are departures from the point, in the user's units. With `disturbances`, those follow as further inputs.
        """
        from scipy.signal import StateSpace

        if self.codes.categories.max() > 2:
            raise ValueError("A model of actions with more than two categories has no slopes")
        if self.has_networks:
            raise ValueError(
                "This model needs networks where its equations fail, as at a contact, so it has no slopes"
            )
        given = Arguments(self.signals, self.codes).record([observation], [action], None, fewest=0)
        a, b, c = state_space.in_user_units(self, self.standardised(given.record), given.shown, disturbances)
        return StateSpace(a, b, c, np.zeros((len(c), b.shape[1])), dt=self.period or True)

    def score(self, logs: Any, *, start: int = 50, **options: Any) -> Comparison:
        """A free run along other logs, from the first `start` rows of each unbroken run.

        The logs have the model's columns, and `options` say how to read them, as for `ft.identify`.
        """
        return compare(self, logs, start, options)

    def plot(self, logs: Any, *, start: int = 50, **options: Any) -> Any:
        """Draw that free run over the measurements, and return Matplotlib's axes."""
        return self.score(logs, start=start, **options).plot()

    def save(self, path: archive.PathLike) -> None:
        """Write one file, atomically, for `ft.load`."""
        archive.write(path, "Model", {"fewtrial": fewtrial.__version__, "model": plain.to_plain(self)}, {})

    @classmethod
    def from_archive(cls, metadata: dict[str, Any], arrays: archive.Arrays) -> Self:
        model = plain.from_plain(cls, metadata["model"])
        check_model(model)
        return model

    # For the library's own use: records and states in the model's coordinates

    def standardised(self, raw: Record) -> Record:
        """A record of features and actions."""
        z = self.coordinates.standardise(np.clip(raw.measured, -1e100, 1e100))
        return Record(
            z, np.hstack([self.codes.encode(raw.inputs), z[:, self.dynamics.frame.disturbances]]), raw.bounds
        )

    def states(self, record: Record) -> Array:
        """The state at each row of a standardised record, with hidden ones as a Kalman filter has them."""
        if not self.dynamics.hidden:
            return record.measured
        states, frame = Runner(self.dynamics, record).states(), self.dynamics.frame
        outside = np.delete(frame.channels[:, 0], frame.sensed)
        states[:, outside] = record.measured[:, outside]
        return states

    def observations(self, states: Array) -> Array:
        """(..., columns) in the user's units."""
        return self.embedding.observations(self.coordinates.restore(states[..., : self.embedding.size]))

    def by_column(self, sizes: Array) -> Array:
        """Sizes for the sensed channels (..., channels), such as errors, for each observation column in its unit."""
        frame, embedding = self.dynamics.frame, self.embedding
        # One more takes the -1 of a channel that is no angle.
        features = np.zeros((*sizes.shape[:-1], frame.features + 1))
        for side in frame.channels[frame.sensed].T:
            features[..., side] = sizes
        return (features[..., :-1] * self.coordinates.scale)[..., embedding.column] / embedding.radians

    def continuation(self, record: Record, known: int) -> Trajectory:
        """The rows of a one-run record from `known` on, of which only the inputs and the given columns are read."""
        runner, frame = Runner(self.dynamics, record), self.dynamics.frame
        if self.flexible:
            first, codes = (
                self.coordinates.restore(record.measured[known - 1]),
                record.inputs[known - 1 : -1, : frame.codes],
            )
            paths = self.coordinates.standardise(free_runs(self, first, codes).mT).mT
        else:
            paths = runner.paths(record.left * (record.age == known - 1), self.dynamics.members.T)
        outside = np.delete(frame.channels[:, 0], frame.sensed)
        paths[:, outside] = record.measured[known:, outside, None]
        mean, others = self.observations(paths[..., 0]), paths.shape[2] - 1
        doubt = np.zeros_like(mean)
        for member in range(1, 1 + others):
            doubt += self.embedding.difference(self.observations(paths[..., member]), mean) ** 2 / others
        noise = 0 if self.flexible else self.by_column(np.sqrt(runner.noise_ahead(known, len(paths))))
        visited = np.vstack([record.measured[known - 1], paths[:-1, : frame.features, 0]])
        surprise = self.habit.surprise(visited, record.inputs[known - 1 : -1, : frame.codes])
        novelty = np.maximum(frame.coverage.novelty(visited), surprise)
        return Trajectory(mean, np.hypot(np.sqrt(doubt), noise), np.maximum.accumulate(novelty))
