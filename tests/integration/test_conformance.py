"""Every public estimator follows scikit-learn's protocol and works inside its tools."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, BaggingRegressor
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import estimator_checks, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object

import treecore

PUBLIC = [getattr(treecore, name) for name in treecore.__all__]
ESTIMATORS = [item for item in PUBLIC if inspect.isclass(item) and hasattr(item, "fit")]
WEIGHT_CHECKS = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
WEIGHTS_AS_REPEATS = {"min_samples_leaf": 1, "min_samples_split": 2, "bootstrap": False}
VARIANTS = [
    treecore.RegressionTree(criterion="absolute_error", min_samples_leaf=1),
    treecore.RegressionTree(criterion="poisson", min_samples_leaf=1),
    treecore.ClassificationTree(class_weight="balanced", splitter="random", min_samples_leaf=1),
    treecore.ClassificationTree(ccp_alpha="cv", cv=3, ccp_risk="error"),
]

every_estimator = pytest.mark.parametrize("cls", ESTIMATORS)
pytestmark = pytest.mark.filterwarnings("ignore:Estimator .* does not inherit from")


def create_estimator(cls, **parameters):
    """A quick, seeded instance with those `parameters` that the class has."""
    parameters = {"n_estimators": 10, "random_state": 0} | parameters
    names = inspect.signature(cls).parameters
    return cls(**{name: value for name, value in parameters.items() if name in names})


def get_expected_failures(estimator):
    """The checks that contradict a documented rule, each with that rule."""
    params = estimator.get_params()
    if any(params.get(name, value) != value for name, value in WEIGHTS_AS_REPEATS.items()):
        reason = "min_samples_* count rows and a bootstrap draws rows, not weight"
        return dict.fromkeys(WEIGHT_CHECKS, reason)
    if params.get("criterion") == "poisson":
        return {"check_regressor_multioutput": "it fits negative y despite the positive_only tag"}
    return {}


def make_dataset(estimator, n_rows=90):
    """A frame whose first column decides the target, and weights."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["signal", "noise"])
    y = 3 * X["signal"] + rng.normal(size=n_rows)
    if is_classifier(estimator):
        y = pd.Series(np.where(y > 0, "yes", "no"))
    return X, y, rng.uniform(0.1, 5, n_rows)


def compute_reference_scores(estimator, X, y, folds, weights=None):
    def select_rows(rows):
        return X.iloc[rows], y.iloc[rows], None if weights is None else weights[rows]

    return [
        clone(estimator).fit(*select_rows(train)).score(*select_rows(test))
        for train, test in folds.split(X)
    ]


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def test_the_estimators_are_found_and_know_their_kind():
    assert {treecore.RegressionTree, treecore.ClassificationTree, treecore.Stump} <= {*ESTIMATORS}
    for estimator in map(create_estimator, ESTIMATORS):
        assert is_classifier(estimator) == hasattr(estimator, "predict_proba")
        assert is_classifier(estimator) != is_regressor(estimator)
    assert get_tags(treecore.Stump()).classifier_tags.poor_score


@pytest.mark.parametrize("estimator", [*map(create_estimator, ESTIMATORS), *VARIANTS], ids=repr)
def test_check_estimator(estimator):
    results = estimator_checks.check_estimator(
        estimator,
        expected_failed_checks=get_expected_failures(estimator),
        on_fail=None,
        on_skip=None,
    )
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert not failed, "\n".join(f"{name}: {error!r}" for name, error in failed.items())


@every_estimator
def test_weights_equal_repeated_rows(cls):
    for check in WEIGHT_CHECKS:
        getattr(estimator_checks, check)(cls.__name__, create_estimator(cls, **WEIGHTS_AS_REPEATS))


@every_estimator
def test_pipeline(cls):
    X, y, _ = make_dataset(create_estimator(cls))
    scaled = StandardScaler().fit_transform(X)
    pipeline = make_pipeline(StandardScaler(), create_estimator(cls)).fit(X, y)
    np.testing.assert_array_equal(
        pipeline.predict(X), create_estimator(cls).fit(scaled, y).predict(scaled)
    )
    assert cls.__name__ in pipeline._repr_html_()


@every_estimator
def test_cross_val_score(cls):
    X, y, _ = make_dataset(create_estimator(cls))
    scores = cross_val_score(create_estimator(cls), X, y, cv=KFold(3))
    np.testing.assert_allclose(
        scores, compute_reference_scores(create_estimator(cls), X, y, KFold(3))
    )


@every_estimator
def test_grid_search_routes_weights_to_worker_processes(cls, routing):
    X, y, weights = make_dataset(create_estimator(cls))
    estimator = (
        create_estimator(cls)
        .set_fit_request(sample_weight="w")
        .set_score_request(sample_weight="w")
    )
    search = GridSearchCV(estimator, {"n_jobs": [1, 2]}, cv=KFold(3), n_jobs=2, error_score="raise")
    search.fit(X, y, w=weights)
    expected = np.mean(compute_reference_scores(create_estimator(cls), X, y, KFold(3), weights))
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], expected)
    np.testing.assert_array_equal(
        search.predict(X), create_estimator(cls).fit(X, y, weights).predict(X)
    )


