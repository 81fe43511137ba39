"""``save`` and ``load`` on valid files."""

import dataclasses
import datetime
import errno
import json
import os
import pickle
import runpy
from decimal import Decimal
from pathlib import Path, PurePosixPath
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import treecore
from treecore import ClassificationTree, RegressionTree

MODELS = Path(__file__).parents[1] / "models"
SCRIPT = runpy.run_path(str(MODELS / "make_models.py"))
X, Y = SCRIPT["make_table"]()
SAVED = [k for k, v in vars(treecore).items() if isinstance(v, type) and hasattr(v, "save")]


@pytest.fixture
def reload(tmp_path):
    def save_and_load(model):
        model.save(tmp_path / "model.treecore")
        return treecore.load(tmp_path / "model.treecore")

    return save_and_load


def assert_same_bits(first, second):
    """Equal down to the types and bytes of all arrays, through dicts, lists and dataclasses."""
    if isinstance(first, np.ndarray):
        assert (first.dtype, first.shape) == (second.dtype, second.shape)
        if first.dtype.kind in "OT":
            assert first.tolist() == second.tolist()
        else:
            assert first.tobytes() == second.tobytes()
    elif isinstance(first, dict):
        assert_same_bits(list(first.items()), list(second.items()))
    elif isinstance(first, list | tuple):
        assert type(first) is type(second)
        for pair in zip(first, second, strict=True):
            assert_same_bits(*pair)
    elif hasattr(type(first), "__dataclass_fields__"):
        assert type(first) is type(second)
        for field in dataclasses.fields(first):
            if field.compare:
                assert_same_bits(getattr(first, field.name), getattr(second, field.name))
    else:
        assert first == second


def assert_same_estimator(loaded, model):
    assert type(loaded) is type(model)
    assert_same_bits(
        *([m.get_params(), m._state.model, m._state.encode_results()] for m in (loaded, model))
    )


@pytest.mark.parametrize("name", SAVED)
def test_every_estimator_round_trips_bit_for_bit(reload, name):
    model = SCRIPT["fit"](name)
    loaded = reload(model)
    assert_same_estimator(loaded, model)
    assert_same_bits(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize("name", SAVED)
def test_files_of_version_1_keep_loading(name):
    loaded = treecore.load(MODELS / f"{name}.treecore")
    assert type(loaded).__name__ == name
    outputs = SCRIPT["outputs"](loaded)
    expected = json.loads((MODELS / "outputs.json").read_text())[name]
    assert outputs["predict"] == expected["predict"]
    if "predict_proba" in expected:  # boosting uses exp, whose last bit depends on the machine
        np.testing.assert_allclose(outputs["predict_proba"], expected["predict_proba"], rtol=1e-14)


@pytest.mark.parametrize("weight", [None, 1e-170, 1, 1e300])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (RegressionTree(min_samples_leaf=1), np.c_[Y, -Y * 1e-3]),
        (RegressionTree(), Y * 1e200),
        (RegressionTree(), Y * 1e-200),
        (RegressionTree(), np.full(len(Y), -0.0)),
        (RegressionTree(criterion="absolute_error", monotonic_cst={"size": -1}), Y),
        (RegressionTree(criterion="poisson"), abs(Y)),
        (ClassificationTree(criterion="entropy"), np.c_[Y > 1, Y.round()]),
        (ClassificationTree(ccp_risk="error", monotonic_cst=[-1, 0, 0, 0]), Y > 1),
        (ClassificationTree(class_weight={0: 1.5, 1: 1}, monotonic_cst=(1, 0, 0, 0)), Y > 1),
    ],
)
def test_every_kind_of_tree_round_trips_bit_for_bit(reload, model, y, weight):
    w = weight and weight * np.random.default_rng(0).uniform(0.5, 2, len(y))
    assert_same_estimator(reload(model.fit(X, y, sample_weight=w)), model)


def test_a_loaded_tree_can_be_pruned(reload):
    model = ClassificationTree(ccp_risk="error", min_samples_leaf=1).fit(X, Y > 1)
    loaded, alpha = reload(model), model.pruning_path().ccp_alphas[2]
    assert_same_bits(loaded.pruning_path(), model.pruning_path())
    assert_same_estimator(reload(loaded.prune(alpha)), model.prune(alpha))
    assert_same_estimator(loaded.prune_on(X, Y > 2), model.prune_on(X, Y > 2))


