"""New pickles name only public objects, and copies keep the whole state."""

import copy
import enum
import io
import pickle
import pickletools
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.model_selection import KFold
from stored_models import CASES, encode_json, make_dataset, take_snapshot

import treecore
from tests.support.generators import make_regression_data

PARTS_PATH = Path(__file__).parents[1] / "models" / "0.1.0" / "parts.pickle"
X, y = make_regression_data()


class Level(enum.IntEnum):
    LOW = 0
    HIGH = 1


def assert_names_are_public(value):
    for protocol in 0, 3, pickle.HIGHEST_PROTOCOL:
        data = pickle.dumps(value, protocol)
        assert b"treecore._" not in data
        for opcode, argument, _ in pickletools.genops(data):
            if opcode.name == "GLOBAL" and argument.startswith("treecore"):
                module, name = argument.split()
                assert module == "treecore"
                assert name in treecore.__all__


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", CASES)
def test_an_estimator_round_trips_by_public_names(name):
    estimator_class, parameters, _, _ = CASES[name]
    model = estimator_class(**parameters).fit(*make_dataset(name))
    assert_names_are_public([model, getattr(model, "tree_", None)])
    expected = take_snapshot(model, name)
    assert take_snapshot(copy.deepcopy(model), name) == expected
    actual = take_snapshot(pickle.loads(pickle.dumps(model)), name)
    # The samples of a weighted forest depend on weights that are never stored.
    assert expected.keys() - actual.keys() <= {"estimators_samples_"}
    assert actual == {key: expected[key] for key in actual}


def test_trees_nodes_paths_and_splits_round_trip_by_public_names():
    parts = pickle.loads(PARTS_PATH.read_bytes())
    assert_names_are_public(parts)
    assert encode_json(pickle.loads(pickle.dumps(parts))) == encode_json(parts)


def test_a_pickled_tree_keeps_the_costs_of_ccp_risk():
    tree = treecore.ClassificationTree(ccp_risk="error").fit(X, y > 1).tree_
    assert pickle.loads(pickle.dumps(tree)).root.cost == tree.root.cost != tree.impurity[0]


def test_labels_and_parameters_keep_their_types():
    labels = np.array(list(Level), object)[(y > 1) * 1]
    model = treecore.ClassificationTree(cv=KFold(3)).fit(X, labels)
    joblib.dump(model, buffer := io.BytesIO())
    restored = joblib.load(io.BytesIO(buffer.getvalue()))
    assert repr(restored.classes_) == repr(model.classes_)
    assert restored.cv.n_splits == 3


def test_an_unsaved_parameter_keeps_its_description(tmp_path):
    treecore.RegressionTree(cv=KFold(3)).fit(X, y).save(tmp_path / "model")
    model = treecore.load(tmp_path / "model")
    assert_names_are_public(model)
    assert pickle.loads(pickle.dumps(model)).cv == model.cv


def test_a_shallow_copy_shares_the_state():
    model = treecore.RegressionTree().fit(X, y)
    assert copy.copy(model)._state is model._state


def test_a_newer_format_is_rejected(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("treecore._serialization.pickling.VERSION", 99)
        data = pickle.dumps(treecore.RegressionTree().fit(X, y))
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        pickle.loads(data)
