# Prepare a regression node. Each output is one statistic: the sum of weight times scaled target.

cdef inline int prepare_regression_node(
    NodeStatistics* node, NodeRows* rows, const NodeTask* task, Py_ssize_t heaviest,
    bint* keeps_scale, Workspace* workspace, bint is_weighted,
) except -1 nogil:
    """Return whether the node is impure. `keeps_scale` is cleared if the parent's is unsuitable."""
    cdef const Criterion* criterion = node.criterion
    cdef int output, n_outputs = node.config.n_outputs
    cdef double weight = node.totals[WEIGHT], extent = 0, residual = 0
    cdef TargetRange* targets
    for output in range(n_outputs):
        targets = &node.ranges[output]
        gather_targets(node, rows, output, heaviest, is_weighted)
        get_node_values(task.node)[output] = get_mean(targets)
        if criterion.is_logarithmic and targets.low < targets.high:
            node.has_offsets |= is_narrow(node, targets)
        residual = max(residual, get_max_residual(targets))
    if residual == 0:
        task.node.impurity = 0
        return False
    for output in range(n_outputs):
        extent = max(extent, node.ranges[output].high - get_target_base(node, &node.ranges[output]))

    keeps_scale[0] = keeps_scale[0] and can_keep_scale(node, extent)
    while True:
        if not keeps_scale[0]:
            choose_scale(node, extent)
        node.cost = 0
        for output in range(n_outputs):
            node.cost += load_targets(node, rows, output, is_weighted)
        if not keeps_scale[0] or is_mean_near_center(node):
            break
        keeps_scale[0] = False
        gather_targets(node, rows, 0, heaviest, is_weighted)  # the statistics have replaced them
    node.max_abs_residual = residual * node.target_scale
    if criterion.compute_cost != NULL:
        criterion.compute_cost(node, rows, task.node, workspace)
    if is_weighted:
        round_min_row_weight(node)
        if is_step_too_coarse(node):
            load_extended_targets(node, rows, workspace)
    set_statistic_count(node, n_outputs)
    if node.needs_extended_precision:
        sum_all_rows(node, rows)
    if criterion.is_row_based:
        criterion.prepare_rows(node, rows, task.node, workspace)
    task.node.impurity = node.cost / (weight * n_outputs) / node.target_scale
    if criterion.cost_degree == 2:
        task.node.impurity /= node.target_scale
    if node.config.monotonic_signs != NULL:
        node.monotonic_index, node.monotonic_sign = 0, 1
        node.lower_bound = scale_target(node, 0, task.lower_bound)
        node.upper_bound = scale_target(node, 0, task.upper_bound)
    return node.cost > 0


cdef inline bint can_keep_scale(const NodeStatistics* node, double extent) noexcept nogil:
    return extent * node.target_scale >= 0.25


cdef inline bint is_mean_near_center(const NodeStatistics* node) noexcept nogil:
    """Bounds loosen as the mean leaves the sign threshold: allow half a standard deviation."""
    cdef double total = node.totals[STATISTICS]
    return 4 * total * total <= node.cost * node.totals[WEIGHT]


cdef inline double get_mean(const TargetRange* targets) noexcept nogil:
    return min(max(targets.pivot + targets.shift, targets.low), targets.high)


cdef inline double get_max_residual(const TargetRange* targets) noexcept nogil:
    return max(
        targets.high - targets.pivot - targets.shift, targets.pivot - targets.low + targets.shift
    )


cdef inline bint is_narrow(const NodeStatistics* node, const TargetRange* targets) noexcept nogil:
    """Whether a fixed point that starts at 0 would be too coarse for the range of the targets."""
    cdef double limit = min(node.n_rows * (1.0 / (1 << 30)), 1.0 / 1024)
    return targets.high - targets.low < limit * targets.low


cdef inline double get_target_base(
    const NodeStatistics* node, const TargetRange* targets
) noexcept nogil:
    if node.criterion.is_logarithmic and not (node.has_offsets and is_narrow(node, targets)):
        return 0
    return targets.low


cdef inline void choose_scale(NodeStatistics* node, double extent) noexcept nogil:
    cdef TargetRange* targets
    cdef int output
    node.rounding_constant = compute_rounding_constant(node.totals[WEIGHT])
    node.target_scale = compute_scale(extent)
    for output in range(node.config.n_outputs):
        targets = &node.ranges[output]
        center_targets(targets, get_target_base(node, targets), node.target_scale)
        if node.criterion.is_logarithmic:
            targets.sign_threshold += targets.center
            targets.center, node.offsets[output] = 0, min(targets.base * node.target_scale, 1e150)


cdef inline void center_targets(TargetRange* targets, double base, double scale) noexcept nogil:
    cdef double mean = (targets.pivot - base + targets.shift) * scale
    # A short center does not depend on how the mean was summed, and keeps round targets exact.
    targets.base, targets.center = base, round_to_fixed_point(mean, CENTER_ROUNDING_CONSTANT)
    targets.sign_threshold = mean - targets.center


