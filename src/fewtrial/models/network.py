"""A small network with two hidden layers, and the means to train it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fewtrial.archive import require_range, require_shapes
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import LANES, aligned
from fewtrial.kernels.models import network as kernels

_WARMING = 20  # steps, over which Adam's rate rises while it learns the size of the gradients


def _padded(inputs: int, hidden: int, outputs: int) -> list[int]:
    return [-(-size // 4) * 4 for size in (inputs, hidden, hidden, outputs)]


@dataclass(frozen=True)
class Network:
    """Several members of one shape, whose `weights` are laid out as in kernels/models/network.py."""

    inputs: int
    hidden: int
    outputs: int
    weights: Array  # (members, all weights)

    @classmethod
    def new(
        cls,
        inputs: int,
        hidden: int,
        outputs: int,
        rng: np.random.Generator,
        members: int = 1,
        last: float = 0.3,
    ) -> "Network":
        """With He's random weights, times `last` in the last layer. The first layer's corners are spread out."""
        parts: list[Array] = []
        for (below, above), gain in zip(
            pairwise(_padded(inputs, hidden, outputs)), (1, 2, 2 * last**2), strict=True
        ):
            layer = rng.standard_normal((members, above, 1 + below)) * np.sqrt(gain / below)
            layer[..., 0] = 0 if parts else rng.uniform(-1, 1, (members, above))
            parts.append(layer.reshape(members, -1))
        return cls(inputs, hidden, outputs, np.hstack(parts).astype(np.float32))

    @property
    def sizes(self) -> list[int]:
        return _padded(self.inputs, self.hidden, self.outputs)

    def layers(self) -> list[Array]:
        """Views (members, units, 1 + inputs), without the padding."""
        shapes = [(above, 1 + below) for below, above in pairwise(self.sizes)]
        parts = np.split(self.weights, np.cumsum(np.prod(shapes, axis=1))[:-1], axis=1)
        first, second, last = (part.reshape(-1, *shape) for part, shape in zip(parts, shapes, strict=True))
        return [first[..., : 1 + self.inputs], second, last[:, : self.outputs]]

    def copy(self) -> "Network":
        return Network(self.inputs, self.hidden, self.outputs, self.weights.astype(np.float32))

    def check(self, inputs: int, hidden: int, outputs: int, members: int = 1) -> None:
        """Raise a ValueError if a network from a file is not of this shape."""
        if (self.inputs, self.hidden, self.outputs) != (inputs, hidden, outputs):
            raise ValueError("its networks do not match its columns")
        count = sum(above * (1 + below) for below, above in pairwise(self.sizes))
        require_shapes(float, weights=([self.weights.astype(float)], (members, count)))
        require_range("a weight", self.weights, -1e30, 1e30)

    def predict(self, rows: Array) -> Array:
        """(members, rows, outputs) for (rows, inputs)."""
        batch, table, parts = Batch(self.copy(), 8), np.ascontiguousarray(rows, np.float32), []
        for first in range(0, len(rows), 8 * LANES):
            kernels.gather(table, np.arange(first, first + 8 * LANES) % len(rows), batch.units)
            parts.append([batch.forward(np.full(8, k)).copy() for k in range(len(self.weights))])
        outputs: Array = np.concatenate(parts, axis=1).transpose(0, 1, 3, 2)
        return outputs.reshape(len(self.weights), -1, self.outputs)[:, : len(rows)]


class Batch:
    """So many blocks of samples on their way through a network, which `descend` changes in place.

    Attributes:
        inputs, outputs: Views (blocks, columns, lanes) of the values.
        by_inputs, by_outputs: The same for the slopes of a score.
    """

    def __init__(self, network: Network, blocks: int) -> None:
        self.network, self._sizes = network, np.array(network.sizes)
        self.units, self.slopes = (aligned((blocks, sum(network.sizes), LANES), np.float32) for _ in range(2))
        last = slice(first := sum(network.sizes[:-1]), first + network.outputs)
        self.inputs, self.by_inputs = self.units[:, : network.inputs], self.slopes[:, : network.inputs]
        self.outputs, self.by_outputs = self.units[:, last], self.slopes[:, last]
        members, count = network.weights.shape
        self._own = np.arange(blocks) * members // blocks
        self._gradient, self._moments = np.zeros(count, np.float32), np.zeros((members, 2, count), np.float32)
        self._steps = 0

    def forward(self, which: Array | None = None, blocks: slice = slice(None)) -> Array:
        """By default, the members share the blocks out evenly."""
        which = self._own if which is None else which
        kernels.forward(self._sizes, self.network.weights, which, self.units[blocks])
        return self.outputs[blocks]

    def backward(self, which: Array | None = None, blocks: slice = slice(None), lowest: int = 0) -> Array:
        """From `by_outputs` to `by_inputs`, or only as far as `descend` needs if `lowest` is 1."""
        which = self._own if which is None else which
        kernels.backward(
            self._sizes, self.network.weights, which, self.units[blocks], self.slopes[blocks], lowest
        )
        return self.by_inputs[blocks]

    def descend(self, rate: float, decay: float = 0.0, blocks: int | None = None) -> None:
        """One step down the slopes that `backward` has left in the first so many blocks of each member."""
        self._steps += 1
        rate *= (1 - 0.995**self._steps) ** 0.5 * min(self._steps / _WARMING, 1)
        share = len(self.units) // len(self._moments)
        for k, (weights, moments) in enumerate(zip(self.network.weights, self._moments, strict=True)):
            own = slice(k * share, k * share + (blocks or share))
            kernels.add_gradient(self._sizes, self.units[own], self.slopes[own], self._gradient)
            kernels.descend(weights, self._gradient, moments, rate, decay)

    def learn(self, rate: float, decay: float = 0.0) -> None:
        """One step down the slopes in `by_outputs`."""
        self.backward(lowest=1)
        self.descend(rate, decay)


class Table:
    """Rows to draw batches from."""

    def __init__(self, blocks: int, *columns: Array) -> None:
        self._rows = np.clip(np.column_stack(columns), -1e6, 1e6).astype(np.float32, order="C")
        self._blocks = np.zeros((blocks, self._rows.shape[1], LANES), np.float32)

    def __getitem__(self, rows: Array) -> Array:
        """(blocks, columns, lanes), valid until the next call."""
        kernels.gather(self._rows, rows, self._blocks)
        return self._blocks


def drawn(weights: Array, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Rows in proportion to their weights."""
    pool = np.searchsorted(
        np.cumsum(weights), (np.arange(2**16) + rng.random()) * (weights.sum() / 2**16), "right"
    )
    return np.minimum(pool, len(weights) - 1)[rng.integers(len(pool), size=shape)]


def fading(rate: float, steps: int) -> list[float]:
    """Rates for one spell of training. They fall, so that it ends on settled weights."""
    return (rate * np.linspace(1.05, 0.05, steps)).tolist()
