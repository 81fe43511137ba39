"""The search against enumeration of all trees, and against ConTree."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest

import treecore
from tests.reference.all_trees import find_min_cost, list_splits
from treecore._optimal import context, features, heuristics, root_search

CRITERIA = ["squared_error", "gini", "zero_one", "cost_matrix"]
ROW_COUNTS = {1: 300, 2: 90, 3: 30, 4: 14}


def make_case(seed, criterion, depth, row_count=None, min_rows=None):
    """Return an estimator, the arguments of its ``fit``, and the least cost."""
    rng = np.random.default_rng([seed, depth, CRITERIA.index(criterion)])
    row_count = row_count or rng.integers(ROW_COUNTS[depth] // 2, ROW_COUNTS[depth]) + 1
    kinds = rng.choice(["continuous", "integer", "zeros", "missing", "category"], 3)
    X = rng.normal(size=(row_count, 3))
    signal = X[:, 0] * X[:, 1] + X[:, 2] * rng.random() + rng.standard_t(2, row_count) / 2
    for x, kind in zip(X.T, kinds, strict=True):
        if kind in ("integer", "category"):
            x[:] = np.floor(x * 1.5).clip(-2, 1) + 2
        if kind != "continuous":
            x[rng.random(row_count) < 0.2] = {"zeros": 0, "integer": 1}.get(kind, np.nan)
        if kind == "zeros":
            x[x < 0] = 0
    categories = np.flatnonzero(kinds == "category").tolist()
    weights = [np.ones(row_count), rng.exponential(size=row_count), rng.integers(4, size=row_count)]
    weights = weights[seed % 3].astype(float)
    min_rows = min_rows or int(rng.choice([1, 2, 3, max(row_count // 6, 1)]))
    alpha = float(rng.choice([0, 0, 0.004, 0.03]))
    parameters = {"max_depth": depth, "min_samples_leaf": min_rows, "ccp_alpha": alpha}
    parameters |= {"categorical_features": categories, "timeout": None, "n_jobs": 1}
    min_fraction = parameters["min_weight_fraction_leaf"] = rng.choice([0, 0, 0, 0.11])
    y, costs = signal, None
    if criterion == "squared_error":
        model = treecore.OptimalRegressionTree(**parameters)
    else:
        class_count = rng.choice([2, 2, 3, 5])
        y = signal.argsort().argsort() * class_count // row_count
        if criterion == "cost_matrix":
            costs = rng.random((class_count, class_count)) * 3 - np.eye(class_count) * 2
            criterion = "zero_one"
        model = treecore.OptimalClassificationTree(
            criterion=criterion, cost_matrix=costs, **parameters
        )
    splits = list_splits(X, categories)
    expected = find_min_cost(
        splits, y, weights, criterion, depth, (min_rows, min_fraction), alpha, costs
    )
    return model, (X, y, weights), expected


def compute_training_cost(model, X, y, weights):
    """Compute the objective from predictions alone."""
    if model.criterion == "gini":
        losses = np.square(model.predict_proba(X) - (y[:, None] == model.classes_)).sum(axis=1)
    else:
        losses = model.loss(X, y)
    return np.average(losses, weights=weights) + model.ccp_alpha_ * model.get_n_leaves()


def check_case(seed, criterion, depth, **sizes):
    model, (X, y, weights), expected = make_case(seed, criterion, depth, **sizes)
    model.fit(X, y, weights)
    assert (model.is_optimal_, model.optimality_gap_) == (True, 0)
    assert model.cost(model.ccp_alpha) == pytest.approx(expected, abs=1e-9), seed
    assert compute_training_cost(model, X, y, weights) == pytest.approx(expected, abs=1e-9)
    assert model.get_depth() <= depth
    counts = np.unique(model.apply(X[weights > 0]), return_counts=True)[1]
    assert len(counts) == model.get_n_leaves()
    assert counts.min() >= model.min_samples_leaf


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(("depth", "case_count"), [(1, 3), (2, 12), (3, 6), (4, 3)])
def test_cost_is_the_minimum_over_all_trees(criterion, depth, case_count):
    for seed in range(case_count):
        check_case(seed, criterion, depth)


@pytest.mark.parametrize(("seed", "criterion"), list(enumerate(CRITERIA)))
def test_leaves_so_large_that_histograms_count_their_rows(seed, criterion):
    check_case(seed, criterion, 2, row_count=300, min_rows=65)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_branch_and_bound_needs_no_heuristic_or_stored_bounds(criterion, monkeypatch):
    monkeypatch.setattr(root_search, "generate_improvements", lambda *arguments: iter(()))
    monkeypatch.setattr(root_search, "MAX_STORED_BOUNDS", 20)
    for seed in range(20, 23):
        check_case(seed, criterion, 3)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_start_from_a_sample_keeps_the_leaf_limits(criterion, monkeypatch):
    monkeypatch.setattr(heuristics, "SAMPLE_ROW_COUNT", 3)
    for seed in range(30, 32):
        check_case(seed, criterion, 3)


@pytest.mark.parametrize("criterion", CRITERIA[:3])
@pytest.mark.parametrize("depth", [2, 3, 4])
def test_gap_is_a_true_bound_wherever_the_search_stops(criterion, depth, monkeypatch):
    model, data, expected = make_case(1, criterion, depth)
    kernel = context.load_kernel("_optimal.solver")
    gaps = []
    for timeout in (2**power for power in itertools.count()):
        clock = itertools.count().__next__  # a second passes at each reading
        for module in (context, features, kernel, treecore._estimators.optimal_trainer):
            monkeypatch.setattr(module, "monotonic", clock)
        with warnings.catch_warnings(record=True, action="always") as caught:
            model.set_params(timeout=timeout).fit(*data)
        cost = model.cost(model.ccp_alpha)
        assert cost * (1 - model.optimality_gap_) - 1e-9 <= expected <= cost + 1e-9
        assert len(caught) == (not model.is_optimal_)
        gaps.append(model.optimality_gap_)
        if model.is_optimal_:
            break
    assert (gaps[0], gaps[-1]) == (1, 0)


# Training errors of pycontree 1.0.8, on the numeric columns with medians for missing values.
@pytest.mark.parametrize(
    ("name", "depth", "expected"),
    [
        ("credit_data", 2, 1165),
        ("spambase", 2, 586),
        ("magic", 2, 2979),
        ("letter", 2, 12810),
        ("adult", 2, 2739),
        ("adult", 3, 2583),
    ],
)
def test_training_error_equals_that_of_contree(reference_data_directory, name, depth, expected):
    frame = pd.read_csv(reference_data_directory / f"data/{name}.csv.gz")
    frame = frame.sample(frac=1, random_state=0)
    X, y = frame.iloc[:, :-1].select_dtypes("number"), frame.iloc[:15_000, -1]
    X = X.fillna(X.median()).to_numpy(float)[:15_000]
    model = treecore.OptimalClassificationTree(
        criterion="zero_one", max_depth=depth, min_samples_leaf=1, timeout=None
    )
    assert model.fit(X, y).loss(X, y).sum() == expected
