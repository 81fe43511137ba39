# Prepare a classification node. Each class that is present is one statistic: its summed weight.
# Gini is the squared error of the class indicators, so two classes need only one statistic.

cdef inline int prepare_classification_node(
    NodeStatistics* node, NodeRows* rows, const NodeTask* task, bint will_split,
    Workspace* workspace, bint is_weighted,
) except -1 nogil:
    """Return whether the node is impure."""
    cdef int output, n_statistics = 0, n_outputs = node.config.n_outputs
    cdef double* values = get_node_values(task.node)
    node.cost = 0
    for output in range(n_outputs):
        if node.config.has_sparse_values:
            n_statistics = add_present_classes(node, rows, values, workspace, is_weighted)
        else:
            sum_class_weights(node, rows, output, workspace.batch, is_weighted)
            n_statistics = add_output_classes(node, output, n_statistics, values)
        if output == 0:
            node.n_first_output_statistics = n_statistics
    return load_summed_classes(node, rows, task, n_statistics, will_split, workspace, is_weighted)


cdef inline int load_summed_classes(
    NodeStatistics* node, NodeRows* rows, const NodeTask* task, int n_statistics, bint will_split,
    Workspace* workspace, bint is_weighted,
) except -1 nogil:
    """Continue once the node has its class totals and cost. Return whether it is impure."""
    cdef int n_outputs = node.config.n_outputs
    cdef double weight = node.totals[WEIGHT]
    node.max_abs_residual = node.target_scale = 1
    task.node.impurity = node.cost / (weight * n_outputs) * node.criterion.class_impurity_scale
    if not (node.cost > 0 and will_split):
        return node.cost > 0

    node.rounding_constant = compute_rounding_constant(weight)
    if (
        node.criterion.is_quadratic and n_outputs == 1 and n_statistics == 2
        and not is_step_too_coarse(node)
    ):
        load_two_classes(node, rows, get_node_values(task.node), is_weighted)
    else:
        load_classes(node, rows, n_statistics, workspace, is_weighted)
    if is_weighted and not node.needs_extended_precision:
        round_min_row_weight(node)
    if node.config.monotonic_signs != NULL:
        # Follow the minority class, whose fraction is the more precise.
        node.monotonic_index = (1 - node.majority_index) * node.is_per_class
        node.monotonic_sign = -1 if node.majority_index else 1
        node.lower_bound = 1 - task.upper_bound if node.majority_index else task.lower_bound
        node.upper_bound = 1 - task.lower_bound if node.majority_index else task.upper_bound
    return True


