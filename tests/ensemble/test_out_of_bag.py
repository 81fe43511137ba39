import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import (
    accuracy_score,
    balanced_accuracy_score,
    f1_score,
    mean_absolute_error,
    r2_score,
)

from tests.support.generators import (
    make_classification_data,
    make_mixed_frame,
    make_regression_data,
)
from treecore import ClassificationForest, RegressionForest, RegressionTree
from treecore._ensemble import out_of_bag
from treecore._ensemble.permutation import find_permuted_leaves


def compute_running_means(forest, X, method):
    """The mean prediction of each row by those of the first 1, 2, ... trees that left it out."""
    totals, counts = 0, 0
    for member, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        predicted = getattr(member, method)(X).reshape(len(X), -1)
        unseen = ~np.isin(np.arange(len(X)), drawn)[:, None]
        totals, counts = totals + predicted * unseen, counts + unseen
        yield totals / np.where(counts, counts, np.nan)


def test_regression_results_equal_those_computed_from_the_members():
    frame, y = make_mixed_frame()
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    forest = RegressionForest(60, oob_score=True, random_state=0).fit(frame, y, weights)
    means = [mean[:, 0] for mean in compute_running_means(forest, frame, "predict")]
    curve = [np.ma.average(np.ma.masked_invalid((m - y) ** 2), weights=weights) for m in means]
    assert_allclose(forest.oob_prediction_, means[-1])
    assert_allclose(forest.oob_curve_, curve)
    assert forest.oob_score_ == pytest.approx(r2_score(y[weights > 0], means[-1][weights > 0]))


def test_classification_results_equal_those_computed_from_the_members():
    X, y = make_classification_data()
    forest = ClassificationForest(30, oob_score=True, random_state=0).fit(X, y)
    means = list(compute_running_means(forest, X, "predict_proba"))
    curve = [np.mean((forest.classes_[m.argmax(1)] != y)[~np.isnan(m[:, 0])]) for m in means]
    assert_allclose(forest.oob_decision_function_, means[-1])
    assert_allclose(forest.oob_curve_, curve)
    assert forest.oob_score_ == pytest.approx(1 - curve[-1])


def test_rows_that_every_tree_drew_are_nan_and_left_out_of_the_score():
    X, y = make_regression_data(10)
    with pytest.warns(UserWarning, match="drawn by every tree") as caught:
        forest = RegressionForest(3, oob_score=True, random_state=0).fit(X, y)
    assert caught[0].filename == __file__
    always = np.all([np.isin(np.arange(10), rows) for rows in forest.estimators_samples_], axis=0)
    assert_array_equal(np.isnan(forest.oob_prediction_), always)
    assert forest.oob_score_ == pytest.approx(r2_score(y[~always], forest.oob_prediction_[~always]))


def test_a_single_row_is_never_out_of_bag():
    with pytest.warns(UserWarning, match="drawn by every tree"):
        forest = RegressionForest(2, oob_score=True, oob_importance=True).fit([[1.0]], [2.0])
    assert np.isnan([forest.oob_score_, *forest.oob_curve_, *forest.oob_importances_]).all()


def test_a_function_replaces_the_score():
    X, y = make_regression_data()
    forest = RegressionForest(30, oob_score=mean_absolute_error, random_state=0).fit(X, y)
    assert forest.oob_score_ == pytest.approx(np.abs(forest.oob_prediction_ - y).mean())
    X, y = make_classification_data(n_classes=2)
    forest = ClassificationForest(30, oob_score=f1_score, random_state=0).fit(X, y)
    assert forest.oob_score_ == f1_score(y == "b", forest.oob_decision_function_[:, 1] > 0.5)


def test_several_outputs_have_the_shapes_of_scikit_learn():
    X, y = make_regression_data()
    targets = np.c_[y, X[:, 3]]
    forest = RegressionForest(30, oob_score=True, random_state=0).fit(X, targets)
    assert forest.oob_score_ == pytest.approx(r2_score(targets, forest.oob_prediction_))
    labels = (X[:, :3] > 0.5).astype(int)
    forest = ClassificationForest(30, oob_score=True, random_state=0).fit(X, labels)
    assert forest.oob_decision_function_.shape == (200, 2, 3)
    assert forest.oob_score_ == accuracy_score(labels, forest.oob_decision_function_.argmax(axis=1))


def test_dropped_rows_are_ignored():
    X, y = make_regression_data()
    kept = y > 1
    forest = RegressionForest(30, oob_score=True, oob_importance=True, random_state=0)
    expected = forest.fit(X[kept], y[kept]).oob_score_, *forest.oob_curve_, *forest.oob_importances_
    forest.fit(X, np.where(kept, y, 1e155), kept)
    assert_allclose([forest.oob_score_, *forest.oob_curve_, *forest.oob_importances_], expected)