def test_grid_search_finds_the_depth_that_the_data_needs():
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = (X > 0).all(axis=1)
    search = GridSearchCV(treecore.ClassificationTree(), {"max_depth": [1, 2]}, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"max_depth": 2}
    assert search.classes_.tolist() == [False, True]


def test_groups_are_routed_to_the_trees_own_splitter(routing):
    tree = treecore.RegressionTree(ccp_alpha="cv", cv=GroupKFold(3))
    X, y, _ = make_dataset(tree)
    groups = np.arange(len(X)) % 6
    direct = clone(tree).fit(X, y, groups=groups)
    routed = make_pipeline(tree.set_fit_request(groups=True)).fit(X, y, groups=groups)[-1]
    np.testing.assert_array_equal(routed.cv_results_["cv_loss"], direct.cv_results_["cv_loss"])


def test_metadata_that_was_not_requested_is_an_error(routing):
    tree = treecore.RegressionTree()
    X, y, _ = make_dataset(tree)
    with pytest.raises(UnsetMetadataPassedError, match="set_fit_request"):
        cross_validate(tree, X, y, cv=GroupKFold(3), params={"groups": np.arange(len(X))})


def test_weights_are_requested_as_by_scikit_learns_own_trees(routing):
    actual, reference = map(get_routing_for_object, [treecore.Stump(), DecisionTreeRegressor()])
    assert actual.fit.requests == reference.fit.requests
    assert actual.score.requests == reference.score.requests


def test_invalid_requests_are_rejected_and_change_nothing(routing):
    stump = treecore.Stump().set_fit_request(sample_weight=True)
    with pytest.raises(TypeError, match="groups"):
        stump.set_fit_request(groups=True)
    with pytest.raises(ValueError, match="alias"):
        stump.set_fit_request(sample_weight="not a name")
    clone(stump).set_fit_request(sample_weight=False)
    assert stump.get_metadata_routing().fit.requests == {"sample_weight": True}


def test_requests_need_routing_to_be_enabled():
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        treecore.Stump().set_score_request(sample_weight=True)


@every_estimator
def test_clone_keeps_parameters_and_drops_the_fit(cls):
    X, y, _ = make_dataset(create_estimator(cls))
    fitted = create_estimator(cls, categorical_features=[]).fit(X, y)
    twin = clone(fitted)
    assert repr(twin) == repr(fitted)
    assert twin.categorical_features is not fitted.categorical_features
    with pytest.raises(NotFittedError) as raised:
        twin.predict(X)
    assert isinstance(pickle.loads(pickle.dumps(raised.value)), NotFittedError)


@every_estimator
def test_pickle_after_use(cls):
    X, y, _ = make_dataset(create_estimator(cls))
    X["kind"] = np.resize(["a", "b", None], len(X))
    fitted = create_estimator(cls).fit(X, y)
    row = X.iloc[0].to_dict()
    predicted, first = fitted.predict(X), fitted.predict_one(row)
    restored = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(restored.predict(X), predicted)
    assert restored.predict_one(row) == first == predicted[0]


@pytest.mark.parametrize("cls", [cls for cls in ESTIMATORS if is_classifier(create_estimator(cls))])
def test_calibration(cls):
    X, y, _ = make_dataset(create_estimator(cls), n_rows=300)
    calibrated = CalibratedClassifierCV(create_estimator(cls), cv=3).fit(X, y)
    shares = calibrated.predict_proba(X)[:, 1]
    assert shares.mean() == pytest.approx((y == "yes").mean(), abs=0.05)
    assert shares[y == "yes"].mean() > 0.7


@every_estimator
def test_partial_dependence_and_permutation_importance(cls):
    X, y, _ = make_dataset(create_estimator(cls))
    fitted = create_estimator(cls).fit(X, y)
    actual = partial_dependence(fitted, X, ["signal"], grid_resolution=4)
    predict = (lambda X: fitted.predict_proba(X)[:, 1]) if is_classifier(fitted) else fitted.predict
    expected = [predict(X.assign(signal=value)).mean() for value in actual["grid_values"][0]]
    np.testing.assert_allclose(actual["average"][0], expected)
    signal, noise = permutation_importance(fitted, X, y, random_state=0).importances_mean
    assert signal > noise


def test_as_the_base_of_scikit_learns_ensembles():
    X, y, _ = make_dataset(treecore.Stump())
    boosted = AdaBoostClassifier(treecore.Stump(), n_estimators=20).fit(X, y)
    assert boosted.score(X, y) > treecore.Stump().fit(X, y).score(X, y)
    X, y, _ = make_dataset(treecore.RegressionTree())
    assert BaggingRegressor(treecore.RegressionTree(), random_state=0).fit(X, y).score(X, y) > 0.8
