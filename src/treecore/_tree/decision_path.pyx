"""The nodes between the root and a leaf."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

import numpy as np

cdef enum:
    MIN_COPIED_PATH_LENGTH = 24  # copying an earlier row's path is then faster than traversal

ctypedef fused Index:
    int32_t
    int64_t


def trace_paths(trees, const Py_ssize_t[:, :] leaves):
    """Return the nodes on each row's paths, and each row's offset: CSR's `indices` and `indptr`.

    Row i reaches `leaves[i, t]` in validated tree t. Node ids are numbered across the trees.
    """
    cdef Py_ssize_t t, row, n_rows = leaves.shape[0], n_nodes = 0
    starts = np.zeros(n_rows + 1, np.int64)
    cdef int64_t[::1] ends = starts
    cdef const int32_t[::1] depths
    for t, tree in enumerate(trees):
        depths = tree.depths
        n_nodes += depths.shape[0]
        with nogil:
            for row in range(n_rows):
                ends[row + 1] += depths[leaves[row, t]] + 1
    for row in range(n_rows):
        ends[row + 1] += ends[row]
    # SciPy would copy 64-bit indices that fit in 32.
    dtype = np.int32 if max(ends[n_rows], n_nodes) < 2**31 else np.int64
    starts, path_nodes = starts.astype(dtype), np.empty(ends[n_rows], dtype)
    if dtype is np.int32:
        _write_paths[int32_t](trees, leaves, n_nodes, &ends[0] + 1, path_nodes)
    else:
        _write_paths[int64_t](trees, leaves, n_nodes, &ends[0] + 1, path_nodes)
    return path_nodes, starts


cdef int _write_paths(
    trees, const Py_ssize_t[:, :] leaves, Py_ssize_t first_id, int64_t* ends, Index[::1] path_nodes
) except -1:
    """Fill each row backwards from its end: going up takes one load a step, and no test."""
    cdef const int32_t[::1] depths, parents
    cdef int64_t[::1] path_ends  # per leaf, where a long path to it ends; or 0
    cdef Py_ssize_t t, row, node, index, start, length
    for t in reversed(range(len(trees))):
        depths, parents = trees[t].depths, trees[t].parents
        first_id -= depths.shape[0]
        has_long_paths = trees[t].max_depth >= MIN_COPIED_PATH_LENGTH - 1
        path_ends = np.zeros(depths.shape[0] * has_long_paths, np.int64)
        with nogil:
            for row in range(leaves.shape[0]):
                node = leaves[row, t]
                length = depths[node] + 1
                ends[row] = start = ends[row] - length
                if length >= MIN_COPIED_PATH_LENGTH:
                    index, path_ends[node] = path_ends[node], start + length
                    if index:
                        memcpy(
                            &path_nodes[start], &path_nodes[index - length], length * sizeof(Index)
                        )
                        continue
                for index in range(start + length - 1, start - 1, -1):
                    path_nodes[index] = first_id + node
                    node = parents[node]
    return 0
