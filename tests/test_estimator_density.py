"""`IGMN` and `IGMNClassifier` against SciPy, closed forms and known mixtures."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax
from sklearn import datasets
from sklearn.model_selection import cross_val_score

import fewtrial as ft

WEIGHTS = np.array([0.5, 0.3, 0.2])
MEANS = np.array([[0.0, 0, 0], [8, 1, -2], [14, -7, 6]])
ROOTS = np.array([np.eye(3), [[1, 0, 0], [0.8, 0.6, 0], [0, 0.5, 1]], np.diag([0.5, 1.5, 1])])


def known_mixture(seed, n):
    random = np.random.default_rng(seed)
    labels = random.choice(3, n, p=WEIGHTS)
    return MEANS[labels] + (ROOTS[labels] @ random.normal(size=(n, 3, 1)))[..., 0], labels


@pytest.fixture(scope="module")
def model():
    return ft.IGMN(random_state=0).fit(known_mixture(0, 3000)[0])


def log_joint(model, rows, columns):
    parts = zip(
        model.weights_, model.means_[:, columns], model.covariances_[:, columns][..., columns], strict=True
    )
    return np.array([np.log(w) + stats.multivariate_normal(m, c).logpdf(rows) for w, m, c in parts]).T


def test_one_component_equals_the_batch_mean_and_covariance():
    rows = known_mixture(1, 2000)[0]
    single = ft.IGMN(max_components=1).fit(rows)
    np.testing.assert_allclose(single.means_[0], rows.mean(axis=0), rtol=1e-12)
    np.testing.assert_allclose(single.covariances_[0], np.cov(rows.T, bias=True), rtol=1e-6)


@pytest.mark.parametrize("order", ["shuffled", "by cluster"])
@pytest.mark.parametrize("most", [3, 200])
@pytest.mark.parametrize("seed", range(3))
def test_a_known_mixture_is_recovered(seed, most, order):
    rows, labels = known_mixture(seed, 5000)
    found = ft.IGMN(most).fit(rows if order == "shuffled" else rows[np.argsort(labels, kind="stable")])
    largest = np.argsort(-found.weights_)[:3]
    assert found.n_components_ <= min(most, 6)
    np.testing.assert_allclose(found.weights_[largest], WEIGHTS, atol=0.02)
    np.testing.assert_allclose(found.means_[largest], MEANS, atol=0.2)
    np.testing.assert_allclose(found.covariances_[largest], ROOTS @ ROOTS.transpose(0, 2, 1), atol=0.35)


@pytest.mark.parametrize("merge", [True, False])
def test_densities_and_posteriors_equal_scipys(merge):
    model, rows = ft.IGMN(merge=merge).fit(known_mixture(0, 1000)[0]), 3 * known_mixture(1, 50)[0]
    joint = log_joint(model, rows, [0, 1, 2])
    assert (model.n_components_ > 10) != merge
    np.testing.assert_allclose(model.score_samples(rows), logsumexp(joint, axis=1), rtol=1e-9)
    np.testing.assert_allclose(model.predict_proba(rows), softmax(joint, axis=1), atol=1e-9)


@pytest.mark.parametrize("known", [[0], [1], [2, 0]])
def test_conditioning_equals_the_closed_form(model, known):
    others, values = [i for i in range(3) if i not in known], np.array([4.0, -2.0, 1.0])[known]
    weights = softmax(log_joint(model, values, known))
    by_other = model.covariances_[:, others]
    gains = by_other[..., known] @ np.linalg.inv(model.covariances_[:, known][..., known])
    means = model.means_[:, others] + (gains @ (values - model.means_[:, known])[..., None])[..., 0]
    within = by_other[..., others] - gains @ by_other[..., known].transpose(0, 2, 1)
    gaps = means - weights @ means
    result = model.condition(known, values)
    np.testing.assert_allclose(result.weights, weights, atol=1e-10)
    np.testing.assert_allclose(result.mean, weights @ means, rtol=1e-9)
    expected = np.tensordot(weights, within + gaps[:, :, None] * gaps[:, None, :], 1)
    np.testing.assert_allclose(result.covariance, expected, rtol=1e-8)
    np.testing.assert_array_equal(model.condition(known, [values, values]).covariance[1], result.covariance)


def test_a_far_condition_has_a_finite_mean_a_wide_variance_and_weights_that_sum_to_one(model):
    mean, covariance, weights = model.condition(0, 1e6)
    assert np.isfinite(mean).all()
    assert covariance.diagonal().min() > 1e6
    assert weights.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("columns", "values", "message"),
    [
        ([0, 0], [1, 1], "once"),
        ([3], [1], "position"),
        ([0], [1, 2], "1 values"),
        ([1], [np.nan], "column 1"),
    ],
)
def test_a_bad_condition_is_refused(model, columns, values, message):
    with pytest.raises(ValueError, match=message):
        model.condition(columns, values)


def test_imputing_is_conditioning_and_keeps_a_data_frames_labels():
    frame = pd.DataFrame(known_mixture(0, 1000)[0], columns=["x", "y", "z"])
    model, nan = ft.IGMN().fit(frame), np.nan
    gaps = pd.DataFrame([[8, nan, nan], [1, 2, 3], [nan] * 3, [0, nan, nan]], list("abcd"), frame.columns)
    filled = model.impute(gaps)
    np.testing.assert_allclose(filled.loc[["a", "d"], ["y", "z"]], model.condition("x", [[8], [0]]).mean)
    np.testing.assert_allclose(filled.loc["c"], model.weights_ @ model.means_)
    assert filled.loc["b"].tolist() == [1, 2, 3]
    assert gaps.isna().sum().sum() == 7
    with pytest.raises(ValueError, match="Did you mean 'x'"):
        model.condition("X", 1)


def test_samples_follow_their_components(model):
    rows, components = model.sample(30_000)
    np.testing.assert_allclose(np.bincount(components) / 30_000, model.weights_, atol=0.01)
    for k in np.flatnonzero(model.weights_ > 0.1):
        np.testing.assert_allclose(rows[components == k].mean(axis=0), model.means_[k], atol=0.08)
        np.testing.assert_allclose(np.cov(rows[components == k].T), model.covariances_[k], atol=0.15)
    np.testing.assert_array_equal(model.sample(3)[0], model.sample(3)[0])


def test_large_offsets_and_float32_keep_their_variances():
    near = ft.IGMN(1).fit(1e8 + np.arange(1000)[:, None] % 2)
    assert near.covariances_.item() == pytest.approx(0.25, rel=1e-5)
    apart = ft.IGMN().fit(np.float32([[9999], [0]] * 200))
    assert (apart.covariances_ > 0).all()
    np.testing.assert_allclose(np.sort(apart.means_[:, 0]), [0, 9999], atol=1)


@pytest.mark.parametrize(("min_support", "kept"), [(2, False), (0, True)])
def test_an_outlier_is_removed_and_blurs_nothing(model, min_support, kept):
    rows = known_mixture(0, 3000)[0]
    rows[500] = 1e9
    spoiled, fresh = ft.IGMN(min_support=min_support).fit(rows), known_mixture(1, 500)[0]
    assert (spoiled.means_.max() > 1e8) == kept
    assert spoiled.score(fresh) > model.score(fresh) - 0.1


def test_a_horizon_forgets_an_old_cluster():
    rows = np.random.default_rng(0).normal(size=(4000, 2)) + 10 * (np.arange(4000) < 2000)[:, None]
    remembers, forgets = ft.IGMN().fit(rows), ft.IGMN(horizon=200).fit(rows)
    np.testing.assert_allclose(remembers.weights_ @ remembers.means_, 5, atol=0.1)
    np.testing.assert_allclose(forgets.weights_ @ forgets.means_, 0, atol=0.3)


def test_class_probabilities_follow_bayes_rule():
    rows, labels = known_mixture(0, 1000)
    model, queries = ft.IGMNClassifier().fit(rows, labels % 2), np.linspace(MEANS[0], MEANS[2], 30)
    posteriors = softmax(log_joint(model, queries, [0, 1, 2]), axis=1)
    np.testing.assert_allclose(
        model.predict_proba(queries)[:, 1],
        posteriors[:, model.component_classes_ == 1].sum(axis=1),
        atol=1e-9,
    )
    assert model.weights_[model.component_classes_ == 1].sum() == pytest.approx((labels == 1).mean())
    assert model.predict(MEANS).tolist() == [0, 1, 0]


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine, datasets.load_digits])
def test_bundled_data_sets_are_classified_without_scaling(load):
    assert cross_val_score(ft.IGMNClassifier(), *load(return_X_y=True), cv=3).mean() > 0.93


def test_a_class_has_no_probability_until_it_is_seen_and_strangers_are_refused():
    model = ft.IGMNClassifier().partial_fit([[0], [1]], ["a", "a"], classes=["b", "a"])
    assert model.predict_proba([[9]]).tolist() == [[1, 0]]
    with pytest.raises(ValueError, match="label 'c'"):
        model.partial_fit([[9]], ["c"])
    assert model.partial_fit([[9]], ["b"]).predict([[9], [0]]).tolist() == ["b", "a"]