cdef inline void gather_targets(
    NodeStatistics* node, NodeRows* rows, int output, Py_ssize_t heaviest, bint is_weighted
) noexcept nogil:
    """Also fill the output's TargetRange."""
    cdef Py_ssize_t i, part, vector, n = rows.count, n_outputs = node.config.n_outputs
    cdef double* targets = rows.targets + output * (n + CHUNK_SIZE)
    cdef const double* source = node.config.y + output
    cdef double pivot = get_target(node, rows, heaviest, output)
    cdef Vec y, low = splat(pivot), high = low
    cdef ChunkSum total
    for i in range(CHUNK_SIZE):
        targets[n + i] = pivot
    gather_entries(source, n_outputs, rows.indices, n, targets)
    clear_chunk_sum(&total)
    for i in range(count_chunks(rows)):
        for part in range(VECTORS_PER_CHUNK):
            vector = i * VECTORS_PER_CHUNK + part
            y = (<Vec*>targets)[vector]
            low, high, y = vmin(low, y), vmax(high, y), y - pivot
            if is_weighted:
                y *= load_weights(node, rows, vector, True)
            total.parts[part] += y
    cdef TargetRange* target_range = &node.ranges[output]
    target_range.low, target_range.high = reduce_min(low), reduce_max(high)
    target_range.pivot, target_range.shift = pivot, reduce_chunk_sum(&total) / node.totals[WEIGHT]


cdef inline Vec store_target_vector(
    Vec y, Vec weight, const TargetRange* target_range, double scale, double rounding_constant,
    RowStatistics* statistics, int32_t* signs, Vec* squares,
) noexcept nogil:
    """Store LANES rows and add to `squares`. Return their weighted, rounded targets."""
    cdef Vec target = (y - target_range.base) * scale - target_range.center
    cdef Vec product = weight * target
    squares[0] += product * target
    product = round_lanes(product, rounding_constant)
    store_pairs(&statistics.weight, weight, product)
    store_integers(signs, keep_ge(target, splat(target_range.sign_threshold), splat(1)))
    return product


cdef inline double load_targets(
    NodeStatistics* node, NodeRows* rows, int output, bint is_weighted
) noexcept nogil:
    """Return the output's squared error, in scaled units."""
    cdef const Vec* targets = <const Vec*>(rows.targets + output * (rows.count + CHUNK_SIZE))
    cdef RowStatistics* statistics = rows.statistics + output * rows.stride
    cdef int32_t* signs = rows.statistic_indices + output * rows.stride
    cdef double scale = node.target_scale, constant = node.rounding_constant
    cdef TargetRange target_range = node.ranges[output]
    cdef Vec weight
    cdef ChunkSum weights, products, squares
    cdef Py_ssize_t i, part, vector
    clear_chunk_sum(&weights)
    clear_chunk_sum(&products)
    clear_chunk_sum(&squares)
    for i in range(count_chunks(rows)):
        for part in range(VECTORS_PER_CHUNK):
            vector = i * VECTORS_PER_CHUNK + part
            weight = load_rounded_weights(node, rows, vector, constant, is_weighted)
            weights.parts[part] += weight
            products.parts[part] += store_target_vector(
                targets[vector], weight, &target_range, scale, constant,
                statistics + vector * LANES, signs + vector * LANES, &squares.parts[part],
            )
    cdef double total = reduce_chunk_sum(&products)
    node.totals[WEIGHT] = reduce_chunk_sum(&weights) if is_weighted else rows.count
    node.totals[STATISTICS + output] = total
    return reduce_chunk_sum(&squares) - total * total / node.totals[WEIGHT]


cdef int load_extended_targets(
    NodeStatistics* node, NodeRows* rows, Workspace* workspace
) except -1 nogil:
    """Center on the row of maximum weight, and keep what rounding would drop."""
    cdef const Criterion* criterion = node.criterion
    cdef Py_ssize_t i, index
    cdef int output
    cdef TargetRange* targets
    cdef double weight, target, squares = 0
    # A row-based criterion sums each side and never subtracts, so plain floats serve it.
    if not criterion.is_row_based:
        load_extended_weights(node, rows, workspace)
    for output in range(node.config.n_outputs):
        targets = &node.ranges[output]
        if not criterion.is_logarithmic:
            targets.base = targets.pivot
            targets.center = targets.shift * node.target_scale if criterion.cost_degree == 2 else 0
        for i in range(rows.count):
            index, weight = output * rows.stride + i, get_weight(node, rows, i, True)
            target = scale_target(node, output, get_target(node, rows, i, output))
            squares += weight * target * target
            if criterion.is_row_based:
                rows.statistics[index] = RowStatistics(weight, weight * target)
                continue
            target *= rows.statistics[index].weight + rows.low_parts[index].weight
            if criterion.is_logarithmic and target > 0:
                target = max(target, node.min_row_weight)
            rows.statistics[index].weighted_target = split_parts(
                target, node.rounding_constant, rows.count, &rows.low_parts[index].weighted_target
            )
    if criterion.cost_degree == 2:
        node.cost = squares
    return 0
