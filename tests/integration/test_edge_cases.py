"""Numbers, weights and tables that are edge cases for tree libraries, through fit and predict."""

import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import treecore

pytestmark = pytest.mark.filterwarnings("error")


def as_column(x):
    return np.reshape(x, (-1, 1))


def fit_tree(X, y, w=None, **options):
    X = X if hasattr(X, "columns") or np.ndim(X) == 2 else as_column(X)
    return treecore.RegressionTree(min_samples_leaf=1, **options).fit(X, y, sample_weight=w)


def test_values_that_float32_would_merge():
    assert fit_tree([20260303, 20260304, 20260305], [0, 1, 2]).get_n_leaves() == 3


@pytest.mark.parametrize(
    ("x", "y", "threshold"),
    [
        (np.arange(6) * 1e-9, [0, 0, 0, 1, 1, 1], 2.5e-9),
        (np.arange(6), np.repeat([1e-9, 3e-9], 3), 2.5),
        (np.arange(6), np.repeat([1e-300, 3e-300], 3), 2.5),
        (np.arange(6), np.repeat([-1e150, 3e150], 3), 2.5),
        *[(np.arange(20), base + (np.arange(20) >= 13), 12.5) for base in (1e8, -1e12, 2.0**52)],
    ],
)
def test_no_scale_is_too_small_or_large(x, y, threshold):
    model = fit_tree(x, y)
    assert model.get_n_leaves() == 2
    assert model.tree_.threshold[0] == pytest.approx(threshold, rel=1e-15, abs=0)
    assert np.array_equal(model.predict(as_column(x)), y)


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
@pytest.mark.parametrize("w", [None, np.linspace(0.1, 0.7, 7)])
def test_a_constant_target(criterion, w):
    model = fit_tree(np.arange(7), np.full(7, 9.99), w, criterion=criterion)
    assert (model.get_n_leaves(), model.tree_.impurity[0]) == (1, 0)
    assert model.predict_one([3]) == 9.99


@pytest.mark.parametrize(
    "x",
    [
        1 + np.array([1, 2]) * 2.0**-52,
        [1e308, 1.7e308],
        [-1.7e308, 1.7e308],
        [0, 5e-324],
        [-5e-324, -0.0],
        np.array([1, 1 + 2**-23], dtype=np.float32),
        np.array([1 + 2**-23, 1 + 2**-22], dtype=np.float32),
    ],
)
def test_a_threshold_lies_between_its_neighbours(x):
    model = fit_tree(x, [0, 1])
    assert float(x[0]) <= model.tree_.threshold[0] < float(x[1])
    assert model.predict(as_column(x)).tolist() == [model.predict_one([v]) for v in x] == [0, 1]


def test_the_two_zeros_are_one_value():
    assert fit_tree([-0.0, 0.0] * 50, [0, 1] * 50).get_n_leaves() == 1


def test_a_tie_goes_to_the_lowest_threshold_in_any_row_order():
    y = np.array([0.1, 0.7, 0.7, 0.1])
    for order in map(list, itertools.permutations(range(4))):
        assert fit_tree(order, y[order], max_depth=1).tree_.threshold[0] == 0.5


def test_the_first_of_two_equal_columns_is_used():
    x, y = np.random.default_rng(0).normal(size=(2, 500))
    assert fit_tree(np.c_[x, x], y).feature_importances_.tolist() == [1, 0]


@pytest.mark.parametrize("kind", ["RegressionTree", "ClassificationTree"])
def test_a_tree_of_depth_1199(kind):
    X, y = as_column(np.arange(1200)), np.arange(1200) % 2
    model = pickle.loads(pickle.dumps(getattr(treecore, kind)(min_samples_leaf=1).fit(X, y)))
    assert (model.get_depth(), model.get_n_leaves()) == (1199, 1200)
    assert np.array_equal(model.predict(X), y)
    assert (model.predict_one([1199]), model.score(X, y)) == (1, 1)
    assert len(set(model.apply(X))) == 1200
    assert model.feature_importances_.tolist() == [1]


def test_integers_that_float64_would_merge():
    with pytest.raises(ValueError, match="serial"):
        fit_tree(pd.DataFrame({"serial": [2**53, 2**53 + 1]}), [0, 1])


def test_a_row_of_weight_zero_is_dropped():
    assert fit_tree([0, 1, 10], [0, 5, 1], [1, 0, 1]).tree_.threshold[0] == 5


@pytest.mark.parametrize("weight", [1e-170, 5e-324, 1e300])
def test_equal_weights_give_the_unweighted_tree(weight):
    x, y = np.random.default_rng(0).normal(size=(2, 100))
    unweighted, weighted = (
        fit_tree(x, y, max_depth=4),
        fit_tree(x, y, np.full(100, weight), max_depth=4),
    )
    np.testing.assert_array_equal(weighted.tree_.threshold, unweighted.tree_.threshold)
    np.testing.assert_allclose(
        weighted.predict(as_column(x)), unweighted.predict(as_column(x)), rtol=1e-12
    )


@pytest.mark.parametrize("w", [[1, -1], [1, np.nan], [1, np.inf], [0, 0], [1]])
def test_invalid_weights_leave_the_model_unchanged(w):
    model = fit_tree([0, 1], [3, 4])
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit([[0], [1]], [5, 6], sample_weight=w)
    assert model.predict([[0], [1]]).tolist() == [3, 4]


@pytest.mark.parametrize(("weight", "expected"), [(50, 8), (3, 0), (1, 0)])
def test_unseen_missing_values_follow_the_heavier_child(weight, expected):
    model = fit_tree([1, 2, 3, 4], [0, 0, 0, 8], [1, 1, 1, weight])
    assert model.predict([[np.nan]])[0] == model.predict_one([None]) == expected


