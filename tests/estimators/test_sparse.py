"""Every estimator and method gives the same result on a sparse matrix as on the dense one."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import treecore

ESTIMATORS = [
    treecore.RegressionTree(),
    treecore.RegressionTree(ccp_alpha="cv", cv=KFold(3)),
    treecore.ClassificationTree(ccp_alpha="cv", class_weight="balanced"),
    treecore.Stump(),
    treecore.BoostedStumps(n_estimators=10),
    treecore.RegressionForest(n_estimators=20, quantiles=True, oob_score=True, random_state=0),
    treecore.ClassificationForest(n_estimators=20, oob_score=True, n_jobs=2, random_state=0),
    treecore.ModelTree(linear_features=[0, 1]),
    treecore.CustomTree(max_depth=1, max_thresholds=2),
]
METHODS = ["predict", "predict_proba", "predict_log_proba", "decision_function", "apply"]


def create_problem(column_count=300, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, column_count))
    X *= rng.random(X.shape) < 3 / np.arange(3, column_count + 3)
    y = X[:, :8] @ rng.normal(size=8) + rng.normal(size=200) / 4
    X[::9, 4] = np.nan
    return X, y


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_methods_agree_with_dense_input(estimator):
    X, y = create_problem(12 if isinstance(estimator, treecore.CustomTree) else 300)
    y = np.digitize(y, [-0.5, 0.5]) if is_classifier(estimator) else y
    matrix, weights = scipy.sparse.csc_matrix(X), np.arange(200) % 4
    expected, actual = clone(estimator).fit(X, y, weights), clone(estimator).fit(matrix, y, weights)
    actual = pickle.loads(pickle.dumps(actual))
    for method in METHODS:
        if hasattr(expected, method):
            assert_array_equal(getattr(actual, method)(matrix), getattr(expected, method)(X))
    assert actual.score(matrix, y) == expected.score(X, y)
    assert_array_equal(actual.loss(matrix, y), expected.loss(X, y))
    assert actual.predict_one(matrix[3]) == expected.predict_one(X[3])
    assert actual.predict_one(scipy.sparse.csr_array(X)[3]) == expected.predict_one(X[3])
    paths = [model.decision_path(table) for model, table in [(actual, matrix), (expected, X)]]
    assert_array_equal(
        *((path[0] if isinstance(path, tuple) else path).toarray() for path in paths)
    )
    if isinstance(estimator, treecore.BoostedStumps):  # its nodes' weights are summed in two orders
        np.testing.assert_allclose(actual.shap_values(matrix), expected.shap_values(X), atol=1e-15)
    elif not isinstance(estimator, treecore.ModelTree | treecore.CustomTree):
        assert_array_equal(actual.shap_values(matrix), expected.shap_values(X))


def test_out_of_bag_quantiles_and_warm_start():
    X, y = create_problem()
    results = []
    for table in X, scipy.sparse.csr_array(X):
        forest = treecore.RegressionForest(
            n_estimators=10, oob_score=True, quantiles=True, warm_start=True, random_state=0
        )
        forest.set_params(oob_score=False).fit(table, y)
        forest.set_params(n_estimators=30, oob_score=True, oob_importance=True).fit(table, y)
        quantiles = forest.predict_quantiles(table, [0.1, 0.9])
        results.append([forest.oob_prediction_, forest.oob_importances_, quantiles])
    for expected, actual in zip(*results, strict=True):
        assert_array_equal(actual, expected)


def test_pruning_and_staged_methods():
    (X, y), (X_test, y_test) = create_problem(), create_problem(seed=1)
    results = []
    for convert in np.asarray, scipy.sparse.csr_array:
        tree = treecore.RegressionTree().fit(convert(X), y)
        stumps = treecore.BoostedStumps(n_estimators=5).fit(convert(X), y > 0)
        results.append(
            [
                tree.cost_complexity_pruning_path(convert(X), y).ccp_alphas,
                tree.prune_on(convert(X_test), y_test).predict(X),
                list(stumps.staged_predict_proba(convert(X_test))),
                list(stumps.staged_score(convert(X_test), y_test > 0)),
            ]
        )
    for expected, actual in zip(*results, strict=True):
        assert_allclose(actual, expected, rtol=1e-10)


def test_a_default_one_hot_encoder_pipeline():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.choice(list("abcdefgh"), (300, 3)), columns=list("uvw"))
    y = frame["u"].isin(["a", "b"]) | (frame["w"] == "c")
    pipeline = make_pipeline(OneHotEncoder(), treecore.ClassificationTree()).fit(frame, y)
    assert_array_equal(pipeline.predict(frame), y)


def test_a_model_with_categories_predicts_from_a_sparse_matrix():
    X = np.random.default_rng(0).integers(-1, 3, (100, 2))
    tree = treecore.RegressionTree(categorical_features=[0]).fit(X, X[:, 0] ** 2)
    assert_array_equal(tree.predict(scipy.sparse.csr_array(X)), X[:, 0] ** 2)


@pytest.mark.filterwarnings("ignore:.* rows were drawn by every tree")
def test_a_matrix_of_ten_billion_cells_is_never_densified():
    rng = np.random.default_rng(0)
    columns = np.minimum(rng.zipf(1.3, 200_000), 50_000) - 1
    X = scipy.sparse.csr_array((np.ones(200_000), columns, np.arange(200_001)), (200_000, 50_000))
    y = np.isin(columns, [1, 7])
    forest = treecore.ClassificationForest(
        n_estimators=2, max_features=None, oob_score=True, random_state=0
    )
    tracemalloc.start()
    try:
        for estimator in treecore.ClassificationTree(ccp_alpha="cv", cv=2), forest:
            assert_array_equal(estimator.fit(X, y).predict(X), y)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
