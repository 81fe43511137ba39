"""A classifier's labels, probabilities, score and loss."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from treecore import ClassificationTree

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 3)).astype(np.float32)
Y = np.c_[np.digitize(X[:, 0] + rng.normal(size=150), [-1, 1]), X[:, 1] > rng.normal(size=150)]
y = Y[:, 0]
weights = rng.uniform(1, 3, 150)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "log_loss"])
@pytest.mark.parametrize("target", [y, Y], ids=["one", "two"])
def test_methods_equal_scikit_learns(criterion, target):
    params = {"criterion": criterion, "max_depth": 2, "min_samples_leaf": 5}
    model = ClassificationTree(**params).fit(X, target, weights)
    reference = DecisionTreeClassifier(**params).fit(X, target, weights)
    np.testing.assert_equal(model.classes_, reference.classes_)
    np.testing.assert_array_equal(model.n_classes_, reference.n_classes_)
    np.testing.assert_array_equal(model.predict(X), reference.predict(X), strict=True)
    for method in "predict_proba", "predict_log_proba":
        with np.errstate(divide="ignore"):
            expected = getattr(reference, method)(X)
        for actual, expected_output in zip(getattr(model, method)(X), expected, strict=True):
            np.testing.assert_allclose(actual, expected_output, atol=1e-12)


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-1, 1], [2.0, 7.0]], ids=str)
def test_labels_keep_their_type(labels):
    target = np.array(labels)[(X[:, 0] > 0).astype(int)]
    tree = ClassificationTree().fit(X, target)
    np.testing.assert_array_equal(tree.predict(X), target, strict=True)
    assert [tree.predict_one(row) for row in X] == target.tolist()
    assert type(tree.predict_one(X[0])) is type(labels[0])


def test_outputs_of_different_types():
    target = pd.DataFrame({"side": np.where(X[:, 0] > 0, "r", "l"), "n": 5 * (X[:, 1] > 0)})
    tree = ClassificationTree(min_samples_leaf=1).fit(X, target)
    assert tree.predict(X).tolist() == target.to_numpy().tolist()
    assert tree.predict_one(X[0]).tolist() == target.iloc[0].tolist()
    assert tree.score(X, target) == 1


def test_a_tie_goes_to_the_first_class():
    tree = ClassificationTree().fit(np.zeros((4, 1)), ["b", "a", "b", "a"])
    assert tree.predict([[0]])[0] == tree.predict_one([0]) == "a"


@pytest.mark.filterwarnings("error")
def test_the_log_of_zero_gives_no_warning():
    tree = ClassificationTree().fit(X, X[:, 0] > 0)
    assert tree.predict_log_proba([[9, 0, 0]]).tolist() == [[-np.inf, 0]]


def test_changing_classes_does_not_change_the_model():
    tree = ClassificationTree().fit(X, y)
    tree.classes_[:] = 9
    assert set(tree.predict(X)) == {0, 1, 2}


def test_score_and_loss():
    tree = ClassificationTree(class_weight="balanced").fit(X, Y)
    is_wrong = tree.predict(X) != Y
    np.testing.assert_array_equal(tree.loss(X, Y), is_wrong.mean(axis=1))
    is_right = ~is_wrong.any(axis=1)
    assert tree.score(X, Y) == is_right.mean()
    assert tree.score(X, Y, weights) == pytest.approx(weights[is_right].sum() / weights.sum())
    with pytest.raises(ValueError, match="y has 1"):
        tree.score(X, y)


def test_a_label_that_fit_never_saw_is_wrong():
    tree = ClassificationTree().fit(X, X[:, 0] > 0)
    assert tree.loss([[9, 0, 0]] * 3, [1, 0, 7]).tolist() == [0, 1, 1]


@pytest.mark.parametrize("removed_class", [0, 1, 2])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_class_without_weight_has_probability_zero_and_changes_no_split(
    removed_class, class_weight
):
    kept = y != removed_class
    params = {"class_weight": class_weight, "monotonic_cst": [1, 0, 0], "ccp_alpha": "cv"}
    weighted = ClassificationTree(**params).fit(X, y, weights * kept)
    dropped = ClassificationTree(**params).fit(X[kept], y[kept], weights[kept])
    assert weighted.classes_.tolist() == [0, 1, 2]
    expected = np.insert(dropped.predict_proba(X), removed_class, 0, axis=1)
    np.testing.assert_allclose(weighted.predict_proba(X), expected)
    np.testing.assert_allclose(weighted.cv_results_["cv_loss"], dropped.cv_results_["cv_loss"])
