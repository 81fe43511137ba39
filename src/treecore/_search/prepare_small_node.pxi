# Stage 1 for a node of a few rows with integer weights, and one quadratic statistic.
# The results have the bits of `load_node`'s, but the padded rows stay in vector registers.

cdef inline bint is_small_scalar_node(const NodeStatistics* node, Py_ssize_t n_rows) noexcept nogil:
    cdef const SearchConfig* config = node.config
    return (
        n_rows <= MAX_SMALL_ROWS and config.has_integer_weights and config.n_outputs == 1
        and config.n_classes <= 2 and node.criterion.is_quadratic and config.monotonic_signs == NULL
    )


cdef int load_small_node(
    NodeTask* task, NodeStatistics* node, NodeRows* rows, Workspace* workspace
) except -1 nogil:
    """Return whether the node is impure."""
    start_node(task, node, rows, MAX_SMALL_ROWS, workspace)
    count_work(workspace, MAX_SMALL_ROWS)
    node.weight_scale = node.min_row_weight = 1
    set_statistic_count(node, 1)
    if rows.count <= 4:
        return load_padded_rows(task.node, node, rows, 4)
    if rows.count <= 8:
        return load_padded_rows(task.node, node, rows, 8)
    return load_padded_rows(task.node, node, rows, MAX_SMALL_ROWS)


cdef inline bint load_padded_rows(
    Node* tree_node, NodeStatistics* node, NodeRows* rows, Py_ssize_t size
) noexcept nogil:
    cdef const SearchConfig* config = node.config
    cdef Vec[MAX_SMALL_ROWS] weights, targets
    cdef Py_ssize_t[LANES] indices
    cdef double[LANES] lanes
    cdef int32_t[LANES] labels
    cdef Vec total = splat(0)
    cdef Py_ssize_t i, lane
    for i in range(count_vectors(size)):
        for lane in range(LANES):
            indices[lane] = get_padded_row(rows, i * LANES + lane)
        weights[i] = splat(1)
        if config.weights != NULL:
            for lane in range(LANES):
                lanes[lane] = config.weights[indices[lane]]
            weights[i] = make_vector(lanes)
        weights[i] = keep_ge(splat(rows.count - 1 - i * LANES), get_lane_indices(), weights[i])
        total += weights[i]
        if config.labels != NULL:
            for lane in range(LANES):
                labels[lane] = config.labels[indices[lane]]
            targets[i] = make_integer_vector(labels)
        else:
            for lane in range(LANES):
                lanes[lane] = config.y[indices[lane]]
            targets[i] = make_vector(lanes)
    tree_node.weight = node.totals[WEIGHT] = reduce_sum(total)
    if config.labels != NULL:
        return load_padded_labels(tree_node, node, rows, weights, targets, size)
    return load_padded_targets(tree_node, node, rows, weights, targets, size)


cdef inline bint load_padded_labels(
    Node* tree_node, NodeStatistics* node, NodeRows* rows, const Vec* weights, const Vec* labels,
    Py_ssize_t size,
) noexcept nogil:
    cdef double* values = get_node_values(tree_node)
    cdef Vec indicator, products = splat(0)
    cdef Py_ssize_t i
    for i in range(count_vectors(size)):
        products += weights[i] * labels[i]
    cdef double weight = tree_node.weight, ones = reduce_sum(products), zeros = weight - ones
    values[0] = zeros / weight
    if node.config.n_classes == 2:
        values[1] = ones / weight
    node.cost = zeros * ones / weight
    tree_node.impurity = 2 * node.cost / weight
    if node.cost == 0:
        return False
    for i in range(count_vectors(size)):
        indicator = where_ge(splat(zeros), splat(ones), labels[i], 1.0 - labels[i])
        store_integers(rows.statistic_indices + i * LANES, indicator)
        store_pairs(&rows.statistics[i * LANES].weight, weights[i], weights[i] * indicator)
    node.majority_index, node.totals[STATISTICS] = ones > zeros, min(zeros, ones)
    node.max_abs_residual = node.target_scale = 1
    node.rounding_constant = compute_rounding_constant(weight)
    return True


cdef inline bint load_padded_targets(
    Node* tree_node, NodeStatistics* node, NodeRows* rows, const Vec* weights, const Vec* targets,
    Py_ssize_t size,
) noexcept nogil:
    cdef double weight = tree_node.weight, pivot = get_first_lane(targets[0])
    cdef Vec low = targets[0], high = low
    cdef ChunkSum differences, products, squares
    cdef Py_ssize_t i, part
    clear_chunk_sum(&differences)
    clear_chunk_sum(&products)
    clear_chunk_sum(&squares)
    for i in range(count_vectors(size)):
        low, high = vmin(low, targets[i]), vmax(high, targets[i])
        differences.parts[i % VECTORS_PER_CHUNK] += (targets[i] - pivot) * weights[i]
    cdef TargetRange bounds = TargetRange(
        reduce_min(low), reduce_max(high), pivot, reduce_chunk_sum(&differences) / weight, 0, 0, 0
    )
    get_node_values(tree_node)[0] = get_mean(&bounds)
    if bounds.low == bounds.high:
        tree_node.impurity = 0
        return False
    cdef double scale = compute_scale(bounds.high - bounds.low)
    cdef double constant = compute_rounding_constant(weight)
    center_targets(&bounds, bounds.low, scale)
    for i in range(count_vectors(size)):
        part = i % VECTORS_PER_CHUNK
        products.parts[part] += store_target_vector(
            targets[i], weights[i], &bounds, scale, constant, rows.statistics + i * LANES,
            rows.statistic_indices + i * LANES, &squares.parts[part],
        )
    cdef double total = reduce_chunk_sum(&products)
    node.cost = reduce_chunk_sum(&squares) - total * total / weight
    node.ranges[0], node.totals[STATISTICS] = bounds, total
    node.target_scale, node.rounding_constant = scale, constant
    node.max_abs_residual = get_max_residual(&bounds) * scale
    tree_node.impurity = node.cost / weight / scale / scale
    return node.cost > 0
