"""What holds for every estimator: scikit-learn's rules, awkward inputs, and saving."""

import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import fewtrial as ft
from fewtrial import archive

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-2, 2, (600, 3))
TARGET = np.sin(2 * X[:, 0]) + X[:, 1] + 0.1 * RANDOM.normal(size=600)
ESTIMATORS = [ft.IGMN(), ft.IGMNRegressor(), ft.IGMNRegressor(recall="ipnn"), ft.IGMNClassifier()]


@pytest.fixture(params=ESTIMATORS, ids=repr)
def model(request):
    return clone(request.param)


@pytest.fixture
def y(model):
    return np.where(TARGET > 0, "up", "down") if isinstance(model, ft.IGMNClassifier) else TARGET


def answers(model, rows):
    if isinstance(model, ft.IGMNRegressor):
        return np.column_stack(model.predict(rows, return_std=True))
    return model.predict_proba(rows)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks(model):
    results = check_estimator(model)
    assert sum(result["status"] == "passed" for result in results) > 30
    check_dataframe_column_names_consistency(type(model).__name__, model)


def test_a_grid_search_over_a_pipeline_prefers_several_components(model, y):
    name = f"{type(model).__name__.lower()}__max_components"
    search = GridSearchCV(make_pipeline(StandardScaler(), model), {name: [1, 50]}, cv=2)
    rows = np.column_stack([X[:, 0], TARGET - X[:, 1]]) if isinstance(model, ft.IGMN) else X[:, :2]
    assert search.fit(rows, y).best_params_ == {name: 50}


def test_importing_fewtrial_does_not_import_scikit_learn():
    code = "import sys, fewtrial, fewtrial.kernels.mixture.learning; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_rows_one_by_one_with_queries_between_equal_rows_in_bulk(model, y):
    model.set_params(max_components=8, horizon=100)
    bulk = clone(model).fit(X[:150], y[:150])
    classes = {"classes": ["up", "down"]} if isinstance(model, ft.IGMNClassifier) else {}
    for n in range(150):
        model.partial_fit(X[n : n + 1], y[n : n + 1], **classes)
        assert np.isfinite(answers(model, X[-2:])).all()
    np.testing.assert_array_equal(model.covariances_, bulk.covariances_)
    np.testing.assert_array_equal(answers(model, X), answers(bulk, X))
    assert model.n_components_ <= 8


def test_queries_change_nothing_and_may_run_in_threads(model, y):
    before = pickle.dumps(model.fit(X, y))
    parts = [np.tile(part, (20, 1)) for part in np.split(X, 4)]
    with ThreadPoolExecutor(4) as pool:
        for part, result in zip(parts, pool.map(lambda part: answers(model, part), parts), strict=True):
            np.testing.assert_array_equal(result, answers(model, part))
    assert pickle.dumps(model) == before


def test_units_make_no_difference(model, y):
    changed = X * [1e4, 1e-7, 1] + [1e6, 0, 1e8]
    expected = answers(clone(model).fit(X, y), X)
    np.testing.assert_allclose(answers(model.fit(changed, y), changed), expected, atol=1e-3)


def read_only(rows):
    rows = rows.copy()
    rows.flags.writeable = False
    return rows


@pytest.mark.parametrize(
    "convert", [read_only, np.asfortranarray, np.int32, np.float32, np.ndarray.tolist, pd.DataFrame]
)
def test_any_kind_of_array_is_accepted_and_left_alone(model, y, convert):
    rows = np.round(100 * X)
    given = convert(rows.copy())
    np.testing.assert_array_equal(
        answers(model.fit(given, y), given), answers(clone(model).fit(rows, y), rows)
    )
    np.testing.assert_array_equal(given, rows)


@pytest.mark.parametrize("far", [1e3, 1e30, 1e100])
def test_far_queries_have_finite_answers(model, y, far):
    result = answers(model.fit(X, y), [[far, -far, 0]])
    assert np.isfinite(result).all()
    if isinstance(model, ft.IGMNRegressor):
        assert result[0, 1] > 10 * TARGET.std()
    else:
        assert result.sum() == pytest.approx(1)


