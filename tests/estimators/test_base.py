"""Parameters by name, the fitted state, and what a failed fit leaves behind."""

import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import DataConversionWarning
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

from treecore import ClassificationTree, NotFittedError, RegressionTree, Stump

X = np.random.default_rng(0).normal(size=(60, 3))
y = (X[:, 0] > 0).astype(int)
parametrize_classes = pytest.mark.parametrize("cls", [RegressionTree, ClassificationTree, Stump])


def test_repr_shows_what_differs_from_the_defaults():
    assert repr(Stump()) == "Stump()"
    assert repr(RegressionTree(max_depth=3, cv=10)) == "RegressionTree(max_depth=3)"
    assert len(repr(RegressionTree(monotonic_cst=[0] * 1000))) < 250


def test_a_subclass_that_hides_parameters_is_still_checked():
    class Shallow(RegressionTree):
        def __init__(self, **params):
            super().__init__(max_depth=1, **params)

    assert Shallow().fit(X, X[:, 0]).get_depth() == 1
    with pytest.raises(ValueError, match="min_samples_leaf"):
        Shallow(min_samples_leaf=0).fit(X, y)


def test_set_params_rejects_an_unknown_name_and_sets_none():
    tree = RegressionTree()
    with pytest.raises(ValueError, match=r"'depth'.*max_depth"):
        tree.set_params(criterion="poisson", depth=3)
    assert tree.criterion == "squared_error"
    with pytest.raises(ValueError, match="cv has no parameters"):
        tree.set_params(cv__shuffle=True)


def test_the_parameters_of_a_nested_estimator():
    tree = RegressionTree().set_params(cv__alpha=3, cv=Ridge())
    assert tree.cv.alpha == tree.get_params()["cv__alpha"] == 3
    assert "cv__alpha" not in tree.get_params(deep=False)


@parametrize_classes
@pytest.mark.parametrize(
    "use",
    [
        lambda model: model.predict(X),
        lambda model: model.predict_one(X[0]),
        lambda model: model.apply(X),
        lambda model: model.decision_path(X),
        lambda model: model.score(X, y),
        lambda model: model.loss(X, y),
        lambda model: model.feature_importances_,
        lambda model: model.tree_,
    ],
)
def test_use_before_fit(cls, use):
    with pytest.raises(NotFittedError, match=f"{cls.__name__} is not fitted"):
        use(cls())


@parametrize_classes
def test_names_follow_the_latest_fit(cls):
    model = cls().fit(pd.DataFrame(X, columns=["a", "b", "c"]), y)
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    assert model.predict_one({"c": 0, "b": 0, "a": 2}) == 1
    model.fit(X[:, :2], 1 - y)
    assert not hasattr(model, "feature_names_in_")
    assert (model.n_features_in_, model.n_outputs_) == (2, 1)
    assert model.predict_one([2, 0]) == 0


@parametrize_classes
@pytest.mark.parametrize(
    "arguments",
    [(X[:, :2], y[1:]), (X[:, :2], None), (X[:, :2], y, -np.ones(60)), (X * np.inf, y)],
)
def test_a_failed_fit_leaves_the_estimator_unchanged(cls, arguments):
    for model in cls(), cls().fit(X, y):
        before = dict(vars(model))
        with pytest.raises(ValueError):
            model.fit(*arguments)
        assert vars(model) == before


def test_an_interrupted_fit_leaves_the_estimator_unchanged():
    class Interrupting:
        def split(self, X, y=None, groups=None):
            raise KeyboardInterrupt

    model = RegressionTree(cv=Interrupting()).fit(X, y).set_params(ccp_alpha="cv")
    before = dict(vars(model))
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :1], -y)
    assert vars(model) == before


def test_inputs_are_not_modified():
    arguments = X.copy(), y.astype(np.int32), np.arange(60.0) % 3
    before = copy.deepcopy(arguments)
    ClassificationTree(class_weight={0: 3}).fit(*arguments).score(*arguments)
    np.testing.assert_equal(arguments, before)


def test_an_estimator_of_one_output_takes_a_column_but_not_two():
    with pytest.warns(DataConversionWarning) as caught:
        assert Stump().fit(X, y[:, None]).predict(X).shape == (60,)
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match="one target, but y has 2 columns"):
        Stump().fit(X, np.c_[y, y])


def test_feature_importances_equal_scikit_learns():
    rounded, target = X.astype(np.float32), X @ [3, 1, 2]
    weights = np.linspace(1, 2, 60)
    actual = RegressionTree().fit(rounded, target, weights)
    reference = DecisionTreeRegressor(min_samples_leaf=5).fit(rounded, target, weights)
    np.testing.assert_allclose(actual.feature_importances_, reference.feature_importances_)


def test_a_single_leaf_has_no_important_feature():
    assert RegressionTree().fit(X, np.ones(60)).feature_importances_.tolist() == [0, 0, 0]
