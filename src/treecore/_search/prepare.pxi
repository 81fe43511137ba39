# Stage 1: compute a node's value and impurity, and load its rows as numbers that sum exactly.

cdef int start_statistics(
    NodeStatistics* node, const SearchConfig* config, const Criterion* criterion,
    Workspace* workspace,
) except -1 nogil:
    cdef size_t width = get_max_width(config)
    cdef size_t size = 6 * width * sizeof(double) + config.n_outputs * sizeof(TargetRange)
    memset(node, 0, sizeof(NodeStatistics))
    node.config, node.criterion = config, criterion
    node.totals = <double*>memset(get_buffer(workspace, NODE_ARRAYS, size), 0, size)
    node.means, node.negative_log_means = node.totals + width, node.totals + 2 * width
    node.offsets, node.class_weights = node.totals + 3 * width, node.totals + 4 * width
    node.class_statistic_indices = <int32_t*>(node.totals + 5 * width)
    node.ranges = <TargetRange*>(node.totals + 6 * width)
    return 0


cdef int prepare_node(
    NodeTask* task, bint will_split, NodeStatistics* node, NodeRows* rows, HistogramCache* cache,
    Workspace* workspace,
) except -1 nogil:
    """Return whether the node is impure and ready to be searched.

    `node` must be as the last call left it: on a cache hit, the scale of the targets is kept.
    """
    cdef const SearchConfig* config = node.config
    cdef double cap
    cdef void* copy
    if task.node.n_rows == 1:
        set_single_row_values(config, task)
        return False
    if is_small_scalar_node(node, task.node.n_rows):
        cache.row_indices, cache.is_hit = NULL, False
        if not (load_small_node(task, node, rows, workspace) and will_split):
            return False
    elif not load_node(task, will_split, INFINITY, node, rows, cache, workspace):
        return False
    if node.needs_extended_precision and config.min_leaf_weight == 0:
        cap = find_weight_cap(node, rows)
        if cap < INFINITY:
            copy = save_node(config, task.node, workspace, CAPPED_NODE)
            load_node(task, True, cap, node, rows, cache, workspace)
            memcpy(task.node, copy, get_node_size(config, task.node.n_rows))
    set_search_limits(node, task.node.impurity)
    set_mean_offset(node, cache)
    return True


cdef inline void set_mean_offset(NodeStatistics* node, const HistogramCache* cache) noexcept nogil:
    node.mean_offset = 0
    if cache.is_hit and node.config.labels == NULL:
        node.mean_offset = node.means[0] - node.ranges.sign_threshold


cdef inline void* save_node(
    const SearchConfig* config, const Node* node, Workspace* workspace, BufferId name
) except NULL nogil:
    cdef size_t size = get_node_size(config, node.n_rows)
    return memcpy(get_buffer(workspace, name, size), node, size)


cdef int load_node(
    NodeTask* task, bint will_split, double max_weight, NodeStatistics* node, NodeRows* rows,
    HistogramCache* cache, Workspace* workspace,
) except -1 nogil:
    cdef const SearchConfig* config = node.config
    cdef Py_ssize_t heaviest, n = task.node.n_rows
    cdef bint is_impure, is_weighted = config.weights != NULL
    start_node(task, node, rows, n, workspace)
    if is_weighted:
        heaviest = gather_weights(node, rows, max_weight, task.node)
    else:
        heaviest, node.weight_scale, node.min_row_weight = 0, 1, 1
        node.totals[WEIGHT] = task.node.weight = n
    find_cache_entry(cache, rows, node.totals[WEIGHT])
    cdef bint* is_hit = &cache.is_hit
    if config.labels != NULL and is_weighted:
        is_impure = prepare_classification_node(node, rows, task, will_split, workspace, True)
    elif config.labels != NULL:
        is_impure = prepare_classification_node(node, rows, task, will_split, workspace, False)
    elif is_weighted:
        is_impure = prepare_regression_node(node, rows, task, heaviest, is_hit, workspace, True)
    else:
        is_impure = prepare_regression_node(node, rows, task, 0, is_hit, workspace, False)
    count_work(workspace, (n + CHUNK_SIZE) * config.n_outputs + node.n_statistics)
    return is_impure and will_split


cdef inline void set_single_row_values(const SearchConfig* config, NodeTask* task) noexcept nogil:
    cdef Py_ssize_t output, row = task.rows[0], start = row * config.n_outputs
    cdef double* values = get_node_values(task.node)
    task.node.weight = config.weights[row] if config.weights != NULL else 1
    task.node.impurity = 0
    if config.has_sparse_values:
        values[0], values[1], values[2] = 1, config.labels[row], 1
        return
    if config.labels != NULL:
        memset(values, 0, config.n_values * sizeof(double))
    for output in range(config.n_outputs):
        if config.labels != NULL:
            values[output * config.n_classes + config.labels[start + output]] = 1
        else:
            values[output] = config.y[start + output]


cdef inline void set_search_limits(NodeStatistics* node, double impurity) noexcept nogil:
    cdef const SearchConfig* config = node.config
    cdef int k
    node.inverse_weight = 1 / combine_parts(node, node.totals, WEIGHT)
    node.tolerance = get_tie_tolerance() * node.cost
    node.count_increment = 0
    if (
        node.needs_counts and node.is_scalar_quadratic and config.has_integer_weights
        and node.totals[WEIGHT] < COUNT_SCALE // 2
    ):
        node.count_increment = 1.0 / COUNT_SCALE
    node.has_count_histogram = node.needs_counts and not node.count_increment
    node.gain_scale = impurity / node.cost
    node.min_side_weight = config.min_leaf_weight * node.weight_scale * (1 - get_tie_tolerance())
    if config.weights == NULL:
        node.min_side_weight = max(node.min_side_weight, <double>config.min_leaf_rows)
    elif not node.criterion.is_row_based:
        node.min_side_weight = max(node.min_side_weight, node.min_row_weight)
    for k in range(node.n_statistics):
        node.means[k] = combine_parts(node, node.totals, STATISTICS + k) * node.inverse_weight
    node.uses_class_squares = can_use_class_squares(node)
    if node.criterion.prepare_search != NULL:
        node.criterion.prepare_search(node)
