"""Each node's equation from its QR factor, and its error once its predictions are clipped."""

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t

from treecore._common.qr cimport (
    DenseMatrix, add_multiple, dot, get_column, normalize_sum, solve_least_squares
)
from treecore._linear.qr_factors cimport BLOCK_ROWS, ColumnStatistics, QRFactors
from treecore._linear.term_selection cimport drop_terms

import numpy as np

# The search's limits: an input is left out if the others explain all but 1e-11 of its variance,
# and a node is pure if its error is at most 1e-16 of its target's variance.
cdef double COLLINEARITY_TOLERANCE = sqrt(1e-11)
cdef double PURITY_TOLERANCE = 1e-16
# A slope on standardised columns below this is rounding, and would clutter a printed equation.
cdef double SLOPE_TOLERANCE = 1e-14
# Once a term is dropped, the others move under this fraction of the ridge penalty. At 0, collinear
# inputs would take each other's place with large slopes; at 1, fewer terms could be dropped.
cdef double REFIT_PENALTY_FRACTION = 0.5
cdef double MIN_REFIT_PENALTY = 1e-9  # keeps the curvature invertible
# Of a term's cost. Below it, the others replace the term almost exactly, whatever the ridge.
cdef double REDUNDANCY = 1e-3


cdef class RidgeFits:
    """`value`, `coef` and `impurity` of every node, fitted from the root down.

    Node i minimises its mean squared error plus `ridge[i]` times the squared change from its
    parent's slopes, on standardised columns. Where the variance `noise[i]` is a fraction of the
    residual error of the parent's slopes, the penalty is multiplied by that fraction. The
    fraction `relevance` of each slope's prior variance follows the square of the parent's slope.

    Terms are then dropped while one is worth less than `term_cost[i]` times the node's error.
    Children start from the slopes before that step.
    """

    cdef readonly object value, coef, impurity
    cdef QRFactors factors
    cdef double[::1] values, errors
    cdef double[:, ::1] slopes, all_slopes
    cdef int32_t[::1] parents
    cdef const double[::1] term_cost
    cdef double[::1] curvature
    cdef double relevance

    def __cinit__(
        self,
        QRFactors factors not None,
        const double[::1] ridge,
        const double[::1] noise,
        double relevance,
        const double[::1] term_cost,
    ):
        cdef Py_ssize_t node, right, n_nodes = factors.children_right.shape[0]
        cdef Py_ssize_t size = (factors.n_inputs + 2) * (factors.get_factor(0).n_rows + 1)
        self.factors, self.relevance, self.term_cost = factors, relevance, term_cost
        self.curvature = np.empty(factors.n_inputs * (factors.n_inputs + 1) + 1)
        self.all_slopes = np.zeros((n_nodes, factors.n_inputs))
        self.values = self.value = np.empty(n_nodes)
        self.errors = self.impurity = np.empty(n_nodes)
        self.slopes = self.coef = np.zeros((n_nodes, factors.n_inputs))
        self.parents = np.full(n_nodes, -1, np.int32)
        cdef double[::1] workspace = np.empty(6 * size)
        cdef Py_ssize_t[::1] inputs = np.empty(factors.n_inputs + 1, np.intp)
        with nogil:
            for node in range(n_nodes):
                self._fit(node, ridge[node], noise[node], &workspace[0], &inputs[0])
                right = factors.children_right[node]
                if right >= 0:
                    self.parents[node + 1] = self.parents[right] = node

    cdef void _fit(
        self, Py_ssize_t node, double penalty, double noise, double* workspace, Py_ssize_t* inputs
    ) noexcept nogil:
        cdef Py_ssize_t i, j, p = self.factors.n_inputs, parent = self.parents[node]
        cdef const ColumnStatistics* statistics = self.factors.get_statistics(node)
        cdef DenseMatrix factor = self.factors.get_factor(node)
        cdef double y_scale = statistics[p].scale
        self.values[node], self.errors[node] = statistics[p].center, 0
        if y_scale == 0:
            return
        # Below its first row, the factor is orthogonal to the column of ones.
        cdef Py_ssize_t n = min(factor.n_rows, p + 2) - 1
        cdef double* slopes = workspace  # of the scaled target on the scaled inputs
        cdef double* norms = slopes + p
        cdef double* change = norms + p
        cdef double* spreads = change + p
        cdef double* residual = spreads + p
        cdef DenseMatrix system = DenseMatrix(residual + n + 1, n, n, 0)
        cdef const double* x
        for j in range(p):
            x = get_column(&factor, 1 + j) + 1
            slopes[j], norms[j] = 0, sqrt(dot(x, x, n))
            if norms[j] and penalty > 0 and parent >= 0:
                slopes[j] = self.all_slopes[parent, j] / statistics[j].scale * y_scale
        _compute_prior_spreads(slopes, norms, p, self.relevance, spreads)
        for j in range(p):
            if norms[j] == 0:
                continue
            x = get_column(&factor, 1 + j) + 1
            for i in range(n):
                get_column(&system, system.n_columns)[i] = x[i] / norms[j] * spreads[j]
            inputs[system.n_columns] = j
            system.n_columns += 1
        _subtract_fit(&factor, slopes, p, n + 1, residual)
        for i in range(n):
            get_column(&system, system.n_columns)[i] = residual[1 + i]
        system.n_columns += 1
        cdef double error = dot(residual + 1, residual + 1, n) / y_scale / y_scale
        if noise < error:
            penalty *= noise / error
        solve_least_squares(
            &system, inputs, penalty, COLLINEARITY_TOLERANCE, get_column(
                &system, system.n_columns
            ), change
        )

        x = get_column(&factor, 1 + p) + 1
        cdef double variance = dot(x, x, n)
        for i in range(system.n_columns - 1):
            j = inputs[i]
            slopes[j] += change[i] / norms[j] * spreads[j]
            if fabs(slopes[j]) * norms[j] <= SLOPE_TOLERANCE * sqrt(variance):
                slopes[j] = 0
            self.all_slopes[node, j] = slopes[j] / y_scale * statistics[j].scale
        _subtract_fit(&factor, slopes, p, n + 1, residual)
        cdef double max_cost = self.term_cost[node] * dot(residual + 1, residual + 1, n)
        if max_cost > 0:
            self._drop_terms(&factor, n, slopes, norms, spreads, inputs, 0, REDUNDANCY * max_cost)
            self._drop_terms(&factor, n, slopes, norms, spreads, inputs, penalty, max_cost)
            _subtract_fit(&factor, slopes, p, n + 1, residual)
        for j in range(p):
            self.slopes[node, j] = slopes[j] / y_scale * statistics[j].scale if slopes[j] else 0
        self.values[node] += residual[0] / factor.data[0] / y_scale
        error = dot(residual + 1, residual + 1, n)
        if error > PURITY_TOLERANCE * variance:
            self.errors[node] = error / y_scale / y_scale

    cdef void _drop_terms(
        self,
        const DenseMatrix* factor,
        Py_ssize_t n_rows,
        double* slopes,
        const double* norms,
        const double* spreads,
        Py_ssize_t* inputs,
        double penalty,
        double max_cost,
    ) noexcept nogil:
        """Run `drop_terms` on the standardised columns that have a slope."""
        cdef Py_ssize_t i, j, k, count = 0
        cdef double* standard_slopes = &self.curvature[0]
        cdef double* curvature = standard_slopes + self.factors.n_inputs
        for j in range(self.factors.n_inputs):
            inputs[count] = j
            count += slopes[j] != 0
        for i in range(count):
            j = inputs[i]
            standard_slopes[i] = slopes[j] * norms[j]
            for k in range(i):
                curvature[i * count + k] = curvature[k * count + i] = dot(
                    get_column(factor, 1 + j) + 1, get_column(factor, 1 + inputs[k]) + 1, n_rows
                ) / norms[j] / norms[inputs[k]]
            curvature[i * count + i] = 1 + max(
                REFIT_PENALTY_FRACTION * penalty / (spreads[j] * spreads[j]), MIN_REFIT_PENALTY
            )
        drop_terms(curvature, standard_slopes, count, max_cost)
        for i in range(count):
            slopes[inputs[i]] = standard_slopes[i] / norms[inputs[i]]

    def compute_clipping_gains(
        self, const double[:, ::1] output_range, Py_ssize_t start, Py_ssize_t stop
    ):
        """Return each node's impurity decrease from clipping, over the leaves in this range."""
        cdef QRFactors factors = self.factors
        cdef double[::1] block = np.empty((factors.n_inputs + 2) * BLOCK_ROWS)
        gains = np.zeros(len(self.value))
        cdef double[::1] out = gains
        cdef Py_ssize_t leaf, node, index, count
        with nogil:
            for leaf in range(start, stop):
                index, count = 0, factors.read_block(leaf, 0, &block[0])
                while count:
                    node = leaf
                    while node >= 0:
                        out[node] += self._compute_clipping_gain(
                            node, &block[0], count, output_range[node, 0], output_range[node, 1]
                        )
                        node = self.parents[node]
                    index += 1
                    count = factors.read_block(leaf, index, &block[0])
        return gains

    cdef double _compute_clipping_gain(
        self, Py_ssize_t node, const double* block, Py_ssize_t count, double low, double high
    ) noexcept nogil:
        cdef double[BLOCK_ROWS] outputs
        cdef const ColumnStatistics* statistics = self.factors.get_statistics(node)
        cdef double term, slope, center, clipped, gain = 0
        cdef Py_ssize_t i, j
        for i in range(count):
            outputs[i] = self.values[node]
        for j in range(self.factors.n_inputs):
            slope, center = self.slopes[node, j], statistics[j].center
            for i in range(count):
                term = slope * (block[i] - center)
                outputs[i] += term if term == term else 0
            block += BLOCK_ROWS
        for i in range(count):
            clipped = min(max(outputs[i], low), high)
            if clipped != outputs[i]:
                term = (outputs[i] - clipped) * ((outputs[i] - block[i]) + (clipped - block[i]))
                gain += term * (block[BLOCK_ROWS + i] / self.factors.node_weights[node])
        return gain


