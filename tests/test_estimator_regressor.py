"""`IGMNRegressor`: accuracy against known functions, error bars, and streams."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score

import fewtrial as ft


def surface(seed, n):
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (n, 2))
    return X, np.sin(3 * X[:, 0]) * X[:, 1] + 0.05 * random.normal(size=n)


def error(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.mark.parametrize(("recall", "limit"), [("linear", 0.06), ("ipnn", 0.09)])
@pytest.mark.parametrize("seed", range(3))
def test_error_nears_the_noise_and_the_interval_covers_90_percent(seed, recall, limit):
    model, (X, y) = ft.IGMNRegressor(recall=recall).fit(*surface(seed, 5000)), surface(99, 3000)
    mean, std = model.predict(X, return_std=True)
    assert error(model, X, y) < limit
    assert 0.85 < np.mean(abs(y - mean) < 1.645 * std) < 0.95


def test_ipnn_recall_stays_within_the_outputs_seen_where_linear_recall_extrapolates():
    X = np.random.default_rng(0).uniform(size=(500, 1))
    assert ft.IGMNRegressor().fit(X, X[:, 0]).predict_one([3]) == pytest.approx(3, abs=0.01)
    assert 0 <= ft.IGMNRegressor(recall="ipnn").fit(X, X[:, 0]).predict_one([3]) <= 1


def test_several_outputs_each_have_their_own_error_bar():
    random = np.random.default_rng(0)
    X, slopes, noise = random.normal(size=(4000, 3)), random.normal(size=(3, 2)), np.array([0.01, 2.0])
    model = ft.IGMNRegressor().fit(X, X @ slopes + noise * random.normal(size=(4000, 1)))
    mean, std = model.predict(X, return_std=True)
    assert (np.std(mean - X @ slopes, axis=0) < 0.15 * noise).all()
    np.testing.assert_allclose(np.median(std, axis=0), noise, rtol=0.15)
    assert model.predict_one(X[0]).tolist() == mean[0].tolist()


def test_one_component_is_least_squares():
    X, y = surface(0, 3000)
    y += X @ [2, -1]
    expected = LinearRegression().fit(X, y).predict(X)
    np.testing.assert_allclose(ft.IGMNRegressor(1).fit(X, y).predict(X), expected, atol=0.005)


def test_few_noisy_rows_do_as_well_as_a_linear_fit():
    X, y = load_diabetes(return_X_y=True)
    assert (
        cross_val_score(ft.IGMNRegressor(), X, y).mean()
        > cross_val_score(LinearRegression(), X, y).mean() - 0.03
    )


@pytest.mark.parametrize("most", [15, 200])
def test_sorted_rows_are_learned_also_after_the_cap_is_reached(most):
    X = np.linspace(0, 12, 3000)[:, None]
    y = np.sin(X[:, 0]) + 0.05 * np.random.default_rng(0).normal(size=3000)
    assert error(ft.IGMNRegressor(most).fit(X, y), X, np.sin(X[:, 0])) < 0.08


def test_a_column_that_was_constant_comes_to_count():
    X, y = surface(0, 4000)
    X[:1000, 1], y[:1000] = 0, 0
    model, (queries, truth) = ft.IGMNRegressor().fit(X[:1000], y[:1000]), surface(1, 1000)
    assert np.isfinite(model.predict(queries, return_std=True)).all()
    assert error(model.partial_fit(X[1000:], y[1000:]), queries, truth) < 0.07


def test_constant_and_duplicated_columns_do_no_harm():
    (X, y), (queries, truth) = surface(0, 4000), surface(1, 1000)
    padded, queries = (np.column_stack([each, each, np.full(len(each), 7)]) for each in (X, queries))
    assert error(ft.IGMNRegressor().fit(padded, y), queries, truth) < 0.07


def test_one_wild_output_does_not_spoil_the_rest():
    X, y = surface(0, 4000)
    y[2000] = 1e6
    queries, truth = surface(1, 1000)
    assert np.quantile(abs(ft.IGMNRegressor().fit(X, y).predict(queries) - truth), 0.9) < 0.12


@pytest.mark.parametrize("forgetting", [{}, {"horizon": 500}, {"max_support": 30}])
def test_it_recovers_when_the_function_changes(forgetting):
    (X, y), (queries, truth) = surface(0, 8000), surface(1, 1000)
    y[4000:] *= -1
    assert error(ft.IGMNRegressor(**forgetting).fit(X, y), queries, -truth) < 0.1


@pytest.mark.parametrize(
    "form",
    [np.array, list, pd.Series, lambda x: dict(enumerate(x)), lambda x: {"a": x[0], "b": x[1]}],
)
def test_a_stream_equals_the_rows_in_bulk(form):
    (X, y), model = surface(0, 200), ft.IGMNRegressor()
    assert model.predict_one(form(X[0])) == 0.0
    for x, target in zip(X, y, strict=True):
        model.learn_one(form(x), target)
        model.predict_one(form(-x))
    mean, std = ft.IGMNRegressor().fit(X, y).predict(X[:1], return_std=True)
    assert model.predict_one(form(X[0]), return_std=True) == (mean[0], std[0])


def test_rows_are_read_by_name_and_a_new_fit_replaces_the_stream():
    X, y = surface(0, 300)
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = ft.IGMNRegressor().fit(frame, y)
    expected = model.predict(frame[:1])[0]
    assert model.predict_one({"b": X[0, 1], "a": X[0, 0]}) == expected
    assert model.predict_one(frame.iloc[0][::-1]) == expected
    assert model.fit(X[:, :1], y).predict_one(0.3) == model.predict([[0.3]])[0]


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([1.0], 0.0, "2 values"),
        ([[1.0, 2.0]], 0.0, "2 values"),
        ({"a": 1.0, "c": 2.0}, 0.0, "keys"),
        ([1.0, np.nan], 0.0, "x holds NaN.*'b'"),
        ([1.0, 2.0], np.inf, "y holds inf"),
        ([1.0, 2.0], [1.0, 2.0], "y must have 1"),
    ],
)
def test_a_bad_row_in_a_stream_is_refused_and_changes_nothing(x, y, message):
    model = ft.IGMNRegressor()
    model.learn_one({"a": 0.0, "b": 1.0}, 2.0)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.learn_one(x, y)
    if not message.startswith("y"):
        with pytest.raises(ValueError, match=message):
            model.predict_one(x)
    assert pickle.dumps(model) == before
    assert model.predict_one([0.0, 1.0]) == 2.0
