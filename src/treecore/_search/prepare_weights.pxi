# Load a node's weights, in extended precision where one float is too coarse.

cdef inline double sum_integer_weights(const NodeRows* rows) noexcept nogil:
    cdef ChunkSum total
    cdef Py_ssize_t i, part
    clear_chunk_sum(&total)
    for i in range(count_chunks(rows)):
        for part in range(VECTORS_PER_CHUNK):
            total.parts[part] += (<const Vec*>rows.weights)[i * VECTORS_PER_CHUNK + part]
    return reduce_chunk_sum(&total)


cdef inline Py_ssize_t gather_weights(
    NodeStatistics* node, NodeRows* rows, double max_weight, Node* tree_node
) noexcept nogil:
    """Return the index of a row of about the maximum weight."""
    cdef const double* source = node.config.weights
    cdef double* weights = rows.weights
    cdef const int32_t* indices = rows.indices
    cdef double weight, total = 0, low = INFINITY, high = 0
    cdef Py_ssize_t i, heaviest = 0
    memset(weights + rows.count, 0, CHUNK_SIZE * sizeof(double))
    if node.config.has_integer_weights:
        gather_entries(source, 1, indices, rows.count, weights)
        total, low = sum_integer_weights(rows), 1
    else:
        for i in range(rows.count):
            weights[i] = weight = min(source[indices[i]], max_weight)
            total += weight
            low, high = min(low, weight), max(high, weight)
    # Any row serves as the pivot unless the weights are far apart.
    while high > 1024 * low and weights[heaviest] != high:
        heaviest += 1
    tree_node.weight = total
    node.weight_scale = 1 if node.config.has_integer_weights else compute_scale(total)
    node.totals[WEIGHT] = total * node.weight_scale
    node.min_row_weight = low * node.weight_scale
    return heaviest


cdef inline void round_min_row_weight(NodeStatistics* node) noexcept nogil:
    cdef double rounded = round_to_fixed_point(node.min_row_weight, node.rounding_constant)
    node.min_row_weight = max(rounded, get_step(node.rounding_constant))


cdef inline bint is_step_too_coarse(const NodeStatistics* node) noexcept nogil:
    """Whether rounding matters beside the node's cost. With small integer weights it never does."""
    if node.config.has_integer_weights:
        return False
    if node.criterion.is_logarithmic and node.min_row_weight < 1e-13:
        return True  # a logarithm magnifies the rounding of such a weight
    cdef double residual = node.max_abs_residual
    return node.totals[WEIGHT] * residual * residual > 64 * node.n_rows * node.cost


cdef int load_extended_weights(
    NodeStatistics* node, NodeRows* rows, Workspace* workspace
) except -1 nogil:
    cdef Py_ssize_t i, n = rows.count, size = n * node.config.n_outputs
    cdef double weight, constant = node.rounding_constant
    node.needs_extended_precision = True
    node.min_row_weight = get_step(compute_rounding_constant(n * get_step(constant)))
    rows.low_parts = <RowStatistics*>get_buffer(workspace, LOW_PARTS, size * sizeof(RowStatistics))
    for i in range(size):
        weight = max(get_weight(node, rows, i % n, True), node.min_row_weight)
        rows.statistics[i].weight = split_parts(weight, constant, n, &rows.low_parts[i].weight)
    return 0


cdef double find_weight_cap(const NodeStatistics* node, const NodeRows* rows) noexcept nogil:
    """Return a cap if the rows with the whole cost are too light even for extended precision.

    The heavy rows then share one target. Any weight far above the others' holds a side at it.
    Where the cost still has that weight's logarithm, it is capped as late as precision allows.
    """
    cdef const SearchConfig* config = node.config
    cdef const char* targets = <const char*>config.labels
    cdef size_t size = config.n_outputs * (8 if targets == NULL else 4)
    cdef Py_ssize_t i, heaviest = 0
    cdef double others = 0
    if targets == NULL:
        targets = <const char*>config.y
    for i in range(rows.count):
        heaviest = i if rows.weights[i] > rows.weights[heaviest] else heaviest
    for i in range(rows.count):
        if memcmp(targets + rows.indices[i] * size, targets + rows.indices[heaviest] * size, size):
            others += rows.weights[i]
    cdef bint has_logarithm = node.criterion.is_logarithmic and (
        config.labels != NULL or get_target(node, rows, heaviest, 0) == 0
    )
    cdef double max_ratio = max(1e18, 1e24 / rows.count * has_logarithm)
    return INFINITY if others * max_ratio > rows.weights[heaviest] else others * 1e14


cdef inline void set_statistic_count(NodeStatistics* node, int count) noexcept nogil:
    node.n_statistics = count
    node.width = (STATISTICS + count) << node.needs_extended_precision
    node.is_scalar_quadratic = (
        node.criterion.is_quadratic and count == 1 and not node.needs_extended_precision
    )


cdef void sum_all_rows(NodeStatistics* node, const NodeRows* rows) noexcept nogil:
    cdef Py_ssize_t i
    memset(node.totals, 0, node.width * sizeof(double))
    for i in range(rows.count):
        add_row(node, rows, i, node.totals, False)
