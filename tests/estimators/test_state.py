"""A call that overlaps a refit uses one fitted state."""

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

import treecore
from tests.support.generators import make_classification_data

X, y = make_classification_data(60)
ESTIMATORS = [
    treecore.RegressionTree(ccp_alpha="cv", cv=2),
    treecore.ClassificationTree(ccp_risk="error", class_weight="balanced"),
    treecore.ModelTree(),
    treecore.CustomTree(max_depth=1, max_thresholds=2),
    treecore.CustomTree(GaussianNB(), max_depth=1, max_thresholds=2),
    treecore.Stump(),
    treecore.BoostedStumps(3),
    treecore.RegressionForest(25, oob_score=True, quantiles=True, random_state=0),
    treecore.ClassificationForest(25, oob_score=True, random_state=0),
]
CODES = np.unique(y, return_inverse=True)[1]
ARGUMENTS = {
    **dict.fromkeys(["predict", "predict_proba", "predict_log_proba", "decision_function"], (X,)),
    **dict.fromkeys(["staged_predict", "staged_predict_proba", "staged_decision_function"], (X,)),
    **dict.fromkeys(["apply", "decision_path"], (X,)),
    **dict.fromkeys(["score", "loss", "staged_score", "prune_on"], (X, CODES)),
    **dict.fromkeys(["cost", "pruning_path", "get_depth", "get_n_leaves"], ()),
    "predict_one": (X[0],),
    "predict_quantiles": (X, 0.5),
    "rows": (0, X),
    "prune": (10.0,),
    "collapse": (0,),
}


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_each_method_and_attribute_reads_the_state_once(estimator, monkeypatch):
    reads = []

    def read_state(self):
        reads.append(self)
        return vars(self)["_state"]

    def write_state(self, state):
        vars(self)["_state"] = state

    estimator.fit(X, CODES)
    attributes = [name for name in dir(estimator) if name.endswith("_") and name[0] != "_"]
    names = [name for name in [*ARGUMENTS, *attributes] if hasattr(estimator, name)]
    monkeypatch.setattr(type(estimator), "_state", property(read_state, write_state), raising=False)
    read_counts = {}
    for name in names:
        reads.clear()
        result = getattr(estimator, name)
        if name in ARGUMENTS:
            result = result(*ARGUMENTS[name])
        if name.startswith(("staged", "estimators")):
            list(result)
        read_counts[name] = sum(reader is estimator for reader in reads)
    assert read_counts == dict.fromkeys(names, 1)


def test_a_refit_during_predict_leaves_the_labels_of_the_old_model():
    model = treecore.ClassificationTree().fit(X, y)
    expected = model.predict(X)

    class RefittingArray:
        def __array__(self, dtype=None, copy=None):
            model.fit(X, CODES > 0)
            return X

    np.testing.assert_array_equal(model.predict(RefittingArray()), expected)
    assert model.classes_.tolist() == [False, True]
