"""Drawing rows with replacement.

A draw inverts the cumulative weights at a uniform point. So a row of weight 3 receives the same
draws as three copies of it, and a row of weight 0 changes nothing.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t

from treecore._common.random cimport draw_below, draw_fraction


def add_draws(
    double[::1] counts,
    uint64_t seed,
    int64_t first,
    int64_t stop,
    const double[::1] ends=None,
    const int32_t[::1] guide=None,
):
    """Add draws `first` to `stop` of a seed's stream to each row's count.

    With weights, `ends` are their cumulative sums, and `guide[k]` is a row at or before the one
    at the fraction `k / n_rows` of the total.
    """
    cdef Py_ssize_t row, n_rows = counts.shape[0]
    cdef int64_t draw
    cdef double point
    if ends is None:
        with nogil:
            for draw in range(first, stop):
                counts[<Py_ssize_t>(draw_fraction(seed, draw) * n_rows)] += 1
        return
    with nogil:
        for draw in range(first, stop):
            point = draw_fraction(seed, draw)
            row = guide[<Py_ssize_t>(point * n_rows)]
            point *= ends[n_rows - 1]
            while row < n_rows - 1 and ends[row] <= point:
                row += 1
            counts[row] += 1


def accumulate_weights(
    const double[::1] weights,
    double threshold,
    uint64_t tree_index,
    int period,
    double[::1] ends,
    int32_t[::1] guide,
):
    """Fill the `ends` and `guide` of `add_draws`. All arrays have the same non-zero length.

    A weight above `threshold` becomes 0 for one pseudorandom tree of every `period` trees, and
    grows for the others so that its mean is unchanged.
    """
    cdef Py_ssize_t row, index, n_rows = weights.shape[0]
    cdef uint64_t rank = 0, cycle = tree_index // period
    cdef int phase = tree_index % period
    cdef double weight, step, total = 0, factor = period / (period - 1.0)
    with nogil:
        for row in range(n_rows):
            weight = weights[row]
            if weight > threshold:
                weight *= factor * (draw_below(cycle, rank, period) != phase)
                rank += 1
            total += weight
            ends[row] = total
        # The step is slightly short, so that rounding never moves a guide entry past its draws.
        step = total / n_rows * (1 - 1e-14)
        row = 0
        for index in range(n_rows):
            while row < n_rows - 1 and ends[row] <= index * step:
                row += 1
            guide[index] = <int32_t>row
