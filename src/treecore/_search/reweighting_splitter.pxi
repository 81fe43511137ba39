# The splitter of boosted stumps. Only the weights change between rounds, so the rows are copied in
# order of class and binned once, and the splitter updates its own copy of the weights.


# Factors wait for the next pass over the weights. Until then, a weight's sign shows its side.
cdef struct SideFactors:
    double positive
    double negative


cdef inline WeightSum negate_listed_weights(
    double* weights, const int32_t* rows, Py_ssize_t count, double low_constant
) noexcept nogil:
    """Return their sum before."""
    cdef WeightSum total = WeightSum(0, 0)
    cdef double weight
    cdef Py_ssize_t i
    for i in range(count):
        weight = weights[rows[i]]
        weights[rows[i]] = -weight
        add_weight(&total, weight, low_constant)
    return total


cdef inline double update_weight_range(
    double* weights, RowStatistics* statistics, Py_ssize_t count, SideFactors factors,
    double min_weight, double low_constant, NodeStatistics* node, WeightSum* exact_total,
) noexcept nogil:
    """Scale weights, to at least `min_weight`, and round them into `statistics`.

    Return the rounded sum.
    """
    cdef double constant = node.rounding_constant, step = get_step(constant), rounded
    cdef Vec weight, high, highs = splat(0), lows = highs, totals = highs
    cdef Vec minimum = splat(node.min_row_weight)
    cdef Py_ssize_t i
    for i in range(count // LANES):
        weight = (<Vec*>weights)[i]
        weight = vmax(weight * factors.positive, weight * -factors.negative)
        (<Vec*>weights)[i] = weight = vmax(weight, splat(min_weight))
        high = round_lanes(weight, 3)
        highs, lows = highs + high, lows + round_lanes(weight - high, low_constant)
        weight = vmax(round_lanes(weight, constant), splat(step))
        store_pairs(&statistics[i * LANES].weight, weight, splat(0))
        totals, minimum = totals + weight, vmin(weight, minimum)
    cdef double total = reduce_sum(totals)
    exact_total[0] = WeightSum(reduce_sum(highs), reduce_sum(lows))
    node.min_row_weight = reduce_min(minimum)
    for i in range(count - count % LANES, count):
        weights[i] = max(weights[i] * factors.positive, weights[i] * -factors.negative, min_weight)
        add_weight(exact_total, weights[i], low_constant)
        rounded = max(round_to_fixed_point(weights[i], constant), step)
        statistics[i] = RowStatistics(rounded, 0)
        total, node.min_row_weight = total + rounded, min(rounded, node.min_row_weight)
    return total


@cython.final
cdef class ReweightingSplitter(Splitter):
    """Splits the root of one Grower again and again. The weights must sum to about 1.

    If `is_supported` is False after a round, its tree must not be finished, and
    another splitter must take over, with the weights from `store_weights`.
    """

    cdef ExactSplitter exact
    cdef SearchConfig config  # on the copy of the rows
    cdef Buffer row_copy, row_arrays
    cdef double min_weight
    cdef const int32_t* partitioned_rows  # the left side's, and then the right side's
    cdef Py_ssize_t[::1] class_starts  # in the copy
    cdef double[:, ::1] side_weights  # of each class: left, right, and both
    cdef WeightSum[:, ::1] side_sums  # the same, exactly
    cdef SideFactors[::1] factors  # by class
    cdef Py_ssize_t[::1] negated_sides  # by class: the side with fewer rows
    cdef double low_constant
    cdef readonly bint is_supported

    def __cinit__(self, double min_weight):
        self.exact, self.min_weight = ExactSplitter(), min_weight

    def __dealloc__(self):
        release_buffer(&self.row_copy)
        release_buffer(&self.row_arrays)

    cdef int start_tree(self, const SearchConfig* config, str criterion) except -1:
        if self.exact.keeps_bins:
            return 0
        self.is_supported = not (
            config.has_integer_weights or config.has_sparse_values or config.n_root_rows <= 2
        )
        if self.is_supported:
            self.class_starts = np.zeros(config.n_classes + 1, np.intp)
            self.side_weights = np.zeros((3, config.n_classes))
            self.side_sums = np.zeros((3, config.n_classes), "f8,f8")
            self.factors = np.ones(config.n_classes, "f8,f8")
            self.negated_sides = np.zeros(config.n_classes, np.intp)
            self.low_constant = get_low_constant(config.data.X.n_rows)
            self.copy_rows_by_class(config)
            self.exact.start_tree(&self.config, criterion)
            self.exact.keeps_bins = True
        return 0

    cdef int copy_rows_by_class(self, const SearchConfig* source) except -1:
        cdef NodeRows* rows = &self.exact.rows
        cdef Py_ssize_t row, label, n = source.n_root_rows, n_present = 0
        cdef Py_ssize_t[::1] starts = self.class_starts
        rows.count = rows.stride = n
        rows.statistics = <RowStatistics*>reserve_buffer(
            &self.row_arrays, (n + CHUNK_SIZE) * (sizeof(RowStatistics) + 8)
        )
        rows.indices = <int32_t*>(rows.statistics + n + CHUNK_SIZE)
        rows.statistic_indices = rows.indices + n + CHUNK_SIZE
        for row in range(source.data.X.n_rows):
            starts[source.labels[row] + 1] += source.weights[row] > 0
        for label in range(source.n_classes):
            starts[label + 1] += starts[label]
            for row in range(starts[label], starts[label + 1]):
                rows.statistic_indices[row] = n_present
            n_present += starts[label] < starts[label + 1]
        starts = starts.copy()
        for row in range(source.data.X.n_rows):
            if source.weights[row] > 0:
                rows.indices[starts[source.labels[row]]] = row
                starts[source.labels[row]] += 1
        self.config = source[0]
        return copy_rows(source, rows.indices, n, &self.config, &self.row_copy)

    cdef int prepare_node(self, NodeTask* task, bint will_split) except -1 nogil:
        if not self.is_supported:
            return False
        if task.depth:
            self.write_node(task.node, task.rows != self.partitioned_rows)
            return False
        cdef NodeStatistics* node = &self.exact.node
        cdef Py_ssize_t label, start
        node.rounding_constant, node.min_row_weight = compute_rounding_constant(1), INFINITY
        for label in range(self.config.n_classes):
            start = self.class_starts[label]
            self.side_weights[2, label] = update_weight_range(
                <double*>self.config.weights + start, self.exact.rows.statistics + start,
                self.class_starts[label + 1] - start, self.factors[label], self.min_weight,
                self.low_constant, node, &self.side_sums[2, label],
            )
        set_statistic_count(node, self.write_node(task.node, 2))
        node.totals[COUNT] = node.n_rows = task.node.n_rows
        node.weight_scale = node.target_scale = node.max_abs_residual = 1
        node.is_per_class, node.n_first_output_statistics = True, node.n_statistics
        self.is_supported = not is_step_too_coarse(node)
        if self.is_supported:
            set_search_limits(node, task.node.impurity)
        return self.is_supported

    cdef int write_node(self, Node* tree_node, int side) noexcept nogil:
        """Set a node from a row of `side_weights`. Return the number of classes present."""
        cdef NodeStatistics* node = &self.exact.node
        cdef int label
        node.cost = tree_node.weight = 0
        for label in range(self.config.n_classes):
            node.class_weights[label] = self.side_weights[side, label]
            tree_node.weight += node.class_weights[label]
        node.totals[WEIGHT] = tree_node.weight
        cdef int count = add_output_classes(node, 0, 0, get_node_values(tree_node))
        tree_node.impurity = node.cost / tree_node.weight * node.criterion.class_impurity_scale
        return count

    cdef int split_node(self, NodeTask* task) except -1 nogil:
        cdef Py_ssize_t label, n = task.node.n_rows
        cdef Py_ssize_t[2] starts, counts
        cdef int side
        cdef bint is_split = self.exact.split_node(task)
        if not is_split:
            task.n_left = n
            memcpy(task.rows, self.exact.rows.indices, n * sizeof(int32_t))
        self.partitioned_rows, starts[0], starts[1] = task.rows, 0, task.n_left
        for label in range(self.config.n_classes):
            counts[0] = count_entries_below(
                task.rows + starts[0], task.n_left - starts[0], self.class_starts[label + 1]
            )
            counts[1] = self.class_starts[label + 1] - self.class_starts[label] - counts[0]
            side = counts[1] < counts[0]
            self.sum_sides(label, side, task.rows + starts[side], counts[side])
            starts[0], starts[1] = starts[0] + counts[0], starts[1] + counts[1]
        self.write_node(task.node, 2)  # now from weights that are not rounded
        return is_split

    cdef void sum_sides(
        self, Py_ssize_t label, int side, const int32_t* rows, Py_ssize_t count
    ) noexcept nogil:
        """Sum one class on both sides, from its rows on one."""
        cdef WeightSum whole = self.side_sums[2, label]
        cdef WeightSum part = negate_listed_weights(
            <double*>self.config.weights, rows, count, self.low_constant
        )
        cdef WeightSum rest = WeightSum(whole.high - part.high, whole.low - part.low)
        self.negated_sides[label] = side
        self.side_sums[side, label], self.side_sums[1 - side, label] = part, rest
        self.side_weights[side, label] = part.high + part.low
        self.side_weights[1 - side, label] = rest.high + rest.low
        self.side_weights[2, label] = self.side_weights[0, label] + self.side_weights[1, label]

    cdef void resolve_threshold(self) noexcept nogil:
        self.exact.resolve_threshold()

    def sum_outcomes(self, int left_class, int right_class):
        """Return the weight that the last split classifies correctly, and incorrectly."""
        cdef WeightSum[2] totals = [WeightSum(0, 0), WeightSum(0, 0)]
        cdef int side, label, is_error
        for side in range(2):
            for label in range(self.config.n_classes):
                is_error = label != (right_class if side else left_class)
                totals[is_error].high += self.side_sums[side, label].high
                totals[is_error].low += self.side_sums[side, label].low
        return totals[0].high + totals[0].low, totals[1].high + totals[1].low

    def rescale_weights(
        self, int left_class, int right_class, double correct_factor, double incorrect_factor
    ):
        """Let the next round scale each weight by the factor of its outcome under this split."""
        cdef double[2] by_side
        cdef Py_ssize_t side, label
        for label in range(self.config.n_classes):
            by_side[0] = correct_factor if label == left_class else incorrect_factor
            by_side[1] = correct_factor if label == right_class else incorrect_factor
            side = self.negated_sides[label]
            self.factors[label] = SideFactors(by_side[1 - side], by_side[side])

    def store_weights(self, double[::1] weights):
        """Write the current weights to the array that the Grower was given."""
        cdef Py_ssize_t row
        for row in range(self.config.n_root_rows):
            weights[self.config.data.source_rows[row]] = self.config.weights[row]
