# Group features into blocks, and gather their codes for a node's rows.

cdef enum:
    GATHER_ROWS = 128
    MIN_PREFETCHED_ROWS = 1024
    MIN_PREFETCHED_CODES = 1 << 19  # in the matrix: fewer stay in the CPU cache
    ALL_ROWS = (1 << CODE_ROWS) - 1


cdef inline Py_ssize_t count_code_vectors(Py_ssize_t n_rows) noexcept nogil:
    return (n_rows + CODE_ROWS - 1) // CODE_ROWS


cdef inline int mask_last_rows(Py_ssize_t n_rows) noexcept nogil:
    """A bit for each row that follows the last full vector of codes."""
    return (1 << n_rows % CODE_ROWS) - 1


cdef inline int mask_rows_between(Codes codes, int lane, int first, int count) noexcept nogil:
    """A bit for each row that has one of `count` codes from `first`."""
    codes = subtract_codes(codes, broadcast_code(<int16_t>(first - FIRST_CODE)))
    return mask_rows_less(codes, broadcast_code(<int16_t>(FIRST_CODE + count)), lane)


cdef inline int allocate_block_rows(
    BlockState* states, int n_blocks, Py_ssize_t n_rows, Workspace* workspace, bint shares_buffer
) except -1 nogil:
    # An odd number of cache lines apart, so that the blocks do not evict each other.
    cdef Py_ssize_t size = ((n_rows + 4 * CODE_ROWS) * LANES // 32 + 1 | 1) * 32
    cdef Py_ssize_t block_stride = 0 if shares_buffer else 2 * size
    cdef int16_t* memory = <int16_t*>get_buffer(
        workspace, BLOCK_ROWS, 2 * (2 * size + (n_blocks - 1) * block_stride)
    )
    cdef FeatureBlock* block
    cdef int b, lane
    workspace.loaded_block = NULL
    for b in range(n_blocks):
        block = &states[b].block
        block.codes, block.bins = memory + b * block_stride, memory + b * block_stride + size
        block.buffer_owner = &workspace.loaded_block if shares_buffer else NULL
        for lane in range(LANES):
            block.features[lane].codes = block.codes + lane
    return 0


cdef inline void create_blocks(
    const NodeStatistics* node, const int32_t* features, int first_order, int count,
    BlockState* states,
) noexcept nogil:
    cdef const SearchConfig* config = node.config
    cdef int b, lane, index, n_blocks = (count + LANES - 1) // LANES
    cdef FeatureBlock* block
    cdef Feature* feature
    for b in range(n_blocks):
        block = &states[b].block
        block.n_lanes = min(<int>LANES, count - b * LANES)
        block.numeric_mask, block.has_monotonic, block.has_rows = 0, False, True
        block.bin_indices, block.indexed_mask = NULL, 0
        block.is_contiguous = (
            not config.draws_features and config.n_features == config.data.X.n_columns
        )
        states[b].plan.has_missing = False
        for lane in range(LANES):
            feature, index = &block.features[lane], min(b * LANES + lane, count - 1)
            feature.order, feature.index = first_order + index, features[index]
            feature.column = &config.data.columns[feature.index]
            feature.monotonic_sign = 0
            block.numeric_mask |= (feature.column.n_categories == 0) << lane
            states[b].plan.has_missing |= feature.column.has_missing
            if config.monotonic_signs != NULL:
                feature.monotonic_sign = config.monotonic_signs[feature.index] * node.monotonic_sign
                (<double*>&block.monotonic_signs)[lane] = feature.monotonic_sign
                block.has_monotonic |= feature.monotonic_sign != 0
        block.numeric_mask &= (1 << block.n_lanes) - 1


cdef inline void gather_lanes(
    const QuantizedData* data, const int32_t* indices, Py_ssize_t count, const FeatureBlock* block,
    int16_t* out, int n_lanes,
) noexcept nogil:
    cdef const int16_t* columns[LANES]
    cdef Py_ssize_t i, lane, offset, stride = data.X.n_columns
    for lane in range(n_lanes):
        columns[lane] = <const int16_t*>pin_to_register(
            <double*>(data.codes + block.features[lane].index)
        )
    for i in range(count):
        offset = indices[i] * stride
        for lane in range(n_lanes):
            out[i * LANES + lane] = columns[lane][offset]


cdef void gather_codes(
    const QuantizedData* data, const NodeRows* rows, BlockState* states, int n_blocks
) noexcept nogil:
    cdef Py_ssize_t stride = data.X.n_columns, start = 0, stop, i, n = rows.count
    cdef const int16_t* matrix = data.codes
    cdef const int16_t* first
    cdef const int16_t* source
    cdef const int32_t* indices = rows.indices
    cdef const FeatureBlock* block
    cdef int16_t* codes
    cdef int16_t* next_codes
    cdef int16_t[LANES] narrow_columns
    cdef Codes permutation
    cdef int b, lane, last_column = states[n_blocks - 1].block.features[LANES - 1].index
    cdef bint prefetches = (
        n >= MIN_PREFETCHED_ROWS and data.X.n_rows * stride >= MIN_PREFETCHED_CODES
    )
    while start < n:
        stop = min(start + GATHER_ROWS, n)
        for i in range(stop, min(stop + GATHER_ROWS, n) if prefetches else 0):
            prefetch(matrix + indices[i] * stride + states[0].block.features[0].index)
            prefetch(matrix + indices[i] * stride + last_column)
        b = 0
        while b < n_blocks:
            block = &states[b].block
            codes, first = block.codes, matrix + block.features[0].index
            if b + 1 < n_blocks and block.is_contiguous:
                b += 1
                next_codes = states[b].block.codes
                for i in range(start, stop):
                    source = first + indices[i] * stride
                    memcpy(codes + i * LANES, source, 2 * LANES)
                    memcpy(next_codes + i * LANES, source + LANES, 2 * LANES)
            elif block.is_contiguous:
                for i in range(start, stop):
                    memcpy(codes + i * LANES, first + indices[i] * stride, 2 * LANES)
            elif stride <= SHUFFLED_COLUMNS:
                for lane in range(LANES):
                    narrow_columns[lane] = block.features[lane].index
                permutation = broadcast_row(narrow_columns)
                for i in range(start, stop):
                    shuffle_row(
                        codes + i * LANES, matrix + indices[i] * stride, stride, permutation
                    )
            else:
                gather_lanes(
                    data, indices + start, stop - start, block, codes + start * LANES, LANES
                )
            b += 1
        start = stop
    for b in range(n_blocks):
        codes = states[b].block.codes
        for i in range(n, n + CODE_ROWS - 1 if n else 0):
            memcpy(codes + i * LANES, codes, 2 * LANES)


cdef inline void reduce_min_codes(Codes codes, int16_t* by_lane) noexcept nogil:
    cdef int row
    cdef Codes minimum = broadcast_row(<int16_t*>&codes)
    for row in range(1, CODE_ROWS):
        minimum = min_codes(minimum, broadcast_row(<int16_t*>&codes + row * LANES))
    memcpy(by_lane, &minimum, 2 * LANES)


cdef inline Codes reverse_codes(Codes codes) noexcept nogil:
    """-1 - code, which reverses the order."""
    return subtract_codes(broadcast_code(-1), codes)


cdef int load_feature(
    const NodeStatistics* node, const NodeRows* rows, int32_t feature, BlockState* state,
    Workspace* workspace,
) except -1 nogil:
    """Make a block of one feature, with its codes."""
    create_blocks(node, &feature, 0, 1, state)
    allocate_block_rows(state, 1, rows.count, workspace, False)
    gather_codes(&node.config.data, rows, state, 1)
    return 0
