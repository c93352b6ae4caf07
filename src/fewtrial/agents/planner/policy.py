"""The Planner's policy as data, and the means to write one. kernels/planner/policy.py says how it runs."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fewtrial.archive import require_range, require_shapes
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import LANES, aligned
from fewtrial.kernels.planner.policy import AFTER, UNITS, Law, parameter_count, step_alone
from fewtrial.models.codes import ActionCodes

ONE = 0  # the cell that holds 1
FAR = 1e6  # no cell goes beyond this
# A sum of weighted cells, or of products of two. Each weight is one number, or one for each variant.
Form = Mapping[Any, Any]


@dataclass(frozen=True)
class Policy:
    """Several variants of one structure, along the last axis of `weights`, `bounds`, `gated` and `networks`."""

    kind: str  # "none" before there is one, "gated", "network", "regulator" or "PID"
    scaling: Array  # (2, features): centre and scale
    further: tuple[str, ...]  # the gated law's inputs beyond the features
    depth: int
    cells: int
    stages: Array
    assignments: Array
    factors: Array
    weights: Array
    bounds: Array  # (assignments, 2, variants)
    gated: Array
    networks: Array  # as the kernels take them, but transposed. With one, `gated` only fills its place.
    bends: Array
    nudged: Array  # for each setpoint, the cell that exploring adds to it

    @property
    def inputs(self) -> int:
        return self.scaling.shape[1] + len(self.further)

    @cached_property
    def has_state(self) -> bool:
        """Whether anything carries over from one step to the next."""
        return bool(self.depth or self.stages[AFTER])

    @property
    def stamp(self) -> float:
        """A number that tells this policy's state from another's; 0 if it has none."""
        return float(
            self.has_state
            and 1 + zlib.crc32(self.weights.tobytes() + self.scaling.tobytes() + self.assignments.tobytes())
        )

    def variants(self, which: Any) -> "Policy":
        """Those with these numbers."""
        return replace(
            self,
            weights=self.weights[:, which],
            bounds=self.bounds[..., which],
            gated=self.gated[:, which],
            networks=self.networks[:, which],
        )

    def layers(self, variant: int) -> tuple[Array, Array]:
        """Of a variant's network, one row [bias, weights] for each unit: the first layer's, and the later ones'."""
        first, later = np.split(self.networks[1:, variant], [UNITS * (1 + self.inputs)])
        return first.reshape(UNITS, -1).copy(), later.reshape(-1, 1 + UNITS)

    def with_gated(self, parameters: Array) -> "Policy":
        """The first variant with each row of `parameters` as its gated law."""
        return replace(self.variants([0] * len(parameters)), gated=parameters.T)

    def law(self, codes: ActionCodes, whole: bool) -> Law:
        """For the kernels, with the variants repeated to fill the lanes. `whole` actions are rounded."""
        lanes = np.arange(LANES) % self.weights.shape[1]

        def in_lanes(values: Array) -> Array:
            result = aligned((len(values), LANES), np.float32)
            result[:] = np.clip(values[:, lanes], -1e30, 1e30)
            return result

        steps = 1 / codes.half_range if whole and not codes.categorical else np.zeros(codes.size)
        return Law(
            stages=np.ascontiguousarray(self.stages, np.uint32),
            assignments=np.ascontiguousarray(self.assignments, np.uint32),
            factors=np.ascontiguousarray(self.factors, np.uint32),
            weights=in_lanes(self.weights),
            bounds=in_lanes(self.bounds.reshape(-1, self.bounds.shape[2])),
            gated=in_lanes(self.gated),
            networks=np.ascontiguousarray(np.clip(self.networks.T, -1e30, 1e30), np.float32),
            categories=codes.categories,
            valves=np.array([self.bends, steps], np.float32),
            inputs=self.inputs,
            depth=self.depth,
        )

    def first_codes(self, features: Array, codes: ActionCodes, variant: int) -> Array:
        """What a variant would do if an episode began at each of LANES rows of features."""
        cells = aligned((self.cells, LANES), np.float32)
        cells[0], cells[1 : 1 + features.shape[1]] = 1, ((features - self.scaling[0]) / self.scaling[1]).T
        gates = aligned((2 * UNITS, LANES), np.float32)
        step_alone(self.variants([variant]).law(codes, False), cells, gates, True)
        return cells[1 + self.inputs :][: codes.size].T

    def check(self, features: int, codes: int, most_cells: int, categorical: bool) -> None:
        """Raise a ValueError if a policy from a file could send a kernel out of bounds."""
        count, entries, variants = len(self.assignments), len(self.factors), 2
        require_range("the depth", self.depth, 0, most_cells)
        require_range(
            "the count of cells", self.cells, 1 + self.inputs + (2 + self.depth) * codes, most_cells
        )
        require_shapes(
            float,
            scaling=([self.scaling], (2, features)),
            weights=([self.weights], (entries, variants)),
            bounds=([self.bounds], (count, 2, variants)),
            gated=([self.gated], (parameter_count(self.inputs, codes) if len(self.gated) else 0, variants)),
            networks=(
                [self.networks],
                (1 + network_size(self.inputs, codes) * bool(self.networks[:1].any()), variants),
            ),
            bends=([self.bends], (codes,)),
        )
        require_shapes(
            np.int64,
            stages=([self.stages], (4,)),
            assignments=([self.assignments], (count, 3)),
            factors=([self.factors], (entries, 2)),
            nudged=([self.nudged], (min(self.nudged.size, features * (not categorical)),)),
        )
        require_range("a column's scale", self.scaling[1], 5e-324, np.inf)
        if not set(self.networks[0]) <= {0, UNITS * bool(len(self.gated))}:
            raise ValueError("its policy's network has a size that no Planner makes")
        require_range("a bend", self.bends, -0.99, 0.99)
        _require_cuts("stages", self.stages[:-1], self.stages[1:], count)
        _require_cuts("assignments", self.assignments[:, 1], self.assignments[:, 2], entries)
        require_range("a cell", np.r_[self.assignments[:, 0], self.nudged], 1, self.cells - 1)
        require_range("a factor", self.factors, 0, self.cells - 1)
        # A category is read from its codes, which must stay 0 or 1.
        from_codes = np.r_[self.assignments[:, 0], self.nudged] - 1 - self.inputs
        if categorical and (self.bends.any() or np.any((from_codes >= 0) & (from_codes < 2 * codes))):
            raise ValueError("its policy alters the codes of categories")


