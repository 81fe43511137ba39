"""The stump's choice of split, and its decision function."""

import numpy as np
import pytest

from treecore import ClassificationTree, Stump

x = np.arange(6)[:, None]


def test_stump_minimizes_errors_rather_than_impurity():
    X = [[0, 0], [1, 0], [1, 1], [0, 0], [1, 0]]
    y = ["a", "a", "a", "b", "b"]
    weights = [10, 11, 19, 30, 10]
    by_gini = ClassificationTree(max_depth=1, min_samples_leaf=1).fit(X, y, weights)
    assert by_gini.score(X, y, weights) == pytest.approx(59 / 80)
    assert Stump().fit(X, y, weights).score(X, y, weights) == pytest.approx(60 / 80)


def test_without_a_positive_gain_it_is_one_leaf():
    stump = Stump().fit(x, [0, 0, 1, 0, 0, 0])
    assert (stump.get_depth(), stump.get_n_leaves()) == (0, 1)
    assert stump.decision_function(x).tolist() == [-1] * 6


def test_decision_function_of_two_classes():
    stump = Stump(0.4).fit(x, list("bbaaaa"))
    assert stump.decision_function(x).tolist() == [0.4] * 2 + [-0.4] * 4


def test_decision_function_of_three_classes():
    stump = Stump(2).fit(x, list("ccaaab"))
    assert stump.decision_function([[0], [5]]).tolist() == [[-2, -2, 2], [2, -2, -2]]
    assert stump.predict_proba([[5]]).tolist() == [[0.75, 0.25, 0]]


@pytest.mark.parametrize("label_value", [0, -1, np.nan, np.inf, "1", None])
def test_label_value_must_be_positive(label_value):
    with pytest.raises(ValueError, match="label_value"):
        Stump(label_value).fit(x, [0, 1] * 3)
    with pytest.raises(ValueError, match="label_value"):
        Stump().fit(x, [0, 1] * 3).set_params(label_value=label_value).decision_function(x)
