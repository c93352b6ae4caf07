"""A plant's equations, in standardised coordinates, and their translation for the kernels.

The state is the measured features and then any hidden states. A channel is one column of it, or the two
columns of an angle. Each step changes each channel by a sum of terms, and a term is a product of variables:

    the state | taps | saturations | the mixture's gates
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.models.equations import REACH, Program, Sums
from fewtrial.models.mixture import Coverage
from fewtrial.models.regression import Term

MAX_DELAY = 100  # steps
MEMBERS = 16


def bent(values: Any, bend: Any) -> Any:
    """A valve's curve. It maps [-1, 1] onto itself, and the opposite bend undoes it."""
    return values + bend * (1 - values**2) / (1 + bend * np.clip(values, -1, 1))


class Tap(NamedTuple):
    """An input, `delay` steps ago, through a valve's curve. Inputs are the action codes, then the disturbances."""

    input: int
    delay: int = 0
    bend: float = 0.0


class Saturation(NamedTuple):
    """clip((variable - middle) / width, -1, 1). A narrow one is dry friction, or the corner of a dead zone."""

    variable: int
    middle: float
    width: float


class Hidden(NamedTuple):
    """A state that no sensor shows.

    A "rate" is the last change of the channel `of`, in multiples of `unit`. A "lag" follows the input `of`.
    A "load" is an unmeasured push on the channel `of`, which wanders.
    """

    kind: Literal["rate", "lag", "load"]
    of: int
    unit: float = 1.0


@dataclass(frozen=True)
class Frame:
    """What all the models of one record share."""

    channels: Array  # (count, 2): a feature and -1, or the two features of an angle
    sensed: Array  # the channels that answer to the inputs; the rest are setpoints and disturbances
    disturbances: Array  # the feature of each input that follows the codes
    zeros: Array  # for each action code, its value where the action is 0
    box: Array  # (2, features): a little wider than the data
    stops: Array  # (2, features): levels at which a column was seen to stay, as at an overflow; else far away
    coverage: Coverage

    @property
    def codes(self) -> int:
        return len(self.zeros)

    @property
    def features(self) -> int:
        return self.box.shape[1]

    @property
    def inputs(self) -> int:
        return self.codes + len(self.disturbances)

    @property
    def has_angles(self) -> bool:
        return bool((self.channels[:, 1] >= 0).any())


