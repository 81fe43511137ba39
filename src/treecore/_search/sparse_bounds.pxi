# Rule out a sparse feature in one pass over its entries.
#
# One side of a split has no zeros: it is a prefix of the negative entries or a suffix of the
# positive ones. If it has weight w and residual sums d, a quadratic criterion gains
# sum(d**2) W / (w (W - w)). A divergence gains at most that, with each d**2 divided by its mean.
# The 0-1 gain is computed exactly. Absolute error is bounded as in criteria/median_bounds.pxi.

# A feature's entries in one node: negative, then positive, then missing.
cdef struct SparseFeature:
    Feature feature
    const SparseEntry* entries
    Py_ssize_t count
    Py_ssize_t n_negative
    Py_ssize_t n_present

cdef enum BoundKind:
    NO_BOUND
    SCALAR_BOUND
    CLASS_BOUND
    ZERO_ONE_BOUND
    MEDIAN_BOUND

cdef struct SparseBound:
    BoundKind kind
    double* coefficients  # of each statistic's d**2
    double* class_weights  # 0 between uses
    double mean_norm  # the sum of coefficient * mean**2
    DistanceBuckets buckets
    double[MAX_BUCKETS] bucket_weights
    Buffer memory


cdef int prepare_sparse_bound(
    SparseBound* bound, const NodeStatistics* node, const NodeRows* rows
) except -1 nogil:
    cdef const Criterion* criterion = node.criterion
    cdef int k, count = node.n_statistics
    bound.kind = NO_BOUND
    if node.config.n_outputs > 1 or node.needs_extended_precision or node.has_offsets:
        return 0
    if criterion.compute_feature_bounds == compute_median_bounds:
        return prepare_median_bound(bound, node, rows)
    if criterion.is_quadratic or criterion.is_logarithmic:
        bound.kind = CLASS_BOUND if node.is_per_class else SCALAR_BOUND
    elif criterion.score_batch == score_zero_one:
        bound.kind = ZERO_ONE_BOUND
    bound.mean_norm = 0
    bound.coefficients = <double*>reserve_buffer(&bound.memory, 2 * count * sizeof(double))
    bound.class_weights = bound.coefficients + count
    for k in range(count):
        bound.coefficients[k] = 1 / node.means[k] if criterion.is_logarithmic else 1
        bound.class_weights[k] = 0
        bound.mean_norm += bound.coefficients[k] * node.means[k] * node.means[k]
    return 0


cdef int prepare_median_bound(
    SparseBound* bound, const NodeStatistics* node, const NodeRows* rows
) except -1 nogil:
    cdef Py_ssize_t i
    # The bound subtracts weights, so their rounding must be slight beside the node's cost.
    if not (node.config.has_integer_weights or node.totals[WEIGHT] < 1e5 * node.cost):
        return 0
    bound.kind = MEDIAN_BOUND
    bound.buckets.row_buckets = <int32_t*>reserve_buffer(&bound.memory, 4 * rows.count)
    create_buckets(rows, &bound.buckets)
    memset(bound.bucket_weights, 0, sizeof(bound.bucket_weights))
    for i in range(rows.count):
        bound.bucket_weights[bound.buckets.row_buckets[i]] += rows.statistics[i].weight
    return 0


cdef inline bint can_exceed_gain(
    const SparseBound* bound, const NodeStatistics* node, const NodeRows* rows,
    const SparseFeature* sparse, double gain,
) noexcept nogil:
    """False only if no split of the feature gains more than `gain`, but for rounding."""
    cdef Py_ssize_t n_negative = sparse.n_negative, n_positive = sparse.count - n_negative
    cdef const SparseEntry* last = sparse.entries + sparse.count - 1
    if bound.kind == NO_BOUND or gain <= 0 or sparse.n_present < sparse.count:
        return True
    if n_positive and can_side_exceed(bound, node, rows, last, n_positive, -1, gain):
        return True
    return n_negative and can_side_exceed(bound, node, rows, sparse.entries, n_negative, 1, gain)


cdef inline bint can_side_exceed(
    const SparseBound* bound, const NodeStatistics* node, const NodeRows* rows,
    const SparseEntry* entries, Py_ssize_t count, int step, double gain,
) noexcept nogil:
    """Test the sides that consist of the first few of `count` entries, `step` apart."""
    if bound.kind == SCALAR_BOUND:
        gain /= bound.coefficients[0]
        return can_scalar_side_exceed(node, rows, entries, count, step, gain)
    if bound.kind == CLASS_BOUND:
        return can_class_side_exceed(bound, node, rows, entries, count, step, gain)
    if bound.kind == ZERO_ONE_BOUND:
        return can_zero_one_side_exceed(bound, node, rows, entries, count, step, gain)
    gain -= 0 if node.config.has_integer_weights else get_bound_tolerance(node)
    return can_median_side_exceed(bound, node, rows, entries, count, step, gain)


