"""Validate SciPy sparse arrays and matrices, and convert them to the CSR that kernels read."""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from treecore._common.arrays import Floats, Ints

MAX_ENTRIES = 2_000_000_000  # so that int32 also numbers a zero and a NaN for each column


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """An encoded matrix as CSR arrays, with increasing columns in each row and no stored zeros."""

    data: Floats
    indices: Ints
    indptr: Ints
    shape: tuple[int, int]

    def __reduce__(self) -> tuple[Any, ...]:
        return create_sparse_matrix, (self.data, self.indices, self.indptr, self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def size(self) -> int:
        """The number of stored entries."""
        return len(self.data)

    def __getitem__(self, rows: slice | NDArray[Any]) -> SparseMatrix:
        """Select rows by an array of indices, or by a slice with a step of 1."""
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            indptr = self.indptr[start : max(start, stop) + 1]
            entries, indptr = slice(indptr[0], indptr[-1]), indptr - indptr[0]
            data, indices = self.data[entries], self.indices[entries]
        else:
            selected = self.to_scipy()[rows]
            data, indices, indptr = selected.data, selected.indices, selected.indptr
        return create_sparse_matrix(data, indices, indptr, (len(indptr) - 1, self.shape[1]))

    def to_scipy(self) -> Any:
        """Return a ``csr_array`` that shares the arrays."""
        from scipy.sparse import csr_array

        return csr_array((self.data, self.indices, self.indptr), self.shape)


type EncodedMatrix = NDArray[Any] | SparseMatrix


def create_sparse_matrix(data: Any, indices: Any, indptr: Any, shape: Any) -> SparseMatrix:
    """Wrap canonical CSR arrays, copying those that kernels cannot read as they are."""
    if len(data) > MAX_ENTRIES:
        raise ValueError(
            f"X has {len(data):,} stored entries; the limit is {MAX_ENTRIES:,}. Use a subset of it."
        )
    return SparseMatrix(
        np.require(data, np.float64, ["C", "A"]),
        np.require(indices, np.int32, ["C", "A"]),
        np.require(indptr, np.int32, ["C", "A"]),
        shape,
    )


def densify_matrix(matrix: EncodedMatrix) -> NDArray[Any]:
    """Return an encoded matrix as an array."""
    return matrix.to_scipy().toarray() if isinstance(matrix, SparseMatrix) else matrix


def stack_matrices(first: EncodedMatrix, second: EncodedMatrix) -> EncodedMatrix:
    """Return the rows of both, in the form of `first`."""
    if not isinstance(first, SparseMatrix):
        return np.concatenate([first, densify_matrix(second)])
    from scipy.sparse import csr_array, vstack

    rows = second.to_scipy() if isinstance(second, SparseMatrix) else csr_array(second)
    stacked = vstack([first.to_scipy(), rows], "csr")
    return create_sparse_matrix(stacked.data, stacked.indices, stacked.indptr, stacked.shape)


def is_sparse(data: Any) -> bool:
    """Whether `data` is a SciPy sparse array or matrix. SciPy is not imported."""
    return bool((sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(data))


def convert_to_csr(X: Any) -> Any:
    """Return a 2-D ``csr_array`` in canonical format, which may share the arrays of `X`.

    SciPy's conversions trust the index arrays and cached flags, so those are checked first.
    """
    if X.dtype.kind not in "fiub":
        kind = "Complex data not supported: " if X.dtype.kind == "c" else ""
        raise ValueError(f"{kind}X is sparse with dtype {X.dtype}; it must contain real numbers.")
    try:
        matrix = _rebuild_checked(X)
        if matrix.format != "csr":
            matrix = _rebuild_checked(matrix.tocsr())
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        raise ValueError(f"X is not a valid sparse matrix in {X.format} format: {error}") from None
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix if matrix.ndim == 2 else matrix.reshape(1, -1).tocsr()


def _rebuild_checked(X: Any) -> Any:
    """Return a new array over the same data, whose indices are all in range."""
    from scipy import sparse

    if X.format == "dok":
        X = X.tocoo()
    if X.format == "lil":
        if len(X.rows) != X.shape[0] or list(map(len, X.rows)) != list(map(len, X.data)):
            raise ValueError("rows and data have different lengths")
        return X
    if X.format == "dia":
        return sparse.dia_array((X.data, X.offsets), X.shape)
    index_arrays = X.coords if X.format == "coo" else (X.indices, X.indptr)
    if any(np.asarray(array).dtype.kind not in "iu" for array in index_arrays):
        raise ValueError("the index arrays must contain integers")
    if X.format == "coo":
        return sparse.coo_array((X.data, X.coords), X.shape)
    matrix = getattr(sparse, f"{X.format}_array")((X.data, X.indices, X.indptr), X.shape)
    if (matrix.indptr[1:] < matrix.indptr[:-1]).any():  # SciPy skips this if the last is 0
        raise ValueError("indptr must be a non-decreasing sequence")
    matrix.check_format(full_check=True)
    return matrix
