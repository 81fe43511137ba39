# Formulas that every search shares.

from libc.math cimport INFINITY


cdef inline double compute_midpoint(double low, double high) noexcept nogil:
    cdef double middle = (low + high) / 2
    if not -INFINITY < middle < INFINITY:
        middle = low / 2 + high / 2
    return middle if middle < high else low


cdef inline double compute_correction_factor(double between, double chance) noexcept nogil:
    """The factor on a subset's gain, from the sum of squares between categories and by chance."""
    if not between > chance * (1 + 1e-9):
        return 0
    # The exponent 4 leaves real effects almost whole: 1 or 2 cost ames 0.004 to 0.025 of R squared.
    return _raise_to_fourth(1 - _raise_to_fourth(chance / between))


cdef inline double _raise_to_fourth(double x) noexcept nogil:
    return (x * x) * (x * x)