cdef inline bint is_candidate_side(
    const NodeStatistics* node, const SparseEntry* entries, Py_ssize_t i, Py_ssize_t count,
    int step, double weight,
) noexcept nogil:
    """Whether the entries up to `i`, of this total weight, can be one side of a split."""
    return (
        node.config.min_leaf_rows <= i + 1 <= node.n_rows - node.config.min_leaf_rows
        and weight >= node.min_side_weight
        and (i + 1 == count or entries[i * step].value_id != entries[(i + 1) * step].value_id)
    )


cdef inline bint can_scalar_side_exceed(
    const NodeStatistics* node, const NodeRows* rows, const SparseEntry* entries, Py_ssize_t count,
    int step, double gain,
) noexcept nogil:
    cdef const RowStatistics* statistics = rows.statistics
    cdef double total = node.totals[WEIGHT], mean = node.means[0], limit = gain / total
    cdef double weight = 0, target = 0, residual
    cdef Py_ssize_t i
    for i in range(count):
        weight += statistics[entries[i * step].row].weight
        target += statistics[entries[i * step].row].weighted_target
        residual = target - weight * mean
        if residual * residual > limit * weight * (total - weight):
            if is_candidate_side(node, entries, i, count, step, weight):
                return True
    return False


cdef inline bint can_class_side_exceed(
    const SparseBound* bound, const NodeStatistics* node, const NodeRows* rows,
    const SparseEntry* entries, Py_ssize_t count, int step, double gain,
) noexcept nogil:
    """sum(d**2) is expanded into terms that change for one class at a time."""
    cdef double* class_weights = bound.class_weights
    cdef double total = node.totals[WEIGHT], limit = gain / total
    cdef double added, weight = 0, squares = 0, products = 0, positive_terms
    cdef bint can_exceed = False
    cdef Py_ssize_t i = 0
    cdef int k
    while i < count and not can_exceed:
        k = rows.statistic_indices[entries[i * step].row]
        added = rows.statistics[entries[i * step].row].weight
        weight += added
        squares += bound.coefficients[k] * added * (2 * class_weights[k] + added)
        products += bound.coefficients[k] * added * node.means[k]
        class_weights[k] += added
        # The terms cancel, so allow for the rounding that they have accumulated.
        positive_terms = (squares + weight * weight * bound.mean_norm) * (1 + (i + 2) * 5e-16)
        if positive_terms - 2 * weight * products > limit * weight * (total - weight):
            can_exceed = is_candidate_side(node, entries, i, count, step, weight)
        i += 1
    for i in range(i):
        class_weights[rows.statistic_indices[entries[i * step].row]] = 0
    return can_exceed


cdef inline bint can_zero_one_side_exceed(
    const SparseBound* bound, const NodeStatistics* node, const NodeRows* rows,
    const SparseEntry* entries, Py_ssize_t count, int step, double gain,
) noexcept nogil:
    cdef double* weights = bound.class_weights
    cdef const double* totals = node.totals + STATISTICS
    cdef double added, difference, lead, other_lead, weight = 0
    cdef int k, majority = node.majority_index
    cdef bint can_exceed = False
    cdef Py_ssize_t i = 0
    while i < count and not can_exceed:
        added = rows.statistics[entries[i * step].row].weight
        weights[rows.statistic_indices[entries[i * step].row]] += added
        weight += added
        lead = other_lead = 0
        for k in range(node.n_statistics):
            difference = weights[k] - weights[majority]
            lead = max(lead, difference)
            other_lead = max(other_lead, totals[k] - totals[majority] - difference)
        if lead + other_lead > gain:
            can_exceed = is_candidate_side(node, entries, i, count, step, weight)
        i += 1
    memset(weights, 0, node.n_statistics * sizeof(double))
    return can_exceed


cdef bint can_median_side_exceed(
    const SparseBound* bound, const NodeStatistics* node, const NodeRows* rows,
    const SparseEntry* entries, Py_ssize_t count, int step, double gain,
) noexcept nogil:
    cdef const DistanceBuckets* buckets = &bound.buckets
    cdef double[MAX_BUCKETS] side_weights
    cdef double weight = 0, total = 0, far, far_others, max_gain
    cdef Py_ssize_t i, j, index, row
    for index in range(buckets.count):
        side_weights[index] = 0
        total += bound.bucket_weights[index]
    for i in range(count):
        row = entries[i * step].row
        side_weights[buckets.row_buckets[row]] += rows.statistics[row].weight
        weight += rows.statistics[row].weight
        if not is_candidate_side(node, entries, i, count, step, weight):
            continue
        far = far_others = max_gain = 0
        for j in range(buckets.count):  # inwards from below, and then from above
            index = j if j < buckets.n_below else buckets.count - 1 - (j - buckets.n_below)
            if j == buckets.n_below:
                far = far_others = 0
            far += side_weights[index]
            far_others += bound.bucket_weights[index] - side_weights[index]
            max_gain += buckets.widths[index] * (
                max(2 * far - weight, 0.0) + max(2 * far_others - (total - weight), 0.0)
            )
        if max_gain * (1 + 1e-9) > gain:
            return True
    return False