@pytest.mark.parametrize("seed", range(4))
def test_wild_rows_leave_a_usable_model(model, y, seed):
    random = np.random.default_rng(seed)
    rows = X * 10.0 ** (random.integers(-99, 99, X.shape) * (random.random(X.shape) < 0.02 * 4**seed))
    assert np.isfinite(answers(model.set_params(max_components=10).fit(rows, y), rows)).all()
    assert (np.diagonal(model.covariances_, axis1=1, axis2=2) > 0).all()


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e200])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_bad_value_is_named_and_nothing_is_lost(model, y, value, method):
    frame = pd.DataFrame(X, columns=["angle", "speed", "torque"], copy=True)
    before = pickle.dumps(model.fit(frame, y))
    frame.loc[7, "speed"] = value
    with pytest.raises(ValueError, match="row 7, column 'speed'"):
        getattr(model, method)(frame, y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    "setting", [{"max_components": 0}, {"novelty": 2}, {"width": 0}, {"horizon": "long"}, {"max_support": 1}]
)
def test_a_bad_setting_is_named_and_nothing_is_lost(model, y, setting):
    expected = answers(model.fit(X, y), X)
    with pytest.raises(ValueError, match=next(iter(setting))):
        model.set_params(**setting).fit(X[:, :2], y)
    np.testing.assert_array_equal(answers(model, X), expected)


def test_too_many_columns_are_refused(model, y):
    with pytest.raises(ValueError, match="limit of 1 GiB"):
        model.fit(np.zeros((4, 5000)), y[:4])


def test_saving_or_copying_midway_changes_nothing(model, y, tmp_path):
    frame, path = pd.DataFrame(X, columns=["a", "b", "c"]), tmp_path / "my model.v2"
    whole = clone(model.set_params(max_components=np.int64(20), horizon=300)).fit(frame, y)
    model.fit(frame[:333], y[:333]).save(path)
    ft.load(path).save(path)
    for resumed in (ft.load(path), copy.copy(model), pickle.loads(pickle.dumps(model)), model):
        assert resumed.get_params() == whole.get_params()
        assert list(resumed.feature_names_in_) == ["a", "b", "c"]
        resumed.partial_fit(frame[333:], y[333:])
        np.testing.assert_array_equal(answers(resumed, frame), answers(whole, frame))


@pytest.mark.parametrize(("field", "value"), [("count", 10**6), ("count", 0), ("inputs", 1), ("features", 4)])
def test_a_file_that_contradicts_itself_is_refused(model, y, tmp_path, field, value):
    path = tmp_path / "model.npz"
    model.fit(X, y).save(path)
    metadata, arrays = archive.read(path)
    if field in metadata:
        metadata[field] = value
    else:
        arrays["state" if "state" in arrays else "mixture.state"][field] = value
    archive.write(path, metadata["kind"], metadata, arrays)
    with pytest.raises(ValueError, match="damaged"):
        ft.load(path)


@pytest.mark.parametrize("forgetting", [{}, {"horizon": 3000}], ids=str)
def test_a_rare_outcome_counts_by_its_probability(forgetting):
    random = np.random.default_rng(1)
    x, rare = random.uniform(-1, 1, (20_000, 1)), random.random(20_000) < 0.1
    y, grid = rare + 0.01 * random.normal(size=20_000), np.linspace(-0.9, 0.9, 50)[:, None]
    estimates = [
        ft.IGMNRegressor(**forgetting).fit(x, y).predict(grid),
        ft.IGMN(**forgetting).fit(np.c_[x, y]).condition([0], grid).mean,
        ft.IGMNClassifier(**forgetting).fit(x, rare).predict_proba(grid)[:, 1],
    ]
    assert [each.mean() for each in estimates] == pytest.approx([0.1] * 3, abs=0.025)
