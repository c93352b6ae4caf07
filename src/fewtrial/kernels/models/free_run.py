"""Free runs of a plant's equations along a record, with other coefficients in each lane."""

from typing import Any, NamedTuple

from fewtrial.kernels.compiler.jit import Array, called_kernel, inline_kernel, kernel
from fewtrial.kernels.compiler.lanes import load, square_root, store
from fewtrial.kernels.models.equations import Program, add_up, carry_rates, first_tap, gate, move, prepare


class Rows(NamedTuple):
    """A record, and what the filter knows at the start of each of its runs."""

    measured: Array  # (rows, features)
    inputs: Array  # (rows, inputs)
    bounds: Array  # (runs + 1,): where each run begins
    starts: Array  # (runs, columns + inputs): the state, and the inputs before the run


@inline_kernel
def _miss(program: Program, values: Array, measured: Array, c: int) -> Any:
    """The measurement less the state. For an angle it is the chord, which grows all the way to half a turn."""
    i, j = program.channels[c, 0], program.channels[c, 1]
    x = load(values, 1 + i, 0)
    if j < 0:
        return measured[i] - x
    y = load(values, 1 + j, 0)
    return (x * measured[j] - y * measured[i]) / square_root(
        abs(0.5 + 0.5 * (x * measured[i] + y * measured[j])) + 1e-4
    )


@called_kernel
def _step(
    program: Program, coefficients: Array, values: Array, work: Array, rows: Rows, run: int, t: int
) -> None:
    for k in range(len(program.taps)):
        which, then = program.taps[k, 0], t - program.taps[k, 1]
        earlier = rows.starts[run, program.columns.shape[1] + which]
        store(
            values,
            first_tap(program) + k,
            0,
            rows.inputs[then, which] if then >= rows.bounds[run] else earlier,
        )
    prepare(program, values)
    if program.gated:
        gate(program, values, work)
    add_up(program.sums, coefficients, values, work)
    carry_rates(program, values, work)
    move(program, values, work)


@kernel
def free_run(
    program: Program,
    coefficients: Array,
    values: Array,
    work: Array,
    rows: Rows,
    sensed: Array,
    gains: Array,
    lengths: Array,
    errors: Array,
    paths: Array,
    filtered: Array,
) -> None:
    """Follow the record with a Kalman filter, and from each row t run `lengths[t]` steps without it.

    work: (2 columns, lanes)
    sensed: the channels that are measured.
    gains: (steps into a run, sensed, channels), applied for one measurement after another. The last ones hold.
    errors: (sum of lengths, sensed * lanes) receives what was measured less what was predicted, unless empty.
    paths: (sum of lengths, columns * lanes) receives the predicted states, unless empty.
    filtered: (rows, columns) receives the first lane's estimates, unless empty.
    """
    size, lanes, out = program.columns.shape[1], values.shape[1], 0
    for run in range(len(rows.starts)):
        first, end = rows.bounds[run], rows.bounds[run + 1]
        for i in range(size):
            store(values, 1 + i, 0, rows.starts[run, i])
        for t in range(first, end):
            for k in range(len(sensed)):
                miss = _miss(program, values, rows.measured[t], sensed[k])
                for c in range(len(program.channels)):
                    store(work, c, 0, miss * gains[min(t - first, len(gains) - 1), k, c])
                move(program, values, work)
            if len(filtered):
                for i in range(size):
                    filtered[t, i] = values[1 + i, 0]
            for i in range(size if lengths[t] else 0):
                store(work, size + i, 0, load(values, 1 + i, 0))
            for ahead in range(t, t + lengths[t]):
                _step(program, coefficients, values, work, rows, run, ahead)
                for k in range(len(sensed) if len(errors) else 0):
                    store(errors, out, k * lanes, _miss(program, values, rows.measured[ahead + 1], sensed[k]))
                for i in range(size if len(paths) else 0):
                    store(paths, out, i * lanes, load(values, 1 + i, 0))
                out += 1
            if len(paths) and out == len(paths):
                return
            for i in range(size if lengths[t] else 0):
                store(values, 1 + i, 0, load(work, size + i, 0))
            _step(program, coefficients, values, work, rows, run, t)
