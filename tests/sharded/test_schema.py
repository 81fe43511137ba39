import datetime as dt

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from tests.support.shards import assert_same_model, fit_shards
from treecore import (
    ClassificationBooster,
    ClassificationTree,
    ModelTree,
    RegressionBooster,
    RegressionForest,
    RegressionTree,
)
from treecore._sharded import fit, schema
from treecore._sharded.shard import sum_exactly

INDICES = np.arange(400)
STEPS = INDICES * 37 % 100
IS_LATE = INDICES >= 390  # only in the last partition
COLUMNS = {
    "late category": np.where(IS_LATE, "z", np.where(STEPS < 50, "a", " b")),
    "late word": np.where(IS_LATE, "3+", (STEPS // 40).astype(str)),
    "numbers as text": np.where(IS_LATE, "NA", STEPS.astype(str)),
    "dates as text": (np.datetime64("2020-01-01") + STEPS.astype("m8[D]")).astype(str),
    "dates": np.datetime64("2020-01-01", "s") + STEPS.astype("m8[D]"),
    "late time of day": np.datetime64("2020-01-01", "s")
    + (STEPS * 86_400 + IS_LATE).astype("m8[s]"),
    "zoned": pd.to_datetime(STEPS, unit="h", utc=True),
    "durations": pd.to_timedelta(np.where(INDICES < 50, np.nan, STEPS), unit="s"),
    "date objects": [dt.date(2020, 1, 1) + dt.timedelta(int(step)) for step in STEPS],
    "ordered": pd.Categorical.from_codes(STEPS // 40, ["low", "mid", "high", "unused"], True),
    "flags": STEPS > 50,
    "nullable": pd.array(np.where(INDICES < 50, None, STEPS), "Int64"),
    "mixed objects": pd.Series([step // 40 for step in STEPS[:390].tolist()] + ["x"] * 10),
    "empty": np.full(400, np.nan),
    "ids": [f"user-{index}" for index in INDICES],
    "ids and a word": [f"user-{index}" if index % 2 else "guest" for index in INDICES],
    "Unnamed: 0": INDICES,
}


@pytest.mark.parametrize("max_label_count", [2**16, 60])
@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_is_read_as_in_a_local_fit(name, max_label_count, monkeypatch):
    monkeypatch.setattr(schema, "MAX_SAMPLED_LABELS", max_label_count)
    X, y = pd.DataFrame({name: COLUMNS[name], "other": INDICES % 3}), STEPS + 200.0 * IS_LATE
    tree = RegressionTree(max_depth=3, categorical_features=["other"])
    assert_same_model(fit_shards(clone(tree), X, y), tree.fit(X, y))


def test_words_among_numbers_give_one_warning():
    X = pd.DataFrame({"x": np.where(INDICES == 399, "unknown", STEPS.astype(str))})
    with pytest.warns(UserWarning, match="Words among numbers.*'unknown'") as warnings:
        fit_shards(RegressionTree(max_depth=1), X, STEPS)
    assert len(warnings) == 1


def test_a_class_in_one_partition_is_known_to_all():
    y = pd.Series(np.where(IS_LATE, "rare", np.where(STEPS < 50, "a", "b")))
    X = np.c_[INDICES, STEPS].astype(np.float32)
    assert_same_model(fit_shards(ClassificationTree(), X, y), ClassificationTree().fit(X, y))


@pytest.mark.parametrize(
    ("estimator", "column", "y", "weights", "message"),
    [
        (RegressionTree(), [f"${step},000" for step in STEPS], STEPS, None, "categorical_features"),
        (RegressionTree(), np.where(IS_LATE, np.inf, 1), STEPS, None, "infinity"),
        (RegressionTree(), STEPS, np.where(IS_LATE, np.nan, 1), None, "(?s)missing.*partition 3"),
        (RegressionTree(), STEPS, STEPS, np.zeros(400), "Every sample_weight is zero"),
        (RegressionTree(), STEPS, STEPS, 1 - 2 * IS_LATE, "negative"),
        (RegressionTree(criterion="poisson"), STEPS, STEPS - 1, None, "negative"),
        (RegressionTree(criterion="poisson"), STEPS, 0 * STEPS, None, "above zero"),
        (ClassificationTree(), STEPS, STEPS / 7, None, "continuous"),
        (RegressionBooster("gamma"), STEPS, STEPS, None, "above 0"),
    ],
)
def test_bad_values_are_errors(estimator, column, y, weights, message):
    with pytest.raises(ValueError, match=message):
        fit_shards(estimator, pd.DataFrame({"x": column}), y, weights)
    assert not estimator.__sklearn_is_fitted__()


@pytest.mark.parametrize(
    "estimator",
    [
        RegressionTree(criterion="absolute_error"),
        RegressionTree(ccp_alpha="cv"),
        ClassificationTree(ccp_risk="error", monotonic_cst=[1]),
        RegressionForest(quantiles=True),
        RegressionForest(oob_importance=True),
        RegressionForest(oob_score=max),
        RegressionForest(warm_start=True),
        RegressionBooster("quantile"),
        RegressionBooster(splitter="best"),
        ClassificationBooster(linear_leaves=True),
    ],
    ids=str,
)
def test_settings_that_need_all_rows_are_refused(estimator):
    with pytest.raises(ValueError, match="needs all rows in one place"):
        fit.check_estimator(estimator)


def test_other_estimators_are_refused():
    with pytest.raises(TypeError, match="takes one of RegressionTree"):
        fit.check_estimator(ModelTree())


def test_exact_sums_keep_every_term():
    assert sum_exactly(np.array([1e300, -0.1, 5e-324, -1e300, 0.1])) == 5e-324
