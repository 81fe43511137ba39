# The outputs of single stages as arrays, for `split_costs` and for tests.

cdef object compute_threshold_gains(
    const NodeStatistics* node, const NodeRows* rows, int feature, Workspace* workspace
):
    cdef BlockState state
    cdef SortedScan scan
    cdef Py_ssize_t index
    with nogil:
        load_feature(node, rows, feature, &state, workspace)
        sort_node(node, rows, state.block.features, &scan, workspace)
        score_sorted_node(node, rows, &scan, -INFINITY, workspace)
    thresholds = np.empty(scan.n_candidates)
    cdef double[::1] out = thresholds
    for index in range(scan.n_candidates):
        out[index] = compute_threshold(node, rows, state.block.features, &scan, index)
    return select_allowed_thresholds(node, &scan, thresholds)


cdef object select_allowed_thresholds(
    const NodeStatistics* node, const SortedScan* scan, thresholds
):
    """Return those of the scan's thresholds that are allowed, and their impurity decreases."""
    cdef Py_ssize_t size = scan.n_candidates * sizeof(double)
    gains = np.frombuffer((<char*>scan.gains)[:size])
    if scan.has_missing:
        gains = np.maximum(gains, np.frombuffer((<char*>scan.missing_left_gains)[:size]))
    return thresholds[gains > -1], gains[gains > -1] * node.gain_scale


cdef object copy_vectors(const Vec* vectors, Py_ssize_t count):
    return np.frombuffer((<char*>vectors)[:count * sizeof(Vec)]).reshape(count, LANES)


cdef object inspect_stages(
    const NodeStatistics* node, const NodeRows* rows, int feature, Py_ssize_t boundary,
    Workspace* workspace,
):
    """Two shards of the rows meet at `boundary`."""
    cdef BlockState state
    cdef const BinPlan* plan = &state.plan
    cdef Histogram* histogram = &state.histogram
    if not (uses_histograms(node) and 0 <= boundary <= rows.count):
        raise ValueError(f"The node has no histograms, or boundary={boundary} is out of range.")
    cdef NodeRows first = slice_rows(rows, 0, boundary)
    cdef NodeRows second = slice_rows(rows, boundary, rows.count)
    load_feature(node, rows, feature, &state, workspace)
    cdef size_t size = get_block_capacity(node) * sizeof(Vec)
    cdef Vec* memory = <Vec*>get_buffer(workspace, HISTOGRAMS, size)
    compute_histograms(node, rows, &state, 1, memory, -1, workspace)
    gains = copy_vectors(state.scan.gains, plan.n_bins << plan.has_missing)[:, 0]
    bounds = copy_vectors(state.scan.bounds, plan.n_bins * (plan.refinable_mask != 0))[:, 0]
    outputs = {
        "bins": np.array([state.block.bins[i * LANES] for i in range(rows.count)]),
        "edge_gains": gains.reshape(-1, plan.n_bins).max(axis=0) * node.gain_scale,
        "bounds": bounds * node.gain_scale,
        "whole": copy_vectors(memory, histogram.size),
    }
    negate_histograms(&state, 1)
    build_histogram(node, &first, plan, state.block.bins, histogram)
    negate_histograms(&state, 1)
    outputs["whole_minus_first"] = copy_vectors(memory, histogram.size)
    clear_histogram(histogram, 0)
    build_histogram(node, &first, plan, state.block.bins, histogram)
    outputs["first"] = copy_vectors(memory, histogram.size)
    clear_histogram(histogram, 0)
    build_histogram(node, &second, plan, state.block.bins + boundary * LANES, histogram)
    return outputs | {"second": copy_vectors(memory, histogram.size)}
