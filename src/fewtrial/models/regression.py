"""Sparse regression on products of a few base variables, and a sparse logistic boundary."""

import copy
import itertools
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.models.stepwise import select

Term = tuple[int, ...]  # the base variables that are multiplied, in order; () is the constant

MOST_TERMS = 40
MAX_DEGREE = 5
ROUNDS = 5
CURVE = 0.1  # of the squared misfit
SHORTLIST = 32
PRECISION = 3e-3  # a misfit below this share of the target's spread is not worth a term
RIDGE = 1e-6
COST = 3.5  # see Basis.cost
_MOST_CANDIDATES = 1200


class Fit(NamedTuple):
    terms: list[Term]
    coefficients: Array
    root: Array  # of the coefficients' posterior covariance
    residuals: Array

    @classmethod
    def constant(cls, value: float) -> "Fit":
        return cls([()], np.array([value]), np.zeros((1, 1)), np.zeros(0))


class Basis:
    """Base variables, one to a row, and the products of them that have been asked for.

    The last `local` variables are the mixture's gates. A term has at most one, times at most two others.
    No term has a variable that is `ignored`.
    """

    def __init__(self, variables: Array, local: int = 0, ignored: Collection[int] = ()) -> None:
        self.variables = np.ascontiguousarray(variables)
        self._factors = [j for j in range(len(variables)) if j not in ignored]
        self.first_gate = len(variables) - local
        self._rows: dict[Term, Array] = {(): np.ones(variables.shape[1])}
        self._children: dict[Term, list[Term]] = {}
        self._pooling: Any = None
        self.linear = [term for term in self.children(()) if term[0] < self.first_gate]

    def pooled(self, pooling: Any) -> "Basis":
        """The same terms, each averaged over rows by a sparse matrix (averages, rows)."""
        twin = copy.copy(self)
        twin._pooling = pooling
        return twin

    def without(self, variables: Collection[int]) -> "Basis":
        """The same, with these ignored as well."""
        ignored = {*range(len(self.variables))}.difference(self._factors).union(variables)
        return Basis(self.variables, len(self.variables) - self.first_gate, ignored) if variables else self

    def values(self, terms: Iterable[Term]) -> Array:
        values = np.array([self._row(term) for term in terms])
        return values if self._pooling is None else (self._pooling @ values.T).T

    def _row(self, term: Term) -> Array:
        row = self._rows.get(term)
        if row is None:
            row = self._rows[term] = self._row(term[:-1]) * self.variables[term[-1]]
        return row

    def children(self, term: Term) -> list[Term]:
        """The terms that are this one times one more variable."""
        if term not in self._children:
            local = bool(term) and term[-1] >= self.first_gate
            factors = self.first_gate if local or len(term) > 2 else len(self.variables)
            full = len(term) >= (3 if local else MAX_DEGREE)
            self._children[term] = (
                [] if full else [tuple(sorted((*term, j))) for j in self._factors if j < factors]
            )
        return self._children[term]

    def cost(self, term: Term) -> float:
        """The gain in log-likelihood, doubled, that a term must bring. Simple ones are the cheapest."""
        if term and term[-1] >= self.first_gate:
            return COST * (2 + len(term))
        return COST * (len(term) - 0.6)


