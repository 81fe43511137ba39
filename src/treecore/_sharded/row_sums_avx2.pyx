include "row_sums.pyx"
