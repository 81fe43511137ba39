# Draw features for each lane of a batch, and search them.

cdef void search_batch(NodeBatch* batch, int mask) noexcept nogil:
    """Search `max_features` features of the given lanes, and more while none allows a split."""
    cdef const SearchConfig* config = batch.config
    cdef BatchDraw draw
    cdef Keys has_missing
    cdef int index
    start_batch_search(batch)
    set_code_offsets(batch)
    for index in range(config.n_features):
        draw.index = index
        # Nothing improves on a split that leaves no cost.
        mask &= ~mask_lanes_within_tolerance(batch, batch.costs)
        if draw.index >= config.max_features:
            mask &= ~(mask_lanes_from(batch.selector.candidates, 0) | batch.deferred_mask)
            mask = skip_constant_features(batch, mask)
        if not mask:
            break
        draw_batch_features(batch, mask, &draw)
        sort_batch_rows(batch, &draw)
        count_missing_rows(batch, &draw)
        if draw.inexact_mask:
            order_equal_codes(batch, &draw)
        if draw.categorical_mask:
            defer_lanes(batch, &draw, find_subset_lanes(batch, &draw))
        if batch.is_multiclass and draw.has_missing:
            has_missing = is_key_less(splat_key(0), load_keys(draw.missing_counts))
            defer_lanes(batch, &draw, get_key_mask(has_missing))
            draw.has_missing = False
        scan_batch(batch, &draw)


cdef inline void start_batch_search(NodeBatch* batch) noexcept nogil:
    cdef BatchSelector* selector = &batch.selector
    cdef int lane
    batch.deferred_mask = 0
    for lane in range(KEY_LANES):
        selector.max_gains[lane] = selector.gains[lane] = selector.candidates[lane] = -1
        batch.draw_counts[lane] = batch.deferred_counts[lane] = 0
    for lane in range(KEY_LANES if batch.config.draws_features else 0):
        batch.feature_seeds[lane] = draw_bits(
            batch.tasks[min(lane, batch.count - 1)].seed, FEATURE_STREAM
        )


cdef inline void draw_lane_features(
    NodeBatch* batch, int index, int first, int stop
) noexcept nogil:
    """Make one draw in each of a range of lanes."""
    cdef SearchConfig config
    cdef int32_t* order = get_feature_order(batch, first)
    cdef Py_ssize_t lane, stride = get_feature_order(batch, first + 1) - order
    # Copies, which the stores of a draw cannot change, stay in registers.
    config.features, config.n_features = batch.config.features, batch.config.n_features
    for lane in range(first, stop):
        draw_features(
            &config, batch.feature_seeds[lane], index, index + 1, order, order + config.n_features
        )
        order += stride


cdef inline int skip_constant_features(NodeBatch* batch, int mask) noexcept nogil:
    """Draw until each lane's last feature varies. Return the lanes that have such a feature."""
    cdef const QuantizedData* data = &batch.config.data
    cdef const int32_t* rows
    cdef const int16_t* codes
    cdef const QuantizedColumn* column
    cdef Py_ssize_t i, stride = data.X.n_columns
    cdef int lane, feature, first_code, differences, varying_mask = 0
    while mask:
        lane, mask = count_trailing_zeros(mask), mask & (mask - 1)
        rows, differences = batch.tasks[lane].rows, 0
        while not differences and batch.draw_counts[lane] < batch.config.n_features:
            draw_lane_features(batch, batch.draw_counts[lane], lane, lane + 1)
            feature = get_feature_order(batch, lane)[batch.draw_counts[lane]]
            batch.draw_counts[lane] += 1
            codes, column = data.codes + feature, &data.columns[feature]
            first_code = codes[rows[0] * stride]
            differences = column.n_codes > MAX_CODES and first_code != column.mode_code
            for i in range(1, batch.row_counts[lane]):
                differences |= codes[rows[i] * stride] ^ first_code
        varying_mask |= (differences != 0) << lane
    return varying_mask


cdef inline void draw_batch_features(NodeBatch* batch, int mask, BatchDraw* draw) noexcept nogil:
    cdef const SearchConfig* config = batch.config
    cdef const int32_t* order = batch.lane_features
    cdef int32_t[KEY_LANES] features, flags
    cdef Py_ssize_t lane, stride = get_feature_order(batch, 1) - order
    if draw.index < config.max_features:
        (<Keys*>batch.draw_counts)[0] = splat_key(draw.index + 1)
        if config.draws_features:
            draw_lane_features(batch, draw.index, 0, KEY_LANES)
    for lane in range(KEY_LANES):
        features[lane] = order[lane * stride + batch.draw_counts[lane] - 1]
        flags[lane] = batch.column_flags[features[lane]]
    (<Keys*>draw.features)[0] = make_keys(features)
    cdef Keys lane_flags = make_keys(flags), zero = splat_key(0)
    draw.searched_mask = mask
    draw.has_missing = get_key_mask(is_key_less(zero, lane_flags & <int>HAS_MISSING)) & mask != 0
    draw.categorical_mask = get_key_mask(is_key_less(zero, lane_flags & <int>IS_CATEGORICAL)) & mask
    draw.inexact_mask = get_key_mask(is_key_less(zero, lane_flags & <int>IS_INEXACT)) & mask


cdef inline void defer_lanes(NodeBatch* batch, BatchDraw* draw, int mask) noexcept nogil:
    """Leave the last feature that these lanes drew to their nodes' own searches."""
    cdef int lane
    mask &= draw.searched_mask
    draw.searched_mask ^= mask
    batch.deferred_mask |= mask
    while mask:
        lane, mask = count_trailing_zeros(mask), mask & (mask - 1)
        get_deferred_draws(batch, lane)[batch.deferred_counts[lane]] = batch.draw_counts[lane] - 1
        batch.deferred_counts[lane] += 1


cdef inline void finish_batch_search(NodeBatch* batch) noexcept nogil:
    cdef const SearchConfig* config = batch.config
    cdef int32_t* order
    cdef int lane
    for lane in range(KEY_LANES if config.draws_features else 0):
        order = get_feature_order(batch, lane)
        restore_feature_order(config, batch.draw_counts[lane], order, order + config.n_features)
