# Stage 6: reorder the node's rows by the best split, stably and without branching on the side.

cdef struct Cursors:
    int32_t* left
    int32_t* right

# A threshold waits for the next node, so that its two values can come from memory meanwhile.
cdef struct PendingThreshold:
    Node* node  # NULL if there is none
    const char* addresses[2]
    bint is_float32


cdef inline void append_row(Cursors* cursors, int32_t row, bint goes_left) noexcept nogil:
    cursors.left[0] = cursors.right[0] = row
    cursors.left += goes_left
    cursors.right += 1 - goes_left


cdef inline void distribute_rows(
    Cursors* cursors, const int32_t* rows, int left_mask, int valid_mask
) noexcept nogil:
    """As `append_row`, for CODE_ROWS rows."""
    cursors.left = append_rows(cursors.left, rows, 0, left_mask & valid_mask)
    cursors.right = append_rows(cursors.right, rows, 0, ~left_mask & valid_mask)


cdef inline void resolve_threshold(PendingThreshold* pending) noexcept nogil:
    if pending.node == NULL:
        return
    cdef double first = read_value(pending.addresses[0], pending.is_float32)
    cdef double second = read_value(pending.addresses[1], pending.is_float32)
    pending.node.threshold = compute_midpoint(min(first, second), max(first, second))
    pending.node = NULL


cdef inline void defer_threshold(
    PendingThreshold* pending, Node* node, const void* first, const void* second, bint is_float32
) noexcept nogil:
    resolve_threshold(pending)
    prefetch(first)
    prefetch(second)
    pending.node, pending.is_float32 = node, is_float32
    pending.addresses[0], pending.addresses[1] = <const char*>first, <const char*>second


cdef inline void defer_row_threshold(
    PendingThreshold* pending, Node* node, const QuantizedData* data, const int32_t* rows
) noexcept nogil:
    """The threshold lies between the values of two rows."""
    defer_threshold(
        pending, node, get_value_address(&data.X, get_source_row(data, rows[0]), node.feature),
        get_value_address(&data.X, get_source_row(data, rows[1]), node.feature), data.X.is_float32,
    )


cdef inline bint split_pair(
    const QuantizedData* data, NodeTask* task, int feature, PendingThreshold* pending
) noexcept nogil:
    """Split a node of two rows by a numeric feature, if their codes differ."""
    cdef int32_t first = task.rows[0], second = task.rows[1]
    cdef int16_t first_code = data.codes[first * data.X.n_columns + feature]
    cdef int16_t second_code = data.codes[second * data.X.n_columns + feature]
    cdef Node* node = task.node
    if first_code == second_code or MISSING_CODE in (first_code, second_code):
        return False
    task.rows[first_code > second_code], task.rows[first_code < second_code] = first, second
    node.feature, node.missing_side, node.categories = feature, UNDECIDED, NULL
    defer_row_threshold(pending, node, data, task.rows)
    node.has_positive_gain, task.n_left, task.gain = True, 1, node.impurity
    return True


cdef inline void write_split(const SplitInfo* split, Node* node) noexcept nogil:
    node.feature, node.missing_side = split.feature_index, split.missing_side
    node.categories = split.categories if split.kind == BY_CATEGORY else NULL
    node.threshold = NAN if split.kind == BY_CATEGORY else split.threshold


