"""The two passes over the rows between one round of boosting and the next."""

from libc.stdint cimport int32_t, uint8_t, uint64_t

from treecore._common.matrix cimport AnyMatrix, get_any_value, view_any_matrix
from treecore._common.weight_sum cimport WeightSum, add_weight, get_low_constant
from treecore._tree.packed_nodes cimport FEATURE_MASK, PackedNode
from treecore._tree.traversal cimport get_next_node


def mark_misclassified(
    const uint64_t[::1] routes,
    const Py_ssize_t[::1] node_classes,
    X,
    const int32_t[:, ::1] y,
    const double[::1] weights,
    uint8_t[::1] is_misclassified,
):
    """Mark the misclassified rows; return the total weight of the correct and incorrect ones."""
    cdef AnyMatrix matrix = view_any_matrix(X)
    cdef const PackedNode* root = <const PackedNode*>&routes[0]
    cdef Py_ssize_t i, leaf, column = root.feature & FEATURE_MASK
    cdef WeightSum correct = WeightSum(0, 0), incorrect = correct
    cdef double low_constant = get_low_constant(matrix.dense.n_rows)
    cdef int is_error
    with nogil:
        for i in range(matrix.dense.n_rows):
            leaf = get_next_node(root, get_any_value(&matrix, i, column)) - root
            is_misclassified[i] = is_error = node_classes[leaf] != y[i, 0]
            add_weight(&incorrect, weights[i] * is_error, low_constant)
            add_weight(&correct, weights[i] * (1 - is_error), low_constant)
    return correct.high + correct.low, incorrect.high + incorrect.low


def rescale_weights(
    double[::1] weights,
    const uint8_t[::1] is_misclassified,
    double correct_factor,
    double incorrect_factor,
    double min_weight,
):
    """Multiply each weight by its factor. One above zero stays at or above `min_weight`."""
    cdef double[2] factors = [correct_factor, incorrect_factor]
    cdef Py_ssize_t i
    with nogil:
        for i in range(weights.shape[0]):
            if weights[i] > 0:
                weights[i] = max(weights[i] * factors[is_misclassified[i]], min_weight)
