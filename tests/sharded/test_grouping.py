"""Small partitions are concatenated into shards."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from tests.sharded.test_trees import make_table
from tests.support.shards import ListPartitions, assert_same_model, fit_shards
from treecore import RegressionBooster, RegressionForest, RegressionTree
from treecore._data.schema import array_schema
from treecore._sharded.dataset import _group_partitions
from treecore._sharded.pairing import RawPartition
from treecore._sharded.shard import encode_shard


@pytest.mark.parametrize(
    "estimator",
    [
        RegressionForest(2, max_depth=2, random_state=0),
        RegressionBooster(n_estimators=2, max_depth=2, random_state=0),
        RegressionTree(min_samples_leaf=40),
    ],
    ids=["forest", "booster", "tree"],
)
def test_grouping_does_not_change_the_model(estimator, monkeypatch):
    monkeypatch.setattr(ListPartitions, "count_threads", lambda _: 1)
    X, y = make_table(row_count=400)
    weights = np.where(np.arange(400) < 130, 1, np.arange(400) % 3)
    cuts = np.sort(np.random.default_rng(0).random(20))
    actual = fit_shards(clone(estimator), X, y, weights, cuts=cuts)
    assert_same_model(actual, fit_shards(clone(estimator), X, y, weights, cuts=()), 0)


def test_a_shard_keeps_the_values_of_each_dtype():
    first = RawPartition(0, np.float32([[0.5]]), [1], [1])
    second = RawPartition(1, pd.DataFrame([[0.1]]), [2.5], [0])
    shard = encode_shard(array_schema(1), None, 7, first, second)
    assert shard.first_row == 7
    assert_array_equal(np.c_[shard.X, shard.y, shard.weights], [[0.5, 1, 1], [0.1, 2.5, 0]])


@pytest.mark.parametrize(
    ("row_count", "byte_count", "thread_count", "expected_size"),
    [(10, 0, 1, 10), (10, 0, 5, 2), (50_000, 0, 1, 2), (10, 2**23, 1, 4), (10, 2**26, 1, 1)],
)
def test_a_group_is_limited_by_memory_and_threads(
    row_count, byte_count, thread_count, expected_size
):
    partitions = ListPartitions([None] * thread_count, spills=False)
    partitions.get_byte_counts = lambda: [byte_count] * 40
    groups = _group_partitions(partitions, [row_count] * 40, 20)
    assert groups == np.arange(40).reshape(-1, expected_size).tolist()
