"""Random draws that depend only on a seed and on a row's index in the table, or on a node."""

from libc.math cimport exp, floor, sqrt
from libc.stdint cimport int64_t, uint64_t

from treecore._common.random cimport LEFT_STREAM, RIGHT_STREAM, draw_below, draw_bits, draw_fraction

import numpy as np

cdef enum:
    MAX_INVERTED_RATE = 500


def draw_poisson_counts(
    const double[:] rates, uint64_t seed, int64_t first_row, double threshold,
    uint64_t tree_index, int period,
):
    """Draw each row's count from its index in the table. Rates above `threshold` are withheld
    from one tree in every `period`, as in `Bootstrap`.
    """
    counts = np.empty(rates.shape[0])
    cdef double[::1] out = counts
    cdef double[4] totals = [0, 0, 0, 0]
    cdef double rate, fraction, previous = -1
    cdef Py_ssize_t row, k
    with nogil:
        for row in range(rates.shape[0]):
            rate, fraction = rates[row], draw_fraction(seed, first_row + row)
            if rate > threshold:
                rate *= period / (period - 1.0) * (
                    draw_below(tree_index // period, first_row + row, period)
                    != <int>(tree_index % period)
                )
            if rate != previous:
                previous, totals[0] = rate, exp(-rate)
                totals[1] = totals[0] * (1 + rate)
                totals[2] = totals[1] + totals[0] * rate * rate / 2
                totals[3] = totals[2] + totals[0] * rate * rate * rate / 6
            k = (fraction >= totals[0]) + (fraction >= totals[1]) + (fraction >= totals[2])
            out[row] = k if fraction < totals[3] else invert_poisson(rate, fraction)
    return counts


cdef double invert_poisson(double rate, double fraction) noexcept nogil:
    if rate > MAX_INVERTED_RATE:  # a uniform count with the same mean and variance
        return floor(rate + (fraction - 0.5) * sqrt(12 * rate) + 0.5)
    cdef double count = 0, term = exp(-rate)
    while fraction >= term > 0:
        fraction, count = fraction - term, count + 1
        term *= rate / count
    return count


def draw_child_seeds(uint64_t seed):
    return draw_bits(seed, LEFT_STREAM), draw_bits(seed, RIGHT_STREAM)