def test_a_tree_1199_deep(reload):
    model = RegressionTree(min_samples_leaf=1).fit(np.arange(1200)[:, None], np.arange(1200) % 2)
    assert_same_estimator(reload(model), model)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([-3, 4], np.int8),
        np.array([1, 2**64 - 1], np.uint64),
        np.array([1, 2], np.float32),
        np.array(["é\n", "\U0001f332'"]),
        np.array([b"a", b"bc"]),
        np.array(["a", "b"], np.dtypes.StringDType()),
        np.array(["a", '"b"'], object),
        np.array([1, 2**70], object),
        np.array([Decimal(1), Decimal(2)], object),
        np.array(["2020-01-01", "2021-02-03"], "M8[D]"),
        np.array([datetime.date(2020, 1, 1), datetime.date(2021, 2, 3)], object),
        np.array([datetime.time(1), datetime.time(2, 3)], object),
        np.array([datetime.timedelta(1), datetime.timedelta(2, 3)], object),
    ],
    ids=lambda labels: repr(labels[0]),
)
def test_labels_keep_their_type(reload, labels):
    model = ClassificationTree().fit(X, labels[(Y > 1) * 1])
    assert_same_bits(reload(model).predict(X), model.predict(X))


PANDAS_LABELS = [
    pd.qcut(Y, 3).categories,
    pd.interval_range(0, 3, closed="left"),
    pd.interval_range(pd.Timestamp("2020", tz="Europe/Paris"), periods=3),
    pd.interval_range(pd.Timedelta(0), periods=3),
    pd.period_range("2020", periods=3, freq="Q-MAR"),
    pd.date_range("2020", periods=3, freq="ns", unit="ns"),
    pd.date_range("2020-10-25 00:00", periods=3, freq="h", tz="UTC").tz_convert("Europe/Paris"),
    pd.date_range("2020-01-01 00:00+05:30", periods=3),
    pd.to_timedelta([1, 2, 3], "ns"),
    pd.Index([UUID(int=index) for index in range(3)]),
]


@pytest.mark.parametrize("labels", PANDAS_LABELS, ids=lambda labels: repr(labels[0]))
def test_pandas_labels_keep_their_type(reload, labels):
    y = pd.Series(pd.Categorical.from_codes(np.arange(len(Y)) % 3, labels.astype(object)))
    model = ClassificationTree().fit(X, y)
    loaded = reload(model)
    assert repr(loaded.classes_.tolist()) == repr(model.classes_.tolist())
    assert_same_bits(loaded.predict(X), model.predict(X))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(42))
def test_load_opens_whatever_save_writes(reload, seed):
    rng = np.random.default_rng(seed)
    pools = [
        *PANDAS_LABELS,
        pd.Index([-1e300, 5e-324, 1e300]),
        pd.Index(["é", "a\nb", "\U0001f332"]),
        pd.Index([False, True, True]),
        pd.to_datetime(["0001-01-01", "2000-01-01", "9999-12-31"]),
    ]
    codes = rng.integers(0, 3, (4, 60))
    table = pd.DataFrame({"noise": rng.normal(size=60)})
    for index, pool in enumerate(rng.integers(len(pools), size=3)):
        column = pd.Series(pools[pool][codes[index]])
        if isinstance(column[0], pd.Interval | UUID) or rng.random() < 0.5:
            column = column.astype("category")
        table[f"column {index}"] = column.mask(rng.random(60) < rng.choice([0, 0.2]))
    model = getattr(treecore, SAVED[seed % len(SAVED)])()
    if "n_estimators" in model.get_params():
        model.set_params(n_estimators=3)
    y = (codes[0] + (codes[3] == 0)) % 3
    if is_classifier(model):
        y = pd.Categorical.from_codes(y, PANDAS_LABELS[rng.integers(len(PANDAS_LABELS))])
    else:
        y = y * rng.choice([1, 1e-200, 1e200])
        table = table.drop(columns=table.columns[1:][table.iloc[:, 1:].dtypes == np.float64])
    weights = rng.choice([1, 1e-100, 1e100]) * rng.integers(0, 4, 60) if seed % 2 else None
    loaded = reload(model.fit(table, y, weights))
    assert_same_bits(loaded._state.model, model._state.model)
    assert_same_bits(loaded.predict(table), model.predict(table))
    assert_same_estimator(pickle.loads(pickle.dumps(model)), model)


