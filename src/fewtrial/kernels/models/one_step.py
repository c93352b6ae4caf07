"""One step of equations without lags, from many states at once."""

from fewtrial.kernels.compiler.jit import Array, kernel
from fewtrial.kernels.compiler.lanes import load, store
from fewtrial.kernels.models.equations import Program, add_up, first_tap, gate, move, prepare


@kernel
def one_step(program: Program, coefficients: Array, values: Array, changes: Array, blocks: Array) -> None:
    """`blocks` are (count, features + codes, lanes). Each state is replaced by the next."""
    size = program.columns.shape[1]
    for k in range(len(blocks)):
        block = blocks[k]
        for i in range(len(block)):
            store(values, 1 + i if i < size else first_tap(program) + i - size, 0, load(block, i, 0))
        prepare(program, values)
        if program.gated:
            gate(program, values, changes)
        add_up(program.sums, coefficients, values, changes)
        move(program, values, changes)
        for i in range(size):
            store(block, i, 0, load(values, 1 + i, 0))
