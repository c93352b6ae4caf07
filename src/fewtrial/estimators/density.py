"""`IGMN`: the mixture as a density over all columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_array, check_is_fitted, check_random_state

from fewtrial import options
from fewtrial.estimators.base import LAYOUT, Floats, require_usable
from fewtrial.estimators.clusters import ClusterEstimator
from fewtrial.kernels.mixture import state as mixture_state
from fewtrial.kernels.mixture.density import condition_rows, reorder, score_rows
from fewtrial.kernels.mixture.state import Mixture


class Conditional(NamedTuple):
    """The other columns, in their order, given some. With several queries each field has a leading axis."""

    mean: Floats  # (others,)
    covariance: Floats  # (others, others)
    weights: Floats  # (n_components,) each component's probability given the query


class IGMN(DensityMixin, ClusterEstimator):
    """A Gaussian mixture learned in one pass, which finds its own scales and number of components.

    Args:
        max_components: At this number, two components are merged to make room for each new one.
        novelty: The share of a component's own rows that would count as new. Higher gives more components.
        width: The size of a new component, as a share of the data's. By default it suits the column count.
        horizon: Forget by time: a row's weight falls by a factor e over this many later rows.
        max_support: Forget by place: each component follows about its last `max_support` rows.
        min_support: Remove a component that has fewer rows than this after 1,000 to 2,000 more have passed.
        merge: Join neighbours that one Gaussian explains as well, so that components tend to be clusters.
        random_state: For `sample`. Learning uses no random numbers.

    Example:
        >>> model = IGMN().fit(np.random.default_rng(0).normal(size=(500, 3)))
        >>> model.condition([0], [0.5]).covariance.shape
        (2, 2)
    """

    def __init__(
        self,
        max_components: int = 200,
        *,
        novelty: float = 0.02,
        width: float | None = None,
        horizon: float | None = None,
        max_support: float | None = None,
        min_support: float = 2.0,
        merge: bool = True,
        random_state: Any = None,
    ) -> None:
        self.max_components = max_components
        self.novelty = novelty
        self.width = width
        self.horizon = horizon
        self.max_support = max_support
        self.min_support = min_support
        self.merge = merge
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Start afresh and learn the rows of X, (n, columns), in order. `y` is ignored."""
        return self._learn(X, first=True)

    def partial_fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn more rows. How the rows are divided between calls makes no difference."""
        return self._learn(X, first=not self.__sklearn_is_fitted__())

    def _learn(self, X: ArrayLike, first: bool) -> Self:
        rows = self._rows(X, first=first)
        if first:
            self._begin_classes(X, rows.shape[1], 1)
        self._learn_classes(rows, np.zeros(len(rows), np.int64))
        return self

    @property
    def _mixture(self) -> Mixture:
        return self._mixtures()[0]

    def _score(self, X: ArrayLike, with_posteriors: bool) -> tuple[Floats, Floats]:
        rows = self._rows(X)
        scores, posteriors = np.empty(len(rows)), np.empty((len(rows), self.n_components_ * with_posteriors))
        score_rows(mixture_state.with_own_scratch(self._mixture), rows, scores, posteriors)
        return scores - np.log(mixture_state.masses(self._mixture).sum()), posteriors

    def score_samples(self, X: ArrayLike) -> Floats:
        """(n,) the log density of each row."""
        return self._score(X, False)[0]

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """The mean log density of the rows."""
        return float(self.score_samples(X).mean())

    def predict_proba(self, X: ArrayLike) -> Floats:
        """(n, n_components) the probability that each component made each row."""
        return self._score(X, True)[1]

    def predict(self, X: ArrayLike) -> NDArray[np.intp]:
        """(n,) the most probable component of each row. Further learning may renumber the components."""
        return self.predict_proba(X).argmax(axis=1)

    def sample(self, n_samples: int = 1) -> tuple[Floats, NDArray[np.intp]]:
        """Random rows, (n_samples, columns), and the component of each, as `GaussianMixture` gives them."""
        weights, size = self.weights_, options.whole("n_samples", n_samples, 1)
        seed = self.random_state
        random = np.random.default_rng() if seed is None else check_random_state(seed)
        components = random.choice(len(weights), size, p=weights)
        rows = random.standard_normal((size, self.n_features_in_))
        for k, (mean, root) in enumerate(zip(self.means_, mixture_state.roots(self._mixture), strict=True)):
            chosen = components == k
            rows[chosen] = mean + rows[chosen] @ root.T
        return rows, components

    def _positions(self, columns: Any) -> list[int]:
        """Columns, given by name or position, as positions."""
        size, names = self.n_features_in_, list(getattr(self, "feature_names_in_", ()))
        positions = []
        for column in [columns] if np.isscalar(columns) else columns:
            if isinstance(column, str) and names:
                column = names.index(options.one_of("column", column, names))
            positions.append(options.whole("a column's position", column, -size, size - 1) % size)
        if len(set(positions)) < len(positions) or len(positions) == size:
            raise ValueError(f"Give each column at most once, and leave one to be recalled; got {columns!r}")
        return positions

    def _recall(self, known: Sequence[int], rows: Floats, covariances: Floats, full: bool) -> Conditional:
        others, spread = self.n_features_in_ - len(known), len(rows) * full
        result = Conditional(
            np.empty((len(rows), others)),
            np.empty((spread, others, others)),
            np.empty((spread, len(covariances))),
        )
        condition_rows(reorder(self._mixture, covariances, known), np.ascontiguousarray(rows), *result)
        return result

    def condition(self, columns: Any, values: ArrayLike) -> Conditional:
        """The mean and covariance of the other columns, given that `columns` have `values` (equation 14).

        More than about 6 standard deviations from every component, the covariance is widened with the
        squared distance, since nothing was learned there.

        Args:
            columns: Positions, or names if the mixture learned from a data frame.
            values: (len(columns),) for one query, or (n, len(columns)).
        """
        check_is_fitted(self)
        known, single = self._positions(columns), np.ndim(values) < 2
        rows = check_array(np.atleast_2d(values), ensure_min_features=0, **LAYOUT)
        if rows.shape[1] != len(known):
            raise ValueError(
                f"A query must have {len(known)} values, one for each column, not {rows.shape[1]}"
            )
        result = self._recall(known, require_usable(rows, "values", known), self.covariances_, full=True)
        result.weights[...] /= result.weights.sum(axis=1, keepdims=True)
        return Conditional(*(each[0] for each in result)) if single else result

    def impute(self, X: ArrayLike) -> Any:
        """A copy of X with each NaN replaced by its expectation given the rest of its row.

        A pandas data frame comes back as one, with its index and columns.
        """
        rows, covariances = self._rows(X, allow_nan=True).copy(), self.covariances_
        missing = np.isnan(rows)
        order = np.lexsort(missing.T)  # rows that miss the same columns share one factorisation
        changes = np.flatnonzero(np.diff(missing[order], axis=0).any(axis=1)) + 1
        for group in np.split(order, changes):
            gaps = missing[group[0]]
            if gaps.any():
                known = np.flatnonzero(~gaps)
                recalled = self._recall(known.tolist(), rows[np.ix_(group, known)], covariances, full=False)
                rows[np.ix_(group, gaps)] = recalled.mean
        frame: Any = X
        return type(frame)(rows, index=frame.index, columns=frame.columns) if hasattr(X, "iloc") else rows
