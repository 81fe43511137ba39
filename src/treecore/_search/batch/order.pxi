# Put each lane's rows in order of its drawn feature, and mark the candidates that are allowed.

cdef inline void set_code_offsets(NodeBatch* batch) noexcept nogil:
    cdef const uint32_t* indices = <const uint32_t*>batch.row_indices
    cdef uint32_t stride = batch.config.data.X.n_columns
    cdef Py_ssize_t i, lane
    for i in range(batch.size):
        for lane in range(KEY_LANES):
            batch.code_offsets[i * KEY_LANES + lane] = (
                <uint64_t>indices[i * KEY_LANES + lane] * stride
            )


cdef inline void sort_batch_rows(NodeBatch* batch, const BatchDraw* draw) noexcept nogil:
    """The padding follows the missing values."""
    cdef const int16_t* sources[KEY_LANES]
    cdef Py_ssize_t i, lane, size = batch.size
    cdef int32_t[KEY_LANES] codes
    cdef Keys row_counts = load_keys(batch.row_counts), position = splat_key(0), code
    for lane in range(KEY_LANES):
        sources[lane] = <const int16_t*>pin_to_register(
            <double*>(batch.config.data.codes + draw.features[lane])
        )
    for i in range(size):
        for lane in range(KEY_LANES):
            codes[lane] = sources[lane][batch.code_offsets[i * KEY_LANES + lane]]
        code = select_keys(
            is_key_less(position, row_counts), make_keys(codes), splat_key(MISSING_CODE)
        )
        batch.keys[i] = code * <int>CODE_UNIT + position * <int>POSITION_UNIT
        position += splat_key(1)
    sort_keys(batch.keys, size)
    for i in range(size - 1):
        code = batch.keys[i] | splat_key(CODE_UNIT - 1)
        batch.boundaries[i] = is_key_less(code, batch.keys[i + 1])


cdef inline void count_missing_rows(const NodeBatch* batch, BatchDraw* draw) noexcept nogil:
    cdef Keys counts = load_keys(batch.row_counts)
    cdef Py_ssize_t i
    if not draw.has_missing:
        (<Keys*>draw.missing_counts)[0] = splat_key(0)
        return
    for i in range(batch.size):
        counts += is_key_less(batch.keys[i], splat_key(MISSING_KEY))
    (<Keys*>draw.missing_counts)[0] = counts
    draw.has_missing = get_key_mask(is_key_less(splat_key(0), counts)) & draw.searched_mask != 0


cdef inline const char* get_batch_value_address(
    const NodeBatch* batch, int32_t key, int lane, int feature
) noexcept nogil:
    cdef const QuantizedData* data = &batch.config.data
    cdef Py_ssize_t row = get_lanes(batch.row_indices, 0)[get_entry(key, lane)]
    return get_value_address(&data.X, get_source_row(data, row), feature)


cdef void order_equal_codes(NodeBatch* batch, const BatchDraw* draw) noexcept nogil:
    """Sort by value each run of rows whose code may stand for several values."""
    cdef int32_t[KEY_LANES] mode_keys
    cdef int[MAX_BATCH_ROWS] start_masks
    cdef int16_t[MAX_BATCH_ROWS] starts
    cdef Py_ssize_t i, count = 0
    cdef int lane, mask, previous_mask = 0
    cdef Keys code
    for lane in range(KEY_LANES):
        mode_keys[lane] = batch.config.data.columns[draw.features[lane]].mode_code * CODE_UNIT
    cdef Keys modes = make_keys(mode_keys)
    for i in range(batch.size - 1):
        code = batch.keys[i] & splat_key(-CODE_UNIT)
        mask = draw.inexact_mask & get_key_mask(
            ~batch.boundaries[i] & is_key_less(code, splat_key(MISSING_KEY))
            & (is_key_less(code, modes) | is_key_less(modes, code))
        )
        starts[count], start_masks[count] = i, mask & ~previous_mask
        count += mask & ~previous_mask != 0
        previous_mask = mask
    for i in range(count):
        mask = start_masks[i]
        while mask:
            lane, mask = count_trailing_zeros(mask), mask & (mask - 1)
            sort_run_by_value(batch, lane, draw.features[lane], starts[i])


cdef inline void sort_run_by_value(
    NodeBatch* batch, int lane, int feature, Py_ssize_t start
) noexcept nogil:
    cdef SortEntry[2 * MAX_BATCH_ROWS] entries
    cdef int32_t* keys = get_lanes(batch.keys, start) + lane
    cdef int32_t* boundaries = get_lanes(batch.boundaries, start) + lane
    cdef Py_ssize_t i, count = 2
    cdef double value
    while start + count < batch.size and not boundaries[(count - 1) * KEY_LANES]:
        count += 1
    for i in range(count):
        value = read_value(
            get_batch_value_address(batch, keys[i * KEY_LANES], lane, feature),
            batch.config.data.X.is_float32,
        )
        entries[i] = SortEntry(encode_sort_key(value), keys[i * KEY_LANES], 0)
    sort_entries(entries, entries + count, count)
    for i in range(count):
        keys[i * KEY_LANES] = entries[i].index
    for i in range(count - 1):
        boundaries[i * KEY_LANES] = -(entries[i].key != entries[i + 1].key)


cdef inline int find_subset_lanes(const NodeBatch* batch, const BatchDraw* draw) noexcept nogil:
    """A bit for each lane whose categories are more than two, or need a chance correction."""
    cdef const SearchConfig* config = batch.config
    cdef Keys last = load_keys(batch.row_counts) - splat_key(1), counts = splat_key(0)
    cdef int32_t[KEY_LANES] limits
    cdef Py_ssize_t i
    cdef int lane, feature
    for i in range(batch.size - 1):
        counts -= batch.boundaries[i] & is_key_less(splat_key(i), last)
    for lane in range(KEY_LANES):
        feature = draw.features[lane]
        limits[lane] = config.category_penalties == NULL or not config.category_penalties[feature]
        if config.data.columns[feature].n_codes > MAX_CODES:
            limits[lane] = -1
    return get_key_mask(is_key_less(make_keys(limits), counts)) & draw.categorical_mask


cdef inline void set_gain_limits(NodeBatch* batch, const BatchDraw* draw, Side side) noexcept nogil:
    """Apply `min_samples_leaf` to the candidates that have the missing values on one side."""
    cdef Keys min_rows = splat_key(batch.config.min_leaf_rows), left_counts = splat_key(0)
    cdef Keys is_searched = expand_key_mask(draw.searched_mask), is_allowed
    cdef Keys* limits = batch.gain_limits + (draw.has_missing and side == RIGHT)
    cdef Py_ssize_t i
    if side == LEFT:
        left_counts = load_keys(draw.missing_counts)
        is_searched &= is_key_less(splat_key(0), left_counts)
    cdef Keys stop = (load_keys(batch.row_counts) - min_rows) & is_searched
    for i in range(batch.size - 1):
        is_allowed = batch.boundaries[i] & is_key_less(left_counts, stop)
        left_counts += splat_key(1)
        is_allowed &= ~is_key_less(left_counts, min_rows)
        limits[i << draw.has_missing] = ~is_allowed | splat_key(MAX_KEY)
