# Stage 5: divide a node's rows between its children, in each shard and in increasing order.

cdef inline int find_listed_bin(
    const BinnedData* data, const Column* column, Py_ssize_t row
) noexcept nogil:
    cdef int64_t half, low = data.listed_starts[row], size = data.listed_starts[row + 1] - low
    cdef int last = column.offset + column.n_bins
    while size > 1:
        half = size // 2
        low += half * (data.listed_bins[low + half] <= last)
        size -= half
    if size and column.offset <= data.listed_bins[low] <= last:
        return data.listed_bins[low] - column.offset
    return column.default_bin


cdef inline Py_ssize_t partition_rows(
    const Booster* booster, Py_ssize_t start, Py_ssize_t count, bint is_dense
) noexcept nogil:
    """Return how many rows go left."""
    cdef const Split* split = &booster.split
    cdef const Column* column = &booster.data.columns[split.feature]
    cdef const uint8_t* bins = column.bins
    cdef const uint8_t* sides = split.sides
    cdef int32_t* rows = booster.rows + start
    cdef int32_t* left_end = rows
    cdef int32_t* right_end = booster.spare_rows + start
    cdef Py_ssize_t i, row, size, done = 0
    cdef uint64_t side, mask
    while done < count:
        size, mask = min(count - done, 64), 0
        for i in range(size - 1, -1, -1):
            row = rows[done + i]
            side = sides[bins[row] if is_dense else find_listed_bin(&booster.data, column, row)]
            if unlikely(side == BY_VALUE):
                side = get_any_value(&booster.data.X, row, split.feature) <= split.threshold
            mask = 2 * mask + side
        divide_rows(rows + done, 0, size, mask, &left_end, &right_end)
        done += size
    memcpy(left_end, booster.spare_rows + start, (rows + count - left_end) * sizeof(int32_t))
    return left_end - rows


cdef inline void write_labels(
    const int32_t* rows, Py_ssize_t count, int32_t label, int32_t* labels
) noexcept nogil:
    """The loads of a step precede its stores; see `add_columns`."""
    cdef int32_t[8] step_rows
    cdef Py_ssize_t i, j
    for i in range(count // 8):
        for j in range(8):
            step_rows[j] = rows[8 * i + j]
        for j in range(8):
            labels[step_rows[j]] = label
    for i in range(count - count % 8, count):
        labels[rows[i]] = label


cdef void partition_shard(const Booster* booster, int part) noexcept nogil:
    """Partition the rows of `booster.parent`, and relabel those of the smaller child."""
    cdef const RowRanges* parent = &booster.parent.ranges[part]
    cdef RowRanges* left = &(<BoostNode*>booster.parent.node.left).ranges[part]
    cdef RowRanges* right = &(<BoostNode*>booster.parent.node.right).ranges[part]
    cdef const RowRanges* smaller = &booster.smaller.ranges[part]
    cdef const int32_t* rows
    cdef int32_t label
    cdef Py_ssize_t group, n_left
    for group in range(2):
        if booster.data.columns[booster.split.feature].bins != NULL:
            n_left = partition_rows(booster, parent.starts[group], parent.counts[group], True)
        else:
            n_left = partition_rows(booster, parent.starts[group], parent.counts[group], False)
        left.starts[group], left.counts[group] = parent.starts[group], n_left
        right.starts[group] = parent.starts[group] + n_left
        right.counts[group] = parent.counts[group] - n_left
        rows, label = booster.rows + smaller.starts[group], 2 * booster.smaller.label + 1 - group
        write_labels(rows, smaller.counts[group], label, booster.labels)
