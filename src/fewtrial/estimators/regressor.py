"""`IGMNRegressor`: a mixture over inputs and outputs together, recalling the outputs."""

import functools
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_consistent_length

from fewtrial import options
from fewtrial.estimators.base import LAYOUT, MixtureEstimator, require_usable
from fewtrial.estimators.stream import Stream
from fewtrial.kernels.mixture import state as mixture_state
from fewtrial.kernels.mixture.regression import Regressor, forecast_rows, learn_examples, new_regressor
from fewtrial.kernels.mixture.state import Mixture


class IGMNRegressor(MultiOutputMixin, RegressorMixin, MixtureEstimator):
    """Online regression by local linear models, with error bars, for one output or several.

    Args:
        recall: "linear" blends the components' regression planes (equation 14). "ipnn" blends only their
            output means: less accurate, but never outside the range of the outputs that it has seen.

    The other settings are those of `IGMN`.

    Example:
        >>> model = IGMNRegressor()
        >>> for x in np.random.default_rng(0).uniform(size=200):
        ...     model.learn_one([x], 2 * x)
        >>> round(model.predict_one([0.5]), 2)
        1.0
    """

    def __init__(
        self,
        max_components: int = 200,
        *,
        novelty: float = 0.05,
        width: float | None = None,
        horizon: float | None = None,
        max_support: float | None = None,
        min_support: float = 0.0,
        recall: str = "linear",
    ) -> None:
        self.max_components = max_components
        self.novelty = novelty
        self.width = width
        self.horizon = horizon
        self.max_support = max_support
        self.min_support = min_support
        self.recall = recall

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Start afresh and learn from X, (n, features), and y, (n,) or (n, outputs), in order."""
        return self._learn(X, y, first=True)

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn more rows. How the rows are divided between calls makes no difference."""
        return self._learn(X, y, first=not self.__sklearn_is_fitted__())

    def _learn(self, X: ArrayLike, y: ArrayLike, first: bool) -> Self:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        inputs, targets = (
            self._rows(X, first=first),
            check_array(y, ensure_2d=False, input_name="y", **LAYOUT),
        )
        check_consistent_length(inputs, targets)
        outputs = require_usable(targets.reshape(len(inputs), -1), "y", getattr(y, "columns", None))
        rows = np.hstack([inputs, outputs])
        if first:
            linear = options.one_of("recall", self.recall, ["linear", "ipnn"]) == "linear"
            capacity = options.whole("max_components", self.max_components, 1)
            self._begin(X, new_regressor(self._allocate(rows.shape[1], capacity, inputs=inputs.shape[1])))
            self.n_outputs_, self._flat, self._linear = outputs.shape[1], targets.ndim == 1, linear
            self.__dict__.pop("_stream", None)
        elif outputs.shape[1] != self.n_outputs_:
            raise ValueError(f"y must have {self.n_outputs_} columns, as before, not {outputs.shape[1]}")
        learn_examples(self._model, rows, self._linear)
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """The expected outputs, (n,) or (n, outputs) as y was.

        With `return_std`, also their standard deviations, noise included: about 90% of outputs lie within
        1.645 standard deviations of the prediction.
        """
        rows = self._rows(X)
        means = np.empty((len(rows), self.n_outputs_))
        stds = np.empty((len(rows) if return_std else 0, self.n_outputs_))
        model = self._model._replace(
            mixture=mixture_state.with_own_scratch(self._model.mixture), work=np.zeros_like(self._model.work)
        )
        forecast_rows(model, rows, self._linear, means, stds)
        if self._flat:
            means, stds = means[:, 0], stds[:, 0]
        return (means, stds) if return_std else means

    @functools.cached_property
    def _stream(self) -> Stream:
        return Stream(self._model, self._linear, getattr(self, "feature_names_in_", None))

    def learn_one(self, x: Any, y: Any) -> None:
        """Learn one row. `x` is a sequence or a dict by column name; `y` is a number or a sequence."""
        if "_model" in self.__dict__:
            self._stream.learn(x, y)
        elif hasattr(x, "keys") and all(isinstance(key, str) for key in x.keys()):  # noqa: SIM118
            names = list(x.keys())
            row = require_usable(np.array([[x[name] for name in names]], float), "x", names)
            self.fit(row, [y]).feature_names_in_ = np.array(names, object)
        elif isinstance(x, dict):
            if set(x) != set(range(len(x))):
                raise ValueError(f"The keys of x must be names, or positions from 0; got {list(x)}")
            self.fit([[x[i] for i in range(len(x))]], [y])
        else:
            self.fit([np.atleast_1d(x)], [y])

    def predict_one(self, x: Any, return_std: bool = False) -> Any:
        """`predict` for one row, in microseconds: a float, or an array if y had several values.

        Before the first row is learned it gives 0.0, as river's regressors do, with an infinite deviation.
        """
        if "_model" not in self.__dict__:
            return (0.0, np.inf) if return_std else 0.0
        return self._stream.predict(x, return_std, self._flat)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = self.recall == "ipnn"  # constant pieces need many rows
        return tags

    def _learners(self) -> list[Mixture]:
        return [self._model.mixture]

    def _blank(self, shapes: dict[str, tuple[int, ...]]) -> Regressor:
        columns, capacity = self.n_features_in_ + self.n_outputs_, shapes["mixture.mean"][-1]
        return new_regressor(mixture_state.allocate(columns, capacity, inputs=self.n_features_in_))

    def _describe(self) -> dict[str, Any]:
        return {"outputs": self.n_outputs_, "flat": self._flat, "linear": self._linear}

    def _recover(self, metadata: dict[str, Any]) -> None:
        self.n_outputs_ = options.whole("outputs", metadata["outputs"], 1)
        self._flat, self._linear = bool(metadata["flat"]), bool(metadata["linear"])