cdef void _compute_prior_spreads(
    const double* slopes, const double* norms, Py_ssize_t p, double relevance, double* spreads
) noexcept nogil:
    """Set the relative prior standard deviation of each standardised slope."""
    cdef Py_ssize_t j, count = 0
    cdef double total = 0
    for j in range(p):
        spreads[j] = (slopes[j] * norms[j]) * (slopes[j] * norms[j])
        total, count = total + spreads[j], count + (norms[j] != 0)
    for j in range(p):
        if 0 < total < INFINITY:
            spreads[j] = sqrt(1 - relevance + relevance * count * (spreads[j] / total))
        else:
            spreads[j] = 1


cdef inline void _subtract_fit(
    const DenseMatrix* factor, const double* slopes, Py_ssize_t p, Py_ssize_t n, double* residual
) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(n):
        residual[i] = get_column(factor, 1 + p)[i]
    for j in range(p):
        add_multiple(residual, -slopes[j], get_column(factor, 1 + j), n)


def compute_explained_variance(
    QRFactors factors not None, const double[:, ::1] coef, const double[::1] impurity
):
    """Divide the variance that each node's equation explains among its inputs.

    An input's part is proportional to Pratt's measure: its slope times its covariance with the
    target. The measure is limited to the variance that the input explains alone, since nearly
    collinear inputs can have large slopes that cancel.
    """
    result = np.zeros((coef.shape[0], coef.shape[1]))
    cdef double[:, ::1] explained = result
    cdef Py_ssize_t node, j, row_count, input_count = coef.shape[1]
    cdef const ColumnStatistics* statistics
    cdef const double* x
    cdef const double* y
    cdef DenseMatrix factor
    cdef double covariance, slope, target_scale, total
    with nogil:
        for node in range(coef.shape[0]):
            factor, statistics = factors.get_factor(node), factors.get_statistics(node)
            target_scale = statistics[input_count].scale
            if target_scale == 0:
                continue
            # Below its first row, the triangular factor is that of the centered columns.
            row_count = min(factor.n_rows, input_count + 2) - 1
            y = get_column(&factor, 1 + input_count) + 1
            for j in range(input_count):
                x = get_column(&factor, 1 + j) + 1
                covariance = dot(x, y, row_count)
                if coef[node, j] != 0 and covariance != 0:
                    slope = coef[node, j] / statistics[j].scale * target_scale
                    explained[node, j] = fabs(covariance) * min(
                        fabs(slope), fabs(covariance) / dot(x, x, row_count)
                    )
            normalize_sum(&explained[node, 0], input_count)
            total = dot(y, y, row_count) / target_scale / target_scale - impurity[node]
            for j in range(input_count):
                explained[node, j] *= max(total, 0.0)
    return result