cdef int partition_rows(
    const NodeStatistics* node, const NodeRows* rows, const SplitInfo* split,
    const FeatureBlock* block, int lane, NodeTask* task, PendingThreshold* pending,
    Workspace* workspace,
) except -1 nogil:
    """Write the split to the task's node. `block` has the codes of a BY_CODE or BY_CATEGORY one."""
    cdef Node* tree_node = task.node
    cdef int32_t* left = <int32_t*>rows.statistics
    cdef int32_t* right = left + rows.count + CODE_ROWS
    cdef Cursors cursors = Cursors(left, right)
    write_split(split, tree_node)
    if split.kind == BY_CATEGORY:
        partition_by_category(node, rows, split, &block.features[lane], &cursors, workspace)
    elif split.kind == BY_EXACT_CODE:
        partition_by_exact_code(&node.config.data, rows, split, &cursors, tree_node, pending)
    elif split.kind == BY_VALUE:
        partition_by_value(node, rows, split, &cursors)
    elif split.low_code == split.high_code:
        partition_within_code(node, rows, split, block.codes, lane, &cursors)
    else:
        partition_by_code(
            &node.config.data, rows, split, block.codes, lane, &cursors, tree_node, pending,
            workspace.boundary_buffer,
        )
    task.n_left = cursors.left - left
    memcpy(task.rows, left, task.n_left * sizeof(int32_t))
    memcpy(task.rows + task.n_left, right, (rows.count - task.n_left) * sizeof(int32_t))
    return 0


cdef inline int partition_by_category(
    const NodeStatistics* node, const NodeRows* rows, const SplitInfo* split,
    const Feature* feature, Cursors* cursors, Workspace* workspace,
) except -1 nogil:
    cdef int32_t* sides = get_category_map(workspace, feature.column)
    cdef Py_ssize_t i
    for i in range(1, split.categories[0] + 1):
        sides[split.categories[i] >> 1] = split.categories[i] & 1
    sides[feature.column.n_categories] = split.missing_side == LEFT
    for i in range(rows.count):
        append_row(cursors, rows.indices[i], sides[get_category(node, rows, i, feature)])
    return 0


cdef inline void partition_by_value(
    const NodeStatistics* node, const NodeRows* rows, const SplitInfo* split, Cursors* cursors
) noexcept nogil:
    cdef bint missing_left = split.missing_side == LEFT
    cdef Py_ssize_t i
    cdef double x
    for i in range(rows.count):
        x = get_feature_value(node, rows, i, split.feature_index)
        append_row(cursors, rows.indices[i], (x <= split.threshold) | (missing_left & (x != x)))


cdef inline void partition_within_code(
    const NodeStatistics* node, const NodeRows* rows, const SplitInfo* split, const int16_t* codes,
    int lane, Cursors* cursors,
) noexcept nogil:
    # The right side's codes are counted, since the left side may have all 65,536.
    cdef int n_right = MISSING_CODE - split.low_code - (split.missing_side == LEFT)
    cdef int mask, undecided, valid = ALL_ROWS
    cdef Py_ssize_t i, row
    cdef double x
    cdef Cursors ends = cursors[0]
    cdef Codes vector
    for i in range(count_code_vectors(rows.count)):
        vector = (<const Codes*>codes)[i]
        if i == rows.count // CODE_ROWS:
            valid = mask_last_rows(rows.count)
        mask = ~mask_rows_between(vector, lane, split.low_code + 1, n_right)
        undecided = mask_rows_between(vector, lane, split.low_code, 1) & valid
        while undecided:
            row, undecided = count_trailing_zeros(undecided), undecided & (undecided - 1)
            x = get_feature_value(node, rows, i * CODE_ROWS + row, split.feature_index)
            mask ^= (x > split.threshold) << row
        distribute_rows(&ends, rows.indices + i * CODE_ROWS, mask, valid)
    cursors[0] = ends