def fit_sparse(basis: Basis, target: Array, importance: Array, rounds: int = ROUNDS) -> Fit:
    """Fit `target` with few terms, on rows of the given `importance`, little swayed by outliers.

    Each round shortlists the products of the present terms that best explain what is left, and lets stepwise
    regression choose among them.
    """
    usable = importance > 0
    count = int(usable.sum())
    if count < 4 or np.ptp(target[usable]) < 1e-12 * np.abs(target[usable]).max(initial=1e-30):
        value = float(target[usable].mean()) if count else 0.0
        return Fit.constant(value)._replace(residuals=(target - value) * usable)
    weights = prior = importance / importance[usable].mean()
    most = min(MOST_TERMS, 2 + count // 4)
    terms: list[Term] = [()]
    residuals = target - target[usable].mean()
    for turn in range(rounds):
        root = np.sqrt(weights)
        # The first round is linear and global, so that it exposes outliers before anything can absorb them.
        extra = _shortlist(basis, terms, residuals, root) if turn else basis.linear
        # Along one trajectory many products mimic a curve. Trying each whole curve first lets it win where it can.
        terms = terms + (_best_curve(basis, terms, residuals, root) if turn == 1 else [])
        pool = terms + [term for term in extra if term not in terms]
        design = np.vstack([basis.values(pool), target]) * root
        gram = design @ design.T
        total = gram[-1, -1] - gram[0, -1] ** 2 / gram[0, 0]
        inner = np.arange(1, len(pool))
        gram[inner, inner] += RIDGE * gram[inner, inner] + 1e-12
        chosen, costs = np.zeros(len(pool), bool), np.array([basis.cost(term) for term in pool])
        floor = PRECISION**2 * total + 1e-30
        select(gram, chosen, costs, len(terms), float(min(count, 500)), floor, most)
        picked, before = np.flatnonzero(chosen), terms
        terms, coefficients = [pool[k] for k in picked], gram[picked, -1]
        residuals = (target - coefficients @ basis.values(terms)) * usable
        weights = prior
        for _ in range(3):
            variance = (weights @ residuals**2 + floor) / count
            with np.errstate(over="ignore"):  # a row that is fitted exactly keeps its whole weight
                weights = np.minimum(prior, 9 * variance / (residuals**2 + 1e-300))
        if (turn and terms == before) or variance * count < 1.5 * floor:
            break
    variance = weights @ residuals**2 / max(count - len(terms), 1)
    spreads, axes = np.linalg.eigh(-gram[np.ix_(picked, picked)])
    return Fit(terms, coefficients, axes * np.sqrt(variance * np.maximum(spreads, 0)), residuals)


def _best_curve(basis: Basis, terms: list[Term], residuals: Array, root: Array) -> list[Term]:
    """The powers of the one variable that explain most of what is left, if any explain nearly all of it."""
    best, least = [], CURVE * np.sum((residuals * root) ** 2)
    for (j,) in basis.linear if len(residuals) > 8 * MAX_DEGREE else ():
        powers = [(j,) * degree for degree in range(1, MAX_DEGREE + 1) if (j,) * degree not in terms]
        design = basis.values(terms + powers) * root
        gram, along = design @ design.T, design @ (residuals * root)
        gram.flat[:: len(gram) + 1] = gram.diagonal() * (1 + RIDGE) + 1e-12
        if (left := np.sum((residuals * root) ** 2) - along @ np.linalg.solve(gram, along)) < least:
            best, least = powers, left
    return best


def _shortlist(basis: Basis, terms: list[Term], residuals: Array, root: Array) -> list[Term]:
    linear = basis.linear
    shorter = (term[:i] + term[i + 1 :] for term in terms for i in range(len(term)))
    offspring: dict[Term, None] = {}
    for parent in itertools.chain(terms, linear, shorter, *map(basis.children, linear)):
        if len(offspring) < _MOST_CANDIDATES:
            offspring.update(dict.fromkeys(basis.children(parent)))
    present_terms = set(terms)
    candidates = [term for term in offspring if term not in present_terms]
    if len(candidates) <= SHORTLIST:
        return candidates
    present, values = basis.values(terms) * root, basis.values(candidates)
    values *= root
    gram = present @ present.T
    gram.flat[:: len(gram) + 1] *= 1 + RIDGE
    axes = np.linalg.inv(np.linalg.cholesky(gram)) @ present
    left = residuals * root
    left -= (axes @ left) @ axes
    sizes = np.einsum("ij,ij->i", values, values)
    new_part = sizes * (1 + 10 * RIDGE) + 1e-12 - ((values @ axes.T) ** 2).sum(axis=1)
    merit = (values @ left) ** 2 / new_part / [basis.cost(term) + COST for term in candidates]
    return [candidates[k] for k in np.argsort(-merit, kind="stable")[:SHORTLIST]]


def fit_boundary(basis: Basis, inside: Array, angles: Iterable[Iterable[int]] = ()) -> Fit:
    """The log-odds of `inside`: linear in the variables if that tells the rows apart, and else quadratic.

    A needless square would invent a second region on the far side of the data. So would any product of the cosine and
    the sine of one of the `angles`.
    """
    variables = [term[0] for term in basis.linear]
    linear = [(), *basis.linear]
    flat = _logistic(basis, linear, inside)
    predicted = flat.coefficients @ basis.values(flat.terms) > 0
    if predicted[inside].all() and predicted[~inside].sum() <= min(inside.sum(), (~inside).sum() / 4):
        return flat
    pairs = itertools.combinations(variables, 2) if len(variables) <= 8 else ()
    products = [
        term
        for term in (*((j, j) for j in variables), *pairs)
        if not any(set(term) <= set(each) for each in angles)
    ]
    return _logistic(basis, [*linear, *products], inside)


def _logistic(basis: Basis, terms: list[Term], inside: Array) -> Fit:
    """Newton's method, with a ridge that is reweighted towards an L1 penalty: limits concern few columns."""
    design = basis.values(terms)
    price = np.array([1e-3, *(0.03 * (1, 1.5, 2)[len(term) + len(set(term)) - 2] for term in terms[1:])])
    weights = np.where(inside, max(1.0, min(10.0, (~inside).sum() / inside.sum())), 1.0)
    coefficients = np.zeros(len(terms))
    for turn in range(25):
        chance = 0.5 + 0.5 * np.tanh(coefficients @ design / 2)
        ridge = price / (np.abs(coefficients) + max(0.7**turn, 0.02))
        curvature = (design * (weights * (chance * (1 - chance) + 1e-5))) @ design.T + np.diag(ridge)
        step = np.linalg.solve(curvature, design @ (weights * (inside - chance)) - ridge * coefficients)
        coefficients += step / max(1.0, np.abs(step).max() / 3)
    kept = np.flatnonzero((np.abs(coefficients) > 0.02) | (np.arange(len(terms)) == 0))
    return Fit([terms[k] for k in kept], coefficients[kept], np.zeros((len(kept),) * 2), np.zeros(0))
