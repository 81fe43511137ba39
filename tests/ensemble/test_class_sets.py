"""A class of weight zero stays in ``classes_``, with probability 0."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.naive_bayes import GaussianNB

from tests.support.generators import make_classification_data
from treecore import BoostedStumps, ClassificationForest, ClassificationTree, CustomTree, Stump

ESTIMATORS = [
    ClassificationTree(),
    ClassificationTree(class_weight="balanced", monotonic_cst={0: 1}),
    ClassificationForest(5, random_state=0, monotonic_cst={0: 1}),
    ClassificationForest(5, random_state=0, class_weight="balanced_subsample"),
    Stump(),
    BoostedStumps(5),
    CustomTree(GaussianNB(), max_depth=1, max_thresholds=2),
]


@pytest.mark.parametrize("index", [0, 1, 2])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_the_model_equals_that_without_the_rows(estimator, index):
    X, y = make_classification_data()
    kept = y != "abc"[index]
    weighted, dropped = clone(estimator).fit(X, y, kept), clone(estimator).fit(X[kept], y[kept])
    assert weighted.classes_.tolist() == ["a", "b", "c"]
    assert_allclose(weighted.predict_proba(X), np.insert(dropped.predict_proba(X), index, 0, 1))
    assert_array_equal(weighted.predict(X), dropped.predict(X))


def test_each_output_keeps_its_classes():
    X, y = make_classification_data()
    labels = np.c_[y, np.where(X[:, 3] > 0.5, "x", "y")]
    forest = ClassificationForest(30, oob_score=True, random_state=0).fit(X, labels, y != "a")
    assert forest.n_classes_ == [3, 2]
    assert not forest.oob_decision_function_[:, 0, 0].any()
    assert_array_equal(forest.predict(X)[y != "a"], labels[y != "a"])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "estimator", [ClassificationTree(), ClassificationForest(5), BoostedStumps(3)], ids=repr
)
def test_meta_estimators_receive_a_column_for_every_class(estimator):
    X, y = np.arange(90)[:, None], np.arange(90) // 30
    for wrapper in (
        VotingClassifier([("only", estimator)], voting="soft"),
        StackingClassifier([("only", estimator)], cv=3),
        CalibratedClassifierCV(estimator, cv=3, ensemble=False),
    ):
        assert wrapper.fit(X, y, sample_weight=1.0 * (y > 0)).score(X[30:], y[30:]) > 0.9


def test_bagging_scores_samples_that_omit_a_class():
    X, y = np.arange(61)[:, None], np.arange(61) // 30
    bagging = BaggingClassifier(ClassificationTree(), 30, oob_score=True, random_state=0)
    assert bagging.fit(X, y).oob_score_ > 0.9
