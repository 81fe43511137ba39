"""pandas arguments whose indexes contain the same labels in different orders."""

import re

import numpy as np
import pandas as pd
import pytest

import treecore
from tests.support.generators import make_regression_data
from treecore._data.alignment import check_alignment

MATRIX, TARGETS = make_regression_data(60)
X, y = pd.DataFrame(MATRIX, columns=list("abcde")), pd.Series(TARGETS > 2.5).astype(int)
SORTED = X.sort_values("b")
ESTIMATORS = [
    treecore.RegressionTree(),
    treecore.ClassificationTree(),
    treecore.CustomTree(max_depth=1),
    treecore.BoostedStumps(3),
    treecore.RegressionForest(3),
]
CALLS = [
    (estimator, method)
    for estimator in ESTIMATORS
    for method in ("fit", "score", "loss", "prune_on", "staged_score")
    if hasattr(estimator, method)
]


@pytest.mark.parametrize(("estimator", "method"), CALLS, ids=str)
def test_reordered_targets_and_weights_are_rejected(estimator, method):
    call = getattr(estimator.fit(X, y), method)
    with pytest.raises(ValueError, match="indexes of X and y"):
        call(SORTED, y)
    if method != "loss":
        with pytest.raises(ValueError, match="indexes of X and sample_weight"):
            call(SORTED, y.to_numpy(), y + 1)
        with pytest.raises(ValueError, match="indexes of y and sample_weight"):
            call(MATRIX, y, y[::-1] + 1)


def test_reordered_groups_are_rejected():
    with pytest.raises(ValueError, match="indexes of X and groups"):
        treecore.RegressionTree().fit(X, y, groups=y[::-1])


def test_both_remedies_clear_the_error():
    with pytest.raises(ValueError, match="same labels") as raised:
        treecore.RegressionTree().fit(SORTED, y)
    by_label, by_index = (
        treecore.RegressionTree().fit(SORTED, eval(code, {"X": SORTED, "y": y})).score(X, y)
        for code in re.findall("`(.*?)`", str(raised.value))
    )
    assert by_label > 0.6 > by_index


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([1, 1, 2, 3]),
        pd.Index(["a", 1, None, 2.5]),
        pd.Index([1.0, np.nan, 3.0, 4.0]),
        pd.date_range("2020", periods=4, tz="UTC"),
        pd.CategoricalIndex(list("abcd")),
        pd.MultiIndex.from_product([["a", "b"], [1, 2]]),
    ],
    ids=lambda index: f"{type(index).__name__} {index.dtype}",
)
def test_only_a_permutation_of_the_labels_is_rejected(index):
    series = pd.Series(range(4), index)
    for other in series.copy(), series.reset_index(drop=True), series.iloc[[3, 3, 1, 0]]:
        check_alignment(X=series, y=other)
    with pytest.raises(ValueError, match="different orders"):
        check_alignment(X=series, y=series.iloc[::-1])


def test_the_split_search_rejects_reordered_targets():
    with pytest.raises(ValueError, match="indexes of X and y"):
        treecore.best_split(SORTED, y)
    with pytest.raises(ValueError, match="indexes of X and y"):
        treecore.split_costs(SORTED, y, "a")