def network_size(inputs: int, codes: int) -> int:
    return UNITS * (1 + inputs) + (UNITS + codes) * (1 + UNITS)


def _require_cuts(name: str, starts: Array, ends: Array, length: int) -> None:
    if np.any(ends < starts) or not np.array_equal(np.r_[starts, length], np.r_[0, ends]):
        raise ValueError(f"its policy's {name} do not follow one another")


def combined(weights: Any, forms: Iterable[Form]) -> Form:
    """The sum of the forms, each times its weight. `weights` may be (variants, forms)."""
    total: dict[Any, Any] = defaultdict(float)
    for weight, form in zip(np.asarray(weights, float).T, forms, strict=True):
        for cell, value in form.items() if weight.any() else ():
            total[cell] = total[cell] + weight * value
    return total


class Wiring:
    """Allocates cells and gathers assignments."""

    def __init__(self, scaling: Array, codes: int, further: Iterable[str] = (), depth: int = 0) -> None:
        self.scaling, self.further, self.depth = scaling, tuple(further), depth
        self.first_further = 1 + scaling.shape[1]
        first = self.first_further + len(self.further)
        self.codes, self.cells = range(first, first + codes), first + (2 + depth) * codes
        self.bends, self.nudged = np.zeros(codes), list[int]()
        self._stages: list[list[tuple[int, list[tuple[Any, Any]], Any, Any]]] = [[], [], []]

    def earlier(self, code: int, steps: int = 0) -> int:
        """The cell of a code as it was applied, so many steps before the last one."""
        return self.codes[code] + (2 + steps) * len(self.codes)

    def new(self, count: int) -> range:
        self.cells += count
        return range(self.cells - count, self.cells)

    def assign(self, stage: int, cell: int, *forms: Form, low: Any = -FAR, high: Any = FAR) -> Form:
        """Set a cell to the sum of the forms, and return it as a form. Their entries are added in order."""
        entries = [(key, weight) for form in forms for key, weight in form.items() if np.any(weight)]
        self._stages[stage].append((cell, entries, low, high))
        return {cell: 1.0}

    def value(self, stage: int, *forms: Form, **bounds: Any) -> Form:
        """The same, for a new cell."""
        return self.assign(stage, self.new(1)[0], *forms, **bounds)

    def policy(self, kind: str, variants: int, gated: Array | None = None) -> Policy:
        """`gated` is (variants, parameters)."""
        every = [each for stage in self._stages for each in stage]
        ends = np.cumsum([0, *(len(entries) for _, entries, *_ in every)])
        entries = [entry for _, some, *_ in every for entry in some]
        weights, bounds = np.empty((len(entries), variants)), np.empty((len(every), 2, variants))
        for row, (_, weight) in zip(weights, entries, strict=True):
            row[:] = weight
        for pair, (*_, low, high) in zip(bounds, every, strict=True):
            pair[0], pair[1] = low, high
        return Policy(
            kind,
            self.scaling,
            self.further,
            self.depth,
            self.cells,
            np.cumsum([0, *map(len, self._stages)]),
            np.c_[[cell for cell, *_ in every], ends[:-1], ends[1:]].astype(np.int64),
            np.array([key if isinstance(key, tuple) else (key, ONE) for key, _ in entries], np.int64).reshape(
                -1, 2
            ),
            np.clip(np.nan_to_num(weights), -1e12, 1e12),
            np.clip(bounds, -FAR, FAR),
            np.zeros((0, variants)) if gated is None else gated.T,
            np.zeros((1, variants)),
            self.bends,
            np.array(self.nudged, np.int64),
        )
