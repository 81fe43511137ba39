# Small dense least squares by Householder reflections. The order of every sum is fixed, so the
# result has the same bits on every CPU.

from libc.math cimport copysign, sqrt

cdef struct DenseMatrix:
    double* data  # column-major
    Py_ssize_t stride
    Py_ssize_t n_rows
    Py_ssize_t n_columns


cdef inline double* get_column(const DenseMatrix* a, Py_ssize_t j) noexcept nogil:
    return a.data + j * a.stride


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef double[8] lanes
    cdef Py_ssize_t i, k
    cdef double total = 0
    if n >= 8:
        for k in range(8):
            lanes[k] = 0
        for i in range(n // 8):
            for k in range(8):
                lanes[k] += a[8 * i + k] * b[8 * i + k]
        for k in range(4):
            total += lanes[k] + lanes[k + 4]
    for i in range(n - n % 8, n):
        total += a[i] * b[i]
    return total


cdef inline void add_multiple(
    double* target, double factor, const double* source, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        target[i] += factor * source[i]


cdef inline void normalize_sum(double* values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    cdef double total = 0
    for j in range(n):
        total += values[j]
    for j in range(n if total else 0):
        values[j] /= total


cdef inline void _apply_householder_reflection(DenseMatrix* a, Py_ssize_t k) noexcept nogil:
    """Clear column k below the diagonal, and reflect the later columns with it."""
    cdef double* v = get_column(a, k) + k
    cdef double* other
    cdef Py_ssize_t j, n = a.n_rows - k
    cdef double squared_norm = dot(v, v, n), diagonal, factor
    if squared_norm > 1e-280:  # less is rounding error, and its reciprocal could overflow
        diagonal = -copysign(sqrt(squared_norm), v[0])
        v[0] -= diagonal
        factor = 1 / (diagonal * v[0])
        for j in range(k + 1, a.n_columns):
            other = get_column(a, j) + k
            add_multiple(other, factor * dot(v, other, n), v, n)
        v[0] = diagonal
    for j in range(1, n):
        v[j] = 0


cdef inline void triangulate(DenseMatrix* a) noexcept nogil:
    """Replace the rows by at most `n_columns` upper triangular ones of the same Gram matrix."""
    cdef Py_ssize_t k
    for k in range(min(a.n_rows - 1, a.n_columns)):
        _apply_householder_reflection(a, k)
    a.n_rows = min(a.n_rows, a.n_columns)


cdef inline Py_ssize_t _triangulate_with_pivoting(
    DenseMatrix* a, Py_ssize_t* permutation, double tolerance
) noexcept nogil:
    """Pivot among all columns but the last while a norm exceeds `tolerance`; return the rank."""
    cdef Py_ssize_t i, j, k, pivot = 0, n_inputs = a.n_columns - 1
    cdef double squared_norm, max_squared_norm
    cdef double* column
    cdef double* pivot_column
    for k in range(min(a.n_rows, n_inputs)):
        max_squared_norm = 0
        for j in range(k, n_inputs):
            squared_norm = dot(get_column(a, j) + k, get_column(a, j) + k, a.n_rows - k)
            if squared_norm > max_squared_norm:
                max_squared_norm, pivot = squared_norm, j
        if max_squared_norm <= tolerance * tolerance:
            return k
        permutation[k], permutation[pivot] = permutation[pivot], permutation[k]
        column, pivot_column = get_column(a, k), get_column(a, pivot)
        for i in range(a.n_rows):
            column[i], pivot_column[i] = pivot_column[i], column[i]
        _apply_householder_reflection(a, k)
    return min(a.n_rows, n_inputs)


cdef inline void _solve_upper_triangular(
    const DenseMatrix* a, Py_ssize_t n, double* x
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n - 1, -1, -1):
        x[k] /= get_column(a, k)[k]
        add_multiple(x, -x[k], get_column(a, k), k)


cdef inline void solve_least_squares(
    DenseMatrix* a,
    Py_ssize_t* permutation,
    double penalty,
    double tolerance,
    double* workspace,
    double* x,
) noexcept nogil:
    """Find the shortest x that minimises |A x - b|^2 + penalty |x|^2, where `a` is [A b].

    This overwrites `a`, and reorders `permutation` to match x. `workspace` has twice `a`'s size.
    """
    cdef Py_ssize_t i, j, n = a.n_columns - 1
    cdef Py_ssize_t rank = _triangulate_with_pivoting(a, permutation, tolerance)
    cdef double* b = get_column(a, n)
    if rank == n and penalty == 0:
        _solve_upper_triangular(a, n, b)
        for j in range(n):
            x[j] = b[j]
        return
    # x = A' (A A' + penalty I)^-1 b, with that matrix factored as U'U but never formed.
    cdef DenseMatrix u = DenseMatrix(workspace, n + rank, n + rank, rank)
    for i in range(rank):
        for j in range(n):
            get_column(&u, i)[j] = get_column(a, j)[i]
        for j in range(rank):
            get_column(&u, i)[n + j] = sqrt(penalty) if i == j else 0
    triangulate(&u)
    for i in range(rank):
        b[i] = (b[i] - dot(get_column(&u, i), b, i)) / get_column(&u, i)[i]
    _solve_upper_triangular(&u, rank, b)
    for j in range(n):
        x[j] = dot(get_column(a, j), b, rank)
