"""Running equations along a record: estimates of the state, free runs, and their errors."""

from functools import cached_property

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.compiler.lanes import DOUBLE_LANES, aligned
from fewtrial.kernels.models.free_run import Rows, free_run
from fewtrial.models.equations import Equations
from fewtrial.models.linear import Slopes, in_lanes
from fewtrial.models.record import Record

SETTLING = 30  # rows that the filter is given before a free run is judged
_LONGEST_SPREAD = 2000  # steps, after which the noise is taken to spread no further
_NONE = np.zeros((0, 0))


class Runner:
    """A Kalman filter follows the record, and each free run sets out from its estimate.

    `lengths` says for each row how many steps to run from it. Results are those runs, one after another.
    `coefficients` are (terms, lanes); by default, the best ones in every lane.
    """

    def __init__(self, equations: Equations, record: Record) -> None:
        self.equations, self.record = equations, record
        self._program, height = equations.program(float)
        self._values = aligned((height, DOUBLE_LANES), float, 1.0)
        self._work = aligned((2 * equations.size, DOUBLE_LANES), float)

    @cached_property
    def _slopes(self) -> Slopes:
        return Slopes.typical(self.equations)

    @cached_property
    def _filter(self) -> tuple[Rows, Array, Array]:
        record, slopes = self.record, self._slopes
        starts = slopes.resting(record.measured[record.bounds[:-1]])
        rows = Rows(*map(np.ascontiguousarray, (record.measured, record.inputs, record.bounds, starts)))
        return rows, self.equations.frame.sensed, slopes.gains()

    def _run(
        self, coefficients: Array | None, lengths: Array, errors: Array, paths: Array, states: Array
    ) -> None:
        lanes = (
            in_lanes(self.equations.coefficients)
            if coefficients is None
            else np.ascontiguousarray(coefficients)
        )
        free_run(
            self._program, lanes, self._values, self._work, *self._filter, lengths, errors, paths, states
        )

    def states(self) -> Array:
        """The estimate at each row, from that row and those before it."""
        states = np.empty((len(self.record), self.equations.size))
        self._run(None, np.zeros(len(states), np.int64), _NONE, _NONE, states)
        return states

    def noise_ahead(self, known: int, steps: int) -> Array:
        """(steps, sensed channels): the variance that noise gives a free run which sets out after `known` rows."""
        equations, gains = self.equations, self._filter[2]
        sensed, transition = equations.frame.sensed, np.eye(len(equations.channels)) + self._slopes.by_state
        # The gains give the estimate's covariance with the sensed channels, L R. The rest is filled in from that.
        gain = gains[min(known, len(gains)) - 1].T
        covariance = (gain * equations.sensors[sensed]) @ np.linalg.pinv(gain[sensed]) @ gain.T
        variances = np.empty((min(steps, _LONGEST_SPREAD), len(sensed)))
        for row in variances:
            covariance = transition @ covariance @ transition.T + np.diag(equations.process)
            covariance /= max(1.0, covariance.diagonal()[sensed].max() / 100)
            row[:] = np.abs(covariance.diagonal()[sensed]) + equations.sensors[sensed]
        return variances[np.minimum(np.arange(steps), len(variances) - 1)]

    def errors(self, lengths: Array, coefficients: Array | None = None) -> Array:
        """(steps, sensed channels, lanes): measured less predicted."""
        errors = np.empty((lengths.sum(), len(self.equations.frame.sensed) * DOUBLE_LANES))
        self._run(coefficients, lengths, errors, _NONE, _NONE)
        return errors.reshape(len(errors), len(self.equations.frame.sensed), DOUBLE_LANES)

    def paths(self, lengths: Array, coefficients: Array | None = None) -> Array:
        """(steps, columns, lanes): the predicted states."""
        paths = np.empty((lengths.sum(), self.equations.size * DOUBLE_LANES))
        self._run(coefficients, lengths, _NONE, paths, _NONE)
        return paths.reshape(len(paths), -1, DOUBLE_LANES)


def predicted_rows(lengths: Array) -> tuple[Array, Array]:
    """For each step of the free runs, the row that it predicts, and how many steps ahead that is."""
    origins = np.flatnonzero(lengths)
    counts = lengths[origins]
    ahead = 1 + np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(origins, counts) + ahead, ahead