cdef inline void partition_by_exact_code(
    const QuantizedData* data, const NodeRows* rows, const SplitInfo* split, Cursors* cursors,
    Node* node, PendingThreshold* pending,
) noexcept nogil:
    cdef const int16_t* codes = data.codes + node.feature
    cdef int code, wrap = split.missing_side == LEFT, low = split.low_code, high = split.high_code
    cdef const int32_t* indices = rows.indices
    cdef Py_ssize_t i, j, mask, stride = data.X.n_columns
    cdef int32_t row, low_row = 0, high_row = 0
    cdef int32_t[2] adjacent
    if set_ranked_threshold(&data.columns[node.feature], split, node, pending):
        for i in range(rows.count // CODE_ROWS):
            mask = 0
            for j in range(CODE_ROWS - 1, -1, -1):
                mask = 2 * mask + (<int16_t>(codes[indices[j] * stride] + wrap) <= low + wrap)
            distribute_rows(cursors, indices, mask, ALL_ROWS)
            indices += CODE_ROWS
        for i in range(rows.count % CODE_ROWS):
            row = indices[i]
            append_row(cursors, row, <int16_t>(codes[row * stride] + wrap) <= low + wrap)
        return
    for i in range(rows.count):
        row = indices[i]
        code = codes[row * stride]
        append_row(cursors, row, <int16_t>(code + wrap) <= low + wrap)
        low_row ^= (low_row ^ row) & -(code == low)
        high_row ^= (high_row ^ row) & -(code == high)
    adjacent[0], adjacent[1] = low_row, high_row
    defer_row_threshold(pending, node, data, adjacent)


cdef inline bint set_ranked_threshold(
    const QuantizedColumn* column, const SplitInfo* split, Node* node, PendingThreshold* pending
) noexcept nogil:
    """Return False if the codes alone do not give the threshold."""
    if split.high_code == MISSING_CODE:
        node.threshold = INFINITY
    elif column.values != NULL:
        defer_threshold(
            pending, node, &column.values[split.low_code - FIRST_CODE],
            &column.values[split.high_code - FIRST_CODE], False,
        )
    return split.high_code == MISSING_CODE or column.values != NULL


cdef inline void partition_by_code(
    const QuantizedData* data, const NodeRows* rows, const SplitInfo* split, const int16_t* codes,
    int lane, Cursors* cursors, Node* node, PendingThreshold* pending, int32_t* adjacent,
) noexcept nogil:
    """Also set the threshold, which the rows with the two codes beside it decide."""
    cdef const QuantizedColumn* column = &data.columns[node.feature]
    cdef int low = split.low_code, high = split.high_code
    if set_ranked_threshold(column, split, node, pending):
        distribute_by_code(rows, split, codes, lane, cursors, NULL, 0, 0)
        return
    cdef int first = low + (low == column.mode_code), last = high - (high == column.mode_code)
    cdef Py_ssize_t i, n_adjacent = distribute_by_code(
        rows, split, codes, lane, cursors, adjacent, first, last + 1 - first
    ) - adjacent
    if n_adjacent == 2 and first == low and last == high:
        defer_row_threshold(pending, node, data, adjacent)
        return
    cdef double x, below = -INFINITY if first == low else column.mode_value
    cdef double above = INFINITY if last == high else column.mode_value
    for i in range(n_adjacent):
        x = get_value(&data.X, get_source_row(data, adjacent[i]), node.feature)
        if data.codes[adjacent[i] * data.X.n_columns + node.feature] == low:
            below = max(below, x)
        else:
            above = min(above, x)
    node.threshold = compute_midpoint(below, above)


cdef inline int32_t* distribute_by_code(
    const NodeRows* rows, const SplitInfo* split, const int16_t* codes, int lane, Cursors* cursors,
    int32_t* adjacent, int first, int count,
) noexcept nogil:
    """Also append to `adjacent` the rows with one of `count` codes from `first`."""
    # Codes wrap around, so the missing one lies just before the first.
    cdef int wrap = split.missing_side == LEFT, n_left = split.low_code + 1 - FIRST_CODE + wrap
    cdef const int32_t* indices = rows.indices
    cdef Py_ssize_t i, n_vectors = rows.count // CODE_ROWS
    cdef Cursors ends = cursors[0]
    cdef int valid = ALL_ROWS
    cdef Codes vector
    for i in range(count_code_vectors(rows.count)):
        vector = (<const Codes*>codes)[i]
        if i == n_vectors:
            valid = mask_last_rows(rows.count)
        if count and mask_rows_between(vector, lane, first, count):
            adjacent = append_rows(
                adjacent, indices, 0, mask_rows_between(vector, lane, first, count) & valid
            )
        distribute_rows(
            &ends, indices, mask_rows_between(vector, lane, FIRST_CODE - wrap, n_left), valid
        )
        indices += CODE_ROWS
    cursors[0] = ends
    return adjacent
