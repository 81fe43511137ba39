"""Fit on shards inside this process, and compare the result with a local fit."""

import pickle
from itertools import pairwise
from unittest import mock

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from treecore._sharded import fit
from treecore._sharded.pairing import RawPartition

SPLIT_ARRAYS = (
    *("children_left", "feature", "threshold", "missing_go_to_left", "has_missing_values"),
    *("n_node_samples", "level_offsets", "level_codes", "level_goes_left"),
)
VALUE_ARRAYS = ("value", "impurity", "weighted_n_node_samples")


class ListPartitions:
    """`Partitions` without a cluster. With `spills`, each call starts from pickled partitions."""

    def __init__(self, items, spills):
        self.items, self.spills = items, spills

    def select(self, indices):
        self.items = [self.items[index] for index in indices]

    def update(self, function, *arguments):
        self.items = list(map(function, *arguments, self.items, strict=False))

    def update_groups(self, function, groups, arguments):
        pairs = zip(arguments, groups, strict=True)
        self.items = [function(own, *(self.items[i] for i in group)) for own, group in pairs]

    def get_byte_counts(self):
        return [0] * len(self.items)

    def map_reduce(self, function, merge):
        return merge([function(item) for item in reversed(self.items)])

    def reduce(self, function, merge):
        if self.spills:
            self.items = pickle.loads(pickle.dumps(self.items))
        return merge([function(items) for items in (self.items[1:], self.items[:1]) if items])

    def start_reduce(self, function, merge):
        return lambda: self.reduce(function, merge)

    def shuffle(self, extract, consumers):
        sources = [extract([item]) for item in reversed(self.items)]
        return [consume([s[index] for s in sources]) for index, consume in enumerate(consumers)]

    def balance(self):
        pass

    def count_threads(self):
        return len(self.items)

    def release(self):
        self.items = []


def fit_shards(estimator, X, y, sample_weight=None, *, cuts=(0.1, 0.1, 0.6), spills=False):
    """`cuts` are the fractions of the rows at which partitions end."""
    ends = [0, *(int(cut * len(X)) for cut in cuts), len(X)]
    items = [
        RawPartition(number, *(a if a is None else a[start:stop] for a in (X, y, sample_weight)))
        for number, (start, stop) in enumerate(pairwise(ends))
    ]
    partitions = ListPartitions(items, spills)
    fit.check_estimator(estimator)
    with mock.patch.multiple(fit, pair_partitions=lambda *_: partitions, get_meta=lambda X: X[:0]):
        fit.fit_on_shards(estimator, X, y, sample_weight, None)
    return estimator


def assert_same_model(actual, expected, tolerance=1e-12):
    """The splits are equal, and the values are within `tolerance` of their largest."""
    actual, expected = actual._get_model(), expected._get_model()
    assert actual.schema == expected.schema
    for first, second in zip(actual.classes or (), expected.classes or (), strict=True):
        assert_array_equal(first, second, strict=True)
    for first, second in zip(actual.trees, expected.trees, strict=True):
        for name in SPLIT_ARRAYS:
            assert_array_equal(getattr(first, name), getattr(second, name), name)
        for name in VALUE_ARRAYS:
            values = getattr(second, name)
            # The local engine sums the squares of a large node from rounded rows.
            limit = (100 if name == "impurity" else 1) * tolerance * np.abs(values).max()
            assert_allclose(getattr(first, name), values, 0, limit, err_msg=name)
        assert first.has_unequal_weights == second.has_unequal_weights
