"""Every form of sparse matrix is read as its dense equivalent, and corrupt ones are rejected."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from treecore import RegressionTree
from treecore._data import infer_and_encode_table
from treecore._data.sparse import densify_matrix

GRID = np.array([[0, 2, 0, 1], [0, 0, 0, 0], [3, 0, 0, 7], [0, 5, 0, 1]])
Y = np.arange(4.0)


def assert_encodes_as(X, expected):
    before = pickle.dumps(X)
    _, matrix = infer_and_encode_table(X)
    assert_array_equal(densify_matrix(matrix), expected)
    assert matrix.size == np.count_nonzero(expected)
    assert pickle.dumps(X) == before


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"])
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32, float, np.longdouble])
def test_formats_and_dtypes(kind, layout, dtype):
    dense = GRID.astype(dtype)
    assert_encodes_as(getattr(scipy.sparse, f"{layout}_{kind}")(dense), dense)


@pytest.mark.parametrize("create", [scipy.sparse.csr_array, scipy.sparse.csc_matrix])
@pytest.mark.parametrize("index_dtype", [np.int32, np.int64])
def test_unsorted_duplicate_zero_and_missing_entries(create, index_dtype):
    rng = np.random.default_rng(0)
    data = rng.choice([0, -0.0, -2, -1, 1, 2, np.nan], 60)
    X = create((data, rng.integers(10, size=60), np.arange(0, 61, 6)), (10, 10))
    X.indices, X.indptr = X.indices.astype(index_dtype), X.indptr.astype(index_dtype)
    expected = X.toarray()
    X.has_canonical_format = True  # stale
    for array in X.data, X.indices, X.indptr:
        array.flags.writeable = False
    assert_encodes_as(X, expected)


def test_a_matrix_without_entries_gives_a_constant():
    X = scipy.sparse.csr_array((4, 3))
    assert_array_equal(RegressionTree(min_samples_leaf=1).fit(X, Y).predict(X), np.full(4, 1.5))


@pytest.mark.parametrize("layout", ["csr", "csc", "bsr"])
@pytest.mark.parametrize(
    ("attribute", "values"),
    [
        ("indices", [1, 3, 0, 3, 1, 4]),
        ("indices", [1, 3, 0, 3, 1, -1]),
        ("indices", [1, 3, 0, 3, 1, 2**32 + 3]),
        ("indices", [1, 3, 0, 3, 1, 2.5]),
        ("indices", [1, 3]),
        ("indptr", [0, 2, 2, 4, 10**6]),
        ("indptr", [0, 10**6, 2, 4, 6]),
        ("indptr", [0, 10**6, 0, 0, 0]),
        ("indptr", [-5, 2, 2, 4, 6]),
        ("indptr", [0, 6]),
        ("data", [1.0]),
    ],
)
def test_corrupt_compressed_arrays_are_rejected(layout, attribute, values):
    X = scipy.sparse.csr_array(GRID).asformat(layout)
    setattr(X, attribute, np.array(values))
    with pytest.raises(ValueError, match=f"not a valid sparse matrix in {layout} format"):
        RegressionTree().fit(X, Y)
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        RegressionTree().fit(GRID, Y).predict(X)


def test_corrupt_coordinates_and_lists_are_rejected():
    coordinates = scipy.sparse.coo_array(GRID)
    coordinates.coords[0][0] = 10**6
    long_list, bad_index = scipy.sparse.lil_array(GRID), scipy.sparse.lil_array(GRID)
    long_list.data[0].extend([1] * 1000)
    bad_index.rows[0][0] = 10**6
    for X in coordinates, long_list, bad_index:
        with pytest.raises(ValueError, match="not a valid sparse matrix"):
            RegressionTree().fit(X, Y)


@pytest.mark.parametrize(
    ("dense", "message"),
    [
        (np.where(GRID == 5, -np.inf, GRID), "'x1' contains infinity"),
        (GRID * 1j, "Complex data not supported"),
        (np.where(GRID, GRID + 2**60, 0), "'x1' contains .* which float64 cannot distinguish"),
        (GRID[0], "one-dimensional"),
        (GRID[:0], "no rows"),
        (GRID[:, :0], "no columns"),
    ],
)
def test_invalid_values_and_shapes_are_rejected(dense, message):
    with pytest.raises(ValueError, match=message):
        RegressionTree().fit(scipy.sparse.csr_array(dense), Y)


def test_prediction_rejects_infinity_and_a_wrong_width():
    tree = RegressionTree().fit(GRID, Y)
    with pytest.raises(ValueError, match="'x1' contains infinity"):
        tree.predict(scipy.sparse.csr_array(np.where(GRID == 5, np.inf, GRID)))
    with pytest.raises(ValueError, match="X has 3 features"):
        tree.predict(scipy.sparse.csr_array(GRID[:, :3]))


def test_categorical_features_and_sparse_targets_are_rejected():
    X = scipy.sparse.csr_array(GRID)
    with pytest.raises(ValueError, match="categorical_features"):
        RegressionTree(categorical_features=[1]).fit(X, Y)
    with pytest.raises(TypeError, match="y is a sparse matrix"):
        RegressionTree().fit(X, X)
