"""Numbers and tables as C spells them."""

import textwrap
from typing import Any

import numpy as np

from fewtrial.kernels.compiler.jit import Array


def single(values: Any) -> Array:
    """The nearest values that a float holds, as doubles."""
    return np.clip(values, -3e38, 3e38).astype(np.float32).astype(float)


def literal(value: Any) -> str:
    """The shortest C constant that is exactly this float."""
    number = np.float32(single(value))
    return f"{number if abs(number) > 1e-37 else np.float32(0)!s}f"


def table(values: Array, name: str) -> str:
    """A definition of a constant C array, of one or two dimensions, inside a function. See flash.h.jinja."""
    kind, show = ("int32_t", str) if values.dtype.kind == "i" else ("float", literal)
    head = f"static const {kind} {name}{''.join(f'[{size}]' for size in values.shape)} FEWTRIAL_FLASH = {{"
    rows = [", ".join(map(show, row)) for row in np.atleast_2d(values)]
    if values.ndim == 1 and len(head) + len(rows[0]) < 104:
        return f"{head}{rows[0]}}};"
    indent = " " * 8
    rows = rows if values.ndim == 1 else [f"{{{row}}}," for row in rows]
    lines = (
        indent + row
        if len(row) <= 102
        else textwrap.fill(
            row, 110, initial_indent=indent, subsequent_indent=indent + " ", break_on_hyphens=False
        )
        for row in rows
    )
    return "\n".join([head, *lines, "    };"])
