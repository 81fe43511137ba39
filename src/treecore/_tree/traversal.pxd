# One traversal step, for kernels that read the feature value themselves.

from treecore._tree.packed_nodes cimport PackedNode, goes_right_unordered

cdef extern from "<math.h>" nogil:
    bint isunordered(double, double)


cdef inline const PackedNode* get_next_node(const PackedNode* node, double x) noexcept nogil:
    """Return the child for the feature value `x`. A leaf is its own child."""
    cdef Py_ssize_t right = x > node.condition.threshold
    if isunordered(x, node.condition.threshold):
        right = goes_right_unordered(node, x)
    return node + 1 + (node.skip & -right)
