# The least-squares error of a linear fit. A side's error never decreases as rows join it, so the
# error left of one threshold plus the error right of a later one bounds every threshold between.

include "gram.pxi"
include "design.pxi"

cdef enum:
    PROBES = 4  # candidates scored at each level of the branch and bound
    MAX_LEVELS = 16  # (PROBES + 1) ** 16 is more than there can be rows

# Candidates first..last lie among the sorted rows start..stop; the other rows are summed.
cdef struct CandidateRange:
    Py_ssize_t first
    Py_ssize_t last
    Py_ssize_t start
    Py_ssize_t stop
    const double* before
    const double* after
    double before_error
    double after_error


cdef void set_linear_tolerance(NodeStatistics* node) noexcept nogil:
    """Elimination is less precise than a sum, and residuals carry the targets' rounding."""
    node.tolerance = 10 * get_tie_tolerance() * node.cost
    node.tolerance += 1e-14 * sqrt(node.cost * node.squared_error)


cdef void sum_sides(
    const NodeStatistics* node, const double* parts, Py_ssize_t n_edges, const double* before,
    const double* after, double* sides,
) noexcept nogil:
    """For the edges between n_edges + 1 parts: all the left sides, then all the right ones."""
    cdef Py_ssize_t edge, size = node.gram_size
    cdef double* right = sides + n_edges * size
    for edge in range(n_edges):
        add_grams(node, sides + edge * size, before, parts + edge * size)
        before = sides + edge * size
    for edge in range(n_edges - 1, -1, -1):
        add_grams(node, right + edge * size, after, parts + (edge + 1) * size)
        after = right + edge * size


