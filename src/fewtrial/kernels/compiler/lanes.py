"""`Lanes`: a short vector that kernels compute with as if it were one number.

A loop over instances or candidate policies vectorises by itself only one statement at a time, through
memory. A `Lanes` value stays in the processor's vector registers, whatever their width, and the same code
also compiles several times faster. It supports + - * / and abs, with other `Lanes` or with scalars.
"""

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fewtrial.kernels.compiler.jit import inline_kernel

LANES = 64  # of float32
DOUBLE_LANES = 16  # of float64


class LanesType(types.Type):
    def __init__(self, dtype: Any, parts: int = 1) -> None:
        self.dtype, self.width = dtype, (LANES if dtype == types.float32 else DOUBLE_LANES) // parts
        super().__init__(f"Lanes({dtype}, {self.width})")


@register_model(LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(
            manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.width)
        )


def _spread(context: Any, builder: Any, value: Any, given: Any, kind: LanesType) -> Any:
    """`value` in every lane, unless it is `Lanes` already."""
    if isinstance(given, LanesType):
        return value
    blank, index = ir.Constant(context.get_value_type(kind), ir.Undefined), ir.IntType(32)
    first = builder.insert_element(blank, context.cast(builder, value, given, kind.dtype), index(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(index, kind.width), None))


def _lanewise(function: Any, arity: int, emit: Callable[..., Any], scalar: bool = False) -> Any:
    """Make `function` available in kernels when an argument is `Lanes`. `emit` writes its instructions."""

    def kind_of(*given: Any) -> Any:
        return next((each for each in given if isinstance(each, LanesType)), None)

    def result(*given: Any) -> Any:
        kind = kind_of(*given)
        return kind.dtype if scalar and kind else kind

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair, kind_of(*signature.args)) for pair in pairs))

    typers = {1: lambda a: result(a), 2: lambda a, b: result(a, b), 4: lambda a, b, c, d: result(a, b, c, d)}
    type_callable(function)(lambda _: typers[arity])
    for kinds in itertools.product((LanesType, types.Number), repeat=arity):
        if LanesType in kinds:
            lower_builtin(function, *kinds)(lower)
    return function


def _llvm(name: str, scalar: bool = False) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        vector = value.type
        suffix = f"v{vector.count}f{32 if vector.element == ir.FloatType() else 64}"
        signature = ir.FunctionType(vector.element if scalar else vector, [vector])
        callee = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
        return builder.call(callee, [value], fastmath=["nnan", "nsz"] if scalar else [])

    return emit


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


def _select(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _sum(builder: Any, value: Any) -> Any:
    vector = value.type
    name = f"llvm.vector.reduce.fadd.v{vector.count}f{32 if vector.element == ir.FloatType() else 64}"
    callee = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(vector.element, [vector.element, vector]), name
    )
    return builder.call(callee, [vector.element(-0.0), value], fastmath=["reassoc"])


def if_less(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a < b, and `otherwise` in the rest."""


def minimum(a: Any, b: Any) -> Any:
    """The smaller in each lane; `b` where `a` is NaN."""


def maximum(a: Any, b: Any) -> Any:
    """The larger in each lane; `b` where `a` is NaN."""


def square_root(a: Any) -> Any:
    """The root in each lane."""


def rounded(a: Any) -> Any:
    """The nearest whole number in each lane."""


def least(a: Any) -> Any:
    """The smallest lane, as a scalar. No lane may be NaN."""


def summed(a: Any) -> Any:
    """The sum of the lanes, as a scalar."""


for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _lanewise(getattr(operator, _name), 2, _arithmetic(_code))
    _lanewise(getattr(operator, f"i{_name}"), 2, _arithmetic(_code))
_lanewise(abs, 1, _llvm("fabs"))
_lanewise(rounded, 1, _llvm("rint"))
_lanewise(square_root, 1, _llvm("sqrt"))
_lanewise(least, 1, _llvm("vector.reduce.fmin", scalar=True), scalar=True)
_lanewise(summed, 1, _sum, scalar=True)
_lanewise(if_less, 4, _select)
_lanewise(minimum, 2, lambda builder, a, b: _select(builder, a, b, a, b))
_lanewise(maximum, 2, lambda builder, a, b: _select(builder, b, a, a, b))


def _address(context: Any, builder: Any, signature: Any, values: Any, kind: LanesType) -> Any:
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, values[0])
    row, column = (context.cast(builder, values[i], signature.args[i], types.intp) for i in (1, 2))
    if numba.config.BOUNDSCHECK:
        last = builder.add(column, column.type(kind.width - 1))
        cgutils.get_item_pointer(context, builder, array_type, array, [row, last], boundscheck=True)
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, [row, column])
    return builder.bitcast(pointer, context.get_value_type(kind).as_pointer())


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_address(context, builder, signature, values, signature.return_type), align=4)


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column : column + width]` of a C-ordered matrix."""
    return (LanesType(array.dtype)(array, row, column), _load) if array.layout == "C" else None


@intrinsic
def load_quarter(_: Any, array: Any, row: Any, column: Any) -> Any:
    """The same for a quarter of the width, where many sums must stay in registers at once."""
    return (LanesType(array.dtype, 4)(array, row, column), _load) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """`array[row, column : column + width] = value`, which may be a scalar."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = LanesType(array.dtype)
        lanes = _spread(context, builder, values[3], signature.args[3], kind)
        builder.store(lanes, _address(context, builder, signature, values, kind), align=4)

    return (types.none(array, row, column, value), emit) if array.layout == "C" else None


@intrinsic
def spread(_: Any, scalar: Any) -> Any:
    """A float32 or a float64 in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(context, builder, values[0], scalar, signature.return_type)

    return LanesType(scalar)(scalar), emit


def aligned(shape: tuple[int, ...], dtype: Any, fill: float = 0.0) -> Any:
    """A new array that starts on a cache line, so that no load of `Lanes` straddles two needlessly."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    array = raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
    array.fill(fill)
    return array


@inline_kernel
def clip(value: Any, low: Any, high: Any) -> Any:
    """`low` where the value is NaN."""
    return minimum(maximum(value, low), high)
