"""``class_weight`` is a factor on the sample weights, in fitting and in pruning."""

import numpy as np
import pytest
from sklearn.model_selection import KFold
from sklearn.utils.class_weight import compute_class_weight, compute_sample_weight

from treecore import ClassificationForest, ClassificationTree

rng = np.random.default_rng(0)
X, X_new = rng.normal(size=(2, 150, 3))
y, y_new = (np.digitize(x[:, 0] + rng.normal(size=150), [0.5, 1.5]) for x in (X, X_new))
Y = np.c_[y, X[:, 1] > 1]
weights = rng.uniform(1, 3, 150)


def assert_same(first, second):
    np.testing.assert_array_equal(first.tree_.threshold, second.tree_.threshold)
    np.testing.assert_allclose(first.tree_.value, second.tree_.value)


@pytest.mark.parametrize(
    ("class_weight", "target"),
    [
        ("balanced", y),
        ("balanced", Y),
        ({2: 5}, y),
        ({0: 1, 1: 2, 2: 3, 3: 4}, y),
        ({"b": 0.2}, np.array(["a", "b", "c"])[y]),
        ([{0: 1, 1: 2, 2: 4}, {0: 1, 1: 8}], Y),
    ],
)
def test_class_weight_equals_scikit_learns_sample_weights(class_weight, target):
    factors = compute_sample_weight(class_weight, target)
    tree = ClassificationTree(class_weight=class_weight).fit(X, target)
    assert_same(tree, ClassificationTree().fit(X, target, factors))
    assert tree.tree_.weighted_n_node_samples[0] == pytest.approx(factors.sum())


def test_a_class_of_weight_zero_keeps_its_column_but_not_its_rows():
    tree = ClassificationTree(class_weight={0: 0}).fit(X, y)
    dropped = ClassificationTree().fit(X[y > 0], y[y > 0])
    expected = np.c_[np.zeros(150), dropped.predict_proba(X)]
    np.testing.assert_allclose(tree.predict_proba(X), expected)


def test_class_weight_multiplies_sample_weight():
    tree = ClassificationTree(class_weight={2: 4}).fit(X, y, weights)
    assert_same(tree, ClassificationTree().fit(X, y, weights * np.where(y == 2, 4, 1)))


@pytest.mark.parametrize("scale", [1, 1e-170, 1e170])
def test_balanced_counts_weight_rather_than_rows(scale):
    tree = ClassificationTree(class_weight="balanced").fit(X, y, weights * (y + 1) * scale)
    np.testing.assert_allclose(tree.tree_.value[0, 0], 1 / 3)


@pytest.mark.parametrize(
    "model",
    [
        ClassificationTree(class_weight="balanced", min_samples_leaf=1),
        ClassificationForest(2, class_weight="balanced", bootstrap=False, random_state=0),
        ClassificationForest(2, class_weight="balanced_subsample", bootstrap=False, random_state=0),
    ],
)
def test_balanced_with_counts_equals_repeating_the_rows(model):
    counts = np.arange(150) % 3 * (y + 1)
    factors = compute_class_weight("balanced", classes=np.arange(3), y=y, sample_weight=counts)
    expected = model.fit(X, y, counts).predict_proba(X_new)
    model.fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(model.predict_proba(X_new), expected)
    model.set_params(class_weight=None).fit(X, y, counts * factors[y])
    np.testing.assert_allclose(model.predict_proba(X_new), expected)


def test_pruning_on_held_out_rows_applies_the_class_weights():
    factors = np.array([1, 3, 20, 1])
    tree = ClassificationTree(class_weight={1: 3, 2: 20}).fit(X, y)
    plain = ClassificationTree().fit(X, y, factors[y])
    held_out = np.r_[3, y_new[1:]]  # 3 is a label that the tree never saw
    pruned = tree.prune_on(X_new, held_out, weights)
    assert_same(pruned, plain.prune_on(X_new, held_out, weights * factors[held_out]))
    assert pruned.get_n_leaves() != plain.prune_on(X_new, held_out, weights).get_n_leaves()


def test_cross_validation_applies_the_class_weights():
    params = {"ccp_alpha": "cv", "cv": KFold(3)}
    tree = ClassificationTree(class_weight={2: 8}, **params).fit(X, y)
    plain = ClassificationTree(**params).fit(X, y, np.where(y == 2, 8, 1))
    np.testing.assert_allclose(tree.cv_results_["cv_loss"], plain.cv_results_["cv_loss"])


@pytest.mark.parametrize(
    ("class_weight", "target", "message"),
    [
        ("balanced_subsample", y, "must be None, or 'balanced'"),
        ([1, 2, 3], y, "must be 'balanced' or contain one dict"),
        ({0: 2}, Y, "one dict for each of the 2 outputs"),
        ({"2": 5}, y, r"names \['2'\], but the classes of y are \[0, 1, 2\]"),
        ({1: -1}, y, "for 1 must be a finite number"),
        ({1: np.nan}, y, "for 1 must be a finite number"),
        ({1: "2"}, y, "for 1 must be a finite number"),
        ({0: 0, 1: 0, 2: 0}, y, "above zero for some"),
        ({0: 1e308}, y, "finite for every row"),
    ],
)
def test_invalid_class_weights(class_weight, target, message):
    with pytest.raises(ValueError, match=f"class_weight.*{message}"):
        ClassificationTree(class_weight=class_weight).fit(X, target, weights)
