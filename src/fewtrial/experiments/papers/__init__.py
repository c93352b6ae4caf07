"""The papers' experiments. Each is a module with `reproduce(runner, runs=..., seed=0) -> Reproduction`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Reproduction:
    """Our results beside a paper's: as plain data, as text, and as a picture drawn on an empty figure."""

    data: dict[str, Any]
    text: str
    draw: Callable[["Figure"], None] | None = None
