# Sums of weights that total less than 2, which depend on neither order nor grouping.

cdef struct WeightSum:
    double high  # a multiple of 2**-51
    double low  # the rest, on the finest step at which all rows still sum exactly


cdef inline double get_low_constant(Py_ssize_t n_rows) noexcept nogil:
    """The constant that rounds the low parts of `n_rows` weights."""
    cdef double constant = 3.0 / 2251799813685248.0
    while n_rows:
        constant, n_rows = 2 * constant, n_rows // 2
    return constant


cdef inline void add_weight(WeightSum* total, double weight, double low_constant) noexcept nogil:
    cdef double high = (weight + 3) - 3
    total.high += high
    total.low += ((weight - high) + low_constant) - low_constant
