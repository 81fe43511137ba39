"""Fitted trees against the brute force, and the invariances that the manual guarantees."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import treecore
from tests.reference.brute_force import (
    CLASSIFICATION,
    COSTS,
    LOG_ROUNDING_ERROR,
    AmbiguousResultError,
    BruteForce,
    Node,
)
from tests.reference.exhaustive import compute_subset_gains

TREE_CRITERIA = [criterion for criterion in COSTS if criterion != "zero_one"]
LETTERS = "abcdefghijklmnop"


@dataclass
class Table:
    X: np.ndarray
    y: np.ndarray
    w: np.ndarray | None = None
    categorical: tuple = ()

    def to_frame(self):
        columns = {f"x{j}": column for j, column in enumerate(self.X.T)}
        for j in self.categorical:
            codes = np.nan_to_num(self.X[:, j], nan=-1).astype(int)
            columns[f"x{j}"] = pd.Categorical.from_codes(codes, list(LETTERS))
        return pd.DataFrame(columns) if self.categorical else self.X

    def fit(self, criterion, **options):
        options = {"min_samples_leaf": 1, **options}
        if criterion == "zero_one":
            model = treecore.Stump()
        elif criterion in CLASSIFICATION:
            model = treecore.ClassificationTree(criterion=criterion, **options)
        else:
            model = treecore.RegressionTree(criterion=criterion, **options)
        return model.fit(self.to_frame(), self.y, sample_weight=self.w)

    def create_brute_force(self, criterion, **options):
        options.update(criterion=criterion, categorical_features=self.categorical)
        return BruteForce(self.X, self.y, self.w, **options)

    def take(self, rows):
        w = None if self.w is None else self.w[rows]
        return replace(self, X=self.X[rows], y=self.y[rows], w=w)


WEIGHTS = {
    "none": lambda rng, n: None,
    "counts": lambda rng, n: np.r_[1.0, rng.integers(0, 4, n - 1)],
    "real": lambda rng, n: rng.uniform(0.1, 3, n),
    "wide": lambda rng, n: 10 ** rng.uniform(-10, 10, n),
    "two_scales": lambda rng, n: rng.uniform(1, 2, n) * rng.choice([1, 1e20], n, p=[0.85, 0.15]),
}


def make_random_table(
    seed, criterion, weights="none", *, rows=(4, 22), missing=False, categories=False
):
    """Columns and targets with few distinct values, and so many ties, about half of the time."""
    rng = np.random.default_rng(seed)
    n, d = rng.integers(*rows), rng.integers(1, 4)
    X = np.column_stack([rng.integers(0, rng.choice([2, 4, 8, 1000]), n) / 10 for _ in range(d)])
    categorical = tuple(j for j in range(d) if categories and (j == d - 1 or rng.random() < 0.3))
    for j in categorical:
        X[:, j] = rng.integers(0, rng.integers(2, 7), n)
    if missing:
        X[rng.random((n, d)) < rng.choice([0.05, 0.3, 0.6], d)] = np.nan
    if criterion in CLASSIFICATION:
        y = rng.integers(0, rng.choice([2, 2, 3, 5]), n)
    else:
        y = rng.integers(0, 4, n) * 1.0 if rng.random() < 0.5 else rng.exponential(size=n)
    y[0] = 1
    return Table(X, y, WEIGHTS[weights](rng, n), categorical)


def compute_predictions(model, X):
    """One row of values, or of class probabilities, for each row of X."""
    if not hasattr(model, "predict_proba"):
        return model.predict(X).reshape(len(X), -1)
    probabilities = model.predict_proba(X)
    return np.hstack(probabilities) if isinstance(probabilities, list) else probabilities


def assert_equals_brute_force(table, criterion, **options):
    model, X = table.fit(criterion, **options), table.to_frame()
    reference = table.create_brute_force(criterion, **options)
    tree, predicted = model.tree_, compute_predictions(model, X)
    if hasattr(model, "classes_"):  # the brute force omits the classes of weight zero
        labels = table.y[np.array(reference.weights) > 0].reshape(-1, model.n_outputs_).T
        classes = model.classes_ if model.n_outputs_ > 1 else [model.classes_]
        has_weight = np.concatenate(list(map(np.isin, classes, labels, strict=True)))
        assert not predicted[:, ~has_weight].any()
        predicted = predicted[:, has_weight]

    def get_rows(node_id):
        return tuple(row for row in model.rows(node_id, X).tolist() if reference.weights[row])

    actual_left_rows = {
        get_rows(i): get_rows(left) for i, left in enumerate(tree.children_left) if left >= 0
    }
    pairs = [(tree.root, reference.grow_tree(actual_left_rows))]
    for node, expected in pairs:
        assert get_rows(node.id) == expected.rows
        assert node.n_samples == len(expected.rows)
        assert node.is_leaf == (expected.split is None), f"node {node.id}: {expected.split}"
        impurity = float(
            reference.compute_cost(expected.rows) / reference.sum_weights(expected.rows)
        )
        assert tree.impurity[node.id] == pytest.approx(impurity, rel=1e-9, abs=0)
        if node.is_leaf:
            value = np.array(reference.compute_prediction(expected), dtype=float)
            scale = np.abs(table.y[list(expected.rows)]).max() if table.y.dtype == float else 1
            assert predicted[expected.rows[0]] == pytest.approx(value, rel=0, abs=1e-12 * scale)
            continue
        split = expected.split
        assert node.feature == split.feature
        assert split.categories is not None or node.threshold == split.threshold
        assert split.missing_left in (None, tree.missing_go_to_left[node.id])
        pairs += zip((node.left, node.right), expected.children, strict=True)


def assert_best_split_equals_brute_force(table, criterion, min_samples_leaf):
    options = {"criterion": criterion, "min_samples_leaf": min_samples_leaf}
    reference = table.create_brute_force(**options)
    best, cost = (
        reference.find_best_splits(Node(reference.rows)),
        reference.compute_cost(reference.rows),
    )
    split = treecore.best_split(table.to_frame(), table.y, sample_weight=table.w, **options)
    if split is None:
        assert not best or best[0].gain <= LOG_ROUNDING_ERROR * cost
        return
    assert best
    expected = best[0]
    if expected.categories is None:
        assert split.threshold == expected.threshold
    else:
        present = set(table.X[list(reference.rows), expected.feature].tolist())
        categories = {LETTERS.index(level) for level in split.levels} & present
        matches = [s for s in best if s.categories == categories and len(s.left) == split.n_left]
        assert matches, f"{split} is not among {best}"
        expected = next((s for s in matches if s.missing_left == split.missing_left), matches[0])
    assert (split.feature, split.n_left) == (expected.feature, len(expected.left))
    assert expected.missing_left in (None, split.missing_left)
    weight = reference.sum_weights(reference.rows)
    assert split.gain == pytest.approx(expected.gain / weight, rel=0, abs=1e-9 * cost / weight)


def check_unambiguous_seeds(count, check):
    """Run `check` on `count` seeds for which the rules give one answer."""
    for seed in range(10 * count):
        try:
            check(seed)
        except AmbiguousResultError:
            continue
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
        if (count := count - 1) == 0:
            return
    pytest.fail("too few seeds have an unambiguous result")


@pytest.mark.parametrize("categories", [False, True], ids=["numbers", "categories"])
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("criterion", COSTS)
def test_best_split(criterion, weights, categories):
    def check(seed):
        table = make_random_table(seed, criterion, weights, missing=seed % 2, categories=categories)
        assert_best_split_equals_brute_force(table, criterion, min_samples_leaf=1 + seed % 3 * 2)

    check_unambiguous_seeds(10, check)


@pytest.mark.parametrize("categories", [False, True], ids=["numbers", "categories"])
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("criterion", TREE_CRITERIA)
def test_whole_tree(criterion, weights, categories):
    def check(seed):
        table = make_random_table(seed, criterion, weights, missing=seed % 2, categories=categories)
        assert_equals_brute_force(table, criterion)

    check_unambiguous_seeds(4, check)


@pytest.mark.parametrize(
    "limit",
    [
        {"max_depth": 2},
        {"min_samples_split": 7},
        {"min_samples_leaf": 3},
        {"min_weight_fraction_leaf": 0.125},
        {"min_impurity_decrease": 0.0213},
        {"max_leaf_nodes": 4},
        {"max_leaf_nodes": 5, "max_depth": 3, "min_samples_leaf": 2},
    ],
    ids="+".join,
)
@pytest.mark.parametrize("criterion", TREE_CRITERIA)
def test_limits_on_growth(criterion, limit):
    def check(seed):
        weights = ["none", "counts", "real"][seed % 3]
        shape = {"rows": (12, 22), "missing": seed % 2, "categories": seed % 4 > 1}
        assert_equals_brute_force(
            make_random_table(seed, criterion, weights, **shape), criterion, **limit
        )

    check_unambiguous_seeds(4, check)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_subtrees_that_do_not_lower_the_error_are_removed(criterion):
    def check(seed):
        table = make_random_table(seed, criterion, "counts", rows=(15, 30), missing=seed % 2)
        assert_equals_brute_force(table, criterion, min_samples_leaf=3, ccp_risk="error")

    check_unambiguous_seeds(10, check)


@pytest.mark.parametrize("criterion", TREE_CRITERIA)
def test_several_outputs(criterion):
    def check(seed):
        weights = ["none", "real"][seed % 2]
        table = make_random_table(
            seed, criterion, weights, missing=seed % 3, categories=seed % 4 > 1
        )
        second = np.random.default_rng(seed).integers(1, 4, len(table.y))
        assert_equals_brute_force(replace(table, y=np.c_[table.y, second]), criterion, max_depth=3)

    check_unambiguous_seeds(6, check)


@pytest.mark.parametrize("criterion", TREE_CRITERIA)
def test_monotonic_constraints(criterion):
    def check(seed):
        rng = np.random.default_rng(seed)
        X = rng.integers(0, 9, (24, 3)) * 1.0
        X[rng.random(24) < 0.2, 2] = np.nan
        y = np.exp((X[:, 0] - X[:, 1]) / 6 + rng.normal(size=24))
        y = (y > np.median(y)) * 1 if criterion in CLASSIFICATION else y
        table = Table(X, y, rng.uniform(0.5, 2, 24))
        assert_equals_brute_force(table, criterion, monotonic_cst=[1, -1, 0], min_samples_leaf=2)

    check_unambiguous_seeds(6, check)


@pytest.mark.parametrize("max_depth", [1, 2])
@pytest.mark.parametrize("criterion", TREE_CRITERIA)
def test_a_split_of_no_gain_stays_only_if_its_subtree_gains(criterion, max_depth):
    xor = Table(np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([1, 2, 2, 1]))
    assert_equals_brute_force(xor, criterion, max_depth=max_depth)
    assert xor.fit(criterion, max_depth=max_depth).get_n_leaves() == [1, 4][max_depth - 1]


def test_poisson_ties_with_very_large_weights():
    table = make_random_table(6613, "poisson", "two_scales", rows=(4, 20))
    assert_equals_brute_force(table, "poisson", min_weight_fraction_leaf=0.125)


def test_entropy_depends_on_the_size_of_a_dominant_weight():
    X, y = np.c_[[1.0, 1, 0, 0, 0, 0, 2, 0, 1]], np.array([1, 2, 0, 0, 0, 0, 2, 0, 2])
    weights = np.array([0.1, 1, 1, 1, 1, 1, 1e20, 1, 1])
    assert_best_split_equals_brute_force(Table(X, y, weights), "entropy", min_samples_leaf=1)


@st.composite
def draw_extreme_table(draw, criterion):
    def column(values):
        return np.array(draw(st.lists(values, min_size=n, max_size=n)))

    n = draw(st.integers(2, 9))
    values = st.floats(allow_infinity=False) | st.sampled_from([0.0, -0.0, 1.0, 1 + 2**-52, np.nan])
    X = np.column_stack([column(values) for _ in range(draw(st.integers(1, 2)))])
    y = column(st.integers(0, 3))
    y[0] = 1
    if criterion not in CLASSIFICATION:
        offset = 0 if criterion == "poisson" else draw(st.sampled_from([0, -2, 1e8, -1e15]))
        y = (y + offset) * draw(st.sampled_from([1, 0.1, 1e-120, 1e120]))
    w = column(st.sampled_from([1, 1, 2, 0.1, 1e7, 1e20])) * draw(st.sampled_from([1, 1e-40, 1e30]))
    return Table(X, y, w * 1.0)


@pytest.mark.parametrize("criterion", COSTS)
@settings(max_examples=40)
@given(data=st.data())
def test_extreme_scales(criterion, data):
    table = data.draw(draw_extreme_table(criterion))
    try:
        assert_best_split_equals_brute_force(table, criterion, min_samples_leaf=1)
        if criterion in TREE_CRITERIA:
            assert_equals_brute_force(table, criterion)
    except AmbiguousResultError:
        reject()


@pytest.mark.parametrize("weights", ["none", "counts", "real"])
def test_a_stump_has_the_minimum_weighted_error(weights):
    for seed in range(20):
        table = make_random_table(seed, "zero_one", weights, missing=seed % 2, categories=seed % 3)
        reference = table.create_brute_force("zero_one")
        gain = max(
            (split.gain for split in reference.find_best_splits(Node(reference.rows))), default=0
        )
        is_misclassified = table.fit("zero_one").predict(table.to_frame()) != table.y
        assert (
            reference.sum_weights(np.flatnonzero(is_misclassified))
            == reference.compute_cost(reference.rows) - gain
        )


def list_splits(model):
    """Return everything that determines the path of a row."""
    nodes = [model.tree_.root]
    for node in nodes:
        nodes += [] if node.is_leaf else [node.left, node.right]
    sides = model.tree_.missing_go_to_left
    return [(n.id, n.feature, n.levels or n.threshold, sides[n.id]) for n in nodes if not n.is_leaf]


def make_mixed_tables(criterion, weights):
    for seed, rows in enumerate([(10, 30), (30, 100), (100, 400), (1500, 2000)] * 2):
        yield make_random_table(
            seed, criterion, weights, rows=rows, missing=seed % 3, categories=seed > 3
        )


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("criterion", COSTS)
def test_row_order_does_not_matter(criterion, weights):
    for table in make_mixed_tables(criterion, weights):
        shuffled = table.take(np.random.default_rng(0).permutation(len(table.y)))
        assert list_splits(shuffled.fit(criterion)) == list_splits(table.fit(criterion))


@pytest.mark.parametrize("weights", ["counts", "real"])
@pytest.mark.parametrize("criterion", COSTS)
def test_the_scale_of_the_weights_does_not_matter(criterion, weights):
    for table in make_mixed_tables(criterion, weights):
        expected = list_splits(table.fit(criterion))
        for scale in 0.1, 3, 1e-170, 1e200:
            assert list_splits(replace(table, w=table.w * scale).fit(criterion)) == expected, scale


@pytest.mark.parametrize("criterion", COSTS)
def test_an_integer_weight_repeats_the_row(criterion):
    for table in make_mixed_tables(criterion, "counts"):
        repeated = table.take(np.repeat(np.arange(len(table.y)), table.w.astype(int)))
        assert list_splits(replace(repeated, w=None).fit(criterion)) == list_splits(
            table.fit(criterion)
        )


@pytest.mark.parametrize("weights", ["none", "real"])
@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
def test_an_exact_scale_or_offset_of_the_target_does_not_matter(criterion, weights):
    for table in make_mixed_tables(criterion, weights):
        y = np.round(table.y * 16)
        expected = list_splits(replace(table, y=y).fit(criterion))
        for changed in y * 2.0**-400, y * 2.0**400, y * 3, -y, y + 1e8, y - 2.0**52:
            assert list_splits(replace(table, y=changed).fit(criterion)) == expected


@pytest.mark.parametrize("criterion", COSTS)
def test_the_thread_count_does_not_matter(criterion, count_threads):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(30_000, 6)), rng.integers(0, 9, (30_000, 2))]
    y = np.exp(X[:, 0] * X[:, 1] / 4 + X[:, 7] % 2 + rng.normal(size=len(X)) / 4)
    X[rng.random(X.shape) < 0.05] = np.nan
    table = Table(X, np.digitize(y, [1, 2]) if criterion in CLASSIFICATION else y, None, (7,))
    model = table.fit(criterion, min_samples_leaf=10, n_jobs=1)
    expected = list_splits(model), compute_predictions(model, table.to_frame())
    # With more threads than columns, only growth can start them all. A stump has no subtrees.
    for n_jobs in 2, 5 if criterion == "zero_one" else 9:
        model.set_params(n_jobs=n_jobs)
        # Subtree threads wait while a large node has its own.
        assert n_jobs <= count_threads(model.fit, table.to_frame(), table.y)[0] < 2 * n_jobs
        assert list_splits(model) == expected[0]
        assert np.array_equal(compute_predictions(model, table.to_frame()), expected[1])


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("criterion", TREE_CRITERIA)
def test_predictions_are_monotonic_whatever_the_other_columns_contain(criterion, splitter):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(600, 3)), rng.integers(0, 5, 600)]
    y = np.exp(np.sin(2 * X[:, 0]) + X[:, 0] / 2 - X[:, 1] * X[:, 2] + X[:, 3] % 2)
    X[:, 2:][rng.random((600, 2)) < 0.25] = np.nan
    table = Table(X, (y > 1.5) * 1 if criterion in CLASSIFICATION else y, None, (3,))
    grown = table.fit(criterion, monotonic_cst=[1, -1, 0, 0], splitter=splitter, random_state=0)
    alphas = grown.pruning_path().ccp_alphas
    assert len(alphas) > 2
    for model in grown, grown.prune(alphas[len(alphas) // 2]):
        for feature, direction in (0, 1), (1, -1):
            grid = np.repeat(X[:100], 60, axis=0)
            grid[:, feature] = np.tile(np.linspace(-3, 3, 60), 100)
            curves = compute_predictions(model, replace(table, X=grid).to_frame())[:, -1].reshape(
                100, 60
            )
            assert (direction * np.diff(curves) >= 0).all()


def compute_subset_gain_ratio(seed, criterion, n_categories, n_classes, min_samples_leaf):
    rng = np.random.default_rng(seed)
    codes = np.r_[:n_categories, rng.choice(n_categories, 400, p=rng.dirichlet([2] * n_categories))]
    class_probabilities = rng.dirichlet([rng.choice([0.3, 3])] * n_classes, n_categories)
    y = 1 + (rng.random((len(codes), 1)) > class_probabilities[codes].cumsum(1)).sum(1)
    w = rng.uniform(0.5, 2, len(y))
    subsets = np.array(list(itertools.product([1], *[[0, 1]] * (n_categories - 1)))[:-1])
    n_left = subsets @ np.bincount(codes)
    subsets = subsets[np.minimum(n_left, len(y) - n_left) >= min_samples_leaf]
    split = treecore.best_split(
        Table(codes[:, None], y, w, (0,)).to_frame(),
        y,
        sample_weight=w,
        criterion=criterion,
        min_samples_leaf=min_samples_leaf,
    )
    actual = np.array([[level in split.levels for level in LETTERS[:n_categories]]]) * 1
    assert min_samples_leaf <= actual[0, codes].sum() <= len(y) - min_samples_leaf
    max_gain = compute_subset_gains(criterion, codes, y, w, subsets).max()
    # Under absolute error and 0-1 loss even the best subset may gain only rounding noise.
    return (
        compute_subset_gains(criterion, codes, y, w, actual)[0] / max_gain if max_gain > 1e-9 else 1
    )


SUBSET_CASES = pytest.mark.parametrize(
    ("n_classes", "min_samples_leaf"), [(2, 1), (2, 190), (3, 1), (8, 1), (5, 170)]
)


@SUBSET_CASES
@pytest.mark.parametrize("criterion", COSTS)
def test_subsets_of_up_to_12_categories_are_exact(criterion, n_classes, min_samples_leaf):
    for seed, n_categories in enumerate([8, 10, 12, 12]):
        gain_ratio = compute_subset_gain_ratio(
            seed, criterion, n_categories, n_classes, min_samples_leaf
        )
        assert gain_ratio == pytest.approx(1)


@SUBSET_CASES
@pytest.mark.parametrize("criterion", COSTS)
def test_subsets_of_more_categories_reach_95_percent(criterion, n_classes, min_samples_leaf):
    for seed, n_categories in enumerate([13, 14, 15, 16]):
        gain_ratio = compute_subset_gain_ratio(
            seed, criterion, n_categories, n_classes, min_samples_leaf
        )
        assert gain_ratio >= 0.95
