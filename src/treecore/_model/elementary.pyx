"""exp, log and the links built on them, with the same bits on every platform, unlike NumPy's."""

from libc.math cimport INFINITY

from treecore._common.simd cimport LANES, Vec, get_first_lane, splat, vexp, vlog

import numpy as np


cdef void _apply_exp(double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count // LANES):
        (<Vec*>values)[i] = vexp((<Vec*>values)[i])
    for i in range(count - count % LANES, count):
        values[i] = get_first_lane(vexp(splat(values[i])))


def compute_exp(x):
    """Return the exponential of each element."""
    result = np.array(x, np.float64, order="C")
    cdef double[::1] values = result.reshape(-1)
    if values.shape[0]:
        with nogil:
            _apply_exp(&values[0], values.shape[0])
    return result


def compute_log(double x):
    """Return the logarithm of a positive normal number."""
    return get_first_lane(vlog(splat(x)))


def compute_logistic(const double[:, ::1] log_odds):
    """Return the probabilities of two classes, for one column of the second's log-odds."""
    result = np.zeros((log_odds.shape[0], 2))
    result[:, 1:] = log_odds
    return compute_softmax(result)


def compute_softmax(raw):
    """Overwrite each row of a C-ordered matrix with its softmax, and return the matrix."""
    cdef double[:, ::1] values = raw
    cdef Py_ssize_t i, k
    cdef double total, maximum
    if not raw.size:
        return raw
    with nogil:
        for i in range(values.shape[0]):
            maximum = -INFINITY
            for k in range(values.shape[1]):
                maximum = max(maximum, values[i, k])
            for k in range(values.shape[1]):
                values[i, k] -= maximum
        _apply_exp(&values[0, 0], values.shape[0] * values.shape[1])
        for i in range(values.shape[0]):
            total = 0
            for k in range(values.shape[1]):
                total += values[i, k]
            for k in range(values.shape[1]):
                values[i, k] /= total
    return raw
