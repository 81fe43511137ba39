"""What the optimal trees promise beside the least cost."""

import _thread
import pickle
import threading
import time

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.model_selection import GroupKFold

import treecore
from tests.support.generators import TREE_ARRAYS
from treecore import OptimalClassificationTree, OptimalRegressionTree
from treecore._estimators.state import decode_state
from treecore._optimal import builder, context, root_search


def make_interaction(row_count=300, column_count=4, seed=0):
    """No single split of the first two columns gains anything, but together they determine y."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, column_count))
    return X, np.sign(X[:, 0] * X[:, 1]) + 0.3 * X[:, 2] + rng.normal(0, 0.3, row_count)


def assert_same_splits(first, second):
    for name in TREE_ARRAYS:
        np.testing.assert_array_equal(getattr(first.tree_, name), getattr(second.tree_, name))


def test_an_interaction_that_greedy_growth_misses_is_found():
    X, y = make_interaction()
    model = OptimalRegressionTree(max_depth=2).fit(X, y)
    assert set(model.tree_.feature) == {0, 1, -2}
    assert model.cost() < treecore.RegressionTree(max_depth=2).fit(X, y).cost() / 2


@pytest.mark.parametrize("is_classifier", [False, True])
@pytest.mark.parametrize("column", ["number", "date", "category", "is_missing"])
def test_a_stump_has_the_arrays_of_the_greedy_one(column, is_classifier):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=200), rng.exponential(size=200)
    X = pd.DataFrame({"number": x, "is_missing": np.where(x > 0, np.nan, rng.random(200))})
    X["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta((x * 50).round(), "D")
    X["category"] = pd.Series(list("hagbfcde")).take((x * 2 + 4).clip(0, 7).astype(int)).array
    X.loc[:20, ["number", "date", "category"]] = None
    y = x > 0 if is_classifier else x
    kind = "Classification" if is_classifier else "Regression"
    actual, expected = (
        getattr(treecore, name)(max_depth=1).fit(X[[column]], y, weights).tree_
        for name in (f"Optimal{kind}Tree", f"{kind}Tree")
    )
    for name, array in vars(expected).items():
        if isinstance(array, np.ndarray) and not name.startswith("_"):
            np.testing.assert_allclose(getattr(actual, name), array, rtol=1e-12, err_msg=name)
    assert actual.has_unequal_weights


@pytest.mark.parametrize("depth", [2, 3])
def test_ties_are_broken_alike_for_any_thread_count_and_build(depth, count_threads, monkeypatch):
    monkeypatch.setattr(root_search, "MIN_VALUES_PER_TASK", 1)
    X, y = make_interaction(80, 24 if depth == 2 else 6)
    model = OptimalClassificationTree(criterion="zero_one", max_depth=depth, timeout=None)
    expected = pickle.loads(pickle.dumps(model.set_params(n_jobs=1).fit(X.round(), y > 0.7)))
    assert count_threads(model.set_params(n_jobs=3).fit, X.round(), y > 0.7)[0] >= 3
    assert_same_splits(model, expected)
    load_kernel = context.load_kernel
    monkeypatch.setattr(context, "load_kernel", lambda name: load_kernel(name, "portable"))
    assert_same_splits(model.fit(X.round(), y > 0.7), expected)


@pytest.mark.parametrize("ccp_alpha", [0.0, "cv"])
@pytest.mark.parametrize("timeout", [1e-9, 0.1])
def test_timeout_warns_once_and_is_no_worse_than_greedy(timeout, ccp_alpha):
    X, y = make_interaction(2000, 10)
    model = OptimalRegressionTree(max_depth=5, timeout=timeout, ccp_alpha=ccp_alpha, cv=3)
    with pytest.warns(UserWarning, match=f"timeout={timeout}.*optimality_gap_") as caught:
        model.fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]
    assert not model.is_optimal_ and 0 < model.optimality_gap_ <= 1
    greedy = treecore.RegressionTree(max_depth=5, ccp_alpha=model.ccp_alpha_).fit(X, y)
    assert model.cost(model.ccp_alpha_) <= greedy.cost(model.ccp_alpha_) * (1 + 1e-12)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_an_unlimited_search(n_jobs):
    model = OptimalRegressionTree(max_depth=5, timeout=None, n_jobs=n_jobs)
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, _thread.interrupt_main).start()
        model.fit(*make_interaction(3000, 30))
    assert time.monotonic() - start < 20
    assert not hasattr(model, "tree_")


def test_cross_validation_gives_the_optimum_at_its_alpha():
    X, y = make_interaction(120)
    model = OptimalClassificationTree(criterion="zero_one", ccp_alpha="cv-1se", cv=GroupKFold(3))
    model.fit(X, y > 0, groups=np.arange(120) // 4)
    assert model.is_optimal_ and model.ccp_alpha_ > 0
    assert model.ccp_alpha_ in model.cv_results_["ccp_alpha"]
    direct = OptimalClassificationTree(criterion="zero_one", ccp_alpha=model.ccp_alpha_)
    assert model.cost(model.ccp_alpha_) == pytest.approx(
        direct.fit(X, y > 0).cost(model.ccp_alpha_)
    )


@pytest.mark.parametrize("category_count", [30, 300, 1000])
def test_a_column_of_many_categories_is_used_only_if_informative(category_count):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=1000), "shop": rng.integers(40, size=1000)})
    X["noise"] = rng.integers(category_count, size=1000)
    y = X["x"] + rng.normal(size=40)[X["shop"]] + rng.normal(size=1000)
    model = OptimalRegressionTree(max_depth=2, categorical_features=["shop", "noise"])
    assert (model.fit(X, y).feature_importances_ > 0).tolist() == [True, True, False]
    if category_count == 1000:
        assert model.set_params(category_penalty=0).fit(X, y).feature_importances_[2] > 0


def test_class_weights_equal_sample_weights_and_costs():
    X, y = make_interaction()
    y, parameters = y > 1, {"criterion": "zero_one", "max_depth": 2}
    expected = OptimalClassificationTree(**parameters).fit(X, y, 1 + 3 * y).predict(X)
    for weighting in {"class_weight": {True: 4}}, {"cost_matrix": {(True, False): 4}}:
        model = OptimalClassificationTree(**parameters, **weighting).fit(X, y)
        assert np.array_equal(model.predict(X), expected)


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
def test_the_scale_of_targets_and_weights_does_not_change_the_splits(scale):
    X, y = make_interaction()
    expected = OptimalRegressionTree(max_depth=2).fit(X, y).predict(X)
    model = OptimalRegressionTree(max_depth=2).fit(X, y * scale, np.full(len(y), scale))
    np.testing.assert_allclose(model.predict(X) / scale, expected)


@pytest.mark.parametrize(
    "parameters", [{"ccp_alpha": np.inf}, {"ccp_alpha": 1e300}, {"min_samples_leaf": 10**30}]
)
def test_limits_that_allow_no_split_give_a_leaf(parameters):
    model = OptimalRegressionTree(**parameters).fit(*make_interaction())
    assert (model.get_n_leaves(), model.is_optimal_) == (1, True)


@pytest.mark.parametrize(("first_target", "first_weight"), [(1e12, 1), (0, 1e20)])
def test_no_proof_is_claimed_if_rounding_hides_the_cost(first_target, first_weight):
    (X, y), weights = make_interaction(), np.ones(300)
    y[0], weights[0] = first_target, first_weight
    with pytest.warns(UserWarning, match="orders of magnitude"):
        model = OptimalRegressionTree(max_depth=2, min_samples_leaf=1).fit(X, y, weights)
    assert (model.is_optimal_, model.optimality_gap_) == (False, 1)


def test_a_perfect_tree_ends_the_search_at_any_depth():
    X, _ = make_interaction(2000, 20)
    model = OptimalClassificationTree(max_depth=8).fit(X, X[:, 0] > 0)
    assert (model.get_n_leaves(), model.is_optimal_) == (2, True)


def test_constant_columns_or_targets_give_a_leaf():
    X, y = make_interaction()
    for model in OptimalRegressionTree(), OptimalClassificationTree():
        for data in (X * 0, y.round()), (X, y.round() * 0 + 3), (X[:1], y[:1].round()):
            assert (model.fit(*data).get_n_leaves(), model.is_optimal_) == (1, True)


def test_sparse_input_gives_the_dense_tree_up_to_a_size_limit():
    X, y = make_interaction()
    sparse, model = scipy.sparse.csr_array(X.clip(0)), OptimalRegressionTree(max_depth=2)
    assert_same_splits(model.fit(sparse, y), OptimalRegressionTree(max_depth=2).fit(X.clip(0), y))
    with pytest.raises(ValueError, match=f"at most {builder.MAX_VALUES:,} values"):
        model.fit(scipy.sparse.csr_array((100_000, 2001)), np.zeros(100_000))


def test_too_many_classes_are_refused():
    with pytest.raises(ValueError, match="y has 1,001 classes"):
        OptimalClassificationTree().fit(np.zeros((3003, 1)), np.arange(3003) // 3)


def test_the_outcome_is_stored_and_is_reset_by_pruning(tmp_path):
    X, y = make_interaction()
    model = OptimalClassificationTree(criterion="zero_one", max_depth=2).fit(X, y > 0)
    for original, expected in (model, (True, 0)), (model.collapse(1), (False, 1)):
        original.save(tmp_path / "model")
        for copy in treecore.load(tmp_path / "model"), pickle.loads(pickle.dumps(original)):
            assert (copy.is_optimal_, copy.optimality_gap_) == expected
            assert copy.cost() == pytest.approx(original.loss(X, y > 0).mean())
    state = model._get_state()
    for key, value in ("is_optimal", 1), ("optimality_gap", np.nan), ("optimality_gap", "0"):
        with pytest.raises(ValueError, match=key):
            decode_state(state.model, state.encode_results() | {key: value}, type(state.results))


def test_verbose_shows_the_gap(capsys):
    OptimalRegressionTree(verbose=True).fit(*make_interaction(60))
    assert "gap 0.00%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "value"),
    [("max_depth", None), ("max_depth", 9), ("timeout", 0), ("timeout", np.nan), ("criterion", "")],
)
def test_an_invalid_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        OptimalRegressionTree(**{name: value}).fit(*make_interaction(20))
