"""IDs, saved row indices and other columns that a model does not use."""

import io
import pickle
import tracemalloc
import uuid
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LinearRegression

import treecore
from treecore import CustomTree, ModelTree, RegressionTree
from treecore._data import infer_and_encode_table

pytestmark = pytest.mark.filterwarnings("error")


def make_data(row_count=200):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(row_count), "shade": rng.choice(["a", "b"], row_count)})
    return X, (X["x"] + 3 * (X["shade"] == "a") + rng.normal(0, 0.1, row_count)).to_numpy()


ID_MAKERS = {
    "prefixed": lambda i: f"ID-{i}",
    "leading zeros": lambda i: f"{i:07}",
    "hexadecimal": lambda i: f"{i * 2654435761 % 2**32:08x}",
    "uuid": lambda i: uuid.UUID(int=i * 3**70 % 2**128),
    "free text": lambda i: "NA" if i % 3 else f"Paid ${i}, thanks",
}


@pytest.mark.parametrize("estimator_class", [RegressionTree, ModelTree])
@pytest.mark.parametrize("make_id", ID_MAKERS.values(), ids=ID_MAKERS)
def test_an_id_column_gives_the_model_without_it(estimator_class, make_id, tmp_path):
    X, y = make_data()
    expected = estimator_class().fit(X, y).predict(X)
    with_ids = X.assign(id=list(map(make_id, range(len(X)))))
    estimator_class().fit(with_ids, y).save(tmp_path / "model")
    model = pickle.loads(pickle.dumps(treecore.load(tmp_path / "model")))
    for table in with_ids, X, X.assign(id="new"):
        assert_array_equal(model.predict(table), expected)
    assert model.predict_one(X.iloc[0].to_dict()) == expected[0]
    assert model.predict_one([*X.iloc[0], "new"]) == expected[0]


@pytest.mark.parametrize(
    "make_frame",
    [
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns, dtype=object),
        pl.DataFrame,
        lambda columns: pa.Table.from_batches(pa.table(columns)[3:].to_batches(7001)),
    ],
)
def test_long_id_columns_are_recognised_from_a_sample(make_frame):
    X = make_frame({"id": [f"row {i}" for i in range(150_000)]})
    with pytest.warns(UserWarning, match="Every column of X is an ID"):
        infer_and_encode_table(X)
        tracemalloc.start()
        schema, matrix = infer_and_encode_table(X)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert schema.columns[0].is_ignored
    assert np.isnan(matrix).all()
    assert peak_bytes < 45 * len(matrix)  # less than a string per row


@pytest.mark.parametrize(
    ("make_value", "kind"),
    [(lambda i: f"k{i % 18_500}", "text"), (lambda i: f"{i / 7}", "number")],
)
def test_other_long_columns_are_not_ids(make_value, kind):
    schema, matrix = infer_and_encode_table(
        pl.DataFrame({"c": list(map(make_value, range(20_000)))})
    )
    assert schema.columns[0].kind == kind
    assert not np.isnan(matrix).any()


def test_a_declared_id_column_is_a_category():
    schema, _ = infer_and_encode_table({"c": [f"row {i}" for i in range(50)]}, ["c"])
    assert len(schema.columns[0].categories) == 50


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv, pyarrow.csv.read_csv, duckdb.read_csv])
@pytest.mark.parametrize("columns", [["x"], ["x", "shade"]])
def test_a_saved_row_index_is_ignored(read, columns, tmp_path):
    X, y = make_data()
    X, y = X[columns].round(3), np.sort(y)
    X.to_csv(path := tmp_path / "table.csv")
    table = read(str(path))
    model = RegressionTree().fit(table, y)
    expected = RegressionTree().fit(X, y).predict(X)
    assert_array_equal(model.predict(table), expected)
    assert_array_equal(model.predict(X), expected)


def test_ignoring_an_index_does_not_modify_the_input():
    X = pd.read_csv(io.StringIO(",a\n0,1\n1,2"), dtype=float)
    assert np.isnan(infer_and_encode_table(X)[1][:, 0]).all()
    assert X["Unnamed: 0"].tolist() == [0, 1]
    assert not infer_and_encode_table({"Unnamed: 0": [4, 4, 2]})[0].columns[0].is_ignored


def test_unused_columns_store_no_labels_and_are_not_read():
    X, y = make_data()
    X["secret"] = np.resize(["alice", "bob"], len(X))
    full = RegressionTree(min_samples_leaf=1).fit(X, y)
    assert b"alice" in pickle.dumps(full)
    for model in full.prune(1.0), RegressionTree(max_depth=1).fit(X, y):
        assert b"alice" not in pickle.dumps(model)
        assert model.is_categorical_.tolist() == [False, True, True]
        assert_array_equal(model.predict(X.assign(x="3,5", secret="eve")), model.predict(X))
        assert model.predict_one(["3,5", "a", "eve"]) == model.predict_one([0, "a", "bob"])


def test_an_equation_omits_a_saved_row_index():
    X, y = make_data()
    model = ModelTree().fit(X.assign(**{"Unnamed: 0": np.arange(len(X))}), y)
    assert model.tree_.linear.features.tolist() == [0]


def test_a_custom_leaf_model_accepts_an_id_column():
    X, y = make_data()
    tree = CustomTree(leaf_model=LinearRegression(), max_depth=1, max_thresholds=2)
    expected = tree.fit(X, y).predict(X)
    tree.fit(X.assign(id=[f"row {i}" for i in range(len(X))]), y)
    assert tree.predict(X) == pytest.approx(expected)
    assert tree.predict_one(X.iloc[0]) == pytest.approx(expected[0])


def test_custom_leaf_models_keep_every_column():
    X, y = make_data()
    assert b"alice" in pickle.dumps(CustomTree(max_depth=1).fit(X.assign(secret="alice"), y))


def test_a_split_on_a_column_without_labels_is_invalid():
    X, y = make_data()
    X["shade"] = pd.Categorical(X["shade"], ordered=True)
    model = RegressionTree().fit(X, y)._get_model()
    with pytest.raises(ValueError, match="column 'shade', which has no categories"):
        replace(model, schema=model.schema.drop_unused(frozenset([1])))
