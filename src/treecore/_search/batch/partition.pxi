# Stage 6 for a batch: write each lane's best split to its node, and reorder the node's rows.

cdef void partition_batch(NodeBatch* batch, int mask) noexcept nogil:
    cdef const BatchSelector* selector = &batch.selector
    cdef int32_t[KEY_LANES] indices
    cdef int lane, remaining = mask
    for lane in range(KEY_LANES):
        indices[lane] = <int64_t>selector.candidates[lane] & CANDIDATES_PER_DRAW - 1
    while remaining:
        lane, remaining = count_trailing_zeros(remaining), remaining & (remaining - 1)
        write_batch_split(batch, lane, indices[lane])
    sort_keys_by_side(batch, make_keys(indices))
    while mask:
        lane, mask = count_trailing_zeros(mask), mask & (mask - 1)
        store_batch_rows(batch, lane)


cdef inline void write_batch_split(NodeBatch* batch, int lane, int index) noexcept nogil:
    cdef PendingThreshold* pending = &batch.thresholds[lane]
    cdef const BatchSelector* selector = &batch.selector
    cdef NodeTask* task = &batch.tasks[lane]
    cdef Node* node = task.node
    cdef int feature = selector.features[lane], missing_count = selector.missing_counts[lane]
    cdef int position = index >> 1, side = 1 - (index & 1)
    cdef int32_t low_key = get_lanes(batch.best_keys, position)[lane]
    cdef int32_t high_key = get_lanes(batch.best_keys, position + 1)[lane]
    cdef int low = (low_key >> 16) - FIRST_CODE, high = (high_key >> 16) - FIRST_CODE
    cdef const QuantizedColumn* column = &batch.config.data.columns[feature]
    cdef double cost = batch.costs[lane]
    node.feature, node.categories = feature, NULL
    node.missing_side = side | -(missing_count == 0)
    node.has_positive_gain = selector.max_gains[lane] > get_tie_tolerance() * cost
    task.gain = selector.gains[lane] * (node.impurity / cost) if node.has_positive_gain else 0
    task.n_left = position + 1 + missing_count * side
    if column.n_categories:
        node.threshold, node.categories = NAN, batch.categories + lane * BATCH_CAPACITY
        node.categories[0] = 1 + (high_key < MISSING_KEY)
        node.categories[1], node.categories[2] = 2 * low + LEFT, 2 * high + RIGHT
    elif high_key >= MISSING_KEY:
        node.threshold = INFINITY
    elif column.values != NULL:
        defer_threshold(pending, node, &column.values[low], &column.values[high], False)
    else:
        defer_threshold(
            pending, node, get_batch_value_address(batch, low_key, lane, feature),
            get_batch_value_address(batch, high_key, lane, feature), batch.config.data.X.is_float32,
        )


cdef inline void sort_keys_by_side(NodeBatch* batch, Keys indices) noexcept nogil:
    """Each side's rows keep their order, and the padding stays last."""
    cdef Keys last_left = indices >> 1, row_counts = load_keys(batch.row_counts)
    cdef Keys is_missing_left = (indices & splat_key(1)) - splat_key(1)
    cdef Keys key, is_right, is_missing, position = splat_key(0)
    cdef Py_ssize_t i
    for i in range(batch.size):
        key = batch.best_keys[i]
        is_missing = is_key_less(position, row_counts) & ~is_key_less(key, splat_key(MISSING_KEY))
        is_right = is_key_less(last_left, position) & ~(is_missing & is_missing_left)
        batch.keys[i] = (is_right & splat_key(CODE_UNIT)) | (key & splat_key(CODE_UNIT - 1))
        position += splat_key(1)
    sort_keys(batch.keys, batch.size)


cdef inline void store_batch_rows(const NodeBatch* batch, int lane) noexcept nogil:
    """The padding is written first, over the last row, so that no branch depends on the count."""
    cdef const int32_t* indices = get_lanes(batch.row_indices, 0)
    cdef int32_t* rows = batch.tasks[lane].rows
    cdef Py_ssize_t i, last = batch.row_counts[lane] - 1
    for i in range(batch.size - 1, -1, -1):
        rows[min(i, last)] = indices[get_entry(get_lanes(batch.keys, i)[lane], lane)]


cdef inline void keep_lane_categories(NodeBatch* batch, int lane) noexcept nogil:
    """Copy the categories of a split that the node's own search made, before the next one does."""
    cdef Node* node = batch.tasks[lane].node
    cdef int32_t* copy = batch.categories + lane * BATCH_CAPACITY
    if node.categories != NULL:
        memcpy(copy, node.categories, (node.categories[0] + 1) * sizeof(int32_t))
        node.categories = copy
