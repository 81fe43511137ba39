"""Shapley values of a sum of trees. The included files describe the games and the methods."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, uint16_t, uint64_t
from libc.string cimport memset

from treecore._common.matrix cimport Matrix, get_value, view_matrix
from treecore._shap.traversal cimport (
    ModelSize, Partner, PathEntry, TraversalState, Vector, allocate_doubles, allocate_zeros,
    create_traversal,
)
from treecore._tree.packed_nodes cimport (
    FEATURE_MASK, MISSING_RIGHT, PackedNode, goes_right_unordered
)
from treecore._tree.traversal cimport get_next_node

import numpy as np

from treecore._common.threads import check_cancellation

include "trees.pxi"
include "path_dependent.pxi"
include "coalitions.pxi"
include "interventional.pxi"

cdef enum:
    MIN_LARGE_BLOCK_ROWS = 13  # for fewer rows, small blocks are faster
    MAX_WORKSPACE_SIZE = 1 << 24  # doubles; a tree that needs more is processed with fewer rows
    MAX_SET_SIZE = 1 << 16  # the range of a RowIndex

BLOCK_ROWS = LARGE_BLOCK


cdef class Explainer:
    """Explains the summed `outputs` of validated trees; `outputs[t]` has one row per node.

    Tree t adds to the `n_outputs` outputs from `first_outputs[t]` on. `quadrature(n)` gives n
    points in (0, 1), then their weights, in one array.
    """

    cdef WeightedTree* trees
    cdef readonly Py_ssize_t n_trees, n_nodes
    cdef readonly ModelSize size
    cdef list arrays

    def __cinit__(self, trees, list outputs, first_outputs, Py_ssize_t n_outputs, quadrature):
        cdef const uint64_t[::1] nodes
        cdef const int32_t[::1] depths
        cdef const double[::1] weights, points
        cdef const double[:, :] values
        cdef WeightedTree* tree
        cdef ModelSize* size = &self.size
        cdef Py_ssize_t n_terms, n_path_features
        size.n_features, size.n_outputs = trees[0].n_features, n_outputs
        size.n_tree_outputs = outputs[0].shape[1]
        size.max_path_length = 1 + max([source.max_depth for source in trees])
        self.n_trees, self.arrays = len(trees), [trees, outputs]
        self.trees = <WeightedTree*>PyMem_Calloc(self.n_trees, sizeof(WeightedTree))
        if self.trees == NULL:
            raise MemoryError
        cdef int32_t[::1] counts = np.zeros(size.n_features + size.max_path_length, np.int32)
        for t, source in enumerate(trees):
            nodes, depths, weights = source.routes, source.depths, source.weighted_n_node_samples
            values = outputs[t]
            tree = self.trees + <Py_ssize_t>t
            tree.nodes, tree.depths = <const PackedNode*>&nodes[0], &depths[0]
            tree.weights, tree.n_nodes = &weights[0], weights.shape[0]
            tree.outputs, tree.output_stride = &values[0, 0], values.strides[0] // sizeof(double)
            tree.first_output = first_outputs[t]
            if source.linear is not None:
                _view_equations(source.linear, &tree.equations)
            n_terms = _count_max_terms(tree)
            n_path_features = _count_max_path_features(tree, &counts[0], &counts[size.n_features])
            tree.n_points = (n_path_features + (n_terms > 0) + 1) // 2
            self.arrays.append(quadrature(tree.n_points))
            points = self.arrays[len(self.arrays) - 1]
            tree.points = &points[0]
            self.n_nodes += tree.n_nodes
            size.max_points = max(size.max_points, tree.n_points)
            size.max_terms = max(size.max_terms, n_terms)
            size.max_path_features = max(size.max_path_features, n_path_features)

    def __dealloc__(self):
        PyMem_Free(self.trees)

    cdef Matrix _view_rows(self, X, double[:, :, :] out) except *:
        if (X.shape[0], X.shape[1], self.size.n_features, self.size.n_outputs) != (
            out.shape[0], out.shape[1], out.shape[1], out.shape[2]
        ):
            raise ValueError(f"X has shape {X.shape}, inconsistent with the trees or with out.")
        return view_matrix(X)

    def explain(
        self, X, double divisor, double[:, :, :] out, double[:, :, :, :] interactions=None
    ):
        """Write the path-dependent values, over `divisor`, into `out`: rows x features x outputs.

        `interactions`, which is zeroed, has a second axis of features.
        """
        cdef Matrix matrix = self._view_rows(X, out)
        cdef const ModelSize* size = &self.size
        cdef Py_ssize_t n_rows = matrix.n_rows, n_large = 0
        cdef double row_size = size.max_path_length * size.max_points * (size.n_tree_outputs + 1.0)
        if interactions is not None:
            row_size += 0.5 * size.n_features * size.n_features * size.n_outputs
        if LARGE_BLOCK * row_size <= MAX_WORKSPACE_SIZE:
            remainder = n_rows % LARGE_BLOCK
            n_large = n_rows if remainder >= MIN_LARGE_BLOCK_ROWS else n_rows - remainder
        if n_large:
            self._explain_rows(&matrix, 0, n_large, divisor, out, interactions, LARGE_BLOCK)
        if n_large < n_rows:
            is_within_limit = SMALL_BLOCK * row_size <= MAX_WORKSPACE_SIZE
            width = SMALL_BLOCK if n_rows - n_large > 1 and is_within_limit else 1
            self._explain_rows(&matrix, n_large, n_rows, divisor, out, interactions, width)

    cdef int _explain_rows(
        self,
        const Matrix* X,
        Py_ssize_t first,
        Py_ssize_t last,
        double divisor,
        double[:, :, :] out,
        double[:, :, :, :] interactions,
        Py_ssize_t width,
    ) except -1:
        cdef list owner = []
        cdef bint has_pairs = interactions is not None
        cdef TraversalState state = create_traversal(&self.size, width, has_pairs, owner)
        cdef Py_ssize_t count
        with nogil:
            while first < last:
                count = min(width, last - first)
                _load_rows(X, first, count, state.values, width)
                _explain_block(&state, self.trees, self.n_trees)
                _store_attributions(state.attributions, width, first, count, divisor, out)
                if has_pairs:
                    _store_interactions(&state, first, count, divisor, out, interactions)
                first += count
        return 0

    def intervene(self, X, background, double divisor, double[:, :, :] out):
        """Write the interventional values, summed over `background` and over `divisor`."""
        cdef Matrix matrix = self._view_rows(X, out), others = view_matrix(background)
        cdef Py_ssize_t t, n_rows = matrix.n_rows, n_background = others.n_rows
        if others.n_columns != matrix.n_columns or not (
            0 < min(n_rows, n_background) and n_rows + n_background <= MAX_SET_SIZE
        ):
            raise ValueError(f"The blocks have the shapes {X.shape} and {background.shape}.")
        cdef list owner = []
        cdef Intervention state = _create_intervention(&self.size, n_rows, n_background, owner)
        with nogil:
            _load_rows(&matrix, 0, n_rows, state.values, state.width)
            _load_rows(&others, 0, n_background, state.values + n_rows, state.width)
            for t in range(self.n_trees):
                _intervene_in_tree(&state, self.trees + t)
            _store_attributions(state.attributions, n_rows, 0, n_rows, divisor, out)