def test_missing_values_alone_against_the_rest():
    model = fit_tree(pd.DataFrame({"x": [7, 7, np.nan, np.nan]}), [0, 0, 1, 1])
    assert model.get_n_leaves() == 2
    assert model.predict(pd.DataFrame({"x": [1e308, np.nan]})).tolist() == [0, 1]
    assert "x is missing" in model.to_text()


def test_categories_split_by_subsets():
    model = fit_tree(pd.DataFrame({"x": np.repeat(["p", "q", "r"], 4)}), np.repeat([0, 9, 0], 4))
    assert model.get_n_leaves() == 2
    assert set(model.tree_.root.levels) == {"p", "r"}


@pytest.fixture
def species_model():
    species = np.repeat(np.array(["Adelie", "Chinstrap", "Gentoo", None]), 4)
    return fit_tree(pd.DataFrame({"species": species}), np.repeat([1, 2, 3, 4], 4))


def test_an_all_missing_text_column_that_arrives_as_float(species_model):
    assert species_model.predict(pd.DataFrame({"species": [np.nan] * 2})).tolist() == [4, 4]


@pytest.mark.parametrize(
    "make_frame",
    [
        lambda x: pd.DataFrame({"species": pd.Categorical(x, ["Gentoo", "Emperor", "Adelie"])}),
        lambda x: pl.DataFrame({"species": x}),
        lambda x: pl.DataFrame({"species": pl.Series(x, dtype=pl.Enum(["Gentoo", "Adelie"]))}),
        lambda x: pa.table({"species": pa.array(x).dictionary_encode()}),
    ],
    ids=["other codes", "polars", "polars enum", "arrow dictionary"],
)
def test_categories_match_by_label(species_model, make_frame):
    assert species_model.predict(make_frame(["Gentoo", None, "Adelie"])).tolist() == [3, 4, 1]


def test_plain_text_ignores_case_and_surrounding_space(species_model):
    assert species_model.predict(pd.DataFrame({"species": ["gentoo "]}))[0] == 3
    assert species_model.predict_one({"species": " GENTOO"}) == 3


def test_an_unseen_category_warns_once_and_follows_the_missing_values(species_model):
    with pytest.warns(UserWarning, match=r"species.*Emperor|Emperor.*species") as caught:
        predicted = species_model.predict(pd.DataFrame({"species": ["Emperor"] * 3}))
    assert (len(caught), predicted.tolist()) == (1, [4, 4, 4])


@pytest.mark.parametrize(
    ("values", "example"),
    [
        ([f"{i % 9},5" for i in range(40)], r"\d,5"),
        ([f"{1 + i % 9},200" for i in range(40)], r"\d,200"),
        ([f"3/{1 + i % 9}/2026" for i in range(40)], r"3/\d/2026"),
    ],
    ids=["decimal comma", "thousands", "dates"],
)
def test_text_that_is_no_category_is_rejected_unless_declared(values, example):
    X, y = pd.DataFrame({"reading": values}), np.arange(40) % 2
    with pytest.raises(ValueError, match=f"(?s)(?=.*reading)(?=.*{example})"):
        fit_tree(X, y)
    assert fit_tree(X, y, categorical_features=["reading"]).tree_.root.levels


def test_declared_categories_that_arrive_as_integers():
    X = pd.DataFrame({"cylinders": ["3", "4", "rotary"]})
    model = fit_tree(X, [1, 2, 3], categorical_features=["cylinders"])
    assert model.predict(pd.DataFrame({"cylinders": [4, 3]})).tolist() == [2, 1]


def test_dates_are_ordered_and_print_as_dates():
    days = pd.to_datetime(["2026-03-01", "2026-03-03", "2026-03-05", "2026-03-07"])
    model = fit_tree(pd.DataFrame({"day": days}), [0, 0, 1, 1])
    assert "day <= 2026-03-04" in model.to_text()
    new = pd.DataFrame({"day": pd.to_datetime(["1999-01-01", "2030-01-01"])})
    assert model.predict(new).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        (pd.DataFrame([[0, 1], [1, 0]], columns=["duplicate", "duplicate"]), [0, 1], "duplicate"),
        (np.empty((0, 1)), [], "no rows|0 sample"),
        (pd.DataFrame({"speed": [0, np.inf]}), [0, 1], "(?i)speed.*inf|inf.*speed"),
        ([0, 1], [0, np.nan], r"\by\b.*(missing|NaN)"),
        ([0, 1], [0, np.inf], r"\by\b.*inf"),
        ([0, 1, 2], [0, 1], "3.*2|2.*3"),
    ],
)
def test_an_invalid_table_error_names_the_cause(X, y, cause):
    with pytest.raises(ValueError, match=cause):
        fit_tree(X, y)


def make_read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "convert",
    [
        make_read_only,
        np.asfortranarray,
        lambda X: np.repeat(np.repeat(X, 2, axis=0), 3, axis=-1)[::2, ::3],
        lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
        *[lambda X, t=t: X.astype(t) for t in ("i8", "u1", "?", "f2", "f4", ">f8", ">i4", "O")],
    ],
)
def test_any_array_layout_gives_the_same_tree(convert):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 2, (200, 5)) * 1.0, rng.normal(size=200)
    expected, converted = fit_tree(X, y), convert(X)
    model = fit_tree(converted, y)
    assert np.array_equal(model.tree_.feature, expected.tree_.feature)
    assert np.array_equal(model.predict(converted), expected.predict(X))
    assert np.array_equal(converted, X)


@pytest.mark.parametrize("limit", ["max_depth", "max_leaf_nodes"])
def test_a_huge_limit_is_no_limit(limit):
    assert fit_tree(np.arange(9), np.arange(9), **{limit: 2**63}).get_n_leaves() == 9
