"""Held-out error on real tables, compared with scikit-learn's forests."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from treecore import ClassificationForest, RegressionForest

REGRESSION = "concrete airfoil ames abalone california protein diamonds flights_delay"
CLASSIFICATION = "credit_data spambase magic letter adult"


def compute_held_out_losses(reference_data_directory, name, n_train, n_trees):
    """Each held-out row's loss for treecore on the raw table, and for scikit-learn on its codes."""
    metadata = pd.read_csv(reference_data_directory / "data/index.csv", index_col="name").loc[name]
    table = pd.read_csv(reference_data_directory / f"data/{name}.csv.gz").sample(
        frac=1, random_state=0
    )
    n_train = min(n_train, len(table) // 2)
    X = table.iloc[: n_train + 5000].copy()
    y = X.pop(metadata["target"]).to_numpy()
    text = X.select_dtypes(exclude="number").columns
    X = X.astype(dict.fromkeys(text, "category"))
    encoded_X = X.assign(**{column: X[column].cat.codes for column in text})
    is_regression = metadata["task"] == "regression"
    treecore_class = RegressionForest if is_regression else ClassificationForest
    baseline_class = RandomForestRegressor if is_regression else RandomForestClassifier
    for forest_class, rows in ((treecore_class, X), (baseline_class, encoded_X)):
        forest = forest_class(n_trees, random_state=0).fit(rows[:n_train], y[:n_train])
        predicted, y_test = forest.predict(rows[n_train:]), y[n_train:]
        yield (predicted - y_test) ** 2 if is_regression else 1.0 * (predicted != y_test)


@pytest.mark.filterwarnings("ignore:.*(level|categor)")
@pytest.mark.parametrize("name", f"{REGRESSION} {CLASSIFICATION}".split())
def test_held_out_loss_is_within_noise_of_scikit_learns(reference_data_directory, name):
    actual, expected = compute_held_out_losses(
        reference_data_directory, name, n_train=800, n_trees=40
    )
    loss_differences = actual - expected
    # In addition to the noise of the held-out rows, these forests vary by 5% between seeds.
    assert (
        loss_differences.mean()
        < 3 * loss_differences.std() / np.sqrt(len(loss_differences)) + 0.05 * expected.mean()
    )