cdef int run_branch_and_bound(
    const NodeStatistics* node, const NodeRows* rows, const SortedScan* scan, CandidateRange whole,
    double* memory, double* gains, double* known_gain, Workspace* workspace,
) except -1 nogil:
    """Score a few candidates of a range, then recurse into the parts that could do better."""
    cdef Py_ssize_t probe, n_rows, count = whole.last - whole.first + 1, size = node.gram_size
    cdef int i, n_probes = min(count, <Py_ssize_t>PROBES)
    cdef CandidateRange[PROBES + 1] parts
    cdef double[2 * PROBES] errors
    cdef double* grams = memory + 2 * PROBES * size
    cdef double gain
    parts[0] = whole
    for i in range(n_probes):
        probe = whole.first + (i + 1) * (count + 1) // (n_probes + 1) - 1
        parts[i + 1] = whole
        parts[i].last, parts[i + 1].first = probe - 1, probe + 1
        parts[i].stop = parts[i + 1].start = scan.boundaries[probe] + 1
    clear_grams(node, grams, n_probes + 1)
    for i in range(n_probes + 1):
        n_rows = parts[i].stop - parts[i].start
        add_rows_to_gram(node, rows, scan.entries + parts[i].start, n_rows, grams + i * size)
        count_work(workspace, (n_rows + node.n_terms) * size // 4)
    sum_sides(node, grams, n_probes, whole.before, whole.after, memory)
    compute_gram_errors(node, memory, 2 * n_probes, errors, workspace)
    for i in range(n_probes):
        parts[i + 1].before, parts[i + 1].before_error = memory + i * size, errors[i]
        parts[i].after, parts[i].after_error = memory + (n_probes + i) * size, errors[n_probes + i]
        gains[parts[i].last + 1] = gain = max(node.cost - (errors[i] + errors[n_probes + i]), 0.0)
        if known_gain[0] > -INFINITY:
            known_gain[0] = max(known_gain[0], gain)
    for i in range(n_probes + 1):
        gain = node.cost - parts[i].before_error - parts[i].after_error
        if parts[i].first <= parts[i].last and gain >= known_gain[0] - get_bound_tolerance(node):
            run_branch_and_bound(node, rows, scan, parts[i], grams, gains, known_gain, workspace)
    return 0


cdef int score_linear_rows(
    const NodeStatistics* node, const NodeRows* rows, SortedScan* scan, double known_gain,
    Workspace* workspace,
) except -1 nogil:
    """Candidates that cannot reach `known_gain` are left at -1, unless that is -INFINITY."""
    cdef Py_ssize_t i, index, n_left, size = node.gram_size
    cdef double* empty = get_doubles(
        workspace, CRITERION_SUMS, (2 * PROBES * MAX_LEVELS + PROBES + 3) * size
    )
    cdef double* missing = empty + size
    cdef double* gains
    cdef double weight, missing_weight = 0
    cdef int missing_left
    cdef CandidateRange allowed
    cdef SideCost left, right
    clear_grams(node, empty, 2)
    add_rows_to_gram(node, rows, scan.entries + scan.n_present, scan.n_missing, missing)
    for i in range(scan.n_present, scan.n_present + scan.n_missing):
        missing_weight += rows.statistics[scan.entries[i].index].weight
    for missing_left in range(1 + scan.has_missing):
        gains = scan.missing_left_gains if missing_left else scan.gains
        allowed = CandidateRange(scan.n_candidates, -1, 0, scan.n_present, empty, missing, 0, 0)
        if missing_left:
            allowed.before, allowed.after = missing, empty
        i, weight = 0, missing_weight * missing_left
        for index in range(scan.n_candidates):
            while node.config.min_leaf_weight > 0 and i <= scan.boundaries[index]:
                weight += rows.statistics[scan.entries[i].index].weight
                i += 1
            gains[index] = -1
            left, right = SideCost(0, weight, 0), SideCost(0, node.totals[WEIGHT] - weight, 0)
            if node.config.min_leaf_weight == 0:
                left.weight = right.weight = INFINITY
            n_left = scan.boundaries[index] + 1 + scan.n_missing * missing_left
            if compute_gain_of_sides(node, n_left, &left, &right) > -1:
                allowed.first, allowed.last = min(allowed.first, index), index
        if allowed.first <= allowed.last:
            run_branch_and_bound(
                node, rows, scan, allowed, missing + size, gains, &known_gain, workspace
            )
    return 0


cdef double compute_linear_bound(
    const NodeStatistics* node, const NodeRows* rows, const BlockState* state, int lane,
    double* known_gain, Workspace* workspace,
) except? -2 nogil:
    """Bound a feature's gains from its bins, and raise `known_gain` to its best edge."""
    cdef Py_ssize_t size = node.gram_size, n_bins = state.plan.n_bins, n_edges = n_bins + 1
    # An empty part at each end gives every bin an edge on both sides.
    cdef double* parts = get_doubles(workspace, CRITERION_SUMS, (3 * n_edges + 2) * size)
    cdef double* missing = parts + (n_edges + 1) * size
    cdef double* sides = missing + size
    cdef double* gram
    cdef Py_ssize_t[2 * MAX_BOUND_BINS + 1] counts
    cdef double[4 * MAX_BOUND_BINS + 2] errors
    cdef double gain, bound = -1
    cdef int32_t[2 * MAX_BOUND_BINS + 1][PANEL] pending
    cdef Py_ssize_t i, bin, n_left
    cdef int missing_left
    cdef SideCost left, right
    clear_grams(node, parts, n_edges + 2)
    memset(counts, 0, sizeof(counts))
    for i in range(rows.count):
        bin = state.block.bins[i * LANES + lane]
        pending[bin][counts[bin] % PANEL] = i
        counts[bin] += 1
        gram = parts + (bin + 1 + (bin == n_bins)) * size
        if not uses_panels(node):
            add_to_gram(node, rows, i, gram)
        elif counts[bin] % PANEL == 0:
            add_panel_to_gram(node, rows, pending[bin], gram)
        count_work(workspace, size // 4)
    for bin in range(n_bins + 1 if uses_panels(node) else 0):
        for i in range(counts[bin] % PANEL):
            add_to_gram(node, rows, pending[bin][i], parts + (bin + 1 + (bin == n_bins)) * size)
    for missing_left in range(1 + (counts[n_bins] > 0)):
        if missing_left:
            sum_sides(node, parts, n_edges, missing, parts, sides)
        else:
            sum_sides(node, parts, n_edges, parts, missing, sides)
        compute_gram_errors(node, sides, 2 * n_edges, errors, workspace)
        n_left = counts[n_bins] * missing_left
        for bin in range(n_bins):
            n_left += counts[bin]
            left = SideCost(errors[bin + 1], sides[(bin + 1) * size], 0)
            right = SideCost(errors[n_edges + bin + 1], sides[(n_edges + bin + 1) * size], 0)
            gain = compute_gain_of_sides(node, n_left, &left, &right)
            known_gain[0], bound = max(known_gain[0], gain), max(bound, gain)
            if bin != state.plan.mode_bins[lane] and state.plan.refinable_mask >> lane & 1:
                bound = max(bound, node.cost - errors[bin] - right.cost)
    return bound


cdef int compute_linear_bounds(
    const NodeStatistics* node, const NodeRows* rows, BlockState* states, int n_blocks,
    double* bounds, double* known_gain, Workspace* workspace,
) except -1 nogil:
    cdef int b, lane
    for b in range(n_blocks if rows.count > MAX_BOUND_BINS * node.n_terms else 0):
        create_bins(&states[b].block, rows.count, MAX_BOUND_BINS, &states[b].plan)
        for lane in range(LANES):
            if states[b].block.numeric_mask >> lane & 1:
                bounds[b * LANES + lane] = compute_linear_bound(
                    node, rows, &states[b], lane, known_gain, workspace
                )
    return 0


cdef int sum_category_grams(SubsetSearch* search) except -1 nogil:
    cdef const NodeStatistics* node = search.node
    cdef Py_ssize_t i, size = node.gram_size
    if search.count > MAX_MOVED_IF_ROW_BASED and not node.config.has_random_splits:
        return 0  # only prefixes will be scored
    cdef double* grams = get_doubles(
        search.workspace, CRITERION_CATEGORIES, (search.count + 2) * size
    )
    search.criterion_data = grams
    clear_grams(node, grams, search.count)
    for i in range(search.rows.count):
        add_to_gram(node, search.rows, i, grams + search.row_categories[i] * size)
        count_work(search.workspace, size // 4)
    return 0


cdef int compute_linear_subset_costs(const SubsetSearch* search, SideCost* sides) except -1 nogil:
    cdef const NodeStatistics* node = search.node
    cdef Py_ssize_t index, size = node.gram_size
    cdef double* grams = <double*>search.criterion_data
    cdef double* totals = grams + search.count * size
    cdef double* total
    cdef double[2] errors
    clear_grams(node, totals, 2)
    for index in range(search.count):
        if search.trial_sides[index] != UNASSIGNED:
            total = totals + search.trial_sides[index] * size
            add_grams(node, total, total, grams + index * size)
    compute_gram_errors(node, totals, 2, errors, search.workspace)
    for index in range(2):
        sides[index] = SideCost(errors[index], totals[index * size], 0)
    return count_work(search.workspace, size * node.n_terms // 2)


cdef Criterion* linear = register_criterion(("linear",))
linear.is_row_based, linear.cost_degree = True, 2
linear.prepare_rows, linear.prepare_search = prepare_linear_rows, set_linear_tolerance
linear.compute_feature_bounds, linear.score_sorted_rows = compute_linear_bounds, score_linear_rows
linear.prepare_categories = sum_category_grams
linear.compute_subset_costs = compute_linear_subset_costs
