"""Fitted trees against Machine Learning in Action, R's rpart and scikit-learn."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import treecore


def load_book_table(reference_data_directory, name):
    table = np.loadtxt(reference_data_directory / "reference/mlia" / name)
    return table[:, :-1], table[:, -1]


@pytest.mark.parametrize(
    "name", ["ex00_1_4", "ex0_1_4", "ex2_1_4", "ex2_10000_4", "ex2_0_1", "bike_1_20", "sine_1_10"]
)
def test_book_trees(reference_data_directory, name):
    case = json.loads((reference_data_directory / "reference/mlia/expected.json").read_text())[
        "trees"
    ][name]
    X, y = load_book_table(reference_data_directory, case["train"])
    model = treecore.RegressionTree(
        min_samples_leaf=case["tolN"], min_impurity_decrease=case["tolS"] / len(y)
    ).fit(X, y)

    assert (model.get_n_leaves(), model.get_depth()) == (case["n_leaves"], case["depth"])
    assert model.loss(X, y).sum() == pytest.approx(case["train_sse"], rel=1e-9)
    pairs = [(model.tree_.root, case["tree"])]
    for node, expected in pairs:
        assert (node.n_samples, node.is_leaf) == (expected["n"], "feature" not in expected)
        assert node.value == pytest.approx(expected["value"], rel=1e-9)
        assert node.cost * len(y) == pytest.approx(expected["sse"], rel=1e-9)
        if not node.is_leaf:
            assert node.feature == expected["feature"]
            assert node.threshold == pytest.approx(expected["threshold_midpoint"], rel=1e-14)
            pairs += [(node.left, expected["le"]), (node.right, expected["gt"])]
    if case["test"]:
        X, y = load_book_table(reference_data_directory, case["test"])
        expected = case["test_results"]["midpoint"]
        assert model.loss(X, y).sum() == pytest.approx(expected["sse"], rel=1e-9)
        assert np.corrcoef(model.predict(X), y)[0, 1] == pytest.approx(expected["correlation"])


@pytest.mark.parametrize("weighting", ["uniform", "cyclic", "negatives_x3"])
def test_book_stumps(reference_data_directory, weighting):
    case = json.loads((reference_data_directory / "reference/mlia/stumps.json").read_text())[
        weighting
    ]
    X, y = load_book_table(reference_data_directory, "horseColicTraining2.txt")
    weights = {"cyclic": 1 + np.arange(len(y)) % 7, "negatives_x3": 2 - y}.get(weighting)
    stump = treecore.Stump().fit(X, y, sample_weight=weights)

    assert np.average(stump.predict(X) != y, weights=weights) == pytest.approx(case["error"])
    first = min(case["optima"], key=lambda best: (best["feature"], best["threshold_midpoint"]))
    root = stump.tree_.root
    assert (root.feature, root.threshold) == (first["feature"], first["threshold_midpoint"])
    X, y = load_book_table(reference_data_directory, "horseColicTest2.txt")
    assert (stump.predict(X) != y).sum() == first["test_errors"]["midpoint"]


# The two other regression fits have ties that decide their leaves.
@pytest.mark.parametrize(
    "name",
    [
        "airquality_anova",
        "airquality_weighted",
        "car_test_frame_anova",
        "car_test_frame_weighted",
        "cpus_anova",
        "cpus_deep",
        "cu_summary_anova",
        "cu_summary_minbucket1",
        "mtcars_anova",
        "solder_balance_coarse",
    ],
)
def test_rpart_regression(reference_data_directory, name):
    case = json.loads((reference_data_directory / f"reference/rpart/{name}.json").read_text())
    table = pd.read_csv(
        reference_data_directory / "reference/rpart" / case["data"], keep_default_na=False
    )
    X, control = table[case["features"]], case["control"]
    model = treecore.RegressionTree(
        min_samples_split=control["minsplit"],
        min_samples_leaf=control["minbucket"],
        max_depth=control["maxdepth"],
        categorical_features=case["categorical"],
    ).fit(X, table[case["target"]], sample_weight=table.get(case["weight_column"]))

    assert model.predict(X) == pytest.approx(case["fitted"], rel=1e-9)
    assert_same_partition(model.apply(X), case["leaf_id"])
    if not case["sound"]["splits"]:
        return
    by_id = {node["id"]: node for node in case["nodes"]}
    pairs = [(model.tree_.root, by_id[1])]
    for node, expected in pairs:
        assert (node.n_samples, node.is_leaf) == (expected["n"], "feature" not in expected)
        assert node.weight == pytest.approx(expected["weight"])
        assert node.cost * by_id[1]["weight"] == pytest.approx(expected["risk"], rel=1e-9)
        if node.is_leaf:
            continue
        assert X.columns[node.feature] == expected["feature"]
        if "threshold" in expected:
            assert node.threshold == pytest.approx(expected["threshold"], rel=1e-12)
            has_same_orientation = expected["left_is_below"]
        else:
            sides = set(expected["left_levels"]), set(expected["right_levels"])
            left = set(node.levels) & (sides[0] | sides[1])
            assert left in sides
            has_same_orientation = left == sides[0]
        pairs.append((node.left, by_id[2 * expected["id"] + (not has_same_orientation)]))
        pairs.append((node.right, by_id[2 * expected["id"] + has_same_orientation]))


def assert_same_partition(actual, expected):
    assert len(set(zip(actual, expected, strict=True))) == len(set(actual)) == len(set(expected))


CRITERIA = ["squared_error", "absolute_error", "poisson", "gini", "entropy", "log_loss"]


def make_tie_free_table(criterion, n_outputs=1, n_classes=3):
    """Random weights prevent tied gains. The columns are float32, as in scikit-learn."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 4)).astype(np.float32)
    y = X[:, :1] - np.sin(2 * X[:, 1:2]) * X[:, 2:3] + rng.normal(size=(len(X), n_outputs))
    y = np.exp(y / 2) if criterion in CRITERIA[:3] else np.digitize(y, [0, 1][: n_classes - 1])
    return X, y.squeeze(), rng.uniform(0.5, 2, len(X))


