"""The estimators beside scikit-learn's own, all with default settings, on its bundled data sets.

python -m benchmarks.mixture_datasets
"""

import numpy as np
from sklearn import datasets, ensemble, linear_model, naive_bayes, neighbors, svm
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fewtrial as ft

FOLDS = KFold(5, shuffle=True, random_state=1000)


def table(models, data):
    print("\n| |", *(f"{name} |" for name in data))
    for model in models:
        ours = type(model).__module__.startswith("fewtrial")
        pipeline = model if ours else make_pipeline(StandardScaler(), model)
        scores = (cross_val_score(pipeline, X, y, cv=FOLDS).mean() for X, y in data.values())
        print(f"| `{model!r}` |", *(f"{score:.3f} |" for score in scores))


def coverage(X, y):
    inside = []
    for train, test in FOLDS.split(X):
        mean, std = ft.IGMNRegressor().fit(X[train], y[train]).predict(X[test], return_std=True)
        inside.extend(abs(y[test] - mean) < 1.645 * std)
    return np.mean(inside)


def main():
    names = ["iris", "wine", "breast_cancer", "digits"]
    classifiers = [
        ft.IGMNClassifier(),
        naive_bayes.GaussianNB(),
        linear_model.LogisticRegression(max_iter=1000),
        neighbors.KNeighborsClassifier(),
        svm.SVC(),
        ensemble.RandomForestClassifier(random_state=0),
    ]
    table(classifiers, {name: getattr(datasets, f"load_{name}")(return_X_y=True) for name in names})
    regressors = [
        ft.IGMNRegressor(),
        ft.IGMNRegressor(recall="ipnn"),
        linear_model.LinearRegression(),
        neighbors.KNeighborsRegressor(),
        ensemble.HistGradientBoostingRegressor(),
    ]
    data = {
        "diabetes": datasets.load_diabetes(return_X_y=True),
        "friedman1": datasets.make_friedman1(2000, noise=1.0, random_state=1000),
        "friedman2": datasets.make_friedman2(2000, noise=100.0, random_state=1000),
        "friedman3": datasets.make_friedman3(2000, noise=0.1, random_state=1000),
    }
    table(regressors, data)
    print("| Within the 90% interval |", *(f"{coverage(*each):.1%} |" for each in data.values()))


if __name__ == "__main__":
    main()
