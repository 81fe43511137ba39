# Stage 1 for a large node: prepare each run as a node of its own, and combine the results.

cdef struct RunSummary:
    TargetRange targets
    double weight
    double deviation  # the root of the squared error, which itself could underflow

cdef struct RunNode:
    Node node
    double[MAX_LARGE_CLASSES] values


cdef int summarize_run(
    const RunPass* run_pass, Py_ssize_t run, int32_t* indices, int count, RunState* state
) except -1 nogil:
    cdef const SearchConfig* config = run_pass.node.config
    cdef RunSummary* summary = <RunSummary*>run_pass.context + run
    cdef NodeStatistics node
    cdef NodeRows rows
    cdef HistogramCache cache
    cdef RunNode run_node
    cdef NodeTask task
    cdef int label
    task.node, task.rows, task.seed, run_node.node.n_rows = &run_node.node, indices, 0, count
    memset(&cache, 0, sizeof(cache))
    start_statistics(&node, config, run_pass.node.criterion, &state.workspace)
    load_node(&task, False, INFINITY, &node, &rows, &cache, &state.workspace)
    summary[0] = RunSummary(node.ranges[0], run_node.node.weight, 0)
    if config.labels != NULL:
        for label in range(config.n_classes):
            state.class_weights[label] += node.class_weights[label]
    elif node.cost > 0:
        summary.deviation = sqrt(node.cost) / node.target_scale
    return 0


cdef int prepare_large_node(
    NodeTask* task, bint will_split, NodeStatistics* node, NodeRows* rows, HistogramCache* cache,
    RunTeam team, Workspace* workspace,
) except -1 nogil:
    """As `prepare_node`, but `rows` gets only indices, and a target's total is approximate."""
    cdef Py_ssize_t i, label, n_runs = count_runs(task.node.n_rows)
    cdef RunSummary* runs = <RunSummary*>get_buffer(
        workspace, RUN_RESULTS, n_runs * sizeof(RunSummary)
    )
    cdef NodeRows no_rows
    cdef bint is_impure
    start_node(task, node, rows, 0, workspace)
    for i in range(team.size):
        start_workspace(&team.states[i].workspace, node.config)
        memset(team.states[i].class_weights, 0, MAX_LARGE_CLASSES * sizeof(double))
    team.run(summarize_run, node, rows, runs)
    node.weight_scale, node.min_row_weight, task.node.weight = 1, 1, 0
    for i in range(n_runs):
        task.node.weight += runs[i].weight
    node.totals[WEIGHT] = task.node.weight
    find_cache_entry(cache, rows, task.node.weight)
    if node.config.labels == NULL:
        is_impure = combine_target_runs(node, runs, n_runs, task.node, &cache.is_hit)
    else:
        memset(node.class_weights, 0, node.config.n_classes * sizeof(double))
        for i in range(team.size):
            for label in range(node.config.n_classes):
                node.class_weights[label] += team.states[i].class_weights[label]
        node.cost, no_rows = 0, slice_rows(rows, 0, 0)
        node.n_first_output_statistics = add_output_classes(node, 0, 0, get_node_values(task.node))
        is_impure = load_summed_classes(
            node, &no_rows, task, node.n_first_output_statistics, will_split, workspace, False
        )
    if not (is_impure and will_split):
        return False
    set_search_limits(node, task.node.impurity)
    set_mean_offset(node, cache)
    return True


cdef inline bint combine_target_runs(
    NodeStatistics* node, const RunSummary* runs, Py_ssize_t n_runs, Node* tree_node,
    bint* keeps_scale,
) noexcept nogil:
    """Return whether the node is impure."""
    cdef TargetRange* targets = node.ranges
    cdef double weight = tree_node.weight, total = 0, difference, deviation
    cdef Py_ssize_t i
    targets.low = targets.high = targets.pivot = runs.targets.pivot
    for i in range(n_runs):
        targets.low = min(targets.low, runs[i].targets.low)
        targets.high = max(targets.high, runs[i].targets.high)
        total += runs[i].weight * (runs[i].targets.pivot - targets.pivot + runs[i].targets.shift)
    targets.shift = total / weight
    get_node_values(tree_node)[0], tree_node.impurity = get_mean(targets), 0
    if targets.low == targets.high:
        return False
    cdef double extent = targets.high - targets.low
    keeps_scale[0] = keeps_scale[0] and can_keep_scale(node, extent)
    while True:
        if not keeps_scale[0]:
            choose_scale(node, extent)
        node.cost = 0
        for i in range(n_runs):
            difference = runs[i].targets.pivot - targets.pivot
            difference = (difference + (runs[i].targets.shift - targets.shift)) * node.target_scale
            deviation = runs[i].deviation * node.target_scale
            node.cost += deviation * deviation + runs[i].weight * difference * difference
        node.totals[STATISTICS] = weight * (
            scale_target(node, 0, targets.pivot) + targets.shift * node.target_scale
        )
        if not keeps_scale[0] or is_mean_near_center(node):
            break
        keeps_scale[0] = False
    node.max_abs_residual = get_max_residual(targets) * node.target_scale
    set_statistic_count(node, 1)
    tree_node.impurity = node.cost / weight / node.target_scale / node.target_scale
    return node.cost > 0


cdef inline void read_target_total(
    NodeStatistics* node, const BlockState* state, const HistogramCache* cache, double impurity
) noexcept nogil:
    """Replace the approximate total by the exact one of a histogram."""
    cdef double[SCALAR_WIDTH] sums = [0, 0, 0]
    add_bins(node, state, 0, 0, state.plan.n_bins + 1, sums, True)
    node.totals[STATISTICS] = sums[STATISTICS]
    set_search_limits(node, impurity)
    set_mean_offset(node, cache)