@dataclass(frozen=True)
class Equations:
    frame: Frame
    hidden: tuple[Hidden, ...]
    hidden_box: Array  # (2, hidden)
    taps: tuple[Tap, ...]  # they begin with each code as it is, without delay
    saturations: tuple[Saturation, ...]
    terms: tuple[tuple[Term, ...], ...]  # for each channel
    members: (
        Array  # (MEMBERS, all terms): the best coefficients, and then others that the data leaves plausible
    )
    process: Array  # for each channel, the variance that a step adds
    sensors: Array  # for each of the frame's channels, the variance of its measurement
    stopped: bool = False  # whether the frame's stops hold the state back

    @property
    def size(self) -> int:
        return self.frame.features + len(self.hidden)

    @property
    def coefficients(self) -> Array:
        return self.members[0]

    @property
    def first_gate(self) -> int:
        return self.size + len(self.taps) + len(self.saturations)

    @cached_property
    def channels(self) -> Array:
        columns = np.arange(self.frame.features, self.size)
        return np.vstack([self.frame.channels, np.c_[columns, np.full_like(columns, -1)]])

    @property
    def box(self) -> Array:
        return np.hstack([self.frame.box, self.hidden_box])

    @property
    def stops(self) -> Array:
        stops = np.tile([[-REACH], [REACH]], self.size)
        if self.stopped:
            stops[:, : self.frame.features] = self.frame.stops
        return stops

    @cached_property
    def entries(self) -> list[tuple[int, Term]]:
        """The channel and the term of each coefficient."""
        return [(c, term) for c, terms in enumerate(self.terms) for term in terms]

    @cached_property
    def variables(self) -> set[int]:
        """Those that some term has."""
        return {j for _, term in self.entries for j in term}

    @property
    def used_taps(self) -> list[Tap]:
        saturated = {
            each.variable
            for k, each in enumerate(self.saturations, self.size + len(self.taps))
            if k in self.variables
        }
        return [tap for k, tap in enumerate(self.taps, self.size) if k in self.variables | saturated]

    @property
    def longest_delay(self) -> int:
        return max((tap.delay for tap in self.used_taps), default=0)

    @property
    def has_lags(self) -> bool:
        return self.longest_delay > 0 or any(each.kind != "load" for each in self.hidden)

    @property
    def is_linear(self) -> bool:
        """But for the bends of its taps."""
        limit = self.size + len(self.taps)
        return not self.frame.has_angles and all(
            len(term) < 2 and max(term, default=0) < limit for _, term in self.entries
        )

    def hidden_channels(self, kind: str) -> list[int]:
        return [c for c, each in enumerate(self.hidden, len(self.frame.channels)) if each.kind == kind]

    def sliding(self) -> "Equations":
        """Without dry friction and dead zones. They deaden a plant at rest, but a loop must be stable in motion."""
        narrow = {
            k for k, each in enumerate(self.saturations, self.size + len(self.taps)) if each.middle == 0
        }
        return replace(self, members=self.members * [narrow.isdisjoint(term) for _, term in self.entries])

    def with_coefficients(self, coefficients: Array) -> "Equations":
        return replace(self, members=np.tile(coefficients, (MEMBERS, 1)))

    def with_entries(self, entries: dict[tuple[int, Term], Any]) -> "Equations":
        """With other terms. Each has one coefficient, or one for each member."""
        ordered = sorted(entries, key=lambda entry: entry[0])
        terms = tuple(tuple(term for c, term in ordered if c == each) for each in range(len(self.channels)))
        members = np.array([np.broadcast_to(entries[entry], MEMBERS) for entry in ordered], float)
        return replace(self, terms=terms, members=members.reshape(-1, MEMBERS).T)

    def values(self, states: Array, taps: Array) -> Array:
        """All the variables, (rows, variables), from the states and the taps before their bends."""
        bends = np.array([tap.bend for tap in self.taps])
        plain = np.hstack([states, bent(taps, bends)])
        saturated = [
            np.clip((plain[:, [j]] - middle) / width, -1, 1) for j, middle, width in self.saturations
        ]
        return np.hstack([plain, *saturated, self.frame.coverage.gates(states)])

    def sums(self, polynomials: Any, first_row: int, unclipped: bool = False) -> Sums:
        """Lists of terms as the kernels take them. Their products get the rows of `values` from `first_row` on."""
        places: dict[Term, int] = {(): 0}
        products: list[tuple[int, int, int]] = []

        def place(term: Term) -> int:
            if len(term) == 1:
                return 1 + self.size + term[0]
            if term not in places:
                factors = place(term[:-1]), place(term[-1:])
                places[term] = first_row + len(products)
                products.append((places[term], *factors))
            return places[term]

        terms = [term for each in polynomials for term in each]
        rows = [1 + t[0] if unclipped and len(t) == 1 and t[0] < self.size else place(t) for t in terms]
        bounds = np.cumsum([0, *map(len, polynomials)])
        return Sums(
            np.array(products, np.uint32).reshape(-1, 3), bounds.astype(np.uint32), np.array(rows, np.uint32)
        )

    def program(self, dtype: Any) -> tuple[Program, int]:
        """The equations for kernels of this precision, and how many rows of `values` they need."""
        coverage, first = self.frame.coverage, len(self.frame.channels)
        rates = [(c, each) for c, each in enumerate(self.hidden, first) if each.kind == "rate"]
        first_product = 1 + self.size + self.first_gate + len(coverage.means)
        sums = self.sums(self.terms, first_product, unclipped=True)
        program = Program(
            channels=self.channels,
            columns=np.vstack([self.box, self.stops]).astype(dtype, order="C"),
            taps=np.array([tap[:2] for tap in self.taps], np.int64).reshape(-1, 2),
            bends=np.array([tap.bend for tap in self.taps], dtype),
            saturated=np.array([1 + self.size + each.variable for each in self.saturations], np.uint32),
            knees=np.array([(each.middle, 1 / each.width) for each in self.saturations], dtype).reshape(
                -1, 2
            ),
            rates=np.array([(c, each.of) for c, each in rates], np.int64).reshape(-1, 2),
            rate_units=np.array([each.unit for _, each in rates], dtype),
            means=np.ascontiguousarray(coverage.means, dtype),
            whiteners=np.ascontiguousarray(coverage.whiteners, dtype),
            sums=sums,
            gated=max(self.variables, default=-1) >= self.first_gate,
        )
        return program, first_product + len(sums.products)
