"""The state that every built-in plant's kernels work on."""

from typing import NamedTuple

from fewtrial.kernels.compiler.jit import Array


class Plant(NamedTuple):
    constants: Array
    variables: Array
    random: Array