def assert_same_as_scikit_learn(criterion, X, y, w, **options):
    options = {"criterion": criterion, "min_samples_leaf": 25, "max_depth": 4, **options}
    regression = criterion in CRITERIA[:3]
    actual = (treecore.RegressionTree if regression else treecore.ClassificationTree)(**options)
    expected = (DecisionTreeRegressor if regression else DecisionTreeClassifier)(**options)
    actual.fit(X, y, sample_weight=w)
    expected.set_params(random_state=0).fit(X, y, sample_weight=w)

    assert actual.get_n_leaves() > 2
    assert_same_partition(actual.apply(X), expected.apply(X))
    method = "predict" if regression else "predict_proba"
    np.testing.assert_allclose(getattr(actual, method)(X), getattr(expected, method)(X), atol=1e-12)
    np.testing.assert_allclose(
        actual.feature_importances_, expected.feature_importances_, atol=1e-9
    )
    for name in "impurity", "weighted_n_node_samples":
        at_leaves = [getattr(model.tree_, name)[model.apply(X)] for model in (actual, expected)]
        np.testing.assert_allclose(*at_leaves, atol=1e-9)
    assert actual.get_depth() == expected.get_depth()
    if regression or y.ndim == 1:  # scikit-learn cannot score several multiclass outputs
        assert actual.score(X, y, w) == pytest.approx(expected.score(X, y, w))


@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": 3},
        {"min_samples_split": 300},
        {"min_samples_split": 0.2, "min_samples_leaf": 0.03},
        {"min_samples_leaf": 80, "max_depth": None},
        {"min_weight_fraction_leaf": 0.07},
        {"min_impurity_decrease": 0.004},
        {"max_leaf_nodes": 9, "max_depth": None},
        {"ccp_alpha": 0.004},
    ],
    ids="+".join,
)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_scikit_learn_options(criterion, options):
    assert_same_as_scikit_learn(criterion, *make_tie_free_table(criterion), **options)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_scikit_learn_several_outputs(criterion):
    assert_same_as_scikit_learn(criterion, *make_tie_free_table(criterion, n_outputs=3))


@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "gini", "entropy"])
def test_scikit_learn_missing_values(criterion):
    X, y, w = make_tie_free_table(criterion)
    X[np.random.default_rng(1).random(X.shape) < 0.15] = np.nan
    assert_same_as_scikit_learn(criterion, X, y, w)


@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "gini", "entropy"])
def test_scikit_learn_monotonic_constraints(criterion):
    table = make_tie_free_table(criterion, n_classes=2)
    assert_same_as_scikit_learn(criterion, *table, monotonic_cst=[1, -1, 0, 1])


def test_scikit_learn_class_weights():
    X, y, w = make_tie_free_table("gini")
    assert_same_as_scikit_learn("gini", X, y, w, class_weight={0: 0.3, 1: 4, 2: 1})
    # No sample weights here: scikit-learn's trees balance row counts, so for them an integer
    # weight is not a repeated row.
    assert_same_as_scikit_learn("gini", X, y, None, class_weight="balanced")