def test_a_label_that_is_not_plain_data_is_rejected(reload):
    labels = np.array([PurePosixPath("a"), PurePosixPath("b")])
    with pytest.raises(TypeError, match="Convert such labels to text"):
        reload(ClassificationTree().fit(X, labels[(Y > 1) * 1]))


def test_save_writes_no_file_that_load_would_reject(tmp_path):
    unordered_labels = np.array([frozenset("a"), frozenset("b")])
    model = ClassificationTree().fit(X, unordered_labels[(Y > 1) * 1])
    with pytest.raises(ValueError, match=r"Cannot save.*not sorted"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_parameters_from_numpy_and_pandas_can_be_used_again(reload):
    model = RegressionTree(
        max_depth=np.int64(3),
        ccp_alpha="cv",
        cv=list(KFold(3).split(X)),
        categorical_features=X.columns[1:2],
        monotonic_cst=np.array([1, 0, 0, 0], ">i2"),
    ).fit(X, Y)
    assert_same_bits(reload(model).fit(X, Y).cv_results_, model.cv_results_)


@pytest.mark.parametrize("setting", [{"cv": KFold(3)}, {"random_state": np.random.RandomState(0)}])
def test_a_parameter_that_is_not_plain_data_is_described(reload, setting):
    model = RegressionTree(ccp_alpha="cv", **setting).fit(X, Y)
    loaded = reload(reload(model))
    assert_same_bits(loaded.predict(X), model.predict(X))
    [(name, value)] = setting.items()
    with pytest.raises((ValueError, TypeError), match=f"{name}.*again.*{type(value).__name__}"):
        loaded.fit(X, Y)
    assert loaded.set_params(**setting).fit(X, Y).get_n_leaves() > 1


def test_a_subclass_or_an_unfitted_estimator_is_rejected(reload):
    class UserSubclass(RegressionTree):
        pass

    with pytest.raises(TypeError, match="Use pickle"):
        reload(UserSubclass().fit(X, Y))
    with pytest.raises(ValueError, match="not fitted"):
        reload(RegressionTree())


def test_a_full_disk_leaves_the_old_file_unchanged(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "model"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space left.*model"):
        RegressionTree().fit(X, Y).save(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_saving_over_a_file_keeps_its_links_and_permissions(tmp_path):
    model, path, link = RegressionTree().fit(X, Y), tmp_path / "model", tmp_path / "link"
    path.touch(mode=0o600)
    link.symlink_to(path)
    model.save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert_same_estimator(treecore.load(path), model)


def test_a_path_that_cannot_be_a_file_is_named(tmp_path):
    model = RegressionTree().fit(X, Y)
    with pytest.raises(ValueError, match="is not a file"):
        model.save(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"absent.model"):
        model.save(tmp_path / "absent" / "model")


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_classes", [None, 2, 20])
def test_the_file_is_a_third_of_scikit_learns_pickle(tmp_path, n_classes, weighted):
    rng = np.random.default_rng(0)
    X, w = rng.random((10_000, 4)), rng.uniform(1, 2, 10_000) if weighted else None
    y = (X[:, 0] + rng.random(len(X)) / 2) / 1.5
    kinds = RegressionTree, DecisionTreeRegressor
    if n_classes:
        kinds, y = (ClassificationTree, DecisionTreeClassifier), (y * n_classes).astype(int)
    actual, reference = (kind(min_samples_leaf=2).fit(X, y, w) for kind in kinds)
    actual.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size <= len(pickle.dumps(reference)) / 3


def test_load_checks_the_expected_class(tmp_path):
    treecore.Stump().fit([[0], [1]], [0, 1]).save(path := tmp_path / "model")
    assert type(treecore.load(path, treecore.Stump)) is treecore.Stump
    with pytest.raises(ValueError, match="contains a Stump; expected a ModelTree"):
        treecore.load(path, treecore.ModelTree)