def test_a_refit_without_the_options_discards_the_results():
    X, y = make_regression_data()
    forest = RegressionForest(30, oob_score=True, oob_importance=True, random_state=0).fit(X, y)
    forest.set_params(oob_score=False, oob_importance=False).fit(X, y)
    for name, parameter in [("oob_curve_", "oob_score"), ("oob_importances_", "oob_importance")]:
        with pytest.raises(AttributeError, match=f"{parameter}=True"):
            getattr(forest, name)


def test_results_depend_neither_on_threads_nor_on_the_batch_size(monkeypatch):
    X, y = make_regression_data()
    forest = RegressionForest(25, oob_score=True, oob_importance=True, random_state=0, n_jobs=1)
    curve, importances = forest.fit(X, y).oob_curve_, forest.oob_importances_
    assert_array_equal(forest.set_params(n_jobs=3).fit(X, y).oob_importances_, importances)
    monkeypatch.setattr(out_of_bag, "_BATCH_SIZE", 200)
    assert_array_equal(forest.fit(X, y).oob_curve_, curve)
    assert_allclose(forest.oob_importances_, importances, atol=1e-12)


def test_moves_are_those_of_really_shuffling_each_column():
    frame, y = make_mixed_frame(300)
    model = RegressionTree(min_samples_leaf=1).fit(frame, y)
    tree, X = model.tree_, model._encode_table(model._get_model(), frame)
    rows, shifts = np.random.default_rng(0).permutation(300)[:120], np.array([1, 57, 119])
    done, (moved, columns, leaves) = find_permuted_leaves(
        tree.routes, X, rows, rows.argsort(), shifts, 0, 10**4
    )
    assert done == 120
    for column, shift in enumerate(shifts):
        shuffled, actual = X[rows], tree.apply(X[rows])
        shuffled[:, column] = np.roll(shuffled[:, column], -shift)
        actual[moved[columns == column]] = leaves[columns == column]
        assert_array_equal(actual, tree.apply(shuffled))


def test_shuffling_a_linear_term_adds_twice_its_variance():
    X = np.random.default_rng(0).normal(size=(4000, 3))
    forest = RegressionForest(10, oob_importance=True, random_state=0).fit(X, X @ [2, 1, 0])
    assert_allclose(forest.oob_importances_, [8, 2, 0], rtol=0.08, atol=0.01)


def test_continuous_noise_ranks_below_a_weak_binary_signal():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(0, 2, 3000), rng.random(3000)]
    y = 0.6 * X[:, 0] + rng.normal(size=3000)
    forest = RegressionForest(30, oob_importance=True, random_state=0).fit(X, y)
    signal, noise = forest.oob_importances_
    assert forest.feature_importances_[1] > 0.8
    assert signal > 0.1
    assert abs(noise) < 0.05


@pytest.mark.parametrize("weighting", ["balanced", "balanced_subsample", "sample_weight"])
def test_rows_of_large_weight_are_scored_out_of_bag(weighting):
    X = np.random.default_rng(0).normal(size=(1000, 5))
    forest = ClassificationForest(oob_score=balanced_accuracy_score, oob_importance=True)
    forest.set_params(random_state=0, class_weight=None if "weight" in weighting else weighting)

    def fit_forest(y):
        return forest.fit(X, y, np.where(y, 500, 1) if "weight" in weighting else None)

    assert fit_forest(np.arange(1000) < 30).oob_score_ == pytest.approx(0.5, abs=0.1)
    assert not np.isnan(forest.oob_decision_function_).any()
    signal, *noise = fit_forest(X[:, 0] > 2).oob_importances_
    assert signal > max(0.02, 10 * np.abs(noise).max())


def test_no_score_is_reported_if_unequal_weights_leave_rows_in_every_sample():
    X, y = make_regression_data()
    with pytest.warns(UserWarning, match="oob_score_ is NaN"):
        forest = RegressionForest(3, oob_score=True, random_state=0).fit(X, y, 1 + 9 * (y > 3))
    assert np.isnan(forest.oob_score_)


def test_a_score_function_receives_labels():
    X, y = make_classification_data(n_classes=2)
    y = np.where(y == "a", 1, 2)
    forest = ClassificationForest(30, oob_score=f1_score, random_state=0).fit(X, y)
    predicted = forest.classes_[forest.oob_decision_function_.argmax(axis=1)]
    assert forest.oob_score_ == f1_score(y, predicted) != f1_score(y, predicted, pos_label=2)