cdef inline void sum_class_weights(
    NodeStatistics* node, NodeRows* rows, int output, double* buffer, bint is_weighted
) noexcept nogil:
    """Fill the output's class weights, and store its labels in `statistic_indices`."""
    cdef Py_ssize_t[4] indices
    cdef Py_ssize_t i, j, n = rows.count
    cdef Py_ssize_t n_outputs = node.config.n_outputs, n_classes = node.config.n_classes
    cdef int32_t* labels = rows.statistic_indices + output * rows.stride
    cdef double* totals = node.class_weights + output * n_classes
    cdef int32_t n_ones = 0
    gather_entries(node.config.labels + output, n_outputs, rows.indices, n, labels)
    if n_classes == 2 and is_weighted:
        sum_two_class_weights(node, rows, labels, totals)
    elif n_classes == 2:
        for i in range(n):
            n_ones += labels[i]
        totals[0], totals[1] = n - n_ones, n_ones
    elif n < 4 * n_classes:
        memset(totals, 0, n_classes * sizeof(double))
        for i in range(n):
            totals[labels[i]] += get_weight(node, rows, i, is_weighted)
    else:
        # Four totals per class, so that a row need not wait for the last one's store.
        memset(buffer, 0, 4 * n_classes * sizeof(double))
        for i in range(n // 4):
            for j in range(4):
                indices[j] = 4 * labels[4 * i + j] + j
            for j in range(4):
                buffer[indices[j]] += get_weight(node, rows, 4 * i + j, is_weighted)
        for i in range(n - n % 4, n):
            buffer[4 * labels[i] + (i & 3)] += get_weight(node, rows, i, is_weighted)
        for i in range(n_classes):
            totals[i] = (buffer[0] + buffer[1]) + (buffer[2] + buffer[3])
            buffer += 4


cdef inline void sum_two_class_weights(
    const NodeStatistics* node, const NodeRows* rows, const int32_t* labels, double* totals
) noexcept nogil:
    cdef Py_ssize_t i, part, vector
    cdef ChunkSum zeros, ones
    cdef Vec weight, product
    clear_chunk_sum(&zeros)
    clear_chunk_sum(&ones)
    for i in range(count_chunks(rows)):
        for part in range(VECTORS_PER_CHUNK):
            vector = i * VECTORS_PER_CHUNK + part
            weight = load_weights(node, rows, vector, True)
            product = weight * load_integers(labels + vector * LANES)
            ones.parts[part] += product
            zeros.parts[part] += weight - product
    totals[0], totals[1] = reduce_chunk_sum(&zeros), reduce_chunk_sum(&ones)


cdef inline int add_output_classes(
    NodeStatistics* node, int output, int first, double* values
) noexcept nogil:
    """Set an output's probabilities, add its cost, and number its statistics. Return the next."""
    cdef int label, n_classes = node.config.n_classes, end = first
    cdef const double* weights = node.class_weights + output * n_classes
    cdef int32_t* indices = node.class_statistic_indices + output * n_classes
    cdef double* totals = node.totals + STATISTICS
    for label in range(n_classes):
        indices[label] = end
        totals[end] = weights[label]
        end += weights[label] > 0
    add_class_cost(node, first, end, weights, n_classes, values + output * n_classes, 1)
    return end


cdef int add_present_classes(
    NodeStatistics* node, NodeRows* rows, double* values, Workspace* workspace, bint is_weighted
) except -1 nogil:
    """As `sum_class_weights` and `add_output_classes`, in time that follows the rows alone."""
    cdef Py_ssize_t i, n = rows.count, n_classes = node.config.n_classes
    cdef uint64_t* bitmap = <uint64_t*>get_zeroed_buffer(
        workspace, CODE_SUMS, 8 * (BITMAP_WORDS + 16 + 4 * n_classes)
    )
    cdef double* sums = <double*>(bitmap + BITMAP_WORDS + 16)
    cdef double* totals = node.totals + STATISTICS
    cdef int32_t* labels = rows.statistic_indices
    cdef int32_t* present = <int32_t*>workspace.batch
    cdef double* entry
    cdef int label, spread = 3 * (n >= 4 * n_classes)  # the same order of sums as for few classes
    for i in range(n):
        labels[i] = label = node.config.labels[rows.indices[i]]
        sums[4 * label + (i & spread)] += get_weight(node, rows, i, is_weighted)
        set_bit(bitmap, label)
    cdef int count = 0
    for i in range(list_set_bits(bitmap, n_classes, present)):
        label, entry = present[i], sums + 4 * present[i]
        node.class_statistic_indices[label], values[1 + 2 * count] = count, label
        totals[count] = (entry[0] + entry[1]) + (entry[2] + entry[3])
        entry[0] = entry[1] = entry[2] = entry[3] = 0
        count += totals[count] > 0
    values[0] = count
    add_class_cost(node, 0, count, totals, count, values + 2, 2)
    return count


cdef inline void add_class_cost(
    NodeStatistics* node, int first, int end, const double* weights, int count, double* values,
    int stride,
) noexcept nogil:
    """Add the cost of statistics first..end, and write `count` weights as probabilities."""
    cdef const double* totals = node.totals + STATISTICS
    cdef double maximum = 0
    cdef int k, majority = first
    for k in range(first, end):
        maximum = max(maximum, totals[k])
    # Classes that tie but for rounding get the same probability, so that the first of them wins.
    cdef double tied = maximum * (1 - get_tie_tolerance())
    cdef double weight = maximum if end - first == 1 else node.totals[WEIGHT]
    for k in range(count):
        values[k * stride] = (maximum if weights[k] >= tied else weights[k]) / weight
    while totals[majority] < tied:
        majority += 1
    node.majority_index = majority
    if end - first > 1:
        node.cost = node.criterion.add_class_cost(
            totals + first, end - first, majority - first, weight, node.cost
        )


cdef inline double sum_minority_weights(
    const double* weights, int count, int majority
) noexcept nogil:
    cdef double total = 0
    cdef int k
    for k in range(count):
        total += weights[k] * (k != majority)
    return total


cdef inline void load_two_classes(
    NodeStatistics* node, NodeRows* rows, const double* values, bint is_weighted
) noexcept nogil:
    """The statistic is the weight of the minority class."""
    cdef int32_t* labels = rows.statistic_indices
    cdef RowStatistics* statistics = rows.statistics
    cdef double constant = node.rounding_constant
    cdef int label = 0, minority = 1 - node.majority_index
    cdef Py_ssize_t vector
    cdef Vec weight, indicator, weights = splat(0), products = splat(0)
    if node.config.has_sparse_values:
        label = <int>values[1 + 2 * minority]
    else:
        while node.class_statistic_indices[label] != minority or node.class_weights[label] == 0:
            label += 1
    for vector in range((rows.count + LANES - 1) // LANES):
        indicator = load_integers(labels + vector * LANES) - <double>label
        indicator = where_ge(splat(0), indicator * indicator, splat(1), splat(0))
        weight = load_rounded_weights(node, rows, vector, constant, is_weighted)
        store_integers(labels + vector * LANES, indicator)
        store_pairs(&statistics[vector * LANES].weight, weight, weight * indicator)
        weights += weight
        products += weight * indicator
    if node.config.has_integer_weights:
        node.totals[STATISTICS] = node.totals[STATISTICS + minority]
    else:
        node.totals[WEIGHT], node.totals[STATISTICS] = reduce_sum(weights), reduce_sum(products)
    cdef double fraction = node.totals[STATISTICS] / node.totals[WEIGHT]
    node.max_abs_residual = 1 - fraction * (1 - 4 * get_tie_tolerance())
    node.cost /= 2
    set_statistic_count(node, 1)


cdef inline int load_classes(
    NodeStatistics* node, NodeRows* rows, int n_statistics, Workspace* workspace, bint is_weighted
) except -1 nogil:
    cdef Py_ssize_t i, output, n = rows.count
    cdef int32_t* labels
    cdef const int32_t* indices
    cdef Vec weights
    node.is_per_class = True
    for output in range(node.config.n_outputs):
        labels = rows.statistic_indices + output * rows.stride
        indices = node.class_statistic_indices + output * node.config.n_classes
        for i in range(n):
            labels[i] = indices[labels[i]]
    if is_step_too_coarse(node):
        load_extended_weights(node, rows, workspace)
    else:
        for i in range((n + LANES - 1) // LANES):
            weights = load_rounded_weights(node, rows, i, node.rounding_constant, is_weighted)
            store_pairs(&rows.statistics[i * LANES].weight, weights, splat(0))
    set_statistic_count(node, n_statistics)
    if node.needs_extended_precision or node.config.n_outputs > 1 or n_statistics > 2:
        if not node.config.has_integer_weights:
            sum_all_rows(node, rows)
    elif not node.config.has_integer_weights:
        sum_two_statistics(node, rows)
    return 0


cdef inline void sum_two_statistics(NodeStatistics* node, const NodeRows* rows) noexcept nogil:
    """`sum_all_rows` for two classes, without a store per row: every round of boosting calls it."""
    cdef Vec weight, totals = splat(0), seconds = splat(0)
    cdef Py_ssize_t i
    for i in range((rows.count + LANES - 1) // LANES):
        weight = load_rounded_weights(node, rows, i, node.rounding_constant, True)
        totals += weight
        seconds += weight * load_integers(rows.statistic_indices + i * LANES)
    node.totals[WEIGHT], node.totals[STATISTICS + 1] = reduce_sum(totals), reduce_sum(seconds)
    node.totals[STATISTICS] = node.totals[WEIGHT] - node.totals[STATISTICS + 1]
