# Bins and histograms of a node of depth 1 or 2.

cdef enum:
    MAX_HISTOGRAM_SIZE = 1 << 20  # in doubles; wide tables and many classes get fewer bins
    MAX_UNCOUNTED_LEAF_ROWS = 64  # smaller leaves are measured faster row by row


cdef int divide_into_bins(
    const int32_t* order, const int32_t* ranks, Py_ssize_t row_count, Py_ssize_t bin_size,
    FeatureBins* bins,
) noexcept nogil:
    """A long run of one rank gets a bin of its own. At most every second bin is short."""
    cdef Py_ssize_t start = 0, stop, last, run_start
    bins.count, bins.mode, bins.starts[0] = 0, -1, 0
    while start < row_count:
        last = min(start + bin_size, row_count) - 1
        run_start = find_run_end(order, ranks, last, start - 1)
        stop = find_run_end(order, ranks, last, row_count) + 1
        if run_start > start and 2 * (stop - run_start) > bin_size:
            stop = run_start
        if 5 * (stop - start) > 2 * row_count:
            bins.mode = bins.count
        bins.count += 1
        bins.starts[bins.count] = start = stop
    return bins.count


cdef int plan_bins(Workspace* workspace, const Node* node) except -1 nogil:
    cdef const Problem* problem = &workspace.problem
    cdef Binning* binning = &workspace.binning
    cdef Py_ssize_t max_bins = MAX_HISTOGRAM_SIZE // problem.feature_count // problem.channel_count
    # The square root balances the time to scan the bins against the time to search inside some.
    cdef Py_ssize_t bin_size = max(
        <int>sqrt(<double>node.row_count), node.row_count // min(max(max_bins, 4), 256), 2
    )
    cdef Py_ssize_t capacity = 2 * (node.row_count // bin_size) + 4
    cdef int feature, feature_count = problem.feature_count
    cdef FeatureBins* bins
    cdef Block* block = NULL
    binning.block_count = (feature_count + LANES - 1) // LANES
    binning.features = <FeatureBins*>get_buffer(
        workspace, node, BINS,
        feature_count * (sizeof(FeatureBins) + sizeof(Block) + capacity * sizeof(int32_t)),
    )
    binning.blocks = <Block*>(binning.features + feature_count)
    binning.bin_count, binning.bin_size = 0, bin_size
    for feature in range(feature_count):
        if feature % LANES == 0:
            block = &binning.blocks[feature // LANES]
            block[0] = Block(0, False, binning.bin_count)
        bins = &binning.features[feature]
        bins.starts = <int32_t*>(binning.blocks + feature_count) + feature * capacity
        divide_into_bins(
            get_order(node, feature), get_ranks(problem, feature), node.row_count, bin_size, bins
        )
        bins.offset = block.first_bin * problem.channel_count * LANES + feature % LANES
        block.bin_count = max(block.bin_count, bins.count)
        block.has_mode |= bins.mode >= 0
        binning.bin_count = block.first_bin + block.bin_count
    binning.sums_size = (binning.bin_count + 1) * problem.channel_count * LANES
    binning.has_counts = node.has_leaf_limits and problem.min_leaf_rows > MAX_UNCOUNTED_LEAF_ROWS
    binning.histogram_size = binning.sums_size * (1 + binning.has_counts)
    if binning.sums_size > UINT32_MAX:
        with gil:
            raise MemoryError("A histogram of these columns and classes would exceed 32 GiB.")
    return 0


cdef inline Vec* take_vectors(Vec** available, Py_ssize_t count) noexcept nogil:
    available[0] += count
    return available[0] - count


cdef int allocate_histograms(Workspace* workspace, const Node* node) except -1 nogil:
    cdef Binning* binning = &workspace.binning
    cdef Scan* scan = &workspace.scan
    cdef Py_ssize_t size = binning.histogram_size // LANES
    cdef int channel_count = workspace.problem.channel_count
    cdef Py_ssize_t cut_vectors = 2 * binning.bin_size // LANES + 2
    cdef Py_ssize_t vector_count = (
        3 * (size + binning.bin_count + channel_count) + 2 * binning.block_count
        + cut_vectors * (channel_count + 1)
    )
    cdef Vec* available = <Vec*>get_buffer(workspace, node, HISTOGRAMS, vector_count * sizeof(Vec))
    memset(available, 0, 2 * size * sizeof(Vec))
    binning.total_histogram = <double*>take_vectors(&available, size)
    binning.empty_histogram = <double*>take_vectors(&available, size)
    binning.interior_penalties = take_vectors(&available, binning.bin_count)
    scan.prefix_sums = take_vectors(&available, size)
    scan.edge_costs = take_vectors(&available, binning.bin_count)
    scan.bin_bounds = take_vectors(&available, binning.bin_count)
    scan.min_edge_costs = take_vectors(&available, binning.block_count)
    scan.min_bin_bounds = take_vectors(&available, binning.block_count)
    scan.totals = take_vectors(&available, channel_count)
    scan.left_sums = take_vectors(&available, channel_count)
    scan.right_sums = take_vectors(&available, channel_count)
    scan.cuts = <int32_t*>take_vectors(&available, cut_vectors)
    scan.cut_sums = take_vectors(&available, cut_vectors * channel_count)
    return 0


cdef inline double* get_bin_values(
    const Binning* binning, Vec* values, int feature
) noexcept nogil:
    """Return the feature's lane of an array with a Vec for each bin. Its stride is LANES."""
    return <double*>(values + binning.blocks[feature // LANES].first_bin) + feature % LANES


cdef int assign_bins(Workspace* workspace, const Node* node) except -1 nogil:
    cdef const Problem* problem = &workspace.problem
    cdef Binning* binning = &workspace.binning
    cdef Py_ssize_t i, row, feature_count = problem.feature_count
    cdef const int32_t* order
    cdef const int32_t* ranks
    cdef const FeatureBins* bins
    cdef int feature, index
    cdef uint32_t offset
    cdef uint32_t* offsets = <uint32_t*>get_buffer(
        workspace, node, BIN_OFFSETS, problem.row_count * (feature_count + 1) * sizeof(uint32_t)
    )
    cdef int32_t* counts = <int32_t*>offsets + problem.row_count * feature_count
    binning.offsets, binning.offset_counts = offsets, counts
    for i in range(node.row_count):
        counts[node.order[i]] = 0
    for i in range(binning.bin_count):
        binning.interior_penalties[i] = splat(INFINITY)
    for feature in range(feature_count):
        order, ranks = get_order(node, feature), get_ranks(problem, feature)
        bins = &binning.features[feature]
        for index in range(bins.count):
            if ranks[order[bins.starts[index]]] != ranks[order[bins.starts[index + 1] - 1]]:
                get_bin_values(binning, binning.interior_penalties, feature)[index * LANES] = 0
            if index == bins.mode:
                continue
            offset = bins.offset + <Py_ssize_t>index * problem.channel_count * LANES
            for i in range(bins.starts[index], bins.starts[index + 1]):
                row = order[i]
                offsets[row * feature_count + counts[row]] = offset
                counts[row] += 1
        record_work(workspace, node.row_count)
    return 0


cdef inline double* get_totals(const Workspace* workspace, const double* histogram) noexcept nogil:
    cdef Py_ssize_t size = workspace.binning.sums_size
    return <double*>histogram + size - workspace.problem.channel_count * LANES


cdef inline void add_rows_as(
    const Workspace* workspace, bint is_regression, const Row* rows, const int32_t* order,
    Py_ssize_t count, double sign, double* histogram,
) noexcept nogil:
    cdef Py_ssize_t i, k, row, stride = workspace.problem.feature_count
    cdef const uint32_t* all_offsets = workspace.binning.offsets
    cdef const int32_t* counts = workspace.binning.offset_counts
    cdef const uint32_t* offsets
    cdef double* totals = get_totals(workspace, histogram)
    cdef double* sums
    cdef double weight, total, square
    for i in range(count):
        row = order[min(i + 8, count - 1)]
        prefetch(all_offsets + row * stride)
        prefetch(rows + row)
        row = order[i]
        offsets, weight = all_offsets + row * stride, sign * rows[row].weight
        if is_regression:
            total = round_to_integer(weight * rows[row].target)
            square = round_to_integer(weight * rows[row].target * rows[row].target)
            totals[0] += weight
            totals[LANES] += total
            totals[2 * LANES] += square
            for k in range(counts[row]):
                sums = histogram + offsets[k]
                sums[0] += weight
                sums[LANES] += total
                sums[2 * LANES] += square
        else:
            k = <Py_ssize_t>rows[row].target * LANES
            totals[k] += weight
            sums = pin_to_register(histogram + k)
            for k in range(counts[row]):
                sums[offsets[k]] += weight


cdef void count_rows(
    const Workspace* workspace, const int32_t* order, Py_ssize_t count, double sign, double* counts
) noexcept nogil:
    cdef Py_ssize_t i, k, stride = workspace.problem.feature_count
    cdef const uint32_t* offsets
    get_totals(workspace, counts)[0] += sign * count
    for i in range(count):
        offsets = workspace.binning.offsets + order[i] * stride
        for k in range(workspace.binning.offset_counts[order[i]]):
            counts[offsets[k]] += sign


cdef void complete_modes(const Workspace* workspace, double* histogram) noexcept nogil:
    """Give each feature's modal bin the difference between the totals and the sum of its bins."""
    cdef const Binning* binning = &workspace.binning
    cdef Py_ssize_t k, index, channel_count = workspace.problem.channel_count
    cdef const FeatureBins* bins
    cdef const Vec* sums
    cdef Vec remainder
    cdef int block, lane
    for block in range(binning.block_count):
        if not binning.blocks[block].has_mode:
            continue
        sums = <Vec*>histogram + binning.blocks[block].first_bin * channel_count
        for k in range(channel_count):
            remainder = splat(get_totals(workspace, histogram)[k * LANES])
            for index in range(binning.blocks[block].bin_count):
                remainder -= sums[index * channel_count + k]
            for lane in range(min(<int>LANES, workspace.problem.feature_count - block * LANES)):
                bins = &binning.features[block * LANES + lane]
                if bins.mode >= 0:
                    index = bins.offset + (bins.mode * channel_count + k) * LANES
                    histogram[index] += get_lane(&remainder, lane)


cdef int add_rows(
    Workspace* workspace, const Node* node, const int32_t* order, Py_ssize_t count, double sign,
    double* histogram,
) except -1 nogil:
    cdef Py_ssize_t size, feature_count = workspace.problem.feature_count
    while count:
        size = min(count, WORK_PER_POLL // feature_count + 1)
        if workspace.problem.criterion == SQUARED_ERROR:
            add_rows_as(workspace, True, node.rows, order, size, sign, histogram)
        else:
            add_rows_as(workspace, False, node.rows, order, size, sign, histogram)
        if workspace.binning.has_counts:
            count_rows(workspace, order, size, sign, histogram + workspace.binning.sums_size)
        record_work(workspace, size * feature_count)
        order, count = order + size, count - size
    complete_modes(workspace, histogram)
    if workspace.binning.has_counts:
        complete_modes(workspace, histogram + workspace.binning.sums_size)
    return 0


cdef int prepare_histograms(Workspace* workspace, const Node* node) except -1 nogil:
    plan_bins(workspace, node)
    allocate_histograms(workspace, node)
    assign_bins(workspace, node)
    return add_rows(
        workspace, node, node.order, node.row_count, 1, workspace.binning.total_histogram
    )


cdef int interpolate_histogram(
    Workspace* workspace, const Node* node, int feature, const Endpoint* low, const Endpoint* high,
    const Endpoint* middle,
) except -1 nogil:
    """Compute the histogram of `middle` from that of the nearer endpoint."""
    cdef bint is_low_nearer = middle.cut - low.cut <= high.cut - middle.cut
    cdef const Endpoint* nearer = low if is_low_nearer else high
    cdef Py_ssize_t start = min(nearer.cut, middle.cut), stop = max(nearer.cut, middle.cut)
    memcpy(middle.data, nearer.data, workspace.binning.histogram_size * sizeof(double))
    return add_rows(
        workspace, node, get_order(node, feature) + start, stop - start,
        1 if is_low_nearer else -1, middle.data,
    )
