# The chance correction of subset splits.
#
# Let a be a row's weighted residual, and let A and Q sum a and its square over the n rows of a
# category. The sum of squares between categories is sum(A**2 / n), of which sum(Q / n) comes from
# each row agreeing with itself. Their ratio r is about 1 for a column of noise, whatever the
# weights and the distribution of y, and near 0 for a column that determines y.

cdef struct ResidualSums:
    double row_count
    double total
    double squares

cdef struct WeightedResidualSums:
    double row_count
    double weight
    double total
    double squares


cdef void sum_residuals(const SubsetSearch* search, int output, ResidualSums* sums) noexcept nogil:
    """Add one output's rows to the sums of their categories. Class totals are left at 0."""
    cdef const NodeStatistics* node = search.node
    cdef const NodeRows* rows = search.rows
    cdef bint is_robust = node.criterion.get_robust_target != NULL
    cdef double residual, center = 0 if node.is_per_class or is_robust else node.means[output]
    cdef ResidualSums* entry
    cdef RowStatistics row
    cdef Py_ssize_t i, start = output * rows.stride
    for i in range(node.n_statistics if node.is_per_class else 0):
        center += node.means[i] * node.means[i] / node.config.n_outputs
    for i in range(rows.count if is_robust else 0):
        residual = node.criterion.get_robust_target(rows, i, output)
        center += rows.statistics[i].weight * residual * node.inverse_weight
    for i in range(rows.count):
        entry = &sums[search.row_categories[i]]
        entry.row_count += 1
        row = rows.statistics[i if node.is_per_class else start + i]
        if node.needs_extended_precision:
            add_statistics(&row, rows.low_parts[i if node.is_per_class else start + i], 1)
        if node.is_per_class:
            residual = 1 - 2 * node.means[rows.statistic_indices[start + i]] + center
            entry.squares += row.weight * row.weight * residual
            continue
        if is_robust:
            row.weighted_target = row.weight * node.criterion.get_robust_target(rows, i, output)
        residual = row.weighted_target - row.weight * center
        entry.total += residual
        entry.squares += residual * residual


cdef double compute_chance_factor(const SubsetSearch* search, double penalty) except? -1 nogil:
    """Return the factor on the gain of the best subset, for any criterion."""
    cdef const NodeStatistics* node = search.node
    cdef size_t size = search.count * sizeof(ResidualSums)
    cdef ResidualSums* sums = <ResidualSums*>get_buffer(search.workspace, RESIDUAL_SUMS, size)
    cdef double residual, between = 0, diagonal = 0
    cdef int index, output, k
    for output in range(node.config.n_outputs):
        memset(sums, 0, size)
        sum_residuals(search, output, sums)
        for index in range(search.count):
            between += sums[index].total * sums[index].total / sums[index].row_count
            diagonal += sums[index].squares / sums[index].row_count
    for index in range(search.count if node.is_per_class else 0):
        for k in range(node.n_statistics):
            residual = get_category_residual(search, index, k)
            between += residual * residual / sums[index].row_count
    if node.n_terms:
        # Categories may differ in slope alone. Chance gains under 2 variances a category and term.
        residual = search.best_gain * node.totals[WEIGHT] / node.n_rows
        between = max(between, residual * search.count / (2 * (search.count + node.n_terms)))
    return compute_correction_factor(between, penalty * diagonal)


cdef double compute_scalar_chance_factor(
    const SubsetSearch* search, const Feature* feature, double penalty, double* gain_bound
) except? -1 nogil:
    """For a scalar quadratic node: one pass over the rows, before any category is collected.

    `gain_bound` is set to the gain of one leaf per category, which no subset exceeds.
    """
    cdef const NodeRows* rows = search.rows
    cdef WeightedResidualSums* sums = <WeightedResidualSums*>get_zeroed_buffer(
        search.workspace, CODE_SUMS,
        (feature.column.n_categories + <size_t>1) * sizeof(WeightedResidualSums),
    )
    cdef WeightedResidualSums* entry
    cdef int32_t* present = search.workspace.boundary_buffer
    cdef double residual, inverse, mean = search.node.means[0]
    cdef double between = 0, diagonal = 0, multiway_gain = 0
    cdef Py_ssize_t i, category, count = 0
    cdef uint64_t count_bits = 0
    for i in range(rows.count):
        present[count] = category = get_category(search.node, rows, i, feature)
        entry = &sums[category]
        memcpy(&count_bits, &entry.row_count, 8)
        count += count_bits == 0
        residual = rows.statistics[i].weighted_target - rows.statistics[i].weight * mean
        add_pair(&entry.row_count, make_pair(1, rows.statistics[i].weight))
        add_pair(&entry.total, make_pair(residual, residual * residual))
    for i in range(count):
        entry = &sums[present[i]]
        residual, inverse = entry.total * entry.total, 1 / (entry.row_count * entry.weight)
        between += residual * entry.weight * inverse
        diagonal += entry.squares * entry.weight * inverse
        multiway_gain += residual * entry.row_count * inverse
        entry[0] = WeightedResidualSums(0, 0, 0, 0)
    gain_bound[0] = multiway_gain
    return compute_correction_factor(between, penalty * diagonal)
