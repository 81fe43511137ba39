"""skops stores each estimator while trusting only its public class."""

import datetime as dt
import enum
import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io

import treecore

X = pd.DataFrame({"size": np.arange(40.0), "colour": ["red", "blue"] * 20})
FLAGS = X["size"] > 14
ESTIMATORS = [cls for name in treecore.__all__ if hasattr(cls := getattr(treecore, name), "fit")]


def copy_through_skops(model):
    return skops.io.loads(skops.io.dumps(model), trusted=[f"treecore.{type(model).__name__}"])


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_every_estimator(cls):
    model = cls(n_estimators=3) if hasattr(cls(), "n_estimators") else cls()
    model.fit(X, FLAGS * 1)
    np.testing.assert_array_equal(copy_through_skops(model).predict(X), model.predict(X))


@pytest.mark.parametrize(
    "y",
    [FLAGS, pd.qcut(X["size"], 2), FLAGS.map({False: dt.date(2020, 1, 1), True: dt.date.max})],
    ids=["booleans", "intervals", "dates"],
)
def test_labels_and_parameters_keyed_by_them(y):
    parameters = {"class_weight": {False: 2}, "cost_matrix": {(False, True): 5}}
    model = treecore.ClassificationTree(**parameters if y is FLAGS else {}).fit(X, y)
    loaded = copy_through_skops(model)
    assert loaded.get_params() == model.get_params()
    assert loaded.predict(X).tolist() == model.predict(X).tolist()


class Size(enum.IntEnum):
    SMALL = 0
    LARGE = 1


def test_labels_of_a_users_own_type_are_left_to_pickle():
    model = treecore.ClassificationTree().fit(X, np.array([Size(v) for v in FLAGS], object))
    assert repr(pickle.loads(pickle.dumps(model)).classes_) == repr(model.classes_)
