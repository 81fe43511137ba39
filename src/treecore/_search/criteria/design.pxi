# The design matrix of a model tree's node. Its target is the residual of the node's own fit: that
# changes no side's error, and leaves little to cancel.

cdef int prepare_linear_rows(
    NodeStatistics* node, NodeRows* rows, Node* tree_node, Workspace* workspace
) except -1 nogil:
    """Load the design, and set the node's cost: 0 if a linear fit leaves almost nothing."""
    cdef Py_ssize_t i, n_terms = node.config.n_linear_features + 2
    node.n_terms, node.gram_size = n_terms, 0
    for i in range((n_terms + BAND - 1) // BAND):
        node.gram_size += BAND * pad_to_vectors((i + 1) * BAND)
    rows.criterion_data = get_doubles(
        workspace, CRITERION_ROWS, rows.count * pad_to_vectors(n_terms)
    )
    cdef Vec* triangle = get_triangle(node, workspace)
    cdef double* buffer = <double*>(triangle + n_terms * (n_terms + 4))
    load_design(node, rows, buffer)

    cdef double* gram = get_doubles(workspace, CRITERION_SUMS, node.gram_size)
    clear_grams(node, gram, 1)
    for i in range(rows.count):
        add_to_gram(node, rows, i, gram)
        count_work(workspace, node.gram_size // 4)
    node.squared_error = node.cost
    node.cost = replace_targets_by_residuals(node, rows, gram, triangle, buffer)
    if node.cost <= 1e-16 * node.squared_error:
        node.cost = 0
    return 0


cdef void load_design(const NodeStatistics* node, NodeRows* rows, double* buffer) noexcept nogil:
    """Center and scale the inputs, with the mean for a missing one. `buffer` has 9 x n_terms."""
    cdef const int32_t* features = node.config.linear_features
    cdef Py_ssize_t i, j, ahead, n = rows.count, n_inputs = node.config.n_linear_features
    cdef bint is_weighted = rows.weights != NULL
    cdef double* low = buffer
    cdef double* high = low + n_inputs
    cdef double* scale = high + n_inputs
    cdef double* mean = scale + n_inputs
    cdef double* present = mean + n_inputs
    cdef double* center = present + n_inputs
    cdef double* variance = center + n_inputs
    cdef double* sums = variance + n_inputs  # of distances from the mean, without the weights
    cdef double* squares = sums + n_inputs
    cdef double* row
    cdef double x, weight, shift, min_variance
    for j in range(n_inputs):
        low[j], high[j], mean[j], present[j], variance[j] = INFINITY, -INFINITY, 0, 0, 0
        sums[j] = squares[j] = 0
    for i in range(n):
        row, ahead = get_design_row(node, rows, i) + 1, min(i + 16, n - 1)
        for j in range(n_inputs):
            prefetch(get_value_address(&node.config.data.X, rows.indices[ahead], features[j]))
            row[j] = x = get_feature_value(node, rows, i, features[j])
            low[j] = x if x < low[j] else low[j]
            high[j] = x if x > high[j] else high[j]
    for j in range(n_inputs):
        if not low[j] <= high[j]:
            low[j] = high[j] = 0
        scale[j] = compute_scale(max(fabs(low[j]), fabs(high[j])))
        low[j], high[j] = low[j] * scale[j], high[j] * scale[j]
    for i in range(n):
        row, weight = get_design_row(node, rows, i) + 1, get_weight(node, rows, i, is_weighted)
        for j in range(n_inputs):
            row[j] = x = row[j] * scale[j]
            mean[j] += weight * (x - low[j]) if x == x else 0
            present[j] += weight if x == x else 0
    for j in range(n_inputs):
        center[j] = mean[j] = low[j] + (mean[j] / present[j] if present[j] else 0)
    for i in range(n):
        row, weight = get_design_row(node, rows, i) + 1, get_weight(node, rows, i, is_weighted)
        for j in range(n_inputs):
            row[j] = x = row[j] if row[j] == row[j] else mean[j]
            variance[j] += weight * (x - mean[j]) * (x - mean[j])
        for j in range(n_inputs if is_weighted else 0):
            sums[j] += row[j] - mean[j]
            squares[j] += (row[j] - mean[j]) * (row[j] - mean[j])
    for j in range(n_inputs):
        min_variance = (high[j] - low[j]) * (high[j] - low[j]) / min(100.0, n / 2.0)
        x = variance[j] / node.totals[WEIGHT]
        if x < min_variance:
            center[j] = find_trimmed_mean(node, rows, 1 + j, mean[j], &x, is_weighted)
        shift = sums[j] / n
        x = squares[j] / n - shift * shift
        if 0 < x < min_variance:  # a heavy outlier keeps the weighted center far from most rows
            shift = find_trimmed_mean(node, rows, 1 + j, mean[j] + shift, &x, False)
            if (shift - center[j]) * (shift - center[j]) > 1e4 * x:
                center[j] = shift
        scale[j] = compute_scale(high[j] - low[j]) if high[j] > low[j] else 0
    for i in range(n):
        row = get_design_row(node, rows, i)
        row[0] = 1
        for j in range(n_inputs):
            row[1 + j] = (row[1 + j] - center[j]) * scale[j]
        x = get_target(node, rows, i, 0) - node.ranges.pivot - node.ranges.shift
        row[1 + n_inputs] = x * node.target_scale
        for j in range(node.n_terms, pad_to_vectors(node.n_terms)):
            row[j] = 0


cdef double find_trimmed_mean(
    const NodeStatistics* node, const NodeRows* rows, int term, double mean,
    double* trimmed_variance, bint is_weighted,
) noexcept nogil:
    """A center that outliers do not move: a side without them must still see its own variance.

    `trimmed_variance` starts as the variance of all the rows.
    """
    cdef double x, weight, total, first, second, previous = INFINITY, variance = trimmed_variance[0]
    cdef Py_ssize_t i
    while 0 < variance < previous / 64:
        total = first = second = 0
        for i in range(rows.count):
            x = get_design_row(node, rows, i)[term] - mean
            weight = get_weight(node, rows, i, is_weighted) * (x * x <= 1.01 * variance)
            total, first, second = total + weight, first + weight * x, second + weight * x * x
        if total == 0:
            break
        mean, previous, variance = mean + first / total, variance, second / total
        trimmed_variance[0] = variance - (first / total) * (first / total)
    return mean


cdef double replace_targets_by_residuals(
    NodeStatistics* node, NodeRows* rows, const double* gram, Vec* triangle, double* slopes
) noexcept nogil:
    """Return the squared error of the node's fit."""
    cdef const double* grams[LANES]
    cdef int j, k, last = node.n_terms - 1
    cdef Py_ssize_t i
    cdef double weight, residual, error = 0, total = 0
    cdef double* row
    for k in range(LANES):
        grams[k] = gram
    eliminate_terms(node.n_terms, grams, triangle)
    for k in range(last - 1, -1, -1):
        slopes[k] = get_lane(triangle + last * (last + 1) // 2 + k, 0)
        for j in range(k + 1, last):
            slopes[k] -= get_lane(triangle + j * (j + 1) // 2 + k, 0) * slopes[j]
        slopes[k] /= get_lane(triangle + k * (k + 1) // 2 + k, 0)
    for i in range(rows.count):
        row, weight = get_design_row(node, rows, i), get_weight(node, rows, i, rows.weights != NULL)
        residual = row[last]
        for k in range(last):
            residual -= slopes[k] * row[k]
        row[last] = residual
        rows.statistics[i] = RowStatistics(weight, weight * residual)
        error += weight * residual * residual
        total += weight * residual
    node.totals[STATISTICS] = total
    return error
