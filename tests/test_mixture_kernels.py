"""The mixture's kernels against NumPy, SciPy and the paper's equations written out plainly."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import softmax

from fewtrial.kernels.mixture import state
from fewtrial.kernels.mixture.learning import NEGLIGIBLE, learn_rows
from fewtrial.kernels.mixture.recall import recall


def curved(seed, n, columns=3):
    random = np.random.default_rng(seed)
    rows = random.uniform(-2, 2, (n, columns))
    rows[:, -1] = np.sin(2 * rows[:, 0]) + 0.1 * random.normal(size=n)
    return rows


def learned(rows, capacity, **settings):
    mixture = state.allocate(rows.shape[1], capacity, **settings)
    learn_rows(mixture, rows)
    state.validate(mixture)
    return mixture


def paper(rows, initial, tau):
    """Equations 3 to 13 with full covariances, and the exact form of equation 11."""
    sp, means, covariances = [], [], []
    for x in rows:
        normals = [stats.multivariate_normal(*each) for each in zip(means, covariances, strict=True)]
        if all(normal.pdf(x) < tau * normal.pdf(normal.mean) for normal in normals):
            sp, means, covariances = [*sp, 1.0], [*means, x], [*covariances, initial]
            continue
        joint = np.array([normal.pdf(x) for normal in normals]) * sp
        joint[joint <= NEGLIGIBLE * joint.max()] = 0
        for j, posterior in enumerate(joint / joint.sum()):
            sp[j] += posterior
            w, e = posterior / sp[j], x - means[j]
            means[j] = means[j] + w * e
            covariances[j] = (1 - w) * (covariances[j] + w * np.outer(e, e))
    return sp, means, covariances


def test_with_fixed_scales_learning_is_the_papers():
    rows, scales = curved(0, 120), np.array([4.0, 4.0, 2.0])
    mixture = learned(rows, 100, scales=scales, width=0.2, threshold=-2 * np.log(0.1))
    sp, means, covariances = paper(rows, np.diag((0.2 * scales) ** 2), 0.1)
    assert 5 < len(sp) < 100
    np.testing.assert_allclose(state.supports(mixture), sp, rtol=1e-8)
    np.testing.assert_allclose(state.means(mixture), means, atol=1e-8)
    np.testing.assert_allclose(state.covariances(mixture), covariances, atol=1e-8)


@given(seed=st.integers(0, 999), columns=st.integers(1, 7), n=st.integers(1, 60))
def test_one_component_is_the_batch_estimate_plus_one_rows_worth_of_the_initial_covariance(seed, columns, n):
    rows = curved(seed, n, columns)
    mixture = learned(rows, 1, scales=np.ones(columns), width=0.5)
    np.testing.assert_allclose(state.means(mixture)[0], rows.mean(axis=0), atol=1e-12)
    expected = np.cov(rows.T, bias=True) + 0.25 * np.eye(columns) / n
    np.testing.assert_allclose(state.covariances(mixture)[0], expected, atol=1e-12)


@given(
    seed=st.integers(0, 999),
    capacity=st.integers(1, 40),
    inputs=st.integers(0, 3),
    forgetting=st.sampled_from(
        [{}, {"max_support": 10.0}, {"horizon": 50.0, "min_share": 0.3, "patience": 40}]
    ),
)
def test_recall_is_equation_14_after_any_merging_splitting_and_forgetting(seed, capacity, inputs, forgetting):
    mixture = learned(curved(seed, 400, 4), capacity, inputs=inputs, **forgetting)
    x, out = curved(seed + 1, 1, 4)[0, :inputs], np.zeros(4 - inputs)
    gaps, covariances = x - state.means(mixture)[:, :inputs], state.covariances(mixture)
    solved = np.linalg.solve(covariances[:, :inputs, :inputs], gaps[..., None])
    distances = (gaps * solved[..., 0]).sum(axis=1)
    volumes = np.linalg.slogdet(covariances[:, :inputs, :inputs])[1]
    posteriors = softmax(np.log(state.weights(mixture)) - (distances + volumes) / 2)
    planes = state.means(mixture)[:, inputs:] + (covariances[:, inputs:, :inputs] @ solved)[..., 0]
    assert recall(mixture, x, out) == pytest.approx(distances.min(), rel=1e-6)
    np.testing.assert_allclose(out, posteriors @ planes, rtol=1e-6, atol=1e-8)
    assert state.count(mixture) <= capacity


def test_an_empty_mixture_recalls_zeros_and_finds_everything_unfamiliar():
    out = np.ones(1)
    assert recall(state.allocate(3, 4), np.ones(2), out) == np.inf
    assert out[0] == 0


def test_merging_at_the_cap_keeps_the_weight_and_moments_of_all_rows():
    rows = curved(1, 2000)
    mixture = learned(rows, 5, scales=np.ones(3), width=0.01)
    weights, means = state.weights(mixture), state.means(mixture)
    assert mixture.state["merged"][0] > 1000
    assert state.supports(mixture).sum() == pytest.approx(2000)
    np.testing.assert_allclose(weights @ means, rows.mean(axis=0), atol=1e-10)
    second = state.covariances(mixture) + means[:, :, None] * means[:, None, :]
    np.testing.assert_allclose(np.tensordot(weights, second, 1), rows.T @ rows / 2000, atol=1e-4)


@pytest.mark.parametrize(("min_share", "left"), [(0.0, [0, 50]), (0.2, [50])])
def test_a_once_useful_component_goes_when_its_prior_falls(min_share, left):
    rows = np.random.default_rng(0).uniform(-0.1, 0.1, (1000, 1)) + 50 * (np.arange(1000) >= 50)[:, None]
    mixture = learned(rows, 10, scales=np.ones(1), threshold=50.0, min_share=min_share, patience=100)
    np.testing.assert_allclose(state.means(mixture)[:, 0], left, atol=0.1)


def test_capped_support_is_an_exponential_average():
    rows = np.repeat([[0.0], [1.0]], [100, 10], axis=0)
    mixture = learned(rows, 1, scales=np.ones(1), max_support=20.0)
    assert state.means(mixture)[0, 0] == pytest.approx(1 - 0.95**10)


def test_forgetting_on_collinear_and_constant_columns_stops_at_the_floor():
    x = np.random.default_rng(0).normal(size=100_000)
    mixture = learned(np.column_stack([x, 2 * x, np.ones_like(x)]), 8, max_support=5.0, floor=1e-6)
    assert np.linalg.eigvalsh(state.covariances(mixture)).min() > 1e-8
    volumes = np.linalg.slogdet(state.covariances(mixture))[1]
    np.testing.assert_allclose(mixture.tally[state.LOG_DET, : len(volumes)], volumes, atol=1e-6)


@pytest.mark.parametrize("columns", [2, 5, 50])
def test_the_novelty_threshold_is_near_the_chi_squared_quantile(columns):
    assert state.chi_squared(columns, 0.05) == pytest.approx(stats.chi2.isf(0.05, columns), rel=0.01)


@pytest.mark.parametrize(
    ("field", "index", "value"),
    [
        ("state", "count", 9),
        ("state", "count", -1),
        ("state", "inputs", 4),
        ("state", "patience", 0),
        ("state", "horizon", np.nan),
        ("mean", 0, np.inf),
        ("factor", 0, -1.0),
        ("tally", state.SUPPORT, 0.0),
    ],
)
def test_impossible_arrays_are_refused(field, index, value):
    mixture = learned(curved(0, 50), 8)
    getattr(mixture, field)[index] = value
    with pytest.raises(ValueError, match="impossible"):
        state.validate(mixture)
