# Load the statistics of any rows in the units of a node that is already prepared. The node has one
# output and integer weights.

cdef void reload_rows(const NodeStatistics* node, NodeRows* rows) noexcept nogil:
    cdef Py_ssize_t i, lane, n_vectors = rows.count // LANES
    cdef int32_t[LANES] last_indices
    if node.config.labels != NULL:
        reload_labels(node, rows)
        return
    cdef TargetRange target_range = node.ranges[0]
    for i in range(n_vectors):
        reload_targets(node, &target_range, rows.indices + i * LANES, rows, i * LANES)
    if n_vectors * LANES < rows.count:
        for lane in range(LANES):
            last_indices[lane] = rows.indices[min(n_vectors * LANES + lane, rows.count - 1)]
        reload_targets(node, &target_range, last_indices, rows, n_vectors * LANES)


cdef inline void reload_targets(
    const NodeStatistics* node, const TargetRange* target_range, const int32_t* indices,
    NodeRows* rows, Py_ssize_t position,
) noexcept nogil:
    cdef const double* weights = node.config.weights
    cdef Vec squares = splat(0)
    store_target_vector(
        gather_doubles(node.config.y, indices),
        splat(1) if weights == NULL else gather_doubles(weights, indices), target_range,
        node.target_scale, node.rounding_constant, rows.statistics + position,
        rows.statistic_indices + position, &squares,
    )


cdef inline void reload_labels(const NodeStatistics* node, NodeRows* rows) noexcept nogil:
    cdef const double* weights = node.config.weights
    cdef const int32_t* class_indices = node.class_statistic_indices
    cdef int32_t* labels = rows.statistic_indices
    cdef int majority = node.majority_index
    cdef double weight
    cdef Py_ssize_t i
    gather_entries(node.config.labels, 1, rows.indices, rows.count, labels)
    for i in range(rows.count):
        labels[i] = class_indices[labels[i]]
    for i in range(0 if node.is_per_class else rows.count):
        labels[i] = labels[i] != majority
    for i in range(rows.count):
        weight = 1 if weights == NULL else weights[rows.indices[i]]
        rows.statistics[i] = RowStatistics(weight, weight * labels[i])
