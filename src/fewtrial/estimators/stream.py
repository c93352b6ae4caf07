"""The path for one row at a time, which skips scikit-learn's checks and Numba's dispatch."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from fewtrial.estimators.base import require_usable
from fewtrial.kernels.compiler.jit import bind
from fewtrial.kernels.mixture.regression import Regressor, forecast_rows, learn_examples

_SEQUENCES = (np.ndarray, list, tuple)


class Stream:
    """Kernels bound to one regressor's arrays and to buffers for a single row."""

    def __init__(self, model: Regressor, linear: bool, names: Any) -> None:
        size, outputs = model.trend.shape[1], model.record.shape[1]
        self._model, self._linear, self._names = model, linear, names
        self._row, self._result = np.zeros((1, size)), np.zeros((2, outputs))
        self._x, self._y = self._row[0, :-outputs], self._row[0, -outputs:]
        self._keys = list(range(size - outputs) if names is None else names)
        self._lock = threading.Lock()  # kernels release the GIL, and the buffers are shared
        self.mean, self.std = self._result
        self._learn = bind(learn_examples, model, self._row, linear)

    @functools.cached_property
    def _forecasts(self) -> list[Callable[[], bool]]:
        """Without and with the standard deviation."""
        inputs, result = self._x[None], self._result
        return [
            bind(forecast_rows, self._model, inputs, self._linear, result[:1], result[1:stop])
            for stop in (1, 2)
        ]

    def _read(self, x: Any) -> None:
        keys = self._keys
        if type(x) not in _SEQUENCES:
            x = self._by_key(x) if hasattr(x, "keys") else np.atleast_1d(x)
        if len(x) != len(keys):
            raise ValueError(f"x must be one row of {len(keys)} values, not of shape {np.shape(x)}")
        self._x[:] = x

    def _by_key(self, x: Any) -> Any:
        if self._names is None and hasattr(x, "iloc"):
            return x.to_numpy()
        try:
            if len(x) == len(self._keys):
                return [x[key] for key in self._keys]
        except KeyError:
            pass
        raise ValueError(f"x must have the keys {self._keys}, not {list(x.keys())}")

    def learn(self, x: Any, y: Any) -> None:
        with self._lock:
            self._read(x)
            if (1 if isinstance(y, float) else np.size(y)) != len(self._y):
                raise ValueError(f"y must have {len(self._y)} values, as before, not {np.size(y)}")
            self._y[:] = y
            if not self._learn():
                require_usable(self._x[None], "x", self._names)
                require_usable(self._y[None], "y")

    def predict(self, x: Any, with_std: bool, flat: bool) -> Any:
        with self._lock:
            self._read(x)
            if not self._forecasts[with_std]():
                require_usable(self._x[None], "x", self._names)
            mean = self.mean.item() if flat else self.mean.copy()
            return (mean, self.std.item() if flat else self.std.copy()) if with_std else mean
