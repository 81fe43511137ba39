"""A warm start's new batch is encoded so that the earlier trees stay valid."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from treecore import RegressionForest
from treecore._data import infer_and_encode_table

pytestmark = pytest.mark.filterwarnings("error")


def extend_column(first, second, categorical_features="auto"):
    previous, _ = infer_and_encode_table({"c": first}, categorical_features)
    schema, matrix = infer_and_encode_table({"c": second}, categorical_features, previous)
    return schema.columns[0], matrix[:, 0]


def make_ordered(values, order):
    return pd.Categorical(values, order, ordered=True)


def test_new_categories_are_appended():
    column, codes = extend_column(["m", "z"], ["z ", "b", None, "a", " b", ""])
    assert column.categories == ("m", "z", "a", "b")
    assert_array_equal(codes, [1, 3, np.nan, 2, 3, np.nan])
    column, codes = extend_column([5, 7], [7.0, 1.0], ["c"])
    assert (column.categories, codes.tolist()) == (("5", "7", "1"), [1, 2])


def test_a_batch_keeps_the_earlier_kind():
    column, codes = extend_column(["1", "2", "3+"], ["2", "1"])
    assert (column.kind, codes.tolist()) == ("text", [1, 0])
    assert extend_column([1.5, 2], [None, None])[0].source_type == ""
    assert extend_column([None, None], ["a", "b"])[0].categories == ("a", "b")


def test_an_ordered_category_can_grow_at_its_end():
    first = make_ordered(["low"], ["low", "mid"])
    column, codes = extend_column(first, make_ordered(["high", "mid"], ["mid", "high"]))
    assert (column.categories, codes.tolist()) == (("low", "mid", "high"), [2, 1])
    orders = ["mid", "low"], ["low", "new", "mid"]
    for second in ["new"], *(make_ordered(["low"], order) for order in orders):
        with pytest.raises(ValueError, match="warm_start needs the earlier order"):
            extend_column(first, second)


@pytest.mark.parametrize(
    "batch", [{"a": [1]}, {"a": [1], "b": [2], "c": [3]}, {"a": [1], "b": ["word"]}, [[1]]]
)
def test_a_batch_with_other_columns_is_rejected(batch):
    with pytest.raises(ValueError, match="warm_start"):
        infer_and_encode_table(batch, "auto", infer_and_encode_table({"a": [1], "b": [2]})[0])


def test_a_forest_grows_on_batches_with_other_categories():
    first = pd.DataFrame(
        {"shade": ["m", "z"] * 20, "size": "s", "id": [f"r{i}" for i in range(40)]}
    )
    second = pd.DataFrame({"size": ["s", "l"] * 20, "shade": ["z"] * 20 + ["a"] * 20})
    forest = RegressionForest(2, warm_start=True, bootstrap=False).fit(first, [0, 10] * 20)
    forest.set_params(n_estimators=4).fit(second, [10] * 20 + [20] * 20)
    assert forest[0].predict(first[:2]).tolist() == [0, 10]
    assert forest[3].predict(second[19:21]).tolist() == [10, 20]
    as_missing = forest[0].predict(second[-1:].assign(shade=None))
    assert forest.predict(second[-1:]) == (as_missing + 20) / 2
