"""What the estimators share: settings, checking rows, reading components, and saving."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from fewtrial import archive, options
from fewtrial.kernels.mixture import state as mixture_state
from fewtrial.kernels.mixture.state import LARGEST, Mixture

Floats = NDArray[np.float64]

# Kernels are compiled for one layout, and only `require_usable` can name the column of a bad value.
LAYOUT: dict[str, Any] = {"dtype": np.float64, "order": "C", "ensure_all_finite": False}
_SCRATCH = (*mixture_state.SCRATCH, "work")
_DERIVED = ("_stream", "_merged")  # attributes that are rebuilt from `_model`


def require_usable(rows: Floats, noun: str, names: Any = None, allow_nan: bool = False) -> Floats:
    """`rows` as kernels need them, or a ValueError that names the first value they cannot take."""
    bad = np.abs(rows) > LARGEST if allow_nan else ~(np.abs(rows) <= LARGEST)
    if bad.any():
        row, column = map(int, np.argwhere(bad)[0])
        value = "NaN" if np.isnan(rows[row, column]) else f"{rows[row, column]:g}"
        name = column if names is None else names[column]
        raise ValueError(
            f"{noun} holds {value} in row {row}, column {name!r}; values must lie within ±{LARGEST:g}"
        )
    return np.require(rows, requirements=["C", "W", "A"])


class MixtureEstimator(BaseEstimator):
    """Subclasses keep what they learn in `_model`, a NamedTuple of arrays that kernels change in place."""

    max_components: int
    novelty: float
    width: float | None
    horizon: float | None
    max_support: float | None
    min_support: float
    _model: Any

    def _allocate(self, columns: int, capacity: int, **settings: Any) -> Mixture:
        """Check the settings and make an empty mixture."""

        def optional(name: str, low: float, high: float, default: Any) -> Any:
            value = getattr(self, name)
            return default if value is None else options.real(name, value, low, high)

        return mixture_state.allocate(
            columns,
            capacity,
            threshold=mixture_state.chi_squared(columns, options.real("novelty", self.novelty, 1e-300, 0.9)),
            width=optional("width", 1e-6, 1e3, None),
            horizon=optional("horizon", 16, math.inf, math.inf),
            max_support=optional("max_support", 2, math.inf, math.inf),
            min_support=options.real("min_support", self.min_support, 0),
            **settings,
        )

    def _rows(self, X: ArrayLike, *, first: bool = False, allow_nan: bool = False) -> Floats:
        """X as an array. Unless these are the `first` rows, it must have the columns that were learned."""
        if first:
            rows = check_array(X, estimator=self, input_name="X", **LAYOUT)
        else:
            check_is_fitted(self)
            rows = validate_data(self, X, reset=False, **LAYOUT)
        return require_usable(rows, "X", getattr(X, "columns", None), allow_nan)

    def _begin(self, X: ArrayLike, model: Any) -> None:
        """Replace what was learned. Call this last, so that a refused `fit` loses nothing."""
        validate_data(self, X, reset=True, skip_check_array=True)
        self._model = model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _learners(self) -> list[Mixture]:
        """The mixtures in `_model`."""
        raise NotImplementedError

    def _mixtures(self) -> list[Mixture]:
        """The mixtures that answer queries."""
        return self._learners()

    def _blank(self, shapes: dict[str, tuple[int, ...]]) -> Any:
        """An empty `_model` for this estimator's columns, with room for arrays of these shapes."""
        raise NotImplementedError

    def _gather(self, read: Any) -> Floats:
        check_is_fitted(self)
        return np.concatenate([read(mixture) for mixture in self._mixtures()])

    @property
    def n_components_(self) -> int:
        """The number of components."""
        return len(self._gather(mixture_state.supports))

    @property
    def weights_(self) -> Floats:
        """(n_components,) the priors, which sum to 1."""
        masses = self._gather(mixture_state.masses)
        return masses / masses.sum()

    @property
    def means_(self) -> Floats:
        """(n_components, n_columns). A regressor's columns are its inputs, then its outputs."""
        return self._gather(mixture_state.means)

    @property
    def covariances_(self) -> Floats:
        """(n_components, n_columns, n_columns), each positive definite."""
        return self._gather(mixture_state.covariances)

    def _restore(self, arrays: archive.Arrays) -> None:
        self._model = self._blank({name: array.shape for name, array in arrays.items()})
        archive.fill(archive.flatten(self._model, skip=_SCRATCH), arrays)

    def __getstate__(self) -> dict[str, Any]:
        """Plain arrays without scratch. They are copied back, so read-only ones can go on learning."""
        state = {name: value for name, value in super().__getstate__().items() if name not in _DERIVED}
        if "_model" in state:
            state["_model"] = archive.flatten(self._model, skip=_SCRATCH)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_model" in state:
            self._restore(state["_model"])

    def _describe(self) -> dict[str, Any]:
        """What was learned outside `_model`, as JSON values."""
        return {}

    def _recover(self, metadata: dict[str, Any]) -> None:
        """The reverse of `_describe`."""

    def save(self, path: archive.PathLike) -> None:
        """Write the estimator to `path`. `fewtrial.load` reads it back, ready to go on learning."""
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        settings = self.get_params()
        if isinstance(settings.get("random_state"), np.random.RandomState):
            raise ValueError("To save, random_state must be a whole number or None, not a generator")
        metadata = {
            "options": {name: np.asarray(value).item() for name, value in settings.items()},
            "features": self.n_features_in_,
            "feature_names": None if names is None else list(names),
        }
        kind = next(each for each in type(self).__mro__ if each.__module__.startswith(__package__))
        archive.write(
            path, kind.__name__, metadata | self._describe(), archive.flatten(self._model, skip=_SCRATCH)
        )

    @classmethod
    def from_archive(cls, metadata: dict[str, Any], arrays: archive.Arrays) -> Self:
        """Rebuild an estimator from what `save` wrote, checking all that kernels rely on."""
        self = cls(**metadata["options"])
        self.n_features_in_ = options.whole("features", metadata["features"], 1)
        if metadata["feature_names"] is not None:
            self.feature_names_in_ = np.array(metadata["feature_names"], object).reshape(self.n_features_in_)
        self._recover(metadata)
        self._restore(arrays)
        for mixture in self._learners():
            mixture_state.validate(mixture)
            if mixture.state["inputs"][0] != self.n_features_in_:
                raise ValueError("the mixture does not have the estimator's columns")
        if not any(map(mixture_state.count, self._learners())):
            raise ValueError("it has no components")
        return self
