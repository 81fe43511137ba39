"""The leaves that rows reach when one column at a time is permuted.

Only a column on a row's own path can move the row, and only from the first node at which the new
value takes the other side. Traversing from there makes the cost independent of the column count.
"""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from treecore._common.matrix cimport (
    AnyMatrix,
    Matrix,
    get_any_value,
    get_value_address,
    view_any_matrix,
)
from treecore._common.simd cimport prefetch
from treecore._tree.packed_nodes cimport FEATURE_MASK, PackedNode
from treecore._tree.traversal cimport get_next_node

import numpy as np

cdef enum:
    BATCH_SIZE = 64
    STEPS_PER_PASS = 4
    MAX_PREFETCHED_COLUMNS = 32  # a path reads few of any more

# A row on its way to a leaf, with another value in one column.
cdef struct Cursor:
    const PackedNode* node
    Py_ssize_t row
    Py_ssize_t column
    double value
    Py_ssize_t* leaf  # the output


cdef inline int _advance_cursors(
    Cursor* cursors, int count, const PackedNode* root, const AnyMatrix* X
) noexcept nogil:
    """Move all cursors a few levels down, so that their cache misses overlap.

    Return the number that are not at a leaf, which are moved to the front.
    """
    cdef int i, _, kept = 0
    cdef Py_ssize_t tested
    cdef double value
    cdef uint64_t bits = 0, other_bits = 0
    cdef Cursor* cursor
    for _ in range(STEPS_PER_PASS):
        for i in range(count):
            cursor = &cursors[i]
            tested = cursor.node.feature & FEATURE_MASK
            value = get_any_value(X, cursor.row, tested)
            memcpy(&bits, &value, 8)  # a mask, because a branch on the column is unpredictable
            memcpy(&other_bits, &cursor.value, 8)
            bits ^= (bits ^ other_bits) & -<uint64_t>(tested == cursor.column)
            memcpy(&value, &bits, 8)
            cursor.node = get_next_node(cursor.node, value)
            prefetch(cursor.node)
    for i in range(count):
        cursors[i].leaf[0] = cursors[i].node - root
        cursors[kept] = cursors[i]
        kept += cursors[i].node.skip >= 0
    return kept


cdef inline void _prefetch_values(
    const Matrix* X, const Py_ssize_t* rows, Py_ssize_t n_rows, const Py_ssize_t* shifts,
    Py_ssize_t i,
) noexcept nogil:
    """Each permuted value of `rows[i]` is in another row of X, and so in another cache line."""
    cdef Py_ssize_t column, source
    for column in range(X.n_columns if X.n_columns <= MAX_PREFETCHED_COLUMNS else 0):
        source = i + shifts[column]
        prefetch(get_value_address(X, rows[source - n_rows * (source >= n_rows)], column))
        prefetch(get_value_address(X, rows[i], column))


def find_permuted_leaves(
    const uint64_t[::1] routes,
    X,
    const Py_ssize_t[::1] rows,
    const Py_ssize_t[::1] order,
    const Py_ssize_t[::1] shifts,
    Py_ssize_t first,
    Py_ssize_t max_moves,
):
    """List the moves of `rows[order[first:]]`, up to the end of a row after about `max_moves`.

    In column j, `rows[i]` takes the value of `rows[(i + shifts[j]) % len(rows)]`; a shift is below
    `len(rows)`. Returns the index to resume from, and for each move i, j and the new leaf.
    """
    cdef AnyMatrix matrix = view_any_matrix(X)
    buffer = np.empty((3, max_moves + matrix.dense.n_columns), np.intp)
    cdef Py_ssize_t[:, ::1] moves = buffer
    cdef Py_ssize_t[::1] last_moved = np.full(matrix.dense.n_columns, -1, np.intp)
    cdef const PackedNode* root = <const PackedNode*>&routes[0]
    cdef const PackedNode* node
    cdef const PackedNode* other
    cdef Py_ssize_t column, source, i, position = first, count = 0, n_rows = rows.shape[0]
    cdef double value
    cdef Cursor[BATCH_SIZE] cursors
    cdef int n_cursors = 0
    with nogil:
        while position < n_rows and count < max_moves:
            i = order[min(position + 4, n_rows - 1)]
            if matrix.sparse.row_starts == NULL:
                _prefetch_values(&matrix.dense, &rows[0], n_rows, &shifts[0], i)
            node, i = root, order[position]
            while node.skip >= 0:
                column = node.feature & FEATURE_MASK
                source = i + shifts[column]
                value = get_any_value(&matrix, rows[source - n_rows * (source >= n_rows)], column)
                other = get_next_node(node, value)
                node = get_next_node(node, get_any_value(&matrix, rows[i], column))
                if other != node and last_moved[column] != i:
                    last_moved[column] = i
                    moves[0, count], moves[1, count] = i, column
                    cursors[n_cursors] = Cursor(other, rows[i], column, value, &moves[2, count])
                    count, n_cursors = count + 1, n_cursors + 1
                    while n_cursors == BATCH_SIZE:
                        n_cursors = _advance_cursors(cursors, n_cursors, root, &matrix)
            position += 1
        while n_cursors:
            n_cursors = _advance_cursors(cursors, n_cursors, root, &matrix)
    return position, buffer[:, :count]
