# Backward elimination of the terms of one equation.
#
# With the curvature H of the fit's objective, setting slope j to 0 and adjusting the others costs
# slope[j]^2 / inverse(H)[j, j]. Both the slopes and that inverse are updated after each removal.

from libc.math cimport INFINITY

from treecore._common.qr cimport add_multiple


cdef inline void _invert_positive_definite(double* matrix, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, k
    cdef double factor
    for k in range(n):
        factor, matrix[k * n + k] = 1 / matrix[k * n + k], 1
        for i in range(n):
            matrix[k * n + i] *= factor
        for i in range(n):
            if i != k:
                factor, matrix[i * n + k] = matrix[i * n + k], 0
                add_multiple(matrix + i * n, -factor, matrix + k * n, n)


cdef inline Py_ssize_t _find_cheapest_term(
    const double* inverse, const double* slopes, Py_ssize_t n, double max_cost
) noexcept nogil:
    """Return -1 if each costs at least `max_cost`. Of equal terms, the last is the cheapest."""
    cdef Py_ssize_t j, cheapest = -1
    cdef double cost
    for j in range(n - 1, -1, -1):
        cost = slopes[j] * slopes[j] / inverse[j * n + j] if inverse[j * n + j] > 0 else INFINITY
        if cost < max_cost:
            cheapest, max_cost = j, cost * (1 - 1e-6)  # copies of a column tie up to rounding
    return cheapest


cdef inline void drop_terms(
    double* curvature, double* slopes, Py_ssize_t n, double max_cost
) noexcept nogil:
    """Set slopes to 0 while one costs less than `max_cost`. This overwrites `curvature`."""
    cdef Py_ssize_t i, j
    cdef double* row
    _invert_positive_definite(curvature, n)
    while True:
        j = _find_cheapest_term(curvature, slopes, n, max_cost)
        if j < 0:
            return
        row = curvature + j * n
        add_multiple(slopes, -slopes[j] / row[j], row, n)
        for i in range(n):
            if i != j:
                add_multiple(curvature + i * n, -row[i] / row[j], row, n)
                curvature[i * n + j] = 0
        slopes[j] = 0
        for i in range(n):
            row[i] = 0
