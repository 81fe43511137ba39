# Read a node's rows. `i` is an index among them, not in the matrix.

ctypedef fused Entry:
    double
    int32_t


cdef inline int start_node(
    NodeTask* task, NodeStatistics* node, NodeRows* rows, Py_ssize_t capacity, Workspace* workspace
) except -1 nogil:
    """Point `rows` at the task's, with uninitialized arrays for `capacity` rows."""
    cdef const SearchConfig* config = node.config
    cdef Py_ssize_t n = task.node.n_rows, size = (capacity + CHUNK_SIZE) * config.n_outputs
    cdef Py_ssize_t weight_count = (capacity + CHUNK_SIZE) * (config.weights != NULL)
    cdef Py_ssize_t target_count = size * (config.n_outputs > 1)
    rows.indices, rows.count, rows.stride, node.n_rows, node.seed = task.rows, n, n, n, task.seed
    rows.statistics = <RowStatistics*>get_buffer(
        workspace, ROW_ARRAYS,
        size * (sizeof(RowStatistics) + 4) + (target_count + weight_count) * sizeof(double),
    )
    cdef double* end = <double*>(rows.statistics + size)
    # One output's targets are in the second half of the statistics, which replace them in order.
    rows.targets = end if target_count else end - size
    rows.weights = end + target_count if weight_count else NULL
    rows.statistic_indices = <int32_t*>(end + target_count + weight_count)
    node.needs_extended_precision = node.is_per_class = node.has_offsets = False
    node.needs_counts = config.weights != NULL and config.min_leaf_rows > 1
    node.totals[COUNT] = n
    return 0


cdef inline int allocate_rows(
    NodeRows* rows, int32_t* indices, Py_ssize_t count, Workspace* workspace, BufferId name
) except -1 nogil:
    """If `indices` is NULL, there is capacity for them too."""
    cdef Py_ssize_t capacity = count + CHUNK_SIZE
    cdef RowStatistics* statistics = <RowStatistics*>get_buffer(
        workspace, name, capacity * (sizeof(RowStatistics) + 4 + 4 * (indices == NULL))
    )
    cdef int32_t* statistic_indices = <int32_t*>(statistics + capacity)
    if indices == NULL:
        indices = statistic_indices + capacity
    rows[0] = NodeRows(indices, count, count, NULL, NULL, statistics, NULL, statistic_indices, NULL)
    return 0


cdef inline Py_ssize_t count_chunks(const NodeRows* rows) noexcept nogil:
    return (rows.count + CHUNK_SIZE - 1) // CHUNK_SIZE


cdef inline NodeRows slice_rows(
    const NodeRows* rows, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """A view of a range of rows, for building its histogram."""
    return NodeRows(
        rows.indices + start, stop - start, rows.stride, NULL, NULL, rows.statistics + start, NULL,
        rows.statistic_indices + start, NULL,
    )


cdef inline Vec gather_doubles(const double* source, const int32_t* indices) noexcept nogil:
    cdef double[LANES] lanes
    cdef int lane
    for lane in range(LANES):
        lanes[lane] = source[indices[lane]]
    return make_vector(lanes)


cdef inline Vec gather_integers(const int32_t* source, const int32_t* indices) noexcept nogil:
    cdef int32_t[LANES] lanes
    cdef int lane
    for lane in range(LANES):
        lanes[lane] = source[indices[lane]]
    return make_integer_vector(lanes)


cdef inline void gather_entries(
    const Entry* source, Py_ssize_t stride, const int32_t* indices, Py_ssize_t count, Entry* out
) noexcept nogil:
    """Unrolled, since a loop's own instructions would be a third of the work."""
    cdef Py_ssize_t i, j
    for i in range(count // CHUNK_SIZE if stride == 1 else 0):
        for j in range(CHUNK_SIZE):
            out[j] = source[indices[j]]
        out, indices, count = out + CHUNK_SIZE, indices + CHUNK_SIZE, count - CHUNK_SIZE
    for i in range(count):
        out[i] = source[indices[i] * stride]


cdef inline double get_feature_value(
    const NodeStatistics* node, const NodeRows* rows, Py_ssize_t i, int feature
) noexcept nogil:
    cdef const QuantizedData* data = &node.config.data
    return get_value(&data.X, get_source_row(data, rows.indices[i]), feature)


cdef inline int get_category(
    const NodeStatistics* node, const NodeRows* rows, Py_ssize_t i, const Feature* feature
) noexcept nogil:
    cdef int code = feature.codes[i * LANES]
    if code == MISSING_CODE:
        return feature.column.n_categories
    if feature.column.n_categories > MAX_CODES:
        return <int>get_feature_value(node, rows, i, feature.index)
    return code - FIRST_CODE


cdef inline double get_target(
    const NodeStatistics* node, const NodeRows* rows, Py_ssize_t i, int output
) noexcept nogil:
    return node.config.y[<Py_ssize_t>rows.indices[i] * node.config.n_outputs + output]


cdef inline double scale_target(const NodeStatistics* node, int output, double y) noexcept nogil:
    return (y - node.ranges[output].base) * node.target_scale - node.ranges[output].center


cdef inline double get_weight(
    const NodeStatistics* node, const NodeRows* rows, Py_ssize_t i, bint is_weighted
) noexcept nogil:
    return rows.weights[i] * node.weight_scale if is_weighted else 1.0


cdef inline Vec load_weights(
    const NodeStatistics* node, const NodeRows* rows, Py_ssize_t vector, bint is_weighted
) noexcept nogil:
    """0 past the last row."""
    if is_weighted:
        return (<const Vec*>rows.weights)[vector] * node.weight_scale
    return where_ge(get_lane_indices(), splat(rows.count - vector * LANES), splat(0), splat(1))


cdef inline Vec load_rounded_weights(
    const NodeStatistics* node, const NodeRows* rows, Py_ssize_t vector, double rounding_constant,
    bint is_weighted,
) noexcept nogil:
    cdef Vec weights = load_weights(node, rows, vector, is_weighted)
    if not is_weighted or node.config.has_integer_weights:
        return weights
    weights = vmax(round_lanes(weights, rounding_constant), splat(get_step(rounding_constant)))
    return where_ge(get_lane_indices(), splat(rows.count - vector * LANES), splat(0), weights)


cdef inline void add_statistics(
    RowStatistics* total, RowStatistics row, double sign
) noexcept nogil:
    total.weight += sign * row.weight
    total.weighted_target += sign * row.weighted_target


cdef inline void add_row(
    const NodeStatistics* node, const NodeRows* rows, Py_ssize_t i, double* sums, bint is_scalar
) noexcept nogil:
    sums[COUNT] += 1
    if is_scalar:
        sums[WEIGHT] += rows.statistics[i].weight
        sums[STATISTICS] += rows.statistics[i].weighted_target
        return
    add_row_part(node, rows, rows.statistics, i, sums)
    if node.needs_extended_precision:
        add_row_part(node, rows, rows.low_parts, i, sums + STATISTICS + node.n_statistics)


cdef inline void add_row_part(
    const NodeStatistics* node, const NodeRows* rows, const RowStatistics* parts, Py_ssize_t i,
    double* sums,
) noexcept nogil:
    cdef Py_ssize_t output
    sums[WEIGHT] += parts[i].weight
    for output in range(node.config.n_outputs):
        if node.is_per_class:
            sums[STATISTICS + rows.statistic_indices[output * rows.stride + i]] += parts[i].weight
        else:
            sums[STATISTICS + output] += parts[output * rows.stride + i].weighted_target
